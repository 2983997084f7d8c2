"""The program after each step of a pipeline, ready to be drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from xdsl_bufferize.decide.state import State
from xdsl_bufferize.explainer.colours import Colour, Colours
from xdsl_bufferize.explainer.listing import Listing
from xdsl_bufferize.explainer.sites import origin_of
from xdsl_bufferize.explainer.text import quoted
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS, Settings
from xdsl_bufferize.ir.calls import modules_in
from xdsl_bufferize.rewrite.one_shot import solve
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferizePass
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import is_tensor

_MAX_LANES = 6
_LONGEST_PIECE = 1000


@dataclass
class Line:
    pieces: list[tuple[str, Colour | None]]
    """
    The line's text is split into pieces, and each piece that names a buffer has a
    colour.
    """
    origin: str = ""
    """The lines whose ops come from one op of the input have the same origin."""
    function: str | None = None
    """A function of this name starts on this line."""
    is_copy: bool = False
    notes: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    """Each note gives the line's part in a conflict, and describes that conflict."""


@dataclass(frozen=True)
class Arrow:
    """An arrow from a write to the later read that it would spoil."""

    write: int
    read: int
    lane: int
    text: str


@dataclass
class Stage:
    title: str
    lines: list[Line]
    arrows: list[Arrow]
    added: set[int] = field(default_factory=set[int])
    """The stage before lacks these rows."""
    removed: set[int] = field(default_factory=set[int])
    """The next stage lacks these rows."""

    @property
    def columns(self) -> int:
        """The length of the longest line."""
        return max(sum(len(text) for text, _ in line.pieces) for line in self.lines)


def settings_for(later: Sequence[ModulePass]) -> Settings:
    """
    Return the settings of the next `one-shot-bufferize`, relaxed so that a program
    which it would refuse can still be drawn.
    """
    found = (step for step in later if isinstance(step, OneShotBufferizePass))
    if (step := next(found, None)) is None:
        return BUFFERIZE_SETTINGS
    lenient = replace(
        step,
        allow_return_allocs_from_loops=True,
        allow_unknown_ops=True,
        move_pinned_writes=True,
    )
    return lenient.settings()


def _states(module: ModuleOp, settings: Settings) -> list[State]:
    try:
        plans = [solve(each, settings).plan for each in modules_in(module)]
    except BufferizationError:
        # A later pass may yet remove what the analysis refuses: draw it uncoloured.
        return []
    return [state for plan in plans for state in plan.states.values()]


def _pieces(
    listing: Listing, row: int, numbers: dict[SSAValue, Colour]
) -> list[tuple[str, Colour | None]]:
    text, done = listing.lines[row], 0
    pieces: list[tuple[str, Colour | None]] = []
    for start, end, value in listing.mentions.get(row, ()):
        if value in numbers:
            pieces += [(text[done:start], None), (text[start:end], numbers[value])]
            done = end
    pieces.append((text[done:], None))
    return [(quoted(piece, _LONGEST_PIECE), number) for piece, number in pieces]


def _conflicts(
    states: list[State], row_of: dict[Operation, int]
) -> dict[tuple[int, int], str]:
    return {
        (row_of[cause.write.op], row_of[cause.read]): cause.text
        for state in states
        for cause in state.causes()
        if cause.write and cause.read
        # Printers leave out a terminator without operands, so an op may have no row.
        if cause.write.op in row_of and cause.read in row_of
    }


def _arrows(conflicts: dict[tuple[int, int], str]) -> list[Arrow]:
    """
    Give each arrow the free lane that is nearest to the text, or the first to become
    free if all are taken.
    """
    busy_until = [-1] * _MAX_LANES
    arrows: list[Arrow] = []
    for rows in sorted(conflicts, key=lambda rows: (min(rows), max(rows))):
        free = (i for i, last in enumerate(busy_until) if last < min(rows))
        lane = next(free, busy_until.index(min(busy_until)))
        busy_until[lane] = max(busy_until[lane], *rows)
        arrows.append(Arrow(*rows, lane, conflicts[rows]))
    return arrows


def make_stage(
    title: str,
    module: ModuleOp,
    listing: Listing,
    settings: Settings,
    colours: Colours,
) -> Stage:
    values = (value for row in listing.mentions.values() for _, _, value in row)
    has_tensors = any(is_tensor(value.type) for value in values)
    states = _states(module, settings) if has_tensors else []
    numbers = colours.of(module, states)
    lines = [Line(_pieces(listing, row, numbers)) for row in range(len(listing.lines))]
    for op, row in listing.row_of.items():
        lines[row].origin = origin_of(op)
        lines[row].is_copy = op.name == "memref.copy"
        lines[row].function = op.sym_name.data if isinstance(op, FuncOp) else None
    arrows = _arrows(_conflicts(states, listing.row_of))
    for number, arrow in enumerate(arrows, 1):
        lines[arrow.write].notes.append((f"write {number}", arrow.text))
        lines[arrow.read].notes.append((f"read {number}", arrow.text))
    return Stage(title, lines, arrows)
