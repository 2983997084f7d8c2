"""
Splits a loop into stretches in which the body's tests of its index never change.

A fused pad tests each index against the bounds of its source:

    for i in range(10):  y[i] = x[i - 1] if 0 <= i - 1 < 8 else 0

The test fails in [0, 1), holds in [1, 9) and fails in [9, 10). Each stretch gets a loop
without the test, and such a loop vectorizes.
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
    """Each comparison of the index has this outcome throughout the stretch."""


class Borders(NamedTuple):
    operand: int
    """The number of the nest's operand that is the loop's index."""
    stretches: list[Stretch]


def _tested_range(op: Operation) -> tuple[int, int, int] | None:
    """
    Matches the unsigned comparison `index + a < b`, with constants `a` and `b`.

    Returns the index's loop, and the start and end of the range in which it holds.
    """
    if type(op) is not arith.CmpiOp or op.predicate.value.data != _UNSIGNED_LESS:
        return None
    producer, shift, size = op.lhs.owner, 0, constant_of(op.rhs)
    if type(producer) is arith.AddiOp:
        producer, shift = producer.lhs.owner, constant_of(producer.rhs)
    if type(producer) is not IndexOp or shift is None or size is None:
        return None
    cannot_overflow = 0 <= size < 1 << 62 and abs(shift) < 1 << 62
    return (producer.dim.value.data, -shift, size - shift) if cannot_overflow else None


def borders_of(nest: LoopNest, across: Loop) -> Borders | None:
    """
    Splits the loop `across` into stretches.

    Returns None if the body does not test that loop's index, if the loop's size is
    dynamic, or if there would be too many stretches.
    """
    indices = [
        n
        for n, each in enumerate(nest.operands)
        if not each.buffer and across.strides[n]
    ]
    if len(indices) != 1:
        return None
    (size,) = (loop.size for loop in nest.loops if loop.strides[indices[0]])
    ranges = {
        op: found[1:]
        for op in nest.body.walk()
        if (found := _tested_range(op)) and found[0] == nest.operands[indices[0]].number
    }
    if not ranges or not isinstance(size, int):
        return None
    cuts = sorted({0, size, *(n for r in ranges.values() for n in r if 0 < n < size)})
    stretches = [
        Stretch(start, end, {op: a <= start < b for op, (a, b) in ranges.items()})
        for start, end in pairwise(cuts)
    ]
    return Borders(indices[0], stretches) if len(stretches) <= MAX_STRETCHES else None
