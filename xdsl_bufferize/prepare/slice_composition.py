"""Turns a slice of a slice into one slice."""

from xdsl.dialects.tensor import ExtractSliceOp
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.ir.queries import slice_of
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.value_types.shaped import kept_dimensions, shape_of
from xdsl_bufferize.value_types.slices import Slice


class ComposeSlices(RewritePattern):
    """
    Removes a slice that is only sliced again.

    `%t[4][8][2]`, sliced at `[1][3][1]`, becomes `%t[6][3][2]`.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ExtractSliceOp, rewriter: PatternRewriter, /
    ) -> None:
        if not op.result.uses:
            return
        users = (use.operation for use in op.result.uses)
        if not all(type(user) is ExtractSliceOp for user in users):
            return
        outer = slice_of(op)
        kept = kept_dimensions(outer.sizes, shape_of(op.result.type))
        for user in [use.operation for use in op.result.uses]:
            builder = builder_before(user, rewriter)
            offsets, sizes, strides = map(list, outer)
            for axis, offset, size, stride in zip(kept, *slice_of(user), strict=True):
                offsets[axis] = builder.add(
                    offsets[axis], builder.multiply(offset, strides[axis])
                )
                sizes[axis], strides[axis] = (
                    size,
                    builder.multiply(stride, strides[axis]),
                )
            composed = builder.extract_slice(
                op.source, Slice(offsets, sizes, strides), user.results[0].type
            )
            rewriter.replace(user, (), [composed])
        rewriter.erase(op)
