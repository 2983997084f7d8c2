"""The form of an integer op's result, where the forms of its operands decide it."""

from collections.abc import Callable, Sequence

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import IndexType, i1, i64
from xdsl.ir import Operation

from xdsl_bufferize.analysis.intervals import WORD, Interval
from xdsl_bufferize.value_types.affine_forms import linear_form
from xdsl_bufferize.value_types.linear import ONE, ZERO, Linear

COMPARISONS = (
    *(("==", False), ("!=", False)),
    *(("<", False), ("<=", False), (">", False), (">=", False)),
    *(("<", True), ("<=", True), (">", True), (">=", True)),
)
"""For each predicate of `arith.cmpi`, its relation and whether it is unsigned."""

_WORDS = (IndexType(), i64)
_DIVISIONS = (
    *(arith.DivSIOp, arith.DivUIOp, arith.CeilDivSIOp),
    *(arith.CeilDivUIOp, arith.FloorDivSIOp),
)
IntervalOf = Callable[[Linear], Interval]


def folded(
    op: Operation, operands: Sequence[Linear], interval_of: IntervalOf
) -> Linear | None:
    """
    Sums and products of narrow integers wrap around at their own width, so only those
    of `index` and `i64` have forms.
    """
    if isinstance(op, arith.SelectOp):
        condition, when_true, when_false = operands
        known = interval_of(condition)
        if known.low == 1 or when_true == when_false:
            return when_true
        return when_false if known.high == 0 else None
    if op.operand_types and op.operand_types[0] == i1:
        return _logic(op, [interval_of(each) for each in operands], operands)
    if not all(type_ in _WORDS for type_ in op.operand_types):
        return None
    if isinstance(op, arith.CmpiOp):
        predicate = COMPARISONS[op.predicate.value.data]
        outcome = _compared(*predicate, operands[0], operands[1], interval_of)
        return None if outcome is None else Linear(int(outcome))
    return _arithmetic(op, operands, interval_of)


def _logic(
    op: Operation, known: Sequence[Interval], operands: Sequence[Linear]
) -> Linear | None:
    if isinstance(op, arith.ExtUIOp):
        return Linear(known[0].low) if known[0].low == known[0].high else None
    if isinstance(op, arith.AndIOp | arith.OrIOp):
        decisive = 0 if isinstance(op, arith.AndIOp) else 1
        for own, other in zip(known, operands[::-1], strict=True):
            if own.low == own.high:
                return Linear(decisive) if own.low == decisive else other
    if isinstance(op, arith.XOrIOp) and all(each.low == each.high for each in known):
        return ZERO if known[0] == known[1] else ONE
    return None


def _arithmetic(
    op: Operation, operands: Sequence[Linear], interval_of: IntervalOf
) -> Linear | None:
    match op, operands:
        case arith.IndexCastOp(), [a] if op.result_types[0] in _WORDS:
            return a
        case arith.AddiOp(), [a, b]:
            return a.plus(b)
        case arith.SubiOp(), [a, b]:
            return a.plus(b, -1)
        case arith.MuliOp(), [a, b]:
            return a.times(b)
        case affine.ApplyOp() as apply, _:
            expr, dims = apply.map.data.results[0], apply.map.data.num_dims
            return linear_form(expr, operands[:dims], operands[dims:])
        case arith.MinSIOp() | arith.MinUIOp() | arith.MaxSIOp() | arith.MaxUIOp(), _:
            is_unsigned = isinstance(op, arith.MinUIOp | arith.MaxUIOp)
            for low, high in operands, operands[::-1]:
                if _compared("<=", is_unsigned, low, high, interval_of):
                    is_minimum = isinstance(op, arith.MinSIOp | arith.MinUIOp)
                    return low if is_minimum else high
        case _, [a, b] if isinstance(op, _DIVISIONS):
            # A valid program never divides by zero, so `(4 * n) / n` is 4.
            if interval_of(a).low >= 0 and interval_of(b).low >= 0:
                return a.exact_quotient(b)
        case _:
            pass
    return None


def _compared(
    relation: str,
    is_unsigned: bool,
    left: Linear,
    right: Linear,
    interval_of: IntervalOf,
) -> bool | None:
    """The outcome of a comparison, or None if it depends on the unknowns."""
    if left == right:
        return relation in ("==", "<=", ">=")
    a, b = interval_of(left), interval_of(right)
    if is_unsigned and min(a.low, b.low) < 0:
        return None
    low, high = a.low - b.high, a.high - b.low
    # The difference of the forms cancels unknowns, but only if neither side wraps.
    if WORD not in (a, b) and (exact := interval_of(left.plus(right, -1))) != WORD:
        low, high = max(low, exact.low), min(high, exact.high)
    signs = {"<": low < 0, "=": low <= 0 <= high, ">": high > 0}
    accepted = "<>" if relation == "!=" else relation
    outcomes = {sign in accepted for sign, may_occur in signs.items() if may_occur}
    return outcomes.pop() if len(outcomes) == 1 else None
