"""The option `memory-limit`, and the error for a program that does not fit it."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import IntegerAttr, NoneAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from xdsl_bufferize.manage.planning.packing import Span, pack, peak, profile
from xdsl_bufferize.manage.planning.search import search
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.options import OptionError

MemoryLimit: TypeAlias = int | tuple[str, ...] | None
"""Bytes for the default memory space, or words such as `4096` and `L1:8192`."""
_MOST_NOTES = 20


def space_name(space: Attribute) -> str:
    """As the option writes it. The default space has the empty name."""
    if isinstance(space, StringAttr):
        return space.data
    if isa(space, IntegerAttr):
        return str(space.value.data or "")
    return "" if isinstance(space, NoneAttr) else str(space)


def read_limits(option: MemoryLimit) -> dict[str, int]:
    """The bytes that each memory space may hold, by its name."""
    limits: dict[str, int] = {}
    words = [option] if isinstance(option, int | str) else option or ()
    for word in map(str, words):
        if not (found := re.fullmatch(r"(?:(.*):)?([0-9]{1,19})", word)):
            raise OptionError(f"memory-limit takes BYTES or SPACE:BYTES, not '{word}'")
        limits["" if found[1] in (None, "0") else found[1]] = int(found[2])
    return limits


def pack_within(spans: Sequence[Span], limit: int | None) -> tuple[list[int], int]:
    """As `pack`, but with a search if that may bring the size down to the limit."""
    quick = pack(spans)
    if limit is None or quick[1] <= limit or peak(spans) > limit:
        return quick
    return min(quick, search(spans, limit), key=lambda packing: packing[1])


def does_not_fit(
    function: FuncOp,
    space: str,
    limit: int,
    needed: int,
    live: Sequence[tuple[Operation, Span]],
) -> BufferizationError:
    at, bound = max(profile(span for _, span in live), key=lambda step: step[1])
    at_peak = [(op, span.size) for op, span in live if span.first <= at <= span.last]
    at_peak.sort(key=lambda pair: -pair[1])
    notes = [
        (op, f"{size} bytes are live at the peak here")
        for op, size in at_peak[:_MOST_NOTES]
    ]
    if rest := at_peak[_MOST_NOTES:]:
        total = sum(size for _, size in rest)
        notes.append((function, f"and {total} bytes in {len(rest)} smaller buffers"))
    where = f' in the memory space "{space}"' if space else ""
    message = (
        f"@{function.sym_name.data} needs {needed} bytes{where}, but memory-limit is "
        f"{limit}; the lower bound, which is live at once, is {bound} bytes"
    )
    return BufferizationError(function, message, notes)


def unbounded(op: Operation, option: str) -> BufferizationError:
    message = f"{option} needs a static bound on the size of this {op.results[0].type}"
    remedy = "give it a static shape, or bound its sizes with affine.min or arith.minsi"
    return BufferizationError(op, message, [(op, remedy)])
