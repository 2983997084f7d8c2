"""Describes what is decided for an operand, and why."""

from dataclasses import dataclass, field
from enum import Enum, auto

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import BlockArgument, Operation, SSAValue

from xdsl_bufferize.ir.queries import Operand, defining_op, op_name
from xdsl_bufferize.ir.reasons import Reason


class Action(Enum):
    IN_PLACE = auto()
    NEW_BUFFER = auto()
    """The op gets a new buffer, whose old contents it does not need."""
    COPY = auto()


@dataclass(frozen=True)
class Cause:
    """Explains why an operand is not in place, and what would change that."""

    text: str
    remedy: str = ""
    write: Operand | None = None
    read: Operation | None = None
    """If the cause is a conflict, this is the later read that the write would spoil."""
    value: SSAValue | None = None
    """The tensor that is read later, or that may not be written."""
    key: str = ""
    """This becomes the `key` of the `Reason`."""

    def reason(self) -> Reason:
        write = self.write.op.location if self.write else UNKNOWN_LOC
        read = self.read.location if self.read else UNKNOWN_LOC
        return Reason(self.text, self.remedy, write, read, self.key)


@dataclass(frozen=True)
class Decision:
    action: Action = Action.IN_PLACE
    cause: Cause | None = None


@dataclass
class Hints:
    """Holds what one pass over a function asks of the next. Each hint is safe alone."""

    moved: dict[Operand, Cause] = field(default_factory=dict[Operand, Cause])
    """These operands get a buffer of their own."""
    detached: dict[SSAValue, Cause] = field(default_factory=dict[SSAValue, Cause])
    """These tensors are copied as soon as they are defined."""
    borrowed: set[SSAValue] = field(default_factory=set[SSAValue])
    """
    These loop arguments turned out not to be written, and so need not own a buffer.
    """
    may_borrow: bool = True
    """This becomes False once borrowing has got in the way of a pinned write."""

    def __bool__(self) -> bool:
        return bool(self.moved or self.detached or self.borrowed)

    def update(self, other: "Hints") -> None:
        self.moved.update(other.moved)
        self.detached.update(other.detached)
        self.borrowed.update(other.borrowed)


def describe(value: SSAValue) -> str:
    """Names a tensor for a message."""
    op = defining_op(value)
    if value.name_hint or op is None:
        return f"%{value.name_hint or ''}"
    if isinstance(value, BlockArgument):
        return f"argument #{value.index} of {op_name(op)}"
    return f"the result of {op_name(op)}"


def conflict_cause(write: Operand, value: SSAValue, reader: Operation) -> Cause:
    """Words the conflict between a write and a read of `value`."""
    what = f"{op_name(write.op)} would overwrite {describe(value)}"
    if reader is write.op:
        remedy = "give the op a destination that is not also one of its inputs"
        return Cause(f"{what} while it reads it", remedy, write, reader, value)
    if write.op.is_ancestor(reader):
        text = f"{what} while {op_name(reader)} inside it still reads it"
        remedy = "start the op from a tensor that its body does not read"
        return Cause(text, remedy, write, reader, value)
    remedy = "read it before the write, or give the write another destination"
    text = f"{what}, which {op_name(reader)} reads later"
    return Cause(text, remedy, write, reader, value)
