"""The least and the greatest value of an integer, and how ops change them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa


class Interval(NamedTuple):
    """Both ends are included. Integers count as signed, but an `i1` is 0 or 1."""

    low: int
    high: int

    def plus(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: Interval) -> Interval:
        corners = [a * b for a in self for b in other]
        return Interval(min(corners), max(corners))

    def meet(self, other: Interval) -> Interval:
        """The values in both. With none, the code never runs, so any will do."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Interval(low, high) if low <= high else self

    def is_within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high


WORD = Interval(-(1 << 63), (1 << 63) - 1)
ANY_SIZE = Interval(0, 1 << 48)
"""No address space holds a tensor or a memref with more elements than this."""


def exactly(number: int) -> Interval:
    return Interval(number, number)


def of_type(type_: Attribute) -> Interval:
    if not isa(type_, IntegerType):
        return WORD
    if type_.bitwidth == 1:
        return Interval(0, 1)
    half = 1 << (type_.bitwidth - 1)
    return Interval(-half, half - 1)


def of_result(op: Operation, operands: Sequence[Interval]) -> Interval:
    """The values of a scalar op's result, given those of its operands."""
    whole = of_type(op.result_types[0])
    has_flags = any(of_type(type_) == (0, 1) for type_ in op.operand_types)
    if has_flags and not isinstance(op, arith.SelectOp | arith.ExtUIOp):
        return whole
    found = _without_wrapping(op, operands)
    return found if found is not None and found.is_within(whole) else whole


def _without_wrapping(op: Operation, operands: Sequence[Interval]) -> Interval | None:
    match op, operands:
        case arith.SelectOp(), [_, a, b]:
            return Interval(min(a.low, b.low), max(a.high, b.high))
        case ((arith.IndexCastOp() | arith.ExtSIOp() | arith.TruncIOp()), [a]):
            return a
        case arith.ExtUIOp(), [a] if a.low >= 0:
            return a
        case arith.AddiOp(), [a, b]:
            return a.plus(b)
        case arith.SubiOp(), [a, b]:
            return a.plus(b.times(exactly(-1)))
        case arith.MuliOp(), [a, b]:
            return a.times(b)
        case arith.MinSIOp(), [a, b]:
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case arith.MaxSIOp(), [a, b]:
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case arith.MinUIOp(), [a, b] if a.low >= 0 or b.low >= 0:
            return Interval(0, min(each.high for each in (a, b) if each.low >= 0))
        case arith.MaxUIOp(), [a, b] if a.low >= 0 and b.low >= 0:
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case arith.RemUIOp(), [_, b] if b.low >= 0:
            return Interval(0, max(b.high - 1, 0))
        case arith.RemSIOp(), [a, b] if b.low > 0:
            return Interval(0 if a.low >= 0 else 1 - b.high, b.high - 1)
        case arith.DivUIOp() | arith.CeilDivUIOp(), [a, b] if a.low >= 0:
            return quotient(a, b)
        case arith.DivSIOp() | arith.CeilDivSIOp() | arith.FloorDivSIOp(), [a, b]:
            return quotient(a, b)
        case _:
            return None


def quotient(dividend: Interval, divisor: Interval) -> Interval | None:
    """It holds however the quotient is rounded. The divisor must be positive."""
    if divisor.low <= 0:
        return None
    low = min(dividend.low // each for each in divisor)
    return Interval(low, max(-(-dividend.high // each) for each in divisor))
