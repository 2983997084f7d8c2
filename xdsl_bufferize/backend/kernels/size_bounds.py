"""
Finds how large the dynamic sizes of linalg ops can be.

An op in a loop over tiles has sizes such as `min(4, n - i)`. A kernel that knows the 4
holds no spare rows in registers, and is not compiled a second time for large sizes or
for threads. Bounds only guide such choices, so no result depends on them.
"""

from collections.abc import Iterable, Sequence
from math import prod

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation, OpResult

from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.size_guesses import SIZE_FOR_TIME
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.queries import constant_of
from xdsl_bufferize.value_types.slices import Index

_AT_MOST = "at_most"
"""This attribute of the op that computes a size holds its bound."""
_MAX_BOUND = 1 << 31
"""A larger bound only reflects the range of a type, and says nothing of the size."""
_MAX_DEPTH = 10
"""A size may come from a chain of any length, and only so many ops are followed."""


def loop_bounds(module: ModuleOp) -> dict[Operation, list[int | None]]:
    """Returns a bound, or None, for each loop of each op that has a dynamic size."""
    found: dict[Operation, list[int | None]] = {}
    for function in module.walk():
        if not isinstance(function, func.FuncOp):
            continue
        sizes = None
        for op in function.body.walk():
            view = structured(op) if op.regions else None
            if view is None or None not in (view.loop_sizes() or ()):
                continue
            sizes = sizes or SymbolicSizes(Numbering(function))
            forms = (sizes.size(*each[0]) for each in view.loop_dimensions())
            # Position 0 comes before every assertion, so no bound relies on one.
            found[op] = [sizes.bounds(0).bound(form) for form in forms]
    return found


def note_bounds(sizes: Sequence[Index], bounds: Sequence[int | None]) -> None:
    """Records the bounds of sizes, where `largest` finds them."""
    for size, bound in zip(sizes, bounds, strict=False):
        if isinstance(size, OpResult) and bound is not None and bound < _MAX_BOUND:
            size.op.attributes[_AT_MOST] = IntegerAttr(max(bound, 1), i64)


def largest(size: Index, depth: int = 0) -> int | None:
    """Returns a bound on a size, or on a number that is computed from sizes."""
    if isinstance(size, int):
        return size
    if not isinstance(size, OpResult) or depth > _MAX_DEPTH:
        return None
    op = size.op
    if (bound := op.attributes.get(_AT_MOST)) is not None:
        assert isinstance(bound, IntegerAttr)
        return bound.value.data
    if not isinstance(op, arith.AddiOp | arith.MuliOp | arith.DivUIOp):
        return constant_of(size)
    left, right = largest(op.lhs, depth + 1), largest(op.rhs, depth + 1)
    if left is None or right is None:
        return None
    if isinstance(op, arith.DivUIOp):
        return left // (constant_of(op.rhs) or 1)
    return left + right if isinstance(op, arith.AddiOp) else left * right


def is_below(size: Index, limit: int) -> bool:
    """Whether the size is known to be less than the limit."""
    return (bound := largest(size)) is not None and bound < limit


def likely(size: Index) -> int:
    """Estimates a size. Most tiles are as large as they can be."""
    if isinstance(size, int):
        return size
    return min(largest(size) or SIZE_FOR_TIME, SIZE_FOR_TIME)


def likely_iterations(sizes: Iterable[Index]) -> int:
    return prod(map(likely, sizes))
