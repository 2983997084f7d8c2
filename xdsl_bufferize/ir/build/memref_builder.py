"""Inserting memref ops."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cache

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, IntegerType, MemRefType, i64
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import given_size
from xdsl_bufferize.value_types.shaped import (
    NO_SPACE,
    Static,
    all_sizes,
    can_cast,
    dimensions,
    has_identity_layout,
    kept_dimensions,
    shape_of,
    strides_and_offset,
    subview_type,
)
from xdsl_bufferize.value_types.slices import Index, Slice


@cache
def alignment_attribute(alignment: int) -> IntegerAttr[IntegerType] | None:
    return IntegerAttr(alignment, i64) if alignment else None


class MemrefBuilder(FoldingBuilder):
    alignment = 64
    """
    Each allocation is aligned to this many bytes, or has no stated alignment if it is
    0.
    """

    def size(self, buffer: SSAValue, dimension: int) -> Index:
        """
        Return the size of one dimension. Where possible it comes from the op that made
        the buffer, so that asking for it does not keep the buffer alive.
        """
        if (size := given_size(buffer, dimension)) is not None:
            return size
        return self.value(memref.DimOp(buffer, self.index(dimension)))

    def sizes(self, buffer: SSAValue) -> list[Index]:
        return [self.size(buffer, i) for i in range(len(shape_of(buffer.type)))]

    def new_buffer(self, type_: MemRefType, sizes: Sequence[Index] = ()) -> SSAValue:
        """
        Allocate a buffer. `sizes` holds either its dynamic sizes or all of its sizes.
        """
        shape = shape_of(type_)
        if len(sizes) == len(shape):
            sizes = [size for size, s in zip(sizes, shape, strict=True) if s is None]
        layout = None if has_identity_layout(type_) else strides_and_offset(type_)
        if layout is None:
            alignment = alignment_attribute(self.alignment)
            dynamic = list(map(self.index, sizes))
            return self.value(memref.AllocOp(dynamic, (), type_, alignment))
        dense = MemRefType(
            type_.element_type, type_.shape, NO_SPACE, type_.memory_space
        )
        if can_cast(dense, type_):
            return self.cast(self.new_buffer(dense, sizes), type_)
        return self._new_strided(type_, all_sizes(type_, sizes), *layout)

    def cast(self, buffer: SSAValue, type_: Attribute) -> SSAValue:
        if buffer.type == type_:
            return buffer
        earlier = buffer.owner
        if isinstance(earlier, memref.CastOp) and earlier.source.type == type_:
            return earlier.source
        return self.value(memref.CastOp.create(operands=[buffer], result_types=[type_]))

    def subview(self, buffer: SSAValue, part: Slice, like: Attribute) -> SSAValue:
        """
        Take a slice of a buffer, with the rank of the tensor or buffer type `like`.
        """
        part = self.slice_within(buffer.type, part)
        type_ = subview_type(buffer.type, part, like)
        return self.value(memref.SubviewOp.get(buffer, *part, type_))

    @contextmanager
    def each_in_slice(
        self, part: Slice, like: Attribute
    ) -> Generator[tuple[list[SSAValue], list[Index]]]:
        """
        Insert loops over a slice, and yield the indices within the slice and within the
        whole.
        """
        kept = kept_dimensions(part.sizes, shape_of(like))
        with self.each_index([part.sizes[axis] for axis in kept]) as inner:
            outer = list(part.offsets)
            for axis, index in zip(kept, inner, strict=True):
                outer[axis] = self.add(
                    outer[axis], self.multiply(index, part.strides[axis])
                )
            yield inner, outer

    def load(self, buffer: SSAValue, indices: Sequence[Index]) -> SSAValue:
        return self.value(memref.LoadOp.get(buffer, list(map(self.index, indices))))

    def store(
        self, scalar: SSAValue, buffer: SSAValue, indices: Sequence[Index]
    ) -> None:
        self.insert(memref.StoreOp.get(scalar, buffer, list(map(self.index, indices))))

    def _new_strided(
        self,
        type_: MemRefType,
        sizes: Sequence[Index],
        given: Sequence[Static],
        offset: Static,
    ) -> SSAValue:
        """
        Allocate a flat buffer that is large enough, and view it with the layout of
        `type_`.
        """
        span: Index = 1
        backward: Index = 0
        for size, stride in zip(sizes, given, strict=True):
            reach = self.multiply(size, abs(stride)) if stride else 0
            span = self.add(span, reach)
            if stride and stride < 0:
                backward = self.add(backward, reach)
        # Each dynamic stride is chosen to step over all that the other dimensions span.
        strides: list[Index] = []
        for size, stride in zip(reversed(sizes), reversed(given), strict=True):
            strides.insert(0, self.index(span) if stride is None else stride)
            span = self.multiply(span, size) if stride is None else span
        length = self.add(span, backward if offset is None else offset)
        shape = dimensions([length])
        flat = MemRefType(type_.element_type, shape, NO_SPACE, type_.memory_space)
        memory = self.new_buffer(flat, [length])
        offsets = [self.index(backward) if offset is None else offset]
        return self.value(
            memref.ReinterpretCastOp.from_dynamic(
                memory, offsets, sizes, strides, type_
            )
        )
