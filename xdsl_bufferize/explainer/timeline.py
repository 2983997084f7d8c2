"""The memory of each function of the result, ready to be drawn."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, starmap
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from xdsl_bufferize.explainer.colours import Colour
from xdsl_bufferize.explainer.held_memory import Buffer, HeldMemory, MemoryTracer
from xdsl_bufferize.explainer.listing import Listing
from xdsl_bufferize.explainer.sites import Site, Sites
from xdsl_bufferize.explainer.writers import Writers
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import defining_op
from xdsl_bufferize.ir.reasons import reason_of
from xdsl_bufferize.ir.signature_marks import RESULT, marked

_MAX_BARS = 120


@dataclass(frozen=True)
class Bar:
    name: str
    type: str
    size: int | None
    colour: Colour | None
    row: int
    """The op that makes the buffer is on this row of the result."""
    at: Site | None
    """The buffer holds the result of this op of the input."""
    cause: str
    place: str
    """This says where the buffer is, unless it is on the heap."""
    first: int
    last: int
    slots: Sequence[Bar]
    """At a peak, an arena has here the buffers that it holds when it is fullest."""


class InCallee(NamedTuple):
    name: str
    size: int
    row: int
    at: Site | None


@dataclass(frozen=True)
class MemoryTimeline:
    function: str
    rows: range
    peak: int | None
    """This is None if the peak is known only at run time. `caveats` then says why."""
    peak_row: int
    at: Site | None
    """This op of the input runs at the peak."""
    at_peak: list[Bar]
    """These buffers are held at the peak. The largest comes first."""
    callee: InCallee | None
    """If the peak is within a call, this says what the callee holds."""
    caveats: list[str]
    has_scratch: bool
    bars: list[Bar]
    left_out: int
    """This many smaller buffers have no bar. They still count towards the totals."""
    held: list[tuple[int, int]]
    """
    Each entry is a row at which the bytes held change, and their number from there on.
    """


def _held(memory: HeldMemory, throughout: int, start: int) -> list[tuple[int, int]]:
    steps = {start: throughout}
    for row in sorted(memory.at_row):
        steps[row] = memory.during_row[row] + throughout
        steps[row + 1] = memory.at_row[row] + throughout
    return sorted(steps.items())


def _largest_first(buffers: Iterable[Buffer]) -> list[Buffer]:
    return sorted(buffers, key=lambda each: (each.size is not None, -(each.size or 0)))


def _fullest(slots: Sequence[tuple[Buffer, int, int]]) -> tuple[int, list[Buffer]]:
    """Return the row at which an arena is fullest, and the slots that are live then."""
    changes = Counter[int]()
    for slot, first, last in slots:
        # A slot of unknown size still counts for something.
        changes[first] += slot.size or 1
        changes[last + 1] -= slot.size or 1
    rows = sorted(changes)
    used = list(accumulate(changes[each] for each in rows))
    row = rows[used.index(max(used))]
    # Views that are made before a loop may take turns in the same bytes inside it.
    live: list[Buffer] = []
    for slot in _largest_first(s for s, first, last in slots if first <= row <= last):
        if not any(map(slot.overlaps, live)):
            live.append(slot)
    return row, live


class _Drawing:
    """Turns the buffers of one function into bars."""

    def __init__(
        self,
        memory: HeldMemory,
        listing: Listing,
        writers: Writers,
        colours: Mapping[SSAValue, Colour],
        site: Sites,
    ) -> None:
        self._memory, self._listing, self._writers = memory, listing, writers
        self._colours, self._site = colours, site
        function = memory.function
        self._rows = range(listing.row_of[function], listing.end_of[function] + 1)
        slots = defaultdict[SSAValue, list[tuple[Buffer, int, int]]](list)
        for span in memory.spans.values():
            if arena := span[0].arena:
                slots[arena.value].append(span)
        self._fullest = {arena: _fullest(spans) for arena, spans in slots.items()}

    def _moment(self, row: int) -> int:
        """A buffer is made some rows before the op that needs it, so go on to that."""
        op = self._writers.next_from(row)
        found = row if op is None else self._listing.row_of[op]
        return found if found in self._rows else row

    def _bar(self, buffer: Buffer, moment: int | None = None) -> Bar:
        """At the `moment` of a peak, a buffer is named by what it holds then."""
        memory, listing, rows = self._memory, self._listing, self._rows
        value, op = buffer.value, defining_op(buffer.value) or memory.function
        _, first, last = memory.spans.get(value, (buffer, rows[0], rows[-1]))
        place = f"in {listing.name_of(buffer.arena.value)}" if buffer.arena else ""
        if value in memory.stack:
            place = "on the stack"
        elif value in memory.scratch:
            place = "from the caller"
        slots: list[Bar] = []
        if moment is not None and value in self._fullest:
            row, live = self._fullest[value]
            slots = [self._bar(slot, self._moment(row)) for slot in live]
        writer = self._writers.of(value, moment or 0) or op
        reason = None if op is memory.function else reason_of(op)
        return Bar(
            name=listing.name_of(value),
            type=str(value.type),
            size=buffer.size,
            colour=self._colours.get(value),
            row=listing.row_of.get(op, first),
            at=None if value in self._fullest else self._site(writer.location),
            cause=reason.cause if reason else "",
            place=place,
            first=max(first, rows[0]),
            last=min(last, rows[-1]),
            slots=slots,
        )

    def _callee(self) -> InCallee | None:
        op, size = self._memory.peak.op, self._memory.peak.in_callee
        if not (isinstance(op, func.CallOp) and size):
            return None
        row = self._listing.row_of[op]
        return InCallee(op.callee.string_value(), size, row, self._site(op.location))

    def timeline(self) -> MemoryTimeline:
        memory, peak, listing = self._memory, self._memory.peak, self._listing
        permanent = [*memory.stack.values(), *memory.scratch.values()]
        throughout = sum(buffer.size or 0 for buffer in permanent)
        total = peak.size + throughout
        # What a loop leaves behind counts as one buffer for each allocation op.
        sizes = dict[SSAValue, int | None]()
        for each in (*peak.buffers, *permanent):
            sizes[each.value] = each.size and each.size + (sizes.get(each.value) or 0)
        at_peak = _largest_first(starmap(Buffer, sizes.items()))
        peak_row = self._moment(listing.row_of[peak.op])
        # An arena is held long before and after the op that makes it so large.
        if at_peak and at_peak[0].value in self._fullest:
            peak_row = self._moment(self._fullest[at_peak[0].value][0])
        running = self._writers.next_from(peak_row)
        if running is None or listing.row_of[running] != peak_row:
            running = peak.op
        is_known = not memory.grows and (total > 0 or not memory.has_dynamic_sizes)
        buffers = _largest_first(span[0] for span in memory.spans.values())
        if is_known:
            listed = [self._bar(buffer, peak_row) for buffer in at_peak]
        else:
            listed = list(map(self._bar, buffers))
        bars = map(self._bar, buffers[:_MAX_BARS])
        return MemoryTimeline(
            function=memory.function.sym_name.data,
            rows=self._rows,
            peak=total if is_known else None,
            peak_row=peak_row,
            at=self._site(running.location) if is_known else None,
            at_peak=listed,
            callee=self._callee() if is_known else None,
            caveats=_caveats(memory, total),
            has_scratch=bool(memory.scratch),
            bars=sorted(bars, key=lambda bar: (bar.first, bar.row)),
            left_out=len(buffers[_MAX_BARS:]),
            held=_held(memory, throughout, self._rows[0]),
        )


def _caveats(memory: HeldMemory, total: int) -> list[str]:
    caveats = {
        "all sizes are dynamic": memory.has_dynamic_sizes and not total,
        "a loop allocates on each iteration, and nothing frees that": memory.grows,
        "buffers of dynamic size are not counted": memory.has_dynamic_sizes and total,
        "sizes that vary count at their bounds": memory.has_bounded_sizes,
        "recursive calls are not counted": memory.is_recursive,
        "results go into arguments, and are not counted": marked(
            memory.function, RESULT
        ),
    }
    return [text for text, holds in caveats.items() if holds]


def make_timelines(
    module: ModuleOp, listing: Listing, colours: Mapping[SSAValue, Colour], site: Sites
) -> list[MemoryTimeline]:
    """Return a timeline for each function that holds any memory."""
    tracer, writers = MemoryTracer(module, listing), Writers(listing)
    graph = CallGraph(module)
    # Callees go first, so that a long chain of calls needs no deep recursion.
    found = {each: tracer.of(each) for group in graph.groups for each in group}
    return [
        _Drawing(memory, listing, writers, colours, site).timeline()
        for memory in map(found.get, graph.functions)
        if memory and (memory.spans or memory.peak.size or memory.has_dynamic_sizes)
    ]
