"""The memref and bufferization dialects."""

import itertools
import math

import numpy as np
from xdsl.dialects.builtin import MemRefType, UnitAttr
from xdsl.ir import Attribute, Operation

from xdsl_bufferize.dialects.memref import combining_op
from xdsl_bufferize.value_types.shaped import contiguous, is_tensor

from ..attributes import attribute, constant, segments, sizes_of
from ..backed import Backed, Backing, spoil
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics, shaped_result
from ..memory import Buffer, Storage, contents, row_major
from ..slices import Slice, offsets_sizes_strides
from ..values import (
    Tensor,
    Value,
    check_same_shape,
    dtype_of,
    integers,
    observe,
    subscript,
)
from .scalar import arithmetic, lifted
from .tensor import (
    blank,
    check_element_count,
    collapsed_shape,
    expanded_shape,
    listed_shape,
    reassociation,
)


def _fitted(op: Operation, buffer: Buffer) -> tuple[Buffer]:
    return (buffer.fitted(op.results[0].type),)


@semantics("memref.alloc")
def alloc(machine: Machine, op: Operation, operands: list[Value]):
    return (machine.allocate(op, op.results[0].type, operands),)


@semantics("memref.alloca")
def alloca(machine: Machine, op: Operation, operands: list[Value]):
    type = op.results[0].type
    buffer = machine.heap.allocate(op, type, sizes_of(type, operands), Storage.STACK)
    machine.stack.append(buffer.allocation)
    machine.stack_bytes[op] = max(machine.stack_bytes.get(op, 0), buffer.data.nbytes)
    return (buffer,)


@semantics("memref.alloca_scope")
def alloca_scope(machine: Machine, op: Operation, operands: list[Value]):
    height = len(machine.stack)
    results = machine.run_region(op.regions[0])
    machine.unwind(op, height)
    return results


@semantics("memref.dealloc")
def dealloc(machine: Machine, op: Operation, operands: list[Value]):
    machine.free(op, operands[0])
    return ()


@semantics("memref.realloc")
def realloc(machine: Machine, op: Operation, operands: list[Value]):
    old, type = operands[0], op.results[0].type
    new = machine.heap.allocate(op, type, sizes_of(type, operands[1:]))
    kept = [min(old.shape[0], new.shape[0])]
    new.view(0, kept, [1]).copy_from(old.view(old.offset, kept, [1]))
    machine.heap.free(op, old.allocation)
    return (new,)


@semantics("memref.copy")
def copy(machine: Machine, op: Operation, operands: list[Value]):
    operands[1].copy_from(operands[0])
    return ()


def is_mutable_global(op: Operation) -> bool:
    if op.name == "ml_program.global":
        return attribute(op, "is_mutable") is not None
    return op.name == "memref.global" and attribute(op, "constant") is None


def global_buffer(machine: Machine, op: Operation) -> Buffer:
    type, initial = attribute(op, "type"), attribute(op, "initial_value")
    held = type
    if op.name == "ml_program.global":
        initial = attribute(op, "value")
        held = contiguous(type) if is_tensor(type) else MemRefType(type, ())
    buffer = machine.heap.allocate(op, held, sizes_of(held), Storage.GLOBAL)
    if initial is not None and not isinstance(initial, UnitAttr):
        buffer.initialize(constant(initial, type))
    buffer.allocation.writable = is_mutable_global(op)
    return buffer


@semantics("memref.get_global")
def get_global(machine: Machine, op: Operation, operands: list[Value]):
    definition = machine.symbol(op, attribute(op, "name"))
    return _fitted(op, machine.once(definition, global_buffer))


@semantics("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def cast(machine: Machine, op: Operation, operands: list[Value]):
    return _fitted(op, operands[0]) if op.results else ()


@semantics("memref.distinct_objects")
def distinct_objects(machine: Machine, op: Operation, operands: list[Value]):
    return operands


@semantics("memref.prefetch", "affine.prefetch")
def prefetch(machine: Machine, op: Operation, operands: list[Value]):
    return ()


def combined(kind: int, type: Attribute, old: Value, new: Value) -> Value:
    name = combining_op(kind)
    return lifted(arithmetic(name, type, type), [old, new]).read(()) if name else new


@semantics("memref.atomic_rmw", "memref.generic_atomic_rmw")
def atomic(machine: Machine, op: Operation, operands: list[Value]):
    target, *indices = operands if op.regions else operands[1:]
    at = subscript(target.shape, indices)
    # The update is atomic, so parallel iterations may share this element without a
    # race.
    loops, machine.heap.parallel_loops = machine.heap.parallel_loops, []
    old = target.read(at)
    if op.regions:
        (new,) = machine.run_region(op.regions[0], [old])
    else:
        kind = attribute(op, "kind").value.data
        new = combined(kind, op.results[0].type, old, operands[0])
    target.write(at, new)
    machine.heap.parallel_loops = loops
    return (old,)


@semantics("memref.subview")
def subview(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    part = Slice.of(op, operands[1:], source.shape)
    kept = part.kept_dimensions(op)
    offset = sum(a * b for a, b in zip(part.offsets, source.strides, strict=True))
    sizes = [part.sizes[dim] for dim in kept]
    strides = [part.strides[dim] * source.strides[dim] for dim in kept]
    return _fitted(op, source.view(source.offset + offset, sizes, strides))


@semantics("memref.view")
def view(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    type, (shift,) = op.results[0].type, integers(operands[1:2])
    sizes, dtype = sizes_of(type, operands[2:]), dtype_of(type)
    end = shift + math.prod(sizes) * dtype.itemsize
    if shift < 0 or end > source.data.size:
        raise Fault(
            FaultKind.OUT_OF_BOUNDS,
            f"a view of bytes {shift} to {end} of {source.data.size}",
        )
    shift += source.shift + source.offset
    if shift % dtype.itemsize:
        raise Fault(FaultKind.LAYOUT, f"byte {shift} is not aligned for {type}")
    return _fitted(
        op, Buffer(source.allocation, dtype, 0, sizes, row_major(sizes), shift)
    )


@semantics("memref.reinterpret_cast")
def reinterpret_cast(machine: Machine, op: Operation, operands: list[Value]):
    (offset,), sizes, strides = offsets_sizes_strides(op, operands[1:])
    return _fitted(op, operands[0].view(offset, sizes, strides))


@semantics("memref.transpose")
def transpose(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    order: list[int] = [
        expr.position for expr in attribute(op, "permutation").data.results
    ]
    sizes, strides = ([of[d] for d in order] for of in (source.shape, source.strides))
    return _fitted(op, source.view(source.offset, sizes, strides))


def _joint_stride(source: Buffer, dims: list[int]) -> int:
    """
    Return the stride of several dimensions that are collapsed into one. It is a fault
    if they are not contiguous.
    """
    long = [dim for dim in dims if source.shape[dim] > 1]
    for outer, inner in itertools.pairwise(long):
        gapless = source.strides[inner] * source.shape[inner]
        if source.data.size and source.strides[outer] != gapless:
            raise Fault(
                FaultKind.LAYOUT,
                f"sizes {list(source.shape)} with strides {list(source.strides)} "
                "are not contiguous",
            )
    return source.strides[(long or dims)[-1]] if dims else 1


@semantics("memref.collapse_shape")
def collapse_shape(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    sizes = collapsed_shape(op, source.shape)
    strides = [_joint_stride(source, group) for group in reassociation(op)]
    return _fitted(op, source.view(source.offset, sizes, strides))


@semantics("memref.expand_shape")
def expand_shape(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    sizes = expanded_shape(op, operands)
    strides = [
        outer * inner
        for outer, group in zip(source.strides, reassociation(op), strict=True)
        for inner in row_major([sizes[dim] for dim in group])
    ]
    return _fitted(op, source.view(source.offset, sizes, strides or [1] * len(sizes)))


@semantics("memref.reshape")
def reshape(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    sizes = listed_shape(operands[1])
    check_element_count(source.shape, sizes)
    stride = _joint_stride(source, list(range(len(source.shape))))
    strides = [stride * inner for inner in row_major(sizes)]
    return _fitted(op, source.view(source.offset, sizes, strides))


@semantics("memref.extract_strided_metadata")
def extract_strided_metadata(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    layout = (source.offset, *source.shape, *source.strides)
    # A base of rank 0 would show the first element, which an empty buffer lacks.
    shape = [] if source.data.size else [0]
    return (source.view(0, shape, shape), *(np.int64(number) for number in layout))


@semantics("bufferization.alloc_tensor")
def alloc_tensor(machine: Machine, op: Operation, operands: list[Value]):
    sizes, source, _ = segments(op, operands)
    if source:
        return (contents(source[0]),)
    return (blank(op, sizes_of(op.results[0].type, sizes)),)


@semantics("bufferization.dealloc_tensor")
def dealloc_tensor(machine: Machine, op: Operation, operands: list[Value]):
    return ()


@semantics("bufferization.to_tensor")
def to_tensor(machine: Machine, op: Operation, operands: list[Value]):
    source: Buffer = operands[0]
    if attribute(op, "restrict") is None:
        return shaped_result(op, source.read())
    backing = Backing(source, attribute(op, "writable") is not None)
    if machine.enforces_restrict:
        source.allocation.watchers = [*source.allocation.watchers, backing.invalidate]
    return shaped_result(op, backing.tensor(source.read()))


@semantics("bufferization.to_buffer")
def to_buffer(machine: Machine, op: Operation, operands: list[Value]):
    (source,) = operands
    type = op.results[0].type
    buffer = machine.heap.allocate(op, type, source.shape, Storage.BORROWED)
    buffer.initialize(source)
    buffer.allocation.writable = attribute(op, "read_only") is None
    if buffer.allocation.writable:
        spoil(source)
    return _fitted(op, buffer)


@semantics("bufferization.materialize_in_destination")
def materialize_in_destination(machine: Machine, op: Operation, operands: list[Value]):
    source, target = operands
    check_same_shape(source.shape, target.shape)
    if isinstance(target, Tensor):
        return (target.with_slice(..., source),)
    if isinstance(source, Backed) and source.backing.buffer.is_same_view(target):
        # This is how an update in place usually ends, and the tensor stays valid after
        # it.
        source.backing.tensors.discard(source)
    target.write(..., source)
    return ()


@semantics("bufferization.clone")
def clone(machine: Machine, op: Operation, operands: list[Value]):
    buffer = machine.heap.allocate(op, op.results[0].type, operands[0].shape)
    buffer.copy_from(operands[0])
    return (buffer,)


@semantics("bufferization.dealloc")
def conditional_dealloc(machine: Machine, op: Operation, operands: list[Value]):
    buffers, conditions, retained = segments(op, operands)
    owned = {
        buffer.allocation: None
        for buffer, condition in zip(buffers, conditions, strict=True)
        if observe(condition)
    }
    kept = [buffer.allocation for buffer in retained]
    for allocation in owned:
        if allocation not in kept:
            machine.heap.free(op, allocation)
    return [np.bool_(allocation in owned) for allocation in kept]
