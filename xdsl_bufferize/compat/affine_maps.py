"""Patches to xDSL's affine expressions, which refuse to be semi-affine."""

from typing import Any

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineExpr,
)
from xdsl.parser.affine_parser import AffineParser
from xdsl.utils.mlir_lexer import MLIRToken

from xdsl_bufferize.compat.patching import wrap

MAX_DEPTH = 1000
"""
The depth of an affine expression is limited, because xDSL prints, compares and
evaluates it by recursion.
"""


def _allow_semi_affine(method: str, kind: AffineBinaryOpKind) -> None:
    @wrap(AffineExpr, method)
    def _(stock: Any, lhs: AffineExpr, rhs: Any) -> AffineExpr:
        if isinstance(rhs, int | AffineConstantExpr) or (
            kind is AffineBinaryOpKind.Mul and isinstance(lhs, AffineConstantExpr)
        ):
            return stock(lhs, rhs)
        return AffineBinaryOpExpr(kind, lhs, rhs)


_allow_semi_affine("__mul__", AffineBinaryOpKind.Mul)
_allow_semi_affine("__floordiv__", AffineBinaryOpKind.FloorDiv)
_allow_semi_affine("ceil_div", AffineBinaryOpKind.CeilDiv)
_allow_semi_affine("__mod__", AffineBinaryOpKind.Mod)


@wrap(AffineParser, "_create_binop_expr")
def _combine(
    stock: Any, parser: AffineParser, lhs: AffineExpr, rhs: AffineExpr, token: MLIRToken
) -> AffineExpr:
    # Expressions are keyed by `id`, since hashing one walks all of it. The entry also
    # holds the expression, so that its `id` cannot be used again.
    seen: dict[int, tuple[int, AffineExpr]] = vars(parser).setdefault("_depths", {})
    depth = 1 + max(seen.get(id(side), (0,))[0] for side in (lhs, rhs))
    if depth > MAX_DEPTH:
        message = f"an affine expression is more than {MAX_DEPTH} operations deep"
        parser.raise_error(f"{message}, which is the limit", token.span)
    if token.text not in "+-" and rhs.used_dims():
        if token.text != "*" or lhs.used_dims():
            message = "a divisor, or both factors of a product, cannot use dimensions"
            parser.raise_error(message, token.span)
    made = stock(parser, lhs, rhs, token)
    seen[id(made)] = depth, made
    return made
