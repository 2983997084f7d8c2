"""
Stretches of a loop in which a body's tests of its own indices always come out the same,
as they do between the borders of a padded stencil. Without those tests it vectorizes.
"""

from itertools import pairwise
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation

from xdsl_bufferize.analysis.costs import MAX_STRETCHES
from xdsl_bufferize.backend.kernels.loop_nest import Loop, LoopNest
from xdsl_bufferize.ir.queries import constant_of

_UNSIGNED_LESS = arith.CMPI_COMPARISON_OPERATIONS.index("ult")


class Stretch(NamedTuple):
    start: int
    end: int
    known: dict[Operation, bool]
    """The outcomes of tests."""


class Borders(NamedTuple):
    stream: int
    """The one that is the loop's index."""
    stretches: list[Stretch]


def _tested_range(op: Operation) -> tuple[int, int, int] | None:
    """For `index + a < b` without signs: the loop, and where the test holds."""
    if type(op) is not arith.CmpiOp or op.predicate.value.data != _UNSIGNED_LESS:
        return None
    maker, shift, size = op.lhs.owner, 0, constant_of(op.rhs)
    if type(maker) is arith.AddiOp:
        maker, shift = maker.lhs.owner, constant_of(maker.rhs)
    if type(maker) is not IndexOp or shift is None or size is None:
        return None
    is_plain = 0 <= size < 1 << 62 and abs(shift) < 1 << 62
    return (maker.dim.value.data, -shift, size - shift) if is_plain else None


def borders_of(nest: LoopNest, across: Loop) -> Borders | None:
    """None unless the body tests the index of this loop, in few enough ways."""
    moved = [
        n
        for n, each in enumerate(nest.streams)
        if not each.buffer and across.strides[n]
    ]
    if len(moved) != 1:
        return None
    (size,) = (loop.size for loop in nest.loops if loop.strides[moved[0]])
    ranges = {
        op: found[1:]
        for op in nest.body.walk()
        if (found := _tested_range(op)) and found[0] == nest.streams[moved[0]].number
    }
    if not ranges or not isinstance(size, int):
        return None
    cuts = sorted({0, size, *(n for r in ranges.values() for n in r if 0 < n < size)})
    stretches = [
        Stretch(start, end, {op: a <= start < b for op, (a, b) in ranges.items()})
        for start, end in pairwise(cuts)
    ]
    return Borders(moved[0], stretches) if len(stretches) <= MAX_STRETCHES else None
