"""The memory of each function of the result, ready to be drawn."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, starmap

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.explainer.colours import Colour
from xdsl_bufferize.explainer.findings import Site, SiteOf
from xdsl_bufferize.explainer.held_memory import Buffer, HeldMemory, MemoryTracer
from xdsl_bufferize.explainer.listing import Listing
from xdsl_bufferize.ir.queries import defining_op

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
    """This op of the input asks for the buffer."""
    place: str = ""
    """This says where the buffer is, unless it is on the heap."""
    first: int = 0
    last: int = 0


@dataclass(frozen=True)
class MemoryTimeline:
    function: str
    rows: range
    peak: int | None
    """This is None if the peak is known only at run time. `caveats` then says why."""
    peak_row: int
    at_peak: list[Bar]
    """These buffers are held at the peak. The largest comes first."""
    slots_at_peak: list[Bar]
    """The arenas hold these buffers at the peak."""
    callee: tuple[str, int] | None
    """
    If the peak is within a call, this gives the callee and the bytes that it holds.
    """
    caveats: list[str]
    bars: list[Bar]
    left_out: int
    """This many smaller buffers have no bar. They still count towards the totals."""
    held: list[tuple[int, int]]
    """
    Each entry is a row at which the bytes held change, and their number from there on.
    """


def _held(memory: HeldMemory, on_stack: int, start: int) -> list[tuple[int, int]]:
    steps = {start: on_stack}
    for row in sorted(memory.at_row):
        steps[row] = memory.during_row[row] + on_stack
        steps[row + 1] = memory.at_row[row] + on_stack
    return sorted(steps.items())


def _fullest(memory: HeldMemory, listing: Listing) -> tuple[int, list[Buffer]]:
    """
    Return the row within the peak at which the arenas are fullest, and the buffers that
    they hold then.
    """
    peak, spans = memory.peak, memory.spans
    row, held = listing.row_of[peak.op], {each.value for each in peak.buffers}
    slots = [s for s in spans.values() if s[0].arena and s[0].arena.value in held]
    end = row if peak.in_callee else min((spans[v][2] for v in held), default=row)
    changes = Counter({row: 0})
    for slot, first, last in slots:
        changes[max(first, row)] += slot.size or 0
        changes[max(last + 1, row)] -= slot.size or 0
    rows = sorted(each for each in changes if each <= max(end, row))
    used = list(accumulate(changes[each] for each in rows))
    row = rows[used.index(max(used))]
    return row, [slot for slot, first, last in slots if first <= row <= last]


def _timeline(
    memory: HeldMemory,
    listing: Listing,
    colours: Mapping[SSAValue, Colour],
    site: SiteOf,
) -> MemoryTimeline:
    function, peak = memory.function, memory.peak
    rows = range(listing.row_of[function], listing.end_of[function] + 1)

    def bar(buffer: Buffer) -> Bar:
        value, op = buffer.value, defining_op(buffer.value) or function
        _, first, last = memory.spans.get(value, (buffer, rows[0], rows[-1]))
        place = f"in {listing.name_of(buffer.arena.value)}" if buffer.arena else ""
        return Bar(
            name=listing.name_of(value),
            type=str(value.type),
            size=buffer.size,
            colour=colours.get(value),
            row=listing.row_of.get(op, first),
            at=site(op.location),
            place="on the stack" if value in memory.stack else place,
            first=max(first, rows[0]),
            last=min(last, rows[-1]),
        )

    def largest_first(buffer: Buffer) -> tuple[bool, int]:
        return buffer.size is not None, -(buffer.size or 0)

    on_stack = sum(buffer.size or 0 for buffer in memory.stack.values())
    buffers = sorted((span[0] for span in memory.spans.values()), key=largest_first)
    total = peak.size + on_stack
    sizes = dict[SSAValue, int | None]()
    for each in (*peak.buffers, *memory.stack.values()):
        sizes[each.value] = each.size and each.size + (sizes.get(each.value) or 0)
    peak_row, slots = _fullest(memory, listing)
    at_peak = sorted(starmap(Buffer, sizes.items()), key=largest_first)
    is_all_dynamic = memory.has_dynamic_sizes and not total
    caveats = {
        "all sizes are dynamic": is_all_dynamic,
        "a loop allocates on each iteration, and nothing frees that": memory.grows,
        "buffers of dynamic size are not counted": memory.has_dynamic_sizes and total,
        "recursive calls are not counted": memory.is_recursive,
    }
    is_known = not (is_all_dynamic or memory.grows)
    return MemoryTimeline(
        function=function.sym_name.data,
        rows=rows,
        peak=total if is_known else None,
        peak_row=peak_row,
        at_peak=list(map(bar, at_peak if is_known else buffers)),
        slots_at_peak=list(map(bar, sorted(slots, key=largest_first))),
        callee=_callee(peak.op, peak.in_callee) if is_known else None,
        caveats=[text for text, holds in caveats.items() if holds],
        bars=sorted(map(bar, buffers[:_MAX_BARS]), key=lambda b: (b.first, b.row)),
        left_out=len(buffers[_MAX_BARS:]),
        held=_held(memory, on_stack, rows[0]),
    )


def _callee(op: Operation, size: int) -> tuple[str, int] | None:
    if isinstance(op, func.CallOp) and size:
        return op.callee.string_value(), size
    return None


def make_timelines(
    module: ModuleOp, listing: Listing, colours: Mapping[SSAValue, Colour], site: SiteOf
) -> list[MemoryTimeline]:
    """Return a timeline for each function that holds any memory."""
    tracer = MemoryTracer(listing)
    found = (tracer.of(op) for op in module.walk() if isinstance(op, func.FuncOp))
    return [
        _timeline(memory, listing, colours, site)
        for memory in found
        if memory and (memory.spans or memory.peak.size or memory.has_dynamic_sizes)
    ]
