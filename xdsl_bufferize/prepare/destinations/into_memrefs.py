"""Computes a tensor in the memref that it would otherwise be copied to."""

from xdsl.dialects import tensor
from xdsl.dialects.bufferization import MaterializeInDestinationOp, ToTensorOp
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import OpResult
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.interfaces.effects import Write
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.ir.slots import set_operand
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.models.registry import model_of

_MAX_DISTANCE = 256


def _destination_of(result: OpResult) -> Operand | None:
    """Returns the operand that an op writes to make this result, if there is one."""
    effects = model.effects(result.op) if (model := model_of(result.op)) else ()
    writes = (e for e in effects if isinstance(e, Write) and e.result is result)
    return next((Operand(result.op, write.operand) for write in writes), None)


class ComputeIntoMemRef(RewritePattern):
    """
    Replaces the `tensor.empty` of a tensor that only goes into a `restrict` memref.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: MaterializeInDestinationOp, rewriter: PatternRewriter, /
    ) -> None:
        if op.results or not op.restrict:
            return
        use, earlier = Operand(op, 0), op
        # Between the first write and the op, nothing may look at memory.
        for _ in range(_MAX_DISTANCE):
            if isinstance(use.value.owner, tensor.EmptyOp):
                break
            earlier = earlier.prev_op
            if earlier is None or not is_pure(earlier):
                return
            if isinstance(value := use.value, OpResult) and value.op is earlier:
                if not value.has_one_use() or (use := _destination_of(value)) is None:
                    return
        else:
            return
        properties = {"restrict": UnitAttr(), "writable": UnitAttr()}
        view = ToTensorOp.create(
            operands=[op.dest], result_types=[use.value.type], properties=properties
        )
        set_operand(use, builder_before(use.op, rewriter).value(view), rewriter)
        op.restrict = None
        rewriter.notify_op_modified(op)


class EraseUnusedEmpty(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.EmptyOp, rewriter: PatternRewriter, /
    ) -> None:
        if op.tensor.first_use is None:
            rewriter.erase(op)
