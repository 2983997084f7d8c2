"""Inserting tensor ops."""

from collections.abc import Iterable, Sequence
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.bufferization import AllocTensorOp
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, TensorType, i64
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.dialects.syntax import split_indices
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.value_types.shaped import (
    NO_SPACE,
    all_sizes,
    dimensions,
    element_of,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index, Slice


class TensorBuilder(IndexBuilder):
    def sizes(self, value: SSAValue) -> list[Index]:
        if isinstance(value.owner, tensor.EmptyOp):
            return all_sizes(value.type, value.owner.operands)
        return [
            self.value(tensor.DimOp(value, self.index(i))) if size is None else size
            for i, size in enumerate(shape_of(value.type))
        ]

    def empty(
        self, type_: Attribute, sizes: Sequence[Index], space: Attribute = NO_SPACE
    ) -> SSAValue:
        pairs = zip(sizes, shape_of(type_), strict=True)
        dynamic = [self.index(size) for size, static in pairs if static is None]
        if space != NO_SPACE:
            placed = self.insert(AllocTensorOp(type_, dynamic))
            placed.properties["memory_space"] = space
            return placed.tensor
        return self.value(tensor.EmptyOp.create(operands=dynamic, result_types=[type_]))

    def empty_like(self, value: SSAValue, space: Attribute = NO_SPACE) -> SSAValue:
        return self.empty(value.type, self.sizes(value), space)

    def extract_slice(
        self, source: SSAValue, part: Slice, type_: Attribute | None = None
    ) -> SSAValue:
        type_ = type_ or TensorType(element_of(source.type), dimensions(part.sizes))
        return self._slice_op(tensor.ExtractSliceOp, [source], part, type_)

    def insert_slice(
        self, source: SSAValue, destination: SSAValue, part: Slice
    ) -> SSAValue:
        return self._slice_op(
            tensor.InsertSliceOp, [source, destination], part, destination.type
        )

    def copy_into(self, source: SSAValue, destination: SSAValue) -> SSAValue:
        sizes = self.sizes(source)
        return self.insert_slice(
            source, destination, unit_slice([0] * len(sizes), sizes)
        )

    def reshaped(self, value: SSAValue, type_: Attribute) -> SSAValue:
        """Reshape a tensor to another static shape that has as many elements."""
        if value.type == type_:
            return value
        shape = dimensions(shape_of(type_))
        for wanted in ([prod(shape)], shape):
            rank = len(shape_of(value.type))
            if rank != len(wanted):
                value = self._regroup(value, rank, wanted)
        return value

    def _regroup(self, value: SSAValue, rank: int, shape: list[int]) -> SSAValue:
        """Collapse a tensor to one dimension, or expand it from one dimension."""
        groups = [range(max(rank, len(shape)))] if rank and shape else []
        if rank < len(shape):
            return self.expand(value, groups, shape)
        return self.collapse(value, groups, shape)

    def expand(
        self, value: SSAValue, groups: Sequence[Iterable[int]], sizes: Sequence[Index]
    ) -> SSAValue:
        """Splits each dimension into a group of the result's, which has these sizes."""
        static, dynamic = split_indices(sizes)
        made = tensor.ExpandShapeOp.create(
            operands=[value, *dynamic],
            result_types=[TensorType(element_of(value.type), dimensions(sizes))],
            properties={
                "reassociation": _listed(groups),
                "static_output_shape": static,
            },
        )
        return self.value(made)

    def collapse(
        self, value: SSAValue, groups: Sequence[Iterable[int]], shape: Sequence[int]
    ) -> SSAValue:
        """Joins each group of dimensions into one. The result has this shape."""
        made = tensor.CollapseShapeOp.create(
            operands=[value],
            result_types=[TensorType(element_of(value.type), shape)],
            properties={"reassociation": _listed(groups)},
        )
        return self.value(made)

    def cast(self, value: SSAValue, type_: TensorType) -> SSAValue:
        return value if value.type == type_ else self.value(tensor.CastOp(value, type_))

    def _slice_op(
        self,
        kind: type[tensor.ExtractSliceOp] | type[tensor.InsertSliceOp],
        tensors: Sequence[SSAValue],
        part: Slice,
        type_: Attribute,
    ) -> SSAValue:
        part = self.slice_within(tensors[-1].type, part)
        static, dynamic = zip(*map(split_indices, part), strict=True)
        names = ("static_offsets", "static_sizes", "static_strides")
        properties = dict[str, Attribute](zip(names, static, strict=True))
        return self.value(
            kind.build(
                operands=[*tensors, *dynamic],
                result_types=[type_],
                properties=properties,
            )
        )

    def border(
        self,
        sizes: Sequence[Index],
        low: Sequence[Index],
        inner: Sequence[Index],
        high: Sequence[Index],
    ) -> list[Slice]:
        """
        Return disjoint slices that cover the margins around a box.

        In two dimensions they are the full rows above and below the box, and then the
        columns to its left and right.
        """
        parts: list[Slice] = []
        for axis in range(len(sizes)):
            for start, width in ((None, low[axis]), (inner[axis], high[axis])):
                if width != 0:
                    offset = 0 if start is None else self.add(low[axis], start)
                    offsets = [*low[:axis], offset, *[0] * (len(sizes) - axis - 1)]
                    parts.append(
                        unit_slice(offsets, [*inner[:axis], width, *sizes[axis + 1 :]])
                    )
        return parts


def _listed(groups: Sequence[Iterable[int]]) -> Attribute:
    return ArrayAttr(ArrayAttr(IntegerAttr(i, i64) for i in group) for group in groups)
