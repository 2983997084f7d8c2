"""The values that the forms of `SymbolicSizes` may have at one place in a function."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import affine, arith
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr

from xdsl_bufferize.analysis import intervals
from xdsl_bufferize.analysis.intervals import ANY_SIZE, WORD, Interval, exactly
from xdsl_bufferize.analysis.scaled_sizes import scaled_size
from xdsl_bufferize.value_types.affine_forms import linear_form
from xdsl_bufferize.value_types.linear import Linear, Symbol

_MAX_DEPTH = 24
NO_BOUND = (1 << 31) - 1
"""A size that only the width of its type keeps below this has no bound to plan for."""


@dataclass(slots=True)
class Unknown:
    """What a symbol stands for: a scalar `value`, or its size along `axis`."""

    value: SSAValue
    known_at: int
    """From this position on it can be computed."""
    axis: int | None = None
    operands: tuple[Linear, ...] = ()
    """The forms of its op's operands, or the two bounds of a loop's variable."""
    inputs: frozenset[Symbol] | None = None
    """
    Every unknown that it takes to compute this one again, directly or through others.
    It is None if that cannot be done.
    """

    def minimum_of(self) -> list[Linear]:
        """
        Returns the forms of which this is the minimum, or none if it is no minimum.
        """
        op = self.value.owner
        if isinstance(op, affine.MinOp) and self.operands:
            forms = (_affine_form(e, op, self.operands) for e in op.map.data.results)
            return [form for form in forms if form is not None]
        return list(self.operands) if isinstance(op, arith.MinSIOp) else []


class Bounds:
    """
    Evaluates forms on intervals. With `n` from 0 to 16, `2 * n + 3` is from 3 to 35.
    """

    def __init__(
        self,
        unknowns: Mapping[Symbol, Unknown],
        simplify: Callable[[Linear], Linear],
        limits: Callable[[Symbol], Iterable[Interval]],
        guess: int | None = None,
    ) -> None:
        """
        `simplify` and `limits` apply what assertions say. With a `guess`, the answers
        are for one typical run: each input is at its bound, or else is the guess.
        """
        self._unknowns, self._simplify, self._limits = unknowns, simplify, limits
        self._guess = guess
        self._known: dict[Symbol, Interval] = {}
        self._depth = 0

    def interval(self, form: Linear) -> Interval:
        """Returns the values that the form may have, even if its arithmetic wraps."""
        found = self.without_wrapping(form)
        return found if found.is_within(WORD) else WORD

    def bound(self, form: Linear) -> int | None:
        """
        Returns a constant that a size never exceeds unless its arithmetic wraps around,
        or None if there is none below `NO_BOUND`.
        """
        high = self.without_wrapping(form).high
        return max(high, 0) if high < NO_BOUND or not form.terms else None

    def typical(self, form: Linear) -> int:
        """Returns the greatest value of a size in the run that the guess describes."""
        assert self._guess is not None
        bound = self.bound(form)
        return self._guess if bound is None else bound

    def without_wrapping(self, form: Linear) -> Interval:
        """Returns the form's values as if integers had no limit to their width."""
        form = self._simplify(form)
        total = exactly(form.constant)
        for symbol, coefficient in form.terms:
            total = total.plus(self._of_symbol(symbol).times(exactly(coefficient)))
        return total

    def _of_symbol(self, symbol: Symbol) -> Interval:
        if (found := self._known.get(symbol)) is not None:
            return found
        if self._depth >= _MAX_DEPTH:
            return WORD
        self._depth += 1
        found = self._before_limits(symbol)
        self._depth -= 1
        found = reduce(Interval.meet, self._limits(symbol), found)
        unknown = self._unknowns.get(symbol)
        if self._guess is not None and unknown and not unknown.operands:
            found = exactly(found.high if found.high < NO_BOUND else self._guess)
        self._known[symbol] = found
        return found

    def _before_limits(self, symbol: Symbol) -> Interval:
        """Returns a symbol's values by its definition, before its own limits apply."""
        if symbol.factors:
            found = reduce(Interval.times, map(self._of_symbol, symbol.factors))
            unknowns = [self._unknowns[each] for each in {*symbol.factors}]
            is_of_one_value = len({each.value for each in unknowns}) == 1
            if is_of_one_value and len(unknowns) == len(symbol.factors):
                # Distinct sizes of one tensor multiply to at most its element count.
                return found.meet(ANY_SIZE)
            return found
        unknown = self._unknowns[symbol]
        op, operands = unknown.value.owner, unknown.operands
        if unknown.axis is not None:
            return ANY_SIZE
        if not operands:
            return intervals.of_type(unknown.value.type)
        if not isinstance(op, Operation):
            start, end = map(self.interval, operands)
            return Interval(start.low, max(start.low, end.high - 1))
        if isinstance(op, affine.ApplyOp | affine.MinOp):
            ends = [self._of_affine(e, op, operands) for e in op.map.data.results]
            return Interval(min(e.low for e in ends), min(e.high for e in ends))
        if (scaled := scaled_size(op)) is not None:
            return scaled.interval(self.interval(operands[0]))
        return intervals.of_result(op, list(map(self.interval, operands)))

    def _of_affine(
        self,
        expr: AffineExpr,
        op: affine.ApplyOp | affine.MinOp,
        operands: Sequence[Linear],
    ) -> Interval:
        if (form := _affine_form(expr, op, operands)) is not None:
            return self.interval(form)
        assert isinstance(expr, AffineBinaryOpExpr)
        left = self._of_affine(expr.lhs, op, operands)
        right = self._of_affine(expr.rhs, op, operands)
        match expr.kind:
            case AffineBinaryOpKind.Add:
                found = left.plus(right)
            case AffineBinaryOpKind.Mul:
                found = left.times(right)
            case AffineBinaryOpKind.Mod:
                found = Interval(0, right.high - 1) if right.low > 0 else None
            case _:
                found = intervals.quotient(left, right)
        return found if found is not None and found.is_within(WORD) else WORD


def _affine_form(
    expr: AffineExpr, op: affine.ApplyOp | affine.MinOp, operands: Sequence[Linear]
) -> Linear | None:
    """Returns one expression of the op's map as a form, or None if it is not linear."""
    dims = op.map.data.num_dims
    return linear_form(expr, operands[:dims], operands[dims:])
