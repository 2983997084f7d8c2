from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.tensor import ExtractSliceOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from xdsl_bufferize.buffer_types import kept_dimensions, shape_of
from xdsl_bufferize.effects import Slice
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.queries import slice_of
from xdsl_bufferize.tensor_emitter import TensorEmitter


class ComposeSlices(RewritePattern):
    """A slice that is only sliced again is skipped."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not ExtractSliceOp or not op.result.uses:
            return
        users = (use.operation for use in op.result.uses)
        if not all(type(user) is ExtractSliceOp for user in users):
            return
        outer = slice_of(op)
        kept = kept_dimensions(outer.sizes, shape_of(op.result.type))
        for user in [use.operation for use in op.result.uses]:
            emit = TensorEmitter.before(user, rewriter)
            offsets, sizes, strides = map(list, outer)
            for axis, offset, size, stride in zip(kept, *slice_of(user), strict=True):
                offsets[axis] = emit.add(
                    offsets[axis], emit.multiply(offset, strides[axis])
                )
                sizes[axis], strides[axis] = size, emit.multiply(stride, strides[axis])
            composed = emit.extract_slice(
                op.source, Slice(offsets, sizes, strides), user.results[0].type
            )
            rewriter.replace(user, (), [composed])
        rewriter.erase(op)


@dataclass(frozen=True, kw_only=True)
class ComposeSlicesPass(CheckedPass):
    """
    Turns a slice of a slice into one slice, where nothing else uses the outer one. The
    analysis itself sees through the others, and sees which slices are disjoint.
    """

    name = "compose-slices"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        PatternRewriteWalker(ComposeSlices()).rewrite_module(module)
