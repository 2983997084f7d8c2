"""
Keeps the comparisons of dynamic sizes that fusion would otherwise lose.

    %f = linalg.fill ins(%zero) outs(%e)
    %r = linalg.add ins(%a, %f) outs(%b)

The addition fails unless `%f` is as long as `%a`. Once the fill is folded into it, it
no longer sees `%f`, so an assertion has to compare the two. The same goes for the
destination of an op that is fused away. A fused op still compares the tensors that it
reads from memory, and its own destinations.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

from xdsl.dialects import tensor
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.size_rules import Dimension
from xdsl_bufferize.prepare.fusion.fused_ops import Evaluation, FusedOp, Selection
from xdsl_bufferize.prepare.fusion.planning import FusionPlan
from xdsl_bufferize.prepare.size_checks import SizeChecks
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import shape_of


def _evaluations(fused_op: FusedOp) -> Iterator[Evaluation]:
    """Yields the fused op's own body, and each body that is fused into it."""
    waiting: list[Evaluation | Selection] = [fused_op.root]
    seen = {*waiting}
    while waiting:
        if isinstance(source := waiting.pop(), Evaluation):
            yield source
            accesses = list(source.elements.values())
        else:
            accesses = [access for _, access in source.branches]
        for access in accesses:
            if isinstance(access.source, Evaluation | Selection):
                if access.source not in seen:
                    seen.add(access.source)
                    waiting.append(access.source)


def _still_compared(fused_op: FusedOp) -> list[list[Dimension]]:
    """Lists, for each loop, the dimensions that the fused op will compare."""
    by_loop = defaultdict[Linear, list[Dimension]](list)
    for evaluation in _evaluations(fused_op):
        for access in evaluation.elements.values():
            if access.source is None and not access.scope.is_guarded:
                for axis, size in enumerate(shape_of(access.value.type)):
                    if size is None:
                        by_loop[access.point[axis]].append(
                            Dimension(access.value, axis)
                        )
    view = fused_op.nest.view
    for number in fused_op.nest.kept:
        map_ = view.indexing_maps[len(view.inputs) + number]
        for axis, expr in enumerate(map_.results):
            if isinstance(expr, AffineDimExpr):
                index = fused_op.root.point[expr.position]
                by_loop[index].append(Dimension(view.outputs[number], axis))
    return list(by_loop.values())


def keep_size_checks(plan: FusionPlan, rewriter: PatternRewriter) -> None:
    """Asserts what the fused ops will not check. Call it before applying the plan."""
    checks = SizeChecks()

    def by_form(op: Operation, sizes: list[Dimension]) -> dict[Linear, Dimension]:
        """Keeps one of each set of sizes that are known to be equal at the op."""
        return {checks.form(size, op): size for size in sizes}

    lost = defaultdict[Operation, list[list[Dimension]]](list)
    for fused_op in plan.fused_ops.values():
        if not fused_op.has_changed:
            continue
        compared = cache(partial(_still_compared, fused_op))
        for nest in dict.fromkeys(each.nest for each in _evaluations(fused_op)):
            if None not in nest.sizes:
                continue
            for indexed in nest.view.loop_dimensions():
                distinct = by_form(nest.op, [Dimension(*pair) for pair in indexed])
                if len(distinct) == 1:
                    continue
                # A reader in another block may not run at all.
                is_compared = nest.op.parent is fused_op.nest.op.parent and any(
                    distinct.keys() <= by_form(nest.op, group).keys()
                    for group in compared()
                )
                if not is_compared:
                    lost[nest.op].append(list(distinct.values()))
    for op in plan.ops:
        if type(op) is tensor.ConcatOp and op in plan.gone:
            for axis, size in enumerate(shape_of(op.result.type)):
                if size is None and axis != op.dim.value.data:
                    lost[op].append([Dimension(part, axis) for part in op.operands])
        for first, *others in lost.get(op, ()):
            for other in others:
                checks.require_equal(op, first, other, rewriter)
