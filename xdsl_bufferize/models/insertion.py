"""Says where new ops may go, given that the regions of some ops are sealed."""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.models.registry import model_of


def anchor_of(op: Operation) -> Operation:
    """
    Return the op before which new ops must be inserted in order to run just before
    `op`.
    """
    while (parent := op.parent_op()) and (model := model_of(parent)) and model.sealed:
        op = parent
    return op


def builder_before(op: Operation, rewriter: PatternRewriter) -> TensorBuilder:
    """Return a builder whose ops run just before `op`, and have its location."""
    point = InsertPoint.before(anchor_of(op))
    return TensorBuilder(rewriter, point, plain_location(op))
