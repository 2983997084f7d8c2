"""Rewrites the many kinds of loop and branch in terms of a few."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import affine, arith, cf, func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import refuse_tensors
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.dialects import shape
from xdsl_bufferize.dialects.scf import ForallOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.value_types.slices import Index

Results = Sequence[SSAValue]
_RELATIONS = {"eq": "eq", "ge": "sge", "le": "sle"}


def _forall(builder: ScalarBuilder, op: ForallOp) -> Results:
    """Emit a nest of `scf.for` that runs the iterations in order."""
    bounds = list(zip(op.lower_bounds, op.upper_bounds, op.steps, strict=True))
    return builder.carrying_loops(
        bounds, (), lambda point, _: builder.inline(op.body.block, point)
    )


def _parallel(builder: ScalarBuilder, op: scf.ParallelOp) -> Results:
    """Emit a nest of `scf.for` that carries the totals of the op's reductions."""
    end = terminator(op.body.block)

    def iteration(point: list[Index], totals: Results) -> Results:
        pairs = zip(totals, builder.inline(op.body.block, point), strict=True)
        return [
            builder.inline(region.block, pair)[0]
            for region, pair in zip(end.regions, pairs, strict=True)
        ]

    bounds = list(zip(op.lowerBound, op.upperBound, op.step, strict=True))
    return builder.carrying_loops(bounds, op.initVals, iteration)


def _affine_for(builder: ScalarBuilder, op: affine.ForOp) -> Results:
    """Emit an `scf.for` from the greatest lower bound to the least upper bound."""
    starts = builder.evaluate_map(op.lowerBoundMap.data, op.lowerBoundOperands)
    ends = builder.evaluate_map(op.upperBoundMap.data, op.upperBoundOperands)
    start, end = (
        builder.extreme(arith.MaxSIOp, starts),
        builder.extreme(arith.MinSIOp, ends),
    )
    return builder.carrying_loops(
        [(start, end, op.step.value.data)],
        op.inits,
        lambda point, carried: builder.inline(op.body.block, [*point, *carried]),
    )


def _affine_if(builder: ScalarBuilder, op: affine.IfOp) -> Results:
    """Emit an `scf.if` that tests all constraints of the op's integer set."""
    condition, flags = op.condition.data, list[Flag]()
    for constraint in condition.constraints:
        sides = (constraint.lhs, constraint.rhs)
        a, b = (builder.affine(side, op.args, condition.num_dims) for side in sides)
        flags.append(builder.compare(_RELATIONS[constraint.kind.name], a, b))

    def branch(region: Region) -> Results:
        return builder.inline(region.block, ()) if region.blocks else ()

    return builder.if_else(
        builder.flag(builder.all(flags)),
        lambda: branch(op.then_region),
        lambda: branch(op.else_region),
    )


def _branch_by_value(
    builder: ScalarBuilder,
    value: SSAValue,
    cases: Sequence[tuple[int, Block, Results]],
    default: tuple[Block, Results],
) -> None:
    """
    End the present block with a chain of comparisons. Each case has a number, the block
    to go to if the value equals it, and that block's arguments.
    """
    block = builder.point.block
    assert block.parent is not None
    region = block.parent
    for number, target, operands in cases:
        region.insert_block_after(otherwise := Block(), block)
        equal = builder.flag(
            builder.compare("eq", value, builder.constant(number, value.type))
        )
        builder.insert(cf.ConditionalBranchOp(equal, target, operands, otherwise, ()))
        builder.point, block = InsertPoint.at_end(otherwise), otherwise
    builder.insert(cf.BranchOp(default[0], *default[1]))


def _index_switch(builder: ScalarBuilder, op: scf.IndexSwitchOp) -> Results:
    """Emit an `scf.execute_region` whose entry block branches to the right case."""
    default, *blocks = (region.detach_block(0) for region in op.regions)
    region = Region([entry := Block(), *blocks, default])
    cases = zip(op.cases.get_values(), blocks, strict=True)
    with builder.at(InsertPoint.at_end(entry)):
        _branch_by_value(
            builder, op.arg, [(*case, ()) for case in cases], (default, ())
        )
    return builder.insert(scf.ExecuteRegionOp(op.result_types, region)).results


def _switch(builder: ScalarBuilder, op: cf.SwitchOp) -> Results:
    numbers = op.case_values.get_values() if op.case_values else ()
    cases = list(zip(numbers, op.case_blocks, op.case_operand, strict=True))
    _branch_by_value(builder, op.flag, cases, (op.default_block, op.default_operands))
    return ()


def _alloca_scope(builder: ScalarBuilder, op: memref.AllocaScopeOp) -> Results:
    """Inline the scope. If it still takes stack, restore the stack pointer after it."""
    function = op.parent_op()
    while function is not None and not isinstance(function, func.FuncOp):
        function = function.parent_op()
    # A static buffer dies with the scope, so it can move to the function's entry and
    # serve every run of the scope.
    for inner in list(op.scope.block.ops):
        if function and isinstance(inner, memref.AllocaOp) and not inner.operands:
            inner.detach()
            builder.builder.insert(inner, InsertPoint.at_start(function.body.blocks[0]))
    if not any(isinstance(inner, memref.AllocaOp) for inner in op.walk()):
        return builder.inline(op.scope.block, ())
    (top,) = builder.call(runtime.SAVE_STACK).results
    results = builder.inline(op.scope.block, ())
    builder.call(runtime.RESTORE_STACK, top)
    return results


Simplified = (
    ForallOp
    | scf.ParallelOp
    | affine.ForOp
    | affine.IfOp
    | scf.IndexSwitchOp
    | cf.SwitchOp
    | memref.AllocaScopeOp
    | scf.ExecuteRegionOp
    | shape.AssumingOp
)


class SimplifyControlFlow(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Simplified, rewriter: PatternRewriter, /):
        builder = ScalarBuilder.before(op, rewriter)
        match op:
            case ForallOp():
                results = _forall(builder, op)
            case scf.ParallelOp():
                results = _parallel(builder, op)
            case affine.ForOp():
                results = _affine_for(builder, op)
            case affine.IfOp():
                results = _affine_if(builder, op)
            case scf.IndexSwitchOp():
                results = _index_switch(builder, op)
            case cf.SwitchOp():
                results = _switch(builder, op)
            case memref.AllocaScopeOp():
                results = _alloca_scope(builder, op)
            case shape.AssumingOp():
                results = builder.inline(op.body.block, ())
            case scf.ExecuteRegionOp():
                first, *others = op.region.blocks
                if others or not isinstance(first.last_op, scf.YieldOp):
                    return
                results = builder.inline(first, ())
        rewriter.replace(op, (), results)


class LowerWitnesses(RewritePattern):
    """
    Erases the unused witnesses of the shape dialect. A `shape.cstr_require` leaves a
    `cf.assert` behind.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: shape.AssumingAllOp | shape.ConstWitnessOp | shape.CstrRequireOp,
        rewriter: PatternRewriter,
        /,
    ):
        if op.result.first_use is None:
            if isinstance(op, shape.CstrRequireOp):
                ScalarBuilder.before(op, rewriter).insert(cf.AssertOp(op.pred, op.msg))
            rewriter.erase(op)


@dataclass(frozen=True, kw_only=True)
class SimplifyControlFlowPass(CheckedPass):
    """
    Leaves `scf.for`, `scf.while`, `scf.if`, `cf.br`, `cf.cond_br`, and an
    `scf.execute_region` where a region has several blocks. Parallel loops run
    their iterations in order.

        scf.forall (%i) in (%n) { ... }

    becomes

        scf.for %i = %c0 to %n step %c1 { ... }
    """

    name = "simplify-control-flow"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        refuse_tensors(module)
        rewrite_once(module, SimplifyControlFlow(), inner_first=True)
        runtime.declare_runtime(module)
        rewrite_once(module, LowerWitnesses(), reverse=True)
