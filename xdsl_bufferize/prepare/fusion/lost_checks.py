"""
Finding the sizes that ops had to agree on, and that no fused op will compare.

A fused op still compares the tensors that it reads from memory and its destinations.
It no longer sees a fill, or the destination of an op that was fused into it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.tensors.program import Program
from xdsl_bufferize.analysis.tensors.sizes import Sizes
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.prepare.fusion.kernels import Evaluation, Kernel
from xdsl_bufferize.prepare.fusion.planning import FusionPlan
from xdsl_bufferize.prepare.size_checks import Dimension, SizeChecks
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import shape_of


def _evaluations(kernel: Kernel) -> Iterator[Evaluation]:
    waiting, seen = [kernel.root], {kernel.root}
    while waiting:
        yield (evaluation := waiting.pop())
        for access in evaluation.elements.values():
            if isinstance(access.source, Evaluation) and access.source not in seen:
                seen.add(access.source)
                waiting.append(access.source)


def _still_compared(kernel: Kernel) -> list[list[Dimension]]:
    """For each loop of open size, the dimensions that the fused op will compare."""
    by_loop = defaultdict[Linear, list[Dimension]](list)
    for evaluation in _evaluations(kernel):
        for access in evaluation.elements.values():
            if access.source is None:
                for axis, size in enumerate(shape_of(access.value.type)):
                    if size is None:
                        by_loop[access.point[axis]].append(
                            Dimension(access.value, axis)
                        )
    view = kernel.nest.view
    for number in kernel.nest.kept:
        map_ = view.indexing_maps[len(view.inputs) + number]
        for axis, expr in enumerate(map_.results):
            if isinstance(expr, AffineDimExpr):
                index = kernel.root.point[expr.position]
                by_loop[index].append(Dimension(view.outputs[number], axis))
    return list(by_loop.values())


def keep_size_checks(
    module: ModuleOp, plan: FusionPlan, rewriter: PatternRewriter
) -> None:
    """Inserts an assertion for each. Run it before the plan is carried out."""
    checks = SizeChecks()

    @cache
    def sizes_in(unit: Operation) -> Sizes:
        return Sizes(Program(unit, BUFFERIZE_SETTINGS, lambda call: ()))

    def forms(op: Operation, sizes: list[Dimension]) -> dict[Hashable, Dimension]:
        while not isinstance(op, FuncOp | ModuleOp):
            op = op.parent_op() or module
        return {checks.form(size, sizes_in(op)): size for size in sizes}

    lost = defaultdict[Operation, list[list[Dimension]]](list)
    for kernel in plan.kernels.values():
        if not kernel.has_changed:
            continue
        compared = cache(partial(_still_compared, kernel))
        for nest in dict.fromkeys(each.nest for each in _evaluations(kernel)):
            if None not in nest.sizes:
                continue
            for indexed in nest.view.loop_dimensions():
                sizes = [Dimension(*pair) for pair in indexed]
                if len(set(map(checks.origin, sizes))) == 1:
                    continue
                distinct = forms(nest.op, sizes)
                # A reader in another block may not run at all.
                is_compared = nest.op.parent is kernel.nest.op.parent and any(
                    distinct.keys() <= forms(nest.op, group).keys()
                    for group in compared()
                )
                if not is_compared:
                    lost[nest.op].append(list(distinct.values()))
    for op in plan.ops:
        for first, *others in lost.get(op, ()):
            for other in others:
                checks.require_equal(op, first, other, rewriter)
