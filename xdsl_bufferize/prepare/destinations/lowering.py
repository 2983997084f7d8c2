"""Rewrites the ops that make their own tensor, so that they take a destination."""

from xdsl.dialects import tensor
from xdsl.dialects.bufferization import AllocTensorOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.dialects.bufferization import DeallocTensorOp
from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.value_types.shaped import (
    all_sizes,
    is_number,
    is_tensor,
)


def _new_tensor(op: Operation) -> Reason:
    return Reason(f"{op.name} makes a new tensor")


class SplatToFill(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.SplatOp, rewriter: PatternRewriter, /
    ) -> None:
        if is_number(op.input.type):
            builder = builder_before(op, rewriter)
            empty = builder.because(_new_tensor(op)).empty(
                op.result.type, all_sizes(op.result.type, op.dynamicSizes)
            )
            rewriter.replace(op, (), builder.fill(op.input, empty).results)


class AllocTensorToEmpty(RewritePattern):
    """Turns an `alloc_tensor` that has only a shape into a `tensor.empty`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: AllocTensorOp, rewriter: PatternRewriter, /
    ) -> None:
        says_more = op.attributes or "memory_space" in op.properties
        if len(op.operands) == len(op.dynamic_sizes) and not says_more:
            empty = tensor.EmptyOp.create(
                operands=op.operands, result_types=op.result_types, location=op.location
            )
            rewriter.replace(op, empty)


class GenerateToGeneric(RewritePattern):
    """Turns a `tensor.generate` whose body computes only scalars into a generic."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: GenerateOp, rewriter: PatternRewriter, /) -> None:
        if not is_pure(op):
            return
        if any(
            o.regions or any(is_tensor(r.type) for r in o.results)
            for o in op.body.walk()
        ):
            return
        builder, type_ = builder_before(op, rewriter), op.result.type
        empty = builder.because(_new_tensor(op)).empty(
            type_, all_sizes(type_, op.dynamic_extents)
        )

        def element(indices: list[SSAValue]) -> SSAValue:
            last = terminator(op.body.block)
            rewriter.inline_block(op.body.block, builder.point, indices)
            value = last.operands[0]
            rewriter.erase(last)
            return value

        rewriter.replace(op, (), builder.each_element(empty, element).results)


class EraseTensorFrees(RewritePattern):
    """
    Erases `dealloc_tensor`, since a new destination may not be the tensor's to free.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: DeallocTensorOp, rewriter: PatternRewriter, /
    ) -> None:
        rewriter.erase(op)
