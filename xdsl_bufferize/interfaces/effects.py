"""The words in which an op says what it does with its tensors.

Operands are named by their index. An operand that no effect names is used for its
shape alone, as by `tensor.dim`.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.value_types.slices import Slice


class Part(Enum):
    """Says which elements of a tensor an effect concerns, where no `Slice` can."""

    ALL = auto()
    RESHAPED = auto()
    """All elements are meant, in row-major order, under another shape."""
    SOME = auto()
    """It is not known which elements are meant."""


class Runs(Enum):
    """Says how an op runs its regions."""

    ONCE = auto()
    ONE_OF = auto()
    REPEATEDLY = auto()
    IN_PARALLEL = auto()


@dataclass(slots=True)
class Read:
    """The op reads the operand's contents."""

    operand: int


@dataclass(slots=True)
class Write:
    """The op would overwrite `part` of the operand's buffer, which becomes `result`."""

    operand: int
    result: SSAValue | None
    part: Part | Slice = Part.ALL
    _: KW_ONLY
    reads: bool = False
    """This is true if the new contents depend on the old ones."""
    elementwise: Sequence[int] = ()
    """
    The op reads each element of these operands only in order to write the same element
    of the result.
    """
    source: int | None = None
    """If the op does nothing but copy an operand into `part`, this is that operand."""
    pinned: bool = False
    """If this is true, it is an error to write into any buffer but the operand's."""


@dataclass(slots=True)
class View:
    """`result` is `part` of the operand's buffer."""

    operand: int
    result: SSAValue
    part: Part | Slice = Part.SOME


@dataclass(slots=True)
class New:
    """`result` is in a buffer that no other tensor shares."""

    result: SSAValue
    _: KW_ONLY
    sizes: Sequence[SSAValue] = ()
    """These are the result's dynamic sizes, if they are known."""
    like: SSAValue | None = None
    """The result has the same shape as this tensor."""
    defined: bool = True
    writable: bool = True
    allocated: bool = True
    """
    This is false for memory that outlives the op, and is the same each time the op
    runs.
    """
    snapshot_of: SSAValue | None = None
    """
    The result has the present contents of this memref, which may be changed later.
    """


@dataclass(slots=True)
class Alias:
    """`result` may share memory with the operands, and with results of its `group`."""

    result: SSAValue
    operands: Sequence[int]
    _: KW_ONLY
    exact: bool = False
    """
    This is true if the result is certain to be the whole buffer of the one operand.
    """
    writable: bool = False
    group: int | None = 0
    """
    Results of one group may share memory. None means that the result lies within the
    operands.
    """
    like: SSAValue | None = None
    """The result has the same shape as this tensor."""


@dataclass(slots=True)
class Expose:
    """
    The operand's buffer becomes `memref`. If that is None, the buffer escapes to code
    that the analysis cannot see.
    """

    operand: int
    memref: SSAValue | None


@dataclass(slots=True)
class Forward:
    """Control flow may pass `source` on to a result or a block argument."""

    source: Operand
    target: SSAValue
    _: KW_ONLY
    edge: int = 0
    """This numbers the edge of a branch along which the value is passed."""


@dataclass(slots=True)
class Carry:
    """A loop passes `init` to `argument` on the first iteration, and then `next`."""

    init: int
    argument: SSAValue
    next: Operand
    result: SSAValue | None = None
    _: KW_ONLY
    may_skip: bool = True
    """This is true if the loop may have no iterations."""


@dataclass(slots=True)
class Share:
    """Parallel iterations see `init` as `argument`, and each replaces `parts` of it.

    `writer` is the terminator that holds the ops which do so.
    """

    init: int
    argument: SSAValue
    result: SSAValue
    writer: Operation
    parts: Sequence[tuple[Slice, SSAValue]]
    """Each pair is a slice and the tensor that is put there."""


@dataclass(slots=True)
class SizeOf:
    """`result` is the size of the operand in one dimension."""

    operand: int
    dimension: SSAValue
    result: SSAValue


@dataclass(slots=True)
class Call:
    """The op does what the function that it calls does."""


@dataclass(slots=True)
class Return:
    """The op's operands are the function's results."""


Effect: TypeAlias = (
    Read
    | Write
    | View
    | New
    | Alias
    | Expose
    | Forward
    | Carry
    | Share
    | SizeOf
    | Call
    | Return
)
