"""Turns `tensor.pad` into a new tensor into which the source is inserted."""

from xdsl.dialects import tensor
from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Block, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder, unit_slice
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.models.tensor_makers import PADDED, padding
from xdsl_bufferize.value_types.shaped import (
    dimensions,
    element_of,
    is_number,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Slice


class PadToFill(RewritePattern):
    """
    Fills the new tensor if the border is one number, and else generates the border.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.PadOp, rewriter: PatternRewriter, /) -> None:
        builder = builder_before(op, rewriter)
        (low, high), inner = padding(op), builder.sizes(op.source)
        sizes = [
            builder.add(builder.add(low[i], high[i]), inner[i])
            if static is None
            else static
            for i, static in enumerate(shape_of(op.result.type))
        ]
        whole = builder.because(PADDED).empty(op.result.type, sizes)
        if (element := _one_number(op.region.block, builder)) is not None:
            whole = builder.fill(element, whole).results[0]
        else:
            # The body may be valid only at the indices of the border.
            for part in builder.border(sizes, low, inner, high):
                whole = builder.insert_slice(_generate(op, part, builder), whole, part)
        padded = builder.insert_slice(op.source, whole, unit_slice(low, inner))
        rewriter.replace(op, (), [padded])


def _one_number(body: Block, builder: TensorBuilder) -> SSAValue | None:
    """
    Returns the number that the body yields at every index, if that is all it does.
    """
    *others, last = body.ops
    element = last.operands[0]
    if element.owner is body or not is_number(element.type):
        return None
    if not others:
        return element
    if others == [element.owner] and others[0].name == "arith.constant":
        return builder.value(others[0].clone())
    return None


def _generate(op: tensor.PadOp, part: Slice, builder: TensorBuilder) -> SSAValue:
    """Computes one part of the border with a `tensor.generate` of the pad's body."""
    body = Block(arg_types=[IndexType()] * len(part.sizes))
    inside = FoldingBuilder(builder.builder, InsertPoint.at_end(body), op.location)
    names: dict[SSAValue, SSAValue] = {
        old: inside.index(inside.add(new, offset))
        for old, new, offset in zip(
            op.region.block.args, body.args, part.offsets, strict=True
        )
    }
    body.add_ops(each.clone(names) for each in op.region.block.ops)
    type_ = TensorType(element_of(op.result.type), dimensions(part.sizes))
    extents = [size for size in part.sizes if not isinstance(size, int)]
    return builder.value(GenerateOp(extents, Region(body), type_))
