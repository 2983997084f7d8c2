"""
Computes the descriptor of each op that makes a memref: allocations, globals, views.
"""

from dataclasses import replace

from xdsl.dialects import memref, ptr
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, i8, i64
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import known
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    Descriptor,
    is_in_frame,
    item_bytes,
)
from xdsl_bufferize.backend.lowering.memrefs.literals import flat_type
from xdsl_bufferize.backend.lowering.memrefs.pointers import Pointers
from xdsl_bufferize.dialects.memref import ReshapeOp, TransposeOp
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.ir.queries import groups_of, slice_of
from xdsl_bufferize.value_types.shaped import all_sizes, kept_dimensions, shape_of
from xdsl_bufferize.value_types.slices import Index

MIN_ALIGNMENT = 16
"""Every allocation is aligned to at least this many bytes."""


def _allocate(pointers: Pointers, op: memref.AllocOp | memref.AllocaOp) -> Descriptor:
    """Take memory from the heap or the stack, and return its descriptor."""
    builder, layout = pointers.builder, pointers.layout(op.memref.type)
    sizes = all_sizes(op.memref.type, pointers.numbers(op.dynamic_sizes))
    if layout.identity:
        strides, count = builder.row_major(sizes), builder.product(sizes)
    elif None in (layout.offset, *layout.strides) or op.symbol_operands:
        raise unsupported(op, "with a dynamic layout")
    else:
        strides = [stride or 0 for stride in layout.strides]
        forwards = [max(stride, 0) for stride in strides]
        count = builder.dot(sizes, forwards, 1 + (layout.offset or 0))
    size = builder.multiply(count, item_bytes(op, op.memref.type, pointers.index_bits))
    if isinstance(size, int) and not 0 <= size < 1 << pointers.index_bits - 1:
        raise unsupported(op, f"of {size} bytes")
    alignment = max(MIN_ALIGNMENT, op.alignment.value.data if op.alignment else 0)
    if isinstance(op, memref.AllocOp):
        start = builder.call(runtime.ALLOC, size, alignment).results[0]
    else:
        shape = [size if isinstance(size, int) else DYNAMIC_INDEX]
        dynamic = [] if isinstance(size, int) else [size]
        aligned = IntegerAttr(alignment, i64)
        space = memref.AllocaOp.get(i8, aligned, shape, dynamic)
        with builder.at(
            InsertPoint.at_start(pointers.entry) if is_in_frame(op) else builder.point
        ):
            builder.insert(space)
        start = builder.value(ptr.ToPtrOp(space.memref))
    return Descriptor(start, start, layout.offset or 0, sizes, strides)


def _subview(pointers: Pointers, op: memref.SubviewOp) -> Descriptor:
    """Move the offset to the slice's first element, and scale strides by its steps."""
    builder, source = pointers.builder, pointers.buffer(op.source)
    part = slice_of(op)
    starts, sizes, steps = map(pointers.numbers, part)
    kept = kept_dimensions(part.sizes, shape_of(op.result.type))
    return replace(
        source,
        offset=builder.dot(starts, source.strides, source.offset),
        sizes=[sizes[dim] for dim in kept],
        strides=[builder.multiply(steps[dim], source.strides[dim]) for dim in kept],
    )


def _collapse(pointers: Pointers, op: memref.CollapseShapeOp) -> Descriptor:
    """Merge each group of dimensions into one, with the group's innermost stride."""
    builder, source = pointers.builder, pointers.buffer(op.src)
    sizes = [builder.product(source.sizes[d] for d in dims) for dims in groups_of(op)]
    strides: list[Index] = []
    for first, *others in groups_of(op):
        # A dimension of size 1 may have any stride, so it is passed over.
        stride = source.strides[first]
        for dim in others:
            unit = builder.compare("eq", source.sizes[dim], 1)
            stride = known(builder.select(unit, stride, source.strides[dim]))
        strides.append(stride)
    return replace(source, sizes=sizes, strides=strides)


def _expand(pointers: Pointers, op: memref.ExpandShapeOp) -> Descriptor:
    """Split each dimension into a group, whose strides are multiples of the old one."""
    builder, source = pointers.builder, pointers.buffer(op.src)
    static = op.static_output_shape.get_values()
    sizes = pointers.numbers(join_indices(static, op.output_shape))
    strides = [
        builder.multiply(outer, inner)
        for outer, group in zip(source.strides, groups_of(op), strict=True)
        for inner in builder.row_major([sizes[dim] for dim in group])
    ]
    return replace(source, sizes=sizes, strides=strides or [1] * len(sizes))


def _reshape(pointers: Pointers, op: ReshapeOp) -> Descriptor:
    """Give the same memory new sizes, loading the open ones from the shape operand."""
    builder = pointers.builder
    sizes = [
        builder.as_index(pointers.load(op.shape, [dim])) if size is None else size
        for dim, size in enumerate(pointers.layout(op.result.type).sizes)
    ]
    return replace(
        pointers.buffer(op.source), sizes=sizes, strides=builder.row_major(sizes)
    )


def descriptor_of(pointers: Pointers, op: Operation) -> Descriptor | None:
    """Emit an op that only makes a memref, and return its descriptor, or else None."""
    builder = pointers.builder
    match op:
        case memref.AllocOp() | memref.AllocaOp():
            return _allocate(pointers, op)
        case memref.GetGlobalOp():
            flat = flat_type(op, op.memref.type, pointers.index_bits)
            whole = builder.value(memref.GetGlobalOp(op.name_, flat))
            start = builder.value(ptr.ToPtrOp(whole))
            sizes = op.memref.type.get_shape()
            return Descriptor(start, start, 0, sizes, builder.row_major(sizes))
        case memref.SubviewOp():
            return _subview(pointers, op)
        case memref.CastOp() | memref.MemorySpaceCastOp() | memref.AssumeAlignmentOp():
            return pointers.buffer(op.operands[0])
        case memref.ReinterpretCastOp():
            (offset,), sizes, strides = map(pointers.numbers, slice_of(op))
            source = pointers.buffer(op.source)
            return replace(source, offset=offset, sizes=sizes, strides=strides)
        case memref.ViewOp():
            source, shift = pointers.buffer(op.source), pointers.number(op.byte_shift)
            start = builder.pointer_add(
                source.aligned, builder.add(source.offset, shift)
            )
            sizes = all_sizes(op.result.type, pointers.numbers(op.sizes))
            return Descriptor(
                source.allocated, start, 0, sizes, builder.row_major(sizes)
            )
        case memref.CollapseShapeOp():
            return _collapse(pointers, op)
        case memref.ExpandShapeOp():
            return _expand(pointers, op)
        case TransposeOp():
            source = pointers.buffer(op.source)
            sizes = [source.sizes[dim] for dim in op.order]
            strides = [source.strides[dim] for dim in op.order]
            return replace(source, sizes=sizes, strides=strides)
        case ReshapeOp():
            return _reshape(pointers, op)
        case _:
            return None
