"""The tensor ops whose result is a view of their operand's buffer."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from xdsl.dialects import memref, tensor
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.dialects.memref import ReshapeOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, Part, Read, View
from xdsl_bufferize.interfaces.layouts import Layouts
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.interfaces.tiling import Tiling
from xdsl_bufferize.ir.queries import groups_of, slice_of, slice_sizes
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.models import tilings
from xdsl_bufferize.value_types.shaped import (
    BufferType,
    Static,
    contiguous,
    has_identity_layout,
    has_strides,
    is_ranked,
    row_major_strides,
    shape_of,
    strided,
    strides_and_offset,
    subview_type,
    times,
)

_GATHERED = Reason(
    "the buffer's layout is not strided and allows no subview, so the slice is copied"
)


def strided_or_copy(actual: BufferType) -> BufferType | None:
    """
    Return the `operand_type` of an op that accepts any strided layout: None if the
    buffer has strides, and otherwise a contiguous type to copy it to.
    """
    return None if has_strides(actual) else contiguous(actual, actual.memory_space)


class Cast(Model[tensor.CastOp]):
    def tilings(self, op: tensor.CastOp) -> Iterable[Tiling]:
        return tilings.of_cast(op)

    def effects(self, op: tensor.CastOp) -> Iterable[Effect]:
        yield View(0, op.dest, Part.ALL)

    def operand_type(
        self, op: tensor.CastOp, index: int, layouts: Layouts
    ) -> BufferType | None:
        if is_ranked(op.dest.type) or not layouts.reshapes_unranked:
            return None
        return contiguous(op.source.type, layouts.actual(op, 0).memory_space)

    def rewrite(self, op: tensor.CastOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [op.source]


class ExtractSlice(Model[tensor.ExtractSliceOp]):
    def tilings(self, op: tensor.ExtractSliceOp) -> Iterable[Tiling]:
        return tilings.of_extract_slice(op)

    def effects(self, op: tensor.ExtractSliceOp) -> Iterable[Effect]:
        yield View(0, op.result, slice_of(op))

    def result_type(
        self, op: tensor.ExtractSliceOp, result: SSAValue, layouts: Layouts
    ) -> BufferType:
        source = layouts.operand(op, 0)
        if not has_strides(source):
            return contiguous(result.type, source.memory_space)
        return subview_type(source, slice_of(op), result.type)

    def rewrite(
        self, op: tensor.ExtractSliceOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        if has_strides(op.source.type):
            return [builder.subview(op.source, slice_of(op), op.result.type)]
        piece = builder.allocate(builder.type_of(op.result), slice_sizes(op), _GATHERED)
        with builder.each_in_slice(slice_of(op), piece.type) as (inner, outer):
            builder.store(builder.load(op.source, outer), piece, inner)
        return [piece]


class Regroup(Model[Operation]):
    """An op that merges or splits dimensions; `memref_form` does so on a buffer."""

    memref_form: type[Operation]

    def strides(
        self, op: Operation, source: MemRefType, strides: Sequence[Static]
    ) -> list[Static]:
        raise NotImplementedError

    def tilings(self, op: Operation) -> Iterable[Tiling]:
        return tilings.of_regrouping(op)

    def effects(self, op: Operation) -> Iterable[Effect]:
        yield View(0, op.results[0], Part.RESHAPED)

    def operand_type(
        self, op: Operation, index: int, layouts: Layouts
    ) -> BufferType | None:
        return strided_or_copy(layouts.actual(op, 0))

    def result_type(
        self, op: Operation, result: SSAValue, layouts: Layouts
    ) -> BufferType:
        source = layouts.operand(op, 0)
        assert isinstance(source, MemRefType)
        layout = strides_and_offset(source)
        if layout is None or has_identity_layout(source):
            return contiguous(result.type, source.memory_space)
        strides = self.strides(op, source, layout[0])
        return strided(result.type, strides, layout[1], source.memory_space)

    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        made = self.memref_form.create(
            operands=op.operands,
            result_types=[builder.type_of(op.results[0])],
            properties=op.properties,
        )
        return [builder.value(made)]


class Collapse(Regroup):
    memref_form = memref.CollapseShapeOp

    def operand_type(
        self, op: Operation, index: int, layouts: Layouts
    ) -> BufferType | None:
        source = layouts.actual(op, 0)
        assert isinstance(source, MemRefType)
        if has_identity_layout(source):
            return None
        shape, layout = shape_of(source), strides_and_offset(source)
        if layout is not None and all(
            (span := times(layout[0][inner], shape[inner])) is not None
            and span == layout[0][outer]
            for group in groups_of(op)
            for outer, inner in pairwise(d for d in group if shape[d] != 1)
        ):
            return None
        return contiguous(source, source.memory_space)

    def strides(
        self, op: Operation, source: MemRefType, strides: Sequence[Static]
    ) -> list[Static]:
        shape = shape_of(source)
        return [_merged_stride(group, shape, strides) for group in groups_of(op)]


def _merged_stride(
    group: Sequence[int], shape: Sequence[Static], strides: Sequence[Static]
) -> Static:
    inner = next((d for d in reversed(group) if shape[d] != 1), group[0])
    # A dynamic size may be 1, and then its stride says nothing.
    return None if shape[inner] is None and inner != group[0] else strides[inner]


class Expand(Regroup):
    memref_form = memref.ExpandShapeOp

    def strides(
        self, op: Operation, source: MemRefType, strides: Sequence[Static]
    ) -> list[Static]:
        shape = shape_of(op.results[0].type)
        return [
            times(stride, step)
            for group, stride in zip(groups_of(op), strides, strict=True)
            for step in row_major_strides([shape[dimension] for dimension in group])
        ] or [1] * len(shape)


class Reshape(Model[tensor.ReshapeOp]):
    def effects(self, op: tensor.ReshapeOp) -> Iterable[Effect]:
        return [View(0, op.result, Part.RESHAPED), Read(1)]

    def operand_type(
        self, op: tensor.ReshapeOp, index: int, layouts: Layouts
    ) -> BufferType | None:
        source = layouts.actual(op, 0)
        return contiguous(source, source.memory_space) if index == 0 else None

    def result_type(
        self, op: tensor.ReshapeOp, result: SSAValue, layouts: Layouts
    ) -> BufferType:
        return contiguous(result.type, layouts.operand(op, 0).memory_space)

    def rewrite(
        self, op: tensor.ReshapeOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        return [
            builder.value(ReshapeOp(op.source, op.shape, builder.type_of(op.result)))
        ]


MODELS: dict[str, Model[Any]] = {
    tensor.CastOp.name: Cast(),
    tensor.ExtractSliceOp.name: ExtractSlice(),
    "tensor.collapse_shape": Collapse(),
    "tensor.expand_shape": Expand(),
    tensor.ReshapeOp.name: Reshape(),
}
