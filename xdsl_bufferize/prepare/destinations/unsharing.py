"""Gives each op a destination of its own, where front ends share one."""

from xdsl.dialects import tensor
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.dialects.scf import ForallOp
from xdsl_bufferize.dialects.tensor import ParallelInsertSliceOp
from xdsl_bufferize.ir.queries import few_users, slice_of, slice_sizes
from xdsl_bufferize.models.insertion import builder_before


class UnshareEmpties(RewritePattern):
    """Gives each user of a `tensor.empty` a new one, as small and as late as can be."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for index, operand in enumerate(op.operands):
            empty = operand.owner
            if type(empty) is not tensor.EmptyOp or type(op) is tensor.DimOp:
                continue
            builder = builder_before(op, rewriter)
            if isinstance(op, tensor.ExtractSliceOp):
                rewriter.replace(
                    op, (), [builder.empty(op.result.type, slice_sizes(op))]
                )
                return
            alone = operand.has_one_use() and empty.parent is op.parent
            if not alone and op.next_op is not None:
                op.operands[index] = builder.empty_like(operand)
                rewriter.notify_op_modified(op)


class TakeTilesFromSharedOuts(RewritePattern):
    """Makes an iteration take a tile from `shared_outs`, if it puts it back there."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ParallelInsertSliceOp, rewriter: PatternRewriter, /
    ) -> None:
        block = op.dest.owner
        loop = block.parent_op() if isinstance(block, Block) else None
        if not isinstance(loop, ForallOp):
            return
        init = loop.outputs[list[SSAValue](loop.shared_outputs).index(op.dest)]
        for user in few_users(init) or ():
            is_tile = isinstance(user, tensor.ExtractSliceOp) and user.parent is block
            if is_tile and slice_of(user) == slice_of(op):
                user.operands[0] = op.dest
                rewriter.notify_op_modified(user)
