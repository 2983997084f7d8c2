"""Affine expressions as sums of multiples: `2 * (d0 + 1) + d1` is `2 d0 + d1 + 2`."""

from collections.abc import Sequence

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from xdsl_bufferize.value_types.linear import Linear, Symbol


def linear_form(
    expr: AffineExpr, dims: Sequence[Linear], symbols: Sequence[Linear] = ()
) -> Linear | None:
    """
    Substitutes `dims` and `symbols` in the expression. The result is None if the
    expression divides.
    """
    match expr:
        case AffineConstantExpr(value):
            return Linear(value)
        case AffineDimExpr(position):
            return dims[position]
        case AffineSymExpr(position) if position < len(symbols):
            return symbols[position]
        case AffineBinaryOpExpr(AffineBinaryOpKind.Add | AffineBinaryOpKind.Mul):
            left = linear_form(expr.lhs, dims, symbols)
            right = linear_form(expr.rhs, dims, symbols)
            if left is None or right is None:
                return None
            if expr.kind is AffineBinaryOpKind.Add:
                return left.plus(right)
            return left.times(right)
        case _:
            return None


def form_in_loops(expr: AffineExpr) -> Linear | None:
    """
    Return the linear form of one result of an indexing map. The `position` of each
    symbol in it is the number of a loop. There is none if the map multiplies two loops.
    """
    count = max(expr.used_dims(), default=-1) + 1
    loops = [Linear(0, ((Symbol(loop, 0), 1),)) for loop in range(count)]
    form = linear_form(expr, loops)
    if form is None or any(symbol.factors for symbol, _ in form.terms):
        return None
    return form
