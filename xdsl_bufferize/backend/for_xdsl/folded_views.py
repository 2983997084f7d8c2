"""
Makes loads and stores go straight to a whole buffer, with the views in their indices.

    %s = memref.subview %m[4][8][2]
    memref.load %s[%i]

becomes a load of `%m[4 + 2 * %i]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, linalg, memref
from xdsl.dialects.builtin import AffineMapAttr, MemRefType
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import (
    LowerLinalgToLoops,
)
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.dialects.memref import ReshapeOp, TransposeOp
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.ir.queries import constant_of, groups_of, slice_of
from xdsl_bufferize.ir.views import MEMREF_CASTS, viewed
from xdsl_bufferize.prepare.generalization import as_generic
from xdsl_bufferize.value_types.shaped import (
    element_of,
    has_identity_layout,
    is_buffer,
    is_static,
    kept_dimensions,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index


def is_plain_subview(buffer: SSAValue) -> bool:
    """
    Whether this is a static subview of a whole, dense buffer, which xDSL gets right.

    It would add the offset of a subview of a subview twice.
    """
    op = buffer.owner
    return (
        isinstance(op, memref.SubviewOp)
        and viewed(op.source) is None
        and isa(op.source.type, MemRefType)
        and has_identity_layout(op.source.type)
        and is_static(op.source.type)
        and is_static(op.result.type)
        and not op.strides
    )


def _uncast(buffer: SSAValue) -> SSAValue:
    while isinstance(op := buffer.owner, Operation) and op.name in MEMREF_CASTS:
        buffer = op.operands[0]
    return buffer


def _sizes(builder: ScalarBuilder, buffer: SSAValue) -> Sequence[Index]:
    """Returns a view's sizes from its op's operands, so that the view can be erased."""
    op = (buffer := _uncast(buffer)).owner
    if is_static(buffer.type):
        return builder.sizes(buffer)
    match op:
        case memref.SubviewOp():
            sizes = slice_of(op).sizes
            return [sizes[dim] for dim in kept_dimensions(sizes, shape_of(buffer.type))]
        case memref.ExpandShapeOp():
            return join_indices(op.static_output_shape.get_values(), op.output_shape)
        case memref.CollapseShapeOp():
            sizes = _sizes(builder, op.src)
            return [
                builder.product(sizes[dim] for dim in dims) for dims in groups_of(op)
            ]
        case TransposeOp():
            sizes = _sizes(builder, op.source)
            return [sizes[dim] for dim in op.order]
        case _:
            return builder.sizes(buffer)


def _delinearize(
    builder: ScalarBuilder, index: Index, sizes: Sequence[Index]
) -> list[Index]:
    """Splits a row-major position into indices: 7 in the sizes [2, 5] is [1, 2]."""
    if not sizes:
        return []
    indices: list[Index] = []
    for size in sizes[:0:-1]:
        indices.append(0 if size == 1 else builder.apply(arith.RemSIOp, index, size))
        index = index if size == 1 else builder.apply(arith.DivSIOp, index, size)
    return [index, *reversed(indices)]


def _in_reinterpreted(
    builder: ScalarBuilder, op: memref.ReinterpretCastOp, at: Sequence[Index]
) -> Sequence[Index] | None:
    """
    Returns the indices in the source of a `reinterpret_cast`, if they can be found.

    The cast counts from the start of the memory, so its source must be all of it.
    """
    source = op.source.type
    is_whole = viewed(op.source) is None and is_static(source)
    if not (is_whole and isa(source, MemRefType) and has_identity_layout(source)):
        return None
    (offset,) = join_indices(op.static_offsets.get_values(), op.offsets)
    strides = join_indices(op.static_strides.get_values(), op.strides)
    return _delinearize(
        builder, builder.dot(at, strides, offset), builder.sizes(op.source)
    )


def _in_source(
    builder: ScalarBuilder, op: Operation, at: Sequence[Index]
) -> Sequence[Index] | None:
    """
    Returns the indices in a view's source of the element `at`, or None if unknown.
    """
    match op:
        case memref.SubviewOp():
            part = slice_of(op)
            kept = kept_dimensions(part.sizes, shape_of(op.result.type))
            steps = dict(zip(kept, at, strict=True))
            return [
                builder.add(
                    start, builder.multiply(steps.get(dim, 0), part.strides[dim])
                )
                for dim, start in enumerate(part.offsets)
            ]
        case memref.ExpandShapeOp():
            sizes = _sizes(builder, op.result)
            return [
                builder.dot(
                    (at[dim] for dim in dims),
                    builder.row_major([sizes[dim] for dim in dims]),
                    0,
                )
                for dims in groups_of(op)
            ]
        case memref.CollapseShapeOp():
            sizes = _sizes(builder, op.src)
            return [
                part_index
                for index, dims in zip(at, groups_of(op), strict=True)
                for part_index in _delinearize(
                    builder, index, [sizes[dim] for dim in dims]
                )
            ] or [0] * len(sizes)
        case ReshapeOp() if is_static(op.source.type) and is_static(op.result.type):
            position = builder.dot(at, builder.row_major(builder.sizes(op.result)), 0)
            return _delinearize(builder, position, builder.sizes(op.source))
        case memref.ReinterpretCastOp():
            return _in_reinterpreted(builder, op, at)
        case TransposeOp():
            return [at[op.order.index(dim)] for dim in range(len(at))]
        case _:
            return at if op.name in MEMREF_CASTS else None


class FoldViews(RewritePattern):
    """Makes a load, a store, a `dim` or a free bypass the views of its memref."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: memref.LoadOp | memref.StoreOp | memref.DimOp | memref.DeallocOp,
        rewriter: PatternRewriter,
        /,
    ):
        builder = ScalarBuilder.before(op, rewriter)
        if isinstance(op, memref.DeallocOp):
            op.operands = [_uncast(op.memref)]
        elif isinstance(op, memref.DimOp):
            if (dim := constant_of(op.index)) is not None:
                rewriter.replace(
                    op, (), [builder.index(_sizes(builder, op.source)[dim])]
                )
        elif viewed(op.memref) is not None:
            buffer, at = op.memref, list[Index](op.indices)
            while isinstance(view := buffer.owner, Operation) and viewed(buffer):
                if (moved := _in_source(builder, view, at)) is None:
                    return
                buffer, at = view.operands[0], moved
            if isinstance(op, memref.LoadOp):
                rewriter.replace(op, (), [builder.load(buffer, at)])
            else:
                builder.store(op.value, buffer, at)
                rewriter.erase(op)


class CopyAsGeneric(RewritePattern):
    """Turns `memref.copy`, which xDSL's back ends lack, into a `linalg.generic`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.CopyOp, rewriter: PatternRewriter, /):
        rank, element = len(shape_of(op.source.type)), element_of(op.source.type)
        body = Block(arg_types=[element, element])
        body.add_op(linalg.ops.YieldOp(body.args[0]))
        maps = [AffineMapAttr(AffineMap.identity(rank))] * 2
        loops = [IteratorTypeAttr.parallel()] * rank
        made = linalg.ops.GenericOp(
            [op.source], [op.destination], Region(body), maps, loops
        )
        made.location = op.location
        rewriter.replace(op, made)


@dataclass
class GenericOrLoops(RewritePattern):
    """
    Turns a linalg op into a generic if xDSL can run that, and else into loops.

    xDSL lacks most named ops, and has a wrong body for some.
    """

    keeps_subviews: bool

    def _is_whole(self, value: SSAValue) -> bool:
        """Whether xDSL can take the value as an operand of a generic."""
        return not is_buffer(value.type) or (
            is_static(value.type)
            and (
                viewed(value) is None
                or (self.keeps_subviews and is_plain_subview(value))
            )
        )

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        view = structured(op)
        operands = list(map(_uncast, op.operands)) if view else []
        if (
            view is None
            or not view.iterator_types
            # xDSL's interpreter stores all results in the first output.
            or len(view.outputs) > 1
            or not all(map(self._is_whole, operands))
            or any(isinstance(each, linalg.ops.IndexOp) for each in view.body.walk())
        ):
            return LowerLinalgToLoops().match_and_rewrite(op, rewriter)
        rewriter.replace(op, as_generic(op, view, operands))
