"""Errors that name their place and their cause."""

import re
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

_FRAMEWORK = re.compile(
    r"(site|dist)-packages[/\\](torch|jax|jaxlib|flax|equinox|haiku)[/\\]"
)
"""These packages define layers and ops. A library of whole models is not among them."""


def file_location(location: Attribute) -> FileLineColLoc | None:
    """
    Return the file position that a location stands for. Of a stack of calls, that is
    the innermost frame that is the model's own, or else the innermost of all.
    """
    match location:
        case FileLineColLoc():
            return location
        case NameLoc():
            return file_location(location.location)
        case CallSiteLoc():
            inner = file_location(location.callee)
            if inner is not None and not _FRAMEWORK.search(inner.filename.data):
                return inner
            outer = file_location(location.caller)
            if outer is not None and not _FRAMEWORK.search(outer.filename.data):
                return outer
            return inner or outer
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
