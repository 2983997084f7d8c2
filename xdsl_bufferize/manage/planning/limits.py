"""The option `memory-limit`, and the error for a program that does not fit it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, NoneAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from xdsl_bufferize.manage.planning.packing import pack
from xdsl_bufferize.manage.planning.search import search
from xdsl_bufferize.utils.diagnostics import BufferizationError, place
from xdsl_bufferize.utils.options import OptionError
from xdsl_bufferize.utils.spans import Span, peak, profile

MemoryLimit: TypeAlias = int | str | tuple[str, ...] | None
"""A limit is a number of bytes, or words such as `24MB` and `L1:256KiB`."""
_MAX_NOTES = 20
_UNITS = {
    **{"": 1, "B": 1, "kB": 10**3, "KB": 10**3, "MB": 10**6, "GB": 10**9},
    **{"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30},
}


class MemoryLimitError(BufferizationError):
    """A function needs more of a memory space than `memory-limit` allows."""

    def __init__(
        self,
        function: FuncOp,
        space: str,
        limit: int,
        needed: int,
        live: Sequence[tuple[Operation, Span]],
    ) -> None:
        """
        `needed` is the size of the plan. `live` has each buffer's op and its span, from
        which the notes name the largest buffers at the peak.
        """
        self.function, self.live = function, live
        self.function_name = function.sym_name.data
        self.space = space
        """The name of the memory space, which is empty for the default one."""
        self.limit, self.needed = limit, needed
        at, self.lower_bound = max(
            profile(span for _, span in live), key=lambda step: step[1]
        )
        at_peak = [
            (op, span.size) for op, span in live if span.first <= at <= span.last
        ]
        at_peak.sort(key=lambda pair: -pair[1])
        notes = [
            (op, f"{size} bytes are live at the peak here")
            for op, size in at_peak[:_MAX_NOTES]
        ]
        if rest := at_peak[_MAX_NOTES:]:
            total = sum(size for _, size in rest)
            notes.append(
                (function, f"and {total} bytes in {len(rest)} smaller buffers")
            )
        where = f' in the memory space "{space}"' if space else ""
        message = (
            f"@{self.function_name} needs {needed} bytes{where}, but memory-limit is "
            f"{limit}; the lower bound, which is live at once, is {self.lower_bound} "
            "bytes"
        )
        super().__init__(function, message, notes)

    def with_remedy(self, remedy: str) -> "MemoryLimitError":
        """Adds a last note, which says what would help."""
        self.args = (f"{self.args[0]}\n{place(self.function)}: note: {remedy}",)
        return self


def space_name(space: Attribute) -> str:
    """Names a memory space as the option does. The default space has the empty name."""
    if isinstance(space, StringAttr):
        return space.data
    if isa(space, IntegerAttr):
        return str(space.value.data or "")
    return "" if isinstance(space, NoneAttr) else str(space)


def as_words(option: MemoryLimit) -> tuple[str, ...]:
    """Returns the option as a tuple of strings, however it was given."""
    if option is None:
        return ()
    return tuple(map(str, option if isinstance(option, tuple | list) else [option]))


def read_limits(option: MemoryLimit) -> dict[str, int]:
    """Parses the option into the bytes that each memory space may hold, by its name."""
    limits: dict[str, int] = {}
    for word in as_words(option):
        found = re.fullmatch(r"(?:(.*):)?([0-9]{1,19})([A-Za-z]*)", word)
        if not found or found[3] not in _UNITS:
            raise OptionError(
                f"memory-limit takes BYTES or SPACE:BYTES, not '{word}'; "
                "BYTES is a whole number, such as 4096, 256KiB or 24MB"
            )
        space = "" if found[1] in (None, "0") else found[1]
        limits[space] = int(found[2]) * _UNITS[found[3]]
    return limits


def pack_within(spans: Sequence[Span], limit: int | None) -> tuple[list[int], int]:
    """
    Returns an offset for each span, and the bytes that they take together.

    The slower search runs only if the quick packing exceeds the limit, and the bytes
    that are live at once do not. The result may still exceed the limit.
    """
    quick = pack(spans)
    if limit is None or quick[1] <= limit or peak(spans) > limit:
        return quick
    return min(quick, search(spans, limit), key=lambda packing: packing[1])


def raise_greatest(excesses: Iterable[MemoryLimitError]) -> None:
    """Raises the error of the function that needs most. A caller wins a tie."""
    if by_need := sorted(excesses, key=lambda error: error.needed):
        raise by_need[-1]


def plan_within(
    module: ModuleOp,
    limits: Mapping[str, int],
    plan: Callable[[ModuleOp, Mapping[str, int]], None],
) -> None:
    """
    Runs a planner. If the module does not fit, the error gives a size that does.

    A plan depends on its limit: with more room, a callee may take more of it. So the
    size is tried on a copy of the module, and raised until it holds.
    """
    if not limits:
        return plan(module, limits)
    original = module.clone()
    try:
        return plan(module, limits)
    except MemoryLimitError as error:
        excess = error
    space = excess.space
    while True:
        try:
            plan(original.clone(), {space: excess.needed})
            break
        except MemoryLimitError as error:
            excess = error
    raise MemoryLimitError(
        excess.function, space, limits[space], excess.needed, excess.live
    )
