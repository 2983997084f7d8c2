"""Folds of loops that run once or not at all, where xDSL has none or a wrong one."""

from collections.abc import Sequence

from xdsl.dialects import scf, tensor
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint
from xdsl.traits import ConstantLike
from xdsl.transforms.canonicalization_patterns import scf as stock
from xdsl.transforms.canonicalization_patterns.utils import const_evaluate_operand

from xdsl_bufferize.dialects.scf import ForallOp
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.value_types.slices import Index


def _constant(index: Index) -> int | None:
    return index if isinstance(index, int) else const_evaluate_operand(index)


def _iterations(lower: Index, upper: Index, step: Index) -> int | None:
    if lower is upper:
        return 0
    start, end, stride = map(_constant, (lower, upper, step))
    if start is None or end is None:
        return None
    if end <= start:
        return 0
    return -((start - end) // stride) if stride is not None and stride > 0 else None


def _inline(
    block: Block,
    arguments: Sequence[SSAValue],
    op: Operation,
    rewriter: PatternRewriter,
) -> Operation:
    """
    Move the ops of a block before `op`, and return its terminator, which the caller
    must erase.
    """
    last = terminator(block)
    rewriter.inline_block(block, InsertPoint.before(op), arguments)
    return last


class FoldShortFor(RewritePattern):
    """
    Applies xDSL's fold of short loops, except to unsigned bounds that it would misread.
    It also folds a loop whose bounds are the same value.
    """

    replaces = stock.SimplifyTrivialLoops

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if op.lb is op.ub:
            rewriter.replace(op, (), op.iter_args)
        elif "unsignedCmp" not in op.properties or all(
            (_constant(bound) or 0) >= 0 for bound in (op.lb, op.ub, op.step)
        ):
            stock.SimplifyTrivialLoops().match_and_rewrite(op, rewriter)


class HoistConstants(RewritePattern):
    """
    Hoists constants out of an `scf.for`. It replaces xDSL's pattern, which takes every
    unregistered op for a constant.
    """

    replaces = stock.RehoistConstInLoops

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        for inner in op.body.ops:
            if inner.has_trait(ConstantLike, value_if_unregistered=False):
                hoisted = rewriter.insert(inner.clone(), InsertPoint.before(op))
                rewriter.replace(inner, (), hoisted.results)


class FoldShortWhile(RewritePattern):
    """
    Replaces an `scf.while` whose condition is false by one run of its first region.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.WhileOp, rewriter: PatternRewriter, /) -> None:
        head = op.before_region.block
        if head.last_op is not None and _constant(head.last_op.operands[0]) == 0:
            condition = _inline(head, op.operands, op, rewriter)
            rewriter.replace(op, (), condition.operands[1:])
            rewriter.erase(condition)


class FoldShortParallel(RewritePattern):
    """Folds an `scf.parallel` with no iterations, one iteration, or nothing to do."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: scf.ParallelOp, rewriter: PatternRewriter, /
    ) -> None:
        iterations = set(map(_iterations, op.lowerBound, op.upperBound, op.step))
        body = op.body.block
        if 0 in iterations or (body.first_op is body.last_op and not op.results):
            rewriter.replace(op, (), op.initVals)
        elif iterations == {1}:
            reduce = _inline(body, op.lowerBound, op, rewriter)
            parts = zip(reduce.regions, op.initVals, reduce.operands, strict=True)
            ends = [
                _inline(region.block, pair, op, rewriter) for region, *pair in parts
            ]
            rewriter.replace(op, (), [end.operands[0] for end in ends])
            for last in (*ends, reduce):
                rewriter.erase(last)


class FoldShortForall(RewritePattern):
    """
    Folds an `scf.forall` with no iterations, or with one that has no device mapping.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ForallOp, rewriter: PatternRewriter, /) -> None:
        iterations = set(map(_iterations, op.lower_bounds, op.upper_bounds, op.steps))
        if 0 in iterations:
            rewriter.replace(op, (), op.outputs)
        elif iterations == {1} and op.get_attr_or_prop("mapping") is None:
            builder = FoldingBuilder.before(op, rewriter)
            number: dict[SSAValue, int] = {
                shared: i for i, shared in enumerate(op.shared_outputs)
            }
            inserts = list(op.terminator.regions[0].ops)
            targets = [number[insert.operands[1]] for insert in inserts]
            results = list(op.outputs)
            point = [builder.index(bound) for bound in op.lower_bounds]
            last = _inline(op.body.block, [*point, *results], op, rewriter)
            for insert, target in zip(inserts, targets, strict=True):
                source, _, *indices = insert.operands
                serial = tensor.InsertSliceOp.create(
                    operands=[source, results[target], *indices],
                    result_types=[results[target].type],
                    properties=dict(insert.properties),
                )
                results[target] = builder.value(serial)
            rewriter.erase(last)
            rewriter.replace(op, (), results)


class InlineExecuteRegion(RewritePattern):
    """Applies xDSL's fold of `scf.execute_region`, unless the op is `no_inline`."""

    replaces = stock.SingleBlockExecuteInliner

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: scf.ExecuteRegionOp, rewriter: PatternRewriter, /
    ) -> None:
        if "no_inline" not in op.properties:
            stock.SingleBlockExecuteInliner().match_and_rewrite(op, rewriter)
