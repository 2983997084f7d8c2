"""
Finds the fusions that would put costly arithmetic in loops too short for vectors.

By itself, `exp` of a `tensor<1000x3xf32>` is one loop of 3,000 iterations. Fused with a
broadcast or a sum along either dimension, it runs on rows of three, as scalars.
"""

from itertools import pairwise

from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import OpResult
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.analysis.costs import COSTLY_CYCLES, VECTOR_SPEEDUP, cost_of
from xdsl_bufferize.analysis.size_guesses import guess_for_time, guessed_iterations
from xdsl_bufferize.prepare.fusion.recipes import Nest, nest_of

MIN_TIMED_ELEMENTS = 4096
"""With fewer elements, starting a second loop nest costs what vectors would gain."""
_MAX_VIEWS_FOLLOWED = 3


def wastes_vectors(row_length: int) -> bool:
    """Whether the scalars after a row's last vector slow the row down by half."""
    vectors, scalars = divmod(row_length, VECTOR_SPEEDUP)
    return vectors + scalars > 1.5 * row_length / VECTOR_SPEEDUP


def _move_together(nest: Nest, outer: int, inner: int) -> bool:
    """
    Whether two loops can merge: each operand has them side by side, or has neither.
    """
    pair = AffineDimExpr(outer), AffineDimExpr(inner)
    for map_ in nest.view.indexing_maps:
        long = [
            expr
            for expr in map_.results
            if any(nest.sizes[loop] != 1 for loop in expr.used_dims())
        ]
        if pair not in pairwise(long) and map_.used_dims() & {outer, inner}:
            return False
    return not any(type(op) is IndexOp for op in nest.body)


def _row_length(nest: Nest) -> int:
    """Counts the iterations of the innermost loops that can merge into one."""
    loops = [loop for loop, size in enumerate(nest.sizes) if size != 1]
    length = guess_for_time(nest.sizes[loops[-1]]) if loops else 1
    for inner, outer in pairwise(reversed(loops)):
        if not _move_together(nest, outer, inner):
            break
        length *= guess_for_time(nest.sizes[outer])
    return length


def has_short_rows(nest: Nest, depth: int = 0) -> bool:
    """Whether the op's rows waste vectors, now or once its views are folded into it."""
    if guessed_iterations(nest.sizes) < MIN_TIMED_ELEMENTS:
        return False
    if wastes_vectors(_row_length(nest)):
        return True
    if depth == _MAX_VIEWS_FOLLOWED:
        return False
    for value in nest.view.inputs:
        if isinstance(value, OpResult) and value.op.regions:
            only_yields = len(value.op.regions[0].block.ops) == 1
            view = nest_of(value.op, {value.index}) if only_yields else None
            if view is not None and has_short_rows(view, depth + 1):
                return True
    return False


def needs_long_rows(nest: Nest) -> bool:
    """Whether the op has costly arithmetic, which by itself it runs on full vectors."""
    costs = map(cost_of, nest.work)
    is_costly = any(c.vectorizes and c.scalar_cycles >= COSTLY_CYCLES for c in costs)
    return is_costly and not has_short_rows(nest)
