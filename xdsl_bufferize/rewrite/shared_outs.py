"""The rewrites of `scf.forall` that a plan can turn out to need."""

from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.dialects.scf import InParallelOp
from xdsl_bufferize.dialects.tensor import ParallelInsertSliceOp
from xdsl_bufferize.ir.queries import Operand, slice_of
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.models.insertion import builder_before

_TILE_COPY = Reason(
    "the tile is computed in another buffer than its slice of shared_outs",
    "compute it into a tensor.extract_slice of the shared output",
)


class ReadInitsInstead(RewritePattern):
    """Makes a read of what other iterations write use the init, not `shared_outs`."""

    def __init__(self, plan: ModulePlan) -> None:
        self.reads_outside_own_slice: dict[Operand, Operand] = {}
        for state in plan.states.values():
            self.reads_outside_own_slice.update(
                state.facts.liveness.reads_outside_own_slice
            )

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for index in range(len(op.operands)):
            if (
                init := self.reads_outside_own_slice.get(Operand(op, index))
            ) is not None:
                op.operands[index] = init.value
                rewriter.notify_op_modified(op)


class FillTilesLast(RewritePattern):
    """
    Where an iteration's inserts overwrite each other's sources, a tile that is a fill
    need not be saved: it can be filled again once the others are in place.
    """

    def __init__(self, plan: ModulePlan) -> None:
        writes = (
            cause.write
            for state in plan.states.values()
            for cause in (*state.hints.moved.values(), *state.hints.detached.values())
        )
        parents = (write.op.parent_op() for write in writes if write is not None)
        self.terminators = {op for op in parents if isinstance(op, InParallelOp)}

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: InParallelOp, rewriter: PatternRewriter, /) -> None:
        if op not in self.terminators:
            return
        inserts = [i for i in op.regions[0].ops if isinstance(i, ParallelInsertSliceOp)]
        fills = [i for i in inserts if isinstance(i.source.owner, FillOp)]
        if not fills or len({i.dest for i in inserts}) < len(inserts):
            return
        builder = builder_before(op, rewriter)
        for insert in sorted(inserts, key=fills.__contains__):
            source, shared = insert.source, insert.dest
            tile = builder.extract_slice(shared, slice_of(insert), source.type)
            if isinstance(fill := source.owner, FillOp):
                insert.operands[0] = builder.fill(fill.inputs[0], tile).results[0]
                if source.first_use is None:
                    rewriter.erase(fill)
            else:
                insert.operands[0] = builder.because(_TILE_COPY).copy_into(source, tile)
            rewriter.notify_op_modified(insert)
