"""
Pads and concatenations as insertions, so that each part can be computed in its place.

    %c = tensor.concat dim(0) %a, %b
    %p = tensor.pad %c low[1] high[0]

becomes

    %0 = tensor.insert_slice %a into %empty[1]
    %1 = tensor.insert_slice %b into %0[1 + size of %a]
    %p = tensor.insert_slice %zeros into %1[0]

Walk backward, so that `%c` finds its user already lowered, and needs no buffer itself.
"""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.size_rules import first_of_its_shape
from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.queries import is_empty, padding, slice_of, uniform_element
from xdsl_bufferize.ir.reasons import Reason, plain_location, reason_of
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.models.tensor_makers import CONCAT_COPY, JOINED, PAD_COPY, PADDED
from xdsl_bufferize.prepare.destinations.early_sizes import sizes_ahead
from xdsl_bufferize.prepare.destinations.reshaped_parts import (
    hiding_reshape,
    only_adds_unit_axes,
)
from xdsl_bufferize.value_types.shaped import (
    dimensions,
    element_of,
    is_number,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index, Slice


class _Assembly:
    """The tensor that an op's parts go into, and where in it the op's result lies."""

    def __init__(
        self,
        op: Operation,
        outer: tensor.InsertSliceOp | None,
        rewriter: PatternRewriter,
    ) -> None:
        """`outer` is the insertion that would copy the op's result elsewhere."""
        self._op, self._outer, self._rewriter = op, outer, rewriter
        self.builder = builder_before(outer or op, rewriter)
        self.builder.location = plain_location(op)

    def begin(self, sizes: Sequence[Index], reason: Reason, space: Attribute) -> None:
        if self._outer is not None:
            self._whole, self._origin = self._outer.dest, slice_of(self._outer).offsets
            return
        builder = self.builder.because(reason_of(self._op) or reason)
        self._whole = builder.empty(self._op.result_types[0], sizes, space)
        self._origin = [0] * len(sizes)

    def _moved(self, part: Slice) -> Slice:
        offsets = map(self.builder.add, self._origin, part.offsets)
        return part._replace(offsets=list(offsets))

    def insert(self, piece: SSAValue, part: Slice, reason: Reason) -> None:
        # All slices have the first piece's sizes, which may be more or less static.
        type_ = TensorType(element_of(piece.type), dimensions(part.sizes))
        if shape_of(type_) != shape_of(piece.type):
            piece = self.builder.cast(piece, type_)
        elif (reshape := hiding_reshape(piece)) and only_adds_unit_axes(reshape):
            # This is how front ends stack tensors.
            piece = reshape.operands[0]
        builder = self.builder.because(reason)
        self._whole = builder.insert_slice(piece, self._whole, self._moved(part))

    def fill(self, element: SSAValue, part: Slice) -> None:
        builder, part = self.builder, self._moved(part)
        filled = builder.fill(element, builder.extract_slice(self._whole, part))
        self._whole = builder.insert_slice(filled.results[0], self._whole, part)

    def finish(self) -> None:
        self._rewriter.replace(self._outer or self._op, (), [self._whole])
        if self._outer is not None:
            self._rewriter.erase(self._op)


class _ToInserts(RewritePattern):
    """A new tensor is in the memory space of the op's result."""

    def __init__(self) -> None:
        self._spaces, self._write_through = cache(MemorySpaces), cache(WriteThrough)

    def space_of(self, op: Operation) -> Attribute:
        return self._spaces(op.get_toplevel_object())[op.results[0]]

    def outer_insertion(self, op: Operation) -> tensor.InsertSliceOp | None:
        """
        The op's only user, if the parts may as well go straight where that inserts.
        """
        result, top = op.results[0], op.get_toplevel_object()
        user = result.get_user_of_unique_use()
        if type(user) is not tensor.InsertSliceOp or user.parent is not op.parent:
            return None
        if user.source is not result or {*slice_of(user).strides} != {1}:
            return None
        if len(shape_of(user.dest.type)) != len(shape_of(result.type)):
            return None
        if self._write_through(top).backed or self._spaces(top).is_used:
            return None
        # A part that is a view of the destination would be overwritten by another.
        is_new = is_empty(first_of_its_shape(user.dest))
        has_views = any(
            type(part.owner) is tensor.ExtractSliceOp for part in op.operands
        )
        return user if is_new or not has_views else None


class ConcatToInserts(_ToInserts):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.ConcatOp, rewriter: PatternRewriter, /
    ) -> None:
        assembly = _Assembly(op, self.outer_insertion(op), rewriter)
        shapes = [sizes_ahead(assembly.builder, piece) for piece in op.operands]
        sizes, parts = assembly.builder.side_by_side(shapes, op.dim.value.data)
        assembly.begin(sizes, JOINED, self.space_of(op))
        for piece, part in zip(op.operands, parts, strict=True):
            assembly.insert(piece, part, CONCAT_COPY)
        assembly.finish()


class PadToInserts(_ToInserts):
    """It takes a pad whose border is one value, and fills only that border."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.PadOp, rewriter: PatternRewriter, /) -> None:
        element = uniform_element(op.region.block)
        if element is None or not is_number(element.type):
            return
        assembly = _Assembly(op, self.outer_insertion(op), rewriter)
        builder = assembly.builder
        (low, high), inner = padding(op), sizes_ahead(builder, op.source)
        sizes = [
            builder.add(builder.add(low[i], high[i]), inner[i])
            if size is None
            else size
            for i, size in enumerate(shape_of(op.result.type))
        ]
        assembly.begin(sizes, PADDED, self.space_of(op))
        assembly.insert(op.source, unit_slice(low, inner), PAD_COPY)
        for part in builder.border(sizes, low, inner, high):
            assembly.fill(element, part)
        assembly.finish()
