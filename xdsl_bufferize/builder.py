"""What an op's model uses to emit its memref form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, NoneAttr, i64
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.buffer_types import (
    BufferType,
    can_cast,
    contiguous,
    dimensions,
    element_of,
    has_identity_layout,
    is_buffer,
    kept_dimensions,
    shape_of,
    strides_and_offset,
    subview_type,
    with_shape_of,
)
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.effects import Effect, Index, Operand, Slice
from xdsl_bufferize.emitter import Emitter
from xdsl_bufferize.interface import op_name
from xdsl_bufferize.reasons import Reason, plain_location, reason_of

if TYPE_CHECKING:
    from xdsl_bufferize.rewriting import BufferizeOps

OpT = TypeVar("OpT", bound=Operation)


class BufferBuilder(Emitter):
    """Inserts before the op that is being bufferized."""

    def __init__(
        self,
        pattern: BufferizeOps,
        rewriter: PatternRewriter,
        op: Operation,
        point: InsertPoint,
    ) -> None:
        super().__init__(rewriter, point, plain_location(op))
        self.rewriter = rewriter
        self.settings = pattern.layouts.settings
        self._pattern = pattern
        self._op = op

    def insert(self, op: OpT) -> OpT:
        self._pattern.made.append(op)
        return super().insert(op)

    @property
    def effects(self) -> Sequence[Effect]:
        """The op's effects, as the analysis saw them."""
        return self._pattern.nodes[self._op].effects

    def type_of(self, result: SSAValue) -> BufferType:
        """The buffer type that has been planned for a tensor result."""
        return self._pattern.layouts.made(result)

    def is_redundant(self, operand: int) -> bool:
        """Whether this destination already holds the source of its `Write`."""
        return Operand(self._op, operand) in self._pattern.redundant

    def constant(self, result: SSAValue, elements: Attribute) -> SSAValue:
        """A read-only buffer with these elements, for a tensor result."""
        type_ = self.type_of(result)
        name = self._pattern.globals.name_of(elements, type_, self.location)
        return self.value(memref.GetGlobalOp(name, type_))

    def recreate(self, op: Operation, result_types: Sequence[Attribute]) -> Operation:
        """The same op on its present operands, with other results."""
        regions = [
            self.rewriter.move_region_contents_to_new_regions(r) for r in op.regions
        ]
        made = op.create(
            operands=op.operands,
            result_types=result_types,
            properties=op.properties,
            attributes=op.attributes,
            regions=regions,
        )
        made.location = op.location
        return self.rewriter.insert(made, InsertPoint.before(op))

    def size(self, buffer: SSAValue, dimension: int) -> Index:
        """Taken from the op that made the buffer where possible, so that it can die."""
        shape = shape_of(buffer.type)
        if (static := shape[dimension]) is not None:
            return static
        match buffer.owner:
            case memref.AllocOp() as alloc:
                return alloc.dynamic_sizes[shape[:dimension].count(None)]
            case memref.SubviewOp() as view:
                sizes = join_indices(view.static_sizes.get_values(), view.sizes)
                fixed = [size if isinstance(size, int) else None for size in sizes]
                return sizes[kept_dimensions(fixed, shape)[dimension]]
            case _:
                dim = memref.DimOp(buffer, self.index(dimension))
                return self.value(dim)

    def sizes(self, buffer: SSAValue) -> list[Index]:
        return [self.size(buffer, i) for i in range(len(shape_of(buffer.type)))]

    def allocate(
        self,
        type_: BufferType,
        sizes: Sequence[Index] = (),
        reason: Reason | None = None,
    ) -> SSAValue:
        """A new buffer. `sizes` are its dynamic sizes, or all of them."""
        assert isinstance(type_, MemRefType)
        shape = shape_of(type_)
        if len(sizes) == len(shape):
            sizes = [size for size, s in zip(sizes, shape, strict=True) if s is None]
        reason = (
            reason
            or reason_of(self._op)
            or Reason(f"{op_name(self._op)} makes a new tensor")
        )
        if not has_identity_layout(type_) and strides_and_offset(type_):
            return self._allocate_strided(type_, sizes, reason)
        dynamic = list(map(self.index, sizes))
        alignment = self.settings.buffer_alignment
        aligned = IntegerAttr(alignment, i64) if alignment else None
        alloc = self.insert(memref.AllocOp(dynamic, (), type_, aligned))
        alloc.location = reason.at(self.location)
        return alloc.memref

    def copy(
        self, source: SSAValue, target: SSAValue, reason: Reason | None = None
    ) -> None:
        if source is not target:
            reason = (
                reason
                or reason_of(self._op)
                or Reason(f"the program asks for it with {op_name(self._op)}")
            )
            self.insert(memref.CopyOp(source, target)).location = reason.at(
                self.location
            )

    def duplicate(
        self,
        buffer: SSAValue,
        wanted: BufferType | None,
        contents: bool,
        reason: Reason,
    ) -> SSAValue:
        """A new buffer of the same shape, that can be cast to `wanted`."""
        assert is_buffer(buffer.type)
        type_ = contiguous(buffer.type, (wanted or buffer.type).memory_space)
        if wanted is not None and not can_cast(type_, wanted):
            type_ = with_shape_of(type_, wanted)
        made = self.allocate(type_, self.sizes(buffer), reason)
        if contents:
            self.copy(buffer, made, reason)
        return made

    def cast(self, buffer: SSAValue, type_: BufferType) -> SSAValue:
        if buffer.type == type_:
            return buffer
        if isinstance(buffer, OpResult) and isinstance(buffer.op, memref.CastOp):
            if buffer.op.source.type == type_:
                return buffer.op.source
        return self.value(memref.CastOp.get(buffer, type_))

    def subview(self, buffer: SSAValue, part: Slice, like: Attribute) -> SSAValue:
        """The slice of a buffer, with the rank of the tensor or buffer type `like`."""
        type_ = subview_type(buffer.type, part, like)
        return self.value(memref.SubviewOp.get(buffer, *part, type_))

    def load(self, buffer: SSAValue, indices: Sequence[Index]) -> SSAValue:
        return self.value(memref.LoadOp.get(buffer, list(map(self.index, indices))))

    def store(
        self, scalar: SSAValue, buffer: SSAValue, indices: Sequence[Index]
    ) -> None:
        self.insert(memref.StoreOp.get(scalar, buffer, list(map(self.index, indices))))

    def _allocate_strided(
        self, type_: MemRefType, dynamic: Sequence[Index], reason: Reason
    ) -> SSAValue:
        """A flat buffer that is large enough, seen with the layout of `type_`."""
        layout = strides_and_offset(type_)
        assert layout is not None
        rest = iter(dynamic)
        sizes = [next(rest) if size is None else size for size in shape_of(type_)]
        offset, fixed = layout[1] or 0, [s for s in layout[0] if s is not None]
        # Each stride that is left open steps over all that the others span.
        span: Index = 1
        strides: list[Index] = [s or 0 for s in layout[0]]
        order = sorted(range(len(sizes)), key=lambda i: (layout[0][i] is None, -i))
        for count, dimension in enumerate(order):
            if count >= len(fixed):
                strides[dimension] = span
            span = self.add(span, self.multiply(sizes[dimension], strides[dimension]))
        length = self.add(span, offset)
        shape = dimensions([length if isinstance(length, int) else None])
        flat_type = MemRefType(element_of(type_), shape, NoneAttr(), type_.memory_space)
        flat = self.allocate(flat_type, [length], reason)
        offsets = [self.index(0) if layout[1] is None else offset]
        strides = [
            self.index(stride) if static is None else stride
            for stride, static in zip(strides, layout[0], strict=True)
        ]
        return self.value(
            memref.ReinterpretCastOp.from_dynamic(flat, offsets, sizes, strides, type_)
        )
