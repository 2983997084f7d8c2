"""When each buffer's contents are live, and when the most bytes are."""

from dataclasses import dataclass
from itertools import accumulate

from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.explainer.colours import Colours
from xdsl_bufferize.manage.planning.report import describe_memory
from xdsl_bufferize.utils.diagnostics import BufferizationError, file_location, place

_MAX_BARS = 120


@dataclass(frozen=True)
class Bar:
    name: str | None
    """None for a numbered value: its number differs from one stage to the next."""
    type: str
    origin: str
    line: int | None
    size: int | None
    colour: int
    first: int
    last: int


@dataclass(frozen=True)
class Timeline:
    function: str
    bars: list[Bar]
    left_out: int
    """How many smaller buffers have no bar. They count in `live`."""
    live: list[int]
    """The bytes of known size that are live at each step."""
    has_dynamic_sizes: bool

    @property
    def peak_step(self) -> int:
        return self.live.index(max(self.live))


def make_timelines(module: ModuleOp, colours: Colours) -> list[Timeline]:
    """For a module whose buffers are not yet placed or freed."""
    try:
        functions = [each for each in describe_memory(module) if each.buffers]
    except BufferizationError:
        return []
    if not functions:
        return []
    described = functions[0].buffers[0].op.get_toplevel_object()
    assert isinstance(described, ModuleOp)
    numbers = colours.of_memrefs(described)
    timelines: list[Timeline] = []
    for function in functions:
        ends = {end for each in function.buffers for end in (each.first, each.last)}
        step = {position: number for number, position in enumerate(sorted(ends))}
        changes = [0] * (len(step) + 1)
        bars: list[Bar] = []
        for each in function.buffers:
            value, first, last = each.op.results[0], step[each.first], step[each.last]
            changes[first] += each.size or 0
            changes[last + 1] -= each.size or 0
            about = value.name_hint, str(value.type), place(each.op)
            at = file_location(each.op.location)
            line = at.line.data if at else None
            bars.append(Bar(*about, line, each.size, numbers[value], first, last))
        largest = sorted(bars, key=lambda bar: -(bar.size or 0))[:_MAX_BARS]
        timelines.append(
            Timeline(
                function.name,
                sorted(largest, key=lambda bar: (bar.first, bar.last)),
                len(bars) - len(largest),
                list(accumulate(changes[:-1])),
                any(bar.size is None for bar in bars),
            )
        )
    return timelines
