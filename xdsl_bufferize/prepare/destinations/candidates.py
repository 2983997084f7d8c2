"""An op's request for a destination, and the possible answers to it."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.decide.buffers import Storage
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.value_types.slices import Slice


class Request(NamedTuple):
    """
    An operand whose contents do not matter, so that another tensor can replace it.
    """

    use: Operand
    result: SSAValue
    elementwise: Sequence[int] = ()
    """The op reads these operands element by element, and so may overwrite them."""
    overwrites: bool = False
    """Whether the op overwrites it all. If not, it is taken to read the replacement."""


class Choice(NamedTuple):
    """A destination: `part` of `base`, or a new tensor if there is no base."""

    base: SSAValue | None
    part: Slice | None = None
    hoisted: Sequence[Operation] = ()
    """These ops have to move above the op first, in this order."""


class PlacedEmpty(NamedTuple):
    """A `tensor.empty` that is placed early, by an op that fills a part of it."""

    empty: SSAValue
    storage: Storage
    stand_in: SSAValue


class Candidate(NamedTuple):
    """A possible choice, with the storage that the op would then write."""

    storage: Storage
    choice: Choice
    placed: PlacedEmpty | None = None
