"""A module as lines of text that remember their ops and values."""

from dataclasses import dataclass, field
from io import StringIO

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.compat.dense import ElidingPrinter


@dataclass
class Listing:
    lines: list[str] = field(default_factory=list[str])
    row_of: dict[Operation, int] = field(default_factory=dict[Operation, int])
    """This gives the line on which each op starts, counted from 0."""
    end_of: dict[Operation, int] = field(default_factory=dict[Operation, int])
    names: dict[SSAValue, str] = field(default_factory=dict[SSAValue, str])
    mentions: dict[int, list[tuple[int, int, SSAValue]]] = field(
        default_factory=dict[int, list[tuple[int, int, SSAValue]]]
    )
    """
    This gives, for each line, the columns at which each value's name starts and ends.
    """

    def name_of(self, value: SSAValue) -> str:
        return f"%{self.names.get(value, value.name_hint)}"


class _ListingPrinter(ElidingPrinter):
    listing: Listing

    def print_op(self, op: Operation) -> None:
        self.listing.row_of[op] = self._current_line
        super().print_op(op)
        self.listing.end_of[op] = self._current_line

    def print_ssa_value(self, value: SSAValue) -> str:
        start = self._current_column
        name = self.listing.names[value] = super().print_ssa_value(value)
        mention = (start, self._current_column, value)
        self.listing.mentions.setdefault(self._current_line, []).append(mention)
        return name


def list_module(module: Operation) -> Listing:
    stream = StringIO()
    printer = _ListingPrinter(stream=stream)
    listing = printer.listing = Listing()
    printer.print_op(module)
    listing.lines = stream.getvalue().rstrip("\n").split("\n")
    return listing
