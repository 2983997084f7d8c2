"""Errors that name their place and their cause."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    NameLoc,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import PassFailedException
from xdsl.utils.hints import isa


def file_location(location: Attribute) -> FileLineColLoc | None:
    """Return the first file position inside a location."""
    match location:
        case FileLineColLoc():
            return location
        case NameLoc():
            return file_location(location.location)
        case CallSiteLoc():
            return file_location(location.callee)
        case FusedLoc() if isa(location.locations, ArrayAttr):
            return next(filter(None, map(file_location, location.locations)), None)
        case _:
            return None


def place(op: Operation | FileLineColLoc | None) -> str:
    """Return `FILE:LINE:COL` of the op, or of the nearest op around it that has one."""
    if isinstance(op, FileLineColLoc):
        return f"{op.filename.data}:{op.line.data}:{op.column.data}"
    while op is not None:
        if found := file_location(op.location):
            return place(found)
        op = op.parent_op()
    return "<unknown>"


class BufferizationError(PassFailedException):
    """A refusal, with notes that each point at an op."""

    def __init__(
        self,
        op: Operation | FileLineColLoc | None,
        message: str,
        notes: Sequence[tuple[Operation | None, str]] = (),
    ) -> None:
        lines = [f"{place(op)}: error: {message}"]
        lines += [f"{place(at)}: note: {note}" for at, note in notes]
        super().__init__("\n".join(lines))
