"""Why an allocation or a copy exists. The reason travels in the op's location."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    FusedLoc,
    LocationAttr,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Operation

_MARK = StringAttr("bufferize.reason")


@dataclass(frozen=True)
class Reason:
    cause: str
    """This gives the cause in plain words."""
    remedy: str = ""
    """This says what would remove the allocation or copy, if anything would."""
    write: LocationAttr = UNKNOWN_LOC
    read: LocationAttr = UNKNOWN_LOC
    """A conflict has this later read, which the write would spoil."""
    key: str = ""
    """
    This names the kind of reason, for tools that act on some kinds. If the remedy is to
    change the pipeline, it names that change, which `explain` tries before offering it.
    """

    def at(self, place: LocationAttr) -> LocationAttr:
        """Return a location that points at `place` and carries this reason."""
        return FusedLoc(ArrayAttr((place, *self._as_locations)), _MARK)

    @cached_property
    def _as_locations(self) -> tuple[NameLoc, ...]:
        cause, remedy = StringAttr(self.cause), StringAttr(self.remedy)
        keys = [NameLoc(StringAttr(self.key), UNKNOWN_LOC)] if self.key else []
        return NameLoc(cause, self.write), NameLoc(remedy, self.read), *keys


def _parts(op: Operation) -> tuple[LocationAttr, ...]:
    location = op.location
    if not isinstance(location, FusedLoc) or location.metadata != _MARK:
        return ()
    return cast(ArrayAttr[LocationAttr], location.locations).data


def plain_location(op: Operation) -> LocationAttr:
    """Return the op's location, without the reason that it may carry."""
    return (*_parts(op), op.location)[0]


def reason_of(op: Operation) -> Reason | None:
    match _parts(op):
        case (_, NameLoc() as cause, NameLoc() as remedy, *keys):
            write, read = (cast(LocationAttr, x.location) for x in (cause, remedy))
            key = "".join(each.desc.data for each in keys if isinstance(each, NameLoc))
            return Reason(cause.desc.data, remedy.desc.data, write, read, key)
        case _:
            return None
