"""The vector dialect. Scalable vectors have a `vscale` of one."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr

from ..attributes import attribute, mixed, numbers, segments, sizes_of
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..memory import destination
from ..slices import Slice
from ..values import (
    Array,
    Index,
    Tensor,
    Value,
    as_tensor,
    dtype_of,
    element_type,
    integers,
    is_container,
    is_float,
    observe,
    subscript,
)
from .linalg import index_at, loop_sizes, plain_dimensions
from .numerics import signed
from .scalar import arithmetic, choose, lifted
from .tensor import blank, reshaped


def _apply(op: Operation, kind: str, a: Value, b: Value) -> Tensor:
    """
    Apply the arith op that a combining kind names, for the element type of the op's
    result.
    """
    element = element_type(op.results[0].type)
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if is_float(dtype_of(element)) else "i"
    return lifted(arithmetic(f"arith.{kind}", element, element), [a, b])


def _combine(op: Operation, total: Value, value: Value) -> Tensor:
    kind = attribute(op, "kind")
    return _apply(op, "add" if kind is None else str(kind.data), total, value)


def _result(op: Operation, value: Value) -> Sequence[Value]:
    value = as_tensor(value)
    return (value if is_container(op.results[0].type) else value.read(()),)


def _lanes(shape: Sequence[int], index: Sequence[Any], active: Array) -> Index:
    """Return the subscripts of the active lanes, after checking their bounds."""
    return subscript(shape, [np.broadcast_to(at, active.shape)[active] for at in index])


def _load(op: Operation, source: Value, index: Any, active: Array, rest: Value):
    result = blank(op, active.shape)
    result.write(..., rest)
    if active.any():
        result.write(active, source.read(_lanes(source.shape, index, active)))
    return (result,)


def _store(op: Operation, base: Value, index: Any, active: Array, vector: Tensor):
    target = destination(base)
    if active.any():
        values = vector.read(active if index else ...)
        target.write(
            _lanes(target.shape, index, active),
            values if index else reshaped(values, ()),
        )
    return (target,) if op.results else ()


def _transfer(
    machine: Machine,
    op: Operation,
    shape: Sequence[int],
    source: Value,
    start: Sequence[Value],
    mask: Sequence[Value],
) -> tuple[list[Any], Array]:
    """
    Return the index in `source` of each lane, and a mask of the lanes that are
    transferred.
    """
    index: list[Any] = list(integers(start))
    grid = np.indices(shape, sparse=True)
    active = np.ones(shape, np.bool_)
    in_bounds = numbers(attribute(op, "in_bounds")) or [False] * len(shape)
    moving: dict[int, Any] = {}
    for lane, expr in enumerate(attribute(op, "permutation_map").data.results):
        if shape and isinstance(expr, AffineDimExpr):
            dim = expr.position
            moving[dim] = grid[lane]
            index[dim] = index[dim] + grid[lane]
            if not in_bounds[lane]:
                active &= index[dim] < source.shape[dim]
    flags = observe(mask[0]) if mask else machine.mask
    if flags is not None:
        # A mask's dimensions are in the order of the source's.
        active &= flags[tuple(moving[dim] for dim in sorted(moving))]
    return index, active


@semantics("vector.transfer_read")
def transfer_read(machine: Machine, op: Operation, operands: list[Value]):
    (source,), start, (padding,), mask = segments(op, operands)
    shape = sizes_of(op.results[0].type)
    return _load(
        op, source, *_transfer(machine, op, shape, source, start, mask), padding
    )


@semantics("vector.transfer_write")
def transfer_write(machine: Machine, op: Operation, operands: list[Value]):
    (vector,), (base,), start, mask = segments(op, operands)
    index, active = _transfer(machine, op, vector.shape, base, start, mask)
    return _store(op, base, index, active, vector)


def _block(start: Sequence[Value], shape: Sequence[int]) -> list[Any]:
    """Return the subscripts of a block of `shape` along the last dimensions."""
    index: list[Any] = list(integers(start))
    for back, offsets in enumerate(reversed(np.indices(shape, sparse=True))):
        if back < len(index):
            index[~back] = index[~back] + offsets
    return index


@semantics("vector.load")
def load(machine: Machine, op: Operation, operands: list[Value]):
    shape = sizes_of(op.results[0].type)
    index = _block(operands[1:], shape)
    return _load(op, operands[0], index, np.ones(shape, np.bool_), 0)


@semantics("vector.store")
def store(machine: Machine, op: Operation, operands: list[Value]):
    vector: Tensor = operands[0]
    base, index = operands[1], _block(operands[2:], vector.shape)
    return _store(op, base, index, np.ones(vector.shape, np.bool_), vector)


@semantics("vector.maskedload")
def masked_load(machine: Machine, op: Operation, operands: list[Value]):
    base, *start, mask, rest = operands
    return _load(op, base, _block(start, mask.shape), observe(mask), rest)


@semantics("vector.maskedstore")
def masked_store(machine: Machine, op: Operation, operands: list[Value]):
    base, *start, mask, vector = operands
    return _store(op, base, _block(start, mask.shape), observe(mask), vector)


def _scattered(
    machine: Machine, operands: Sequence[Value]
) -> tuple[Value, Sequence[Any], Array, Tensor]:
    base, *start, offsets, mask, vector = operands
    active = observe(mask) if machine.mask is None else observe(mask) & machine.mask
    offsets = observe(choose(Tensor(active), offsets, np.int64(0)))
    # An offset may run on into the next rows.
    index: list[Any] = list(integers(start))
    index[-1] = index[-1] + offsets
    for dim in range(len(index) - 1, 0, -1):
        carry, index[dim] = np.divmod(index[dim], max(base.shape[dim], 1))
        index[dim - 1] = index[dim - 1] + carry
    return base, index, active, vector


@semantics("vector.gather")
def gather(machine: Machine, op: Operation, operands: list[Value]):
    return _load(op, *_scattered(machine, operands))


@semantics("vector.scatter")
def scatter(machine: Machine, op: Operation, operands: list[Value]):
    return _store(op, *_scattered(machine, operands))


@semantics("vector.mask")
def masked(machine: Machine, op: Operation, operands: list[Value]):
    machine.mask = observe(operands[0])
    results = machine.run_region(op.regions[0])
    machine.mask = None
    if len(operands) > 1:
        return (choose(operands[0], results[0], operands[1]),)
    return results


@semantics("vector.create_mask", "vector.constant_mask")
def create_mask(machine: Machine, op: Operation, operands: list[Value]):
    sizes = integers(operands) or numbers(attribute(op, "mask_dim_sizes"))
    shape = sizes_of(op.results[0].type)
    mask = np.zeros(shape or [1], np.bool_)
    mask[tuple(slice(max(size, 0)) for size in sizes)] = True
    return (Tensor(mask.reshape(shape)),)


def _position(op: Operation, vector: Tensor, dynamic: Sequence[Value]) -> Index:
    position = mixed(op, "static_position", dynamic)
    return subscript(vector.shape[: len(position)], position)


@semantics("vector.extract")
def extract(machine: Machine, op: Operation, operands: list[Value]):
    vector = operands[0]
    return _result(op, vector.read(_position(op, vector, operands[1:])))


@semantics("vector.insert")
def insert(machine: Machine, op: Operation, operands: list[Value]):
    result = operands[1].draft()
    result.write(_position(op, result, operands[2:]), operands[0])
    return (result,)


@semantics("vector.shape_cast")
def shape_cast(machine: Machine, op: Operation, operands: list[Value]):
    return (reshaped(operands[0], sizes_of(op.results[0].type)),)


@semantics("vector.transpose")
def transpose(machine: Machine, op: Operation, operands: list[Value]):
    order = numbers(attribute(op, "permutation"))
    source: Tensor = operands[0]
    return (source.rearranged(lambda data: data.transpose(order)),)


@semantics("vector.shuffle")
def shuffle(machine: Machine, op: Operation, operands: list[Value]):
    picks = np.array(numbers(attribute(op, "mask")))
    data = np.concatenate([np.atleast_1d(part.data) for part in operands])
    holes = np.concatenate([np.atleast_1d(part.holes()) for part in operands])
    undefined = holes[picks]
    undefined[picks < 0] = True
    return (Tensor(data[picks], undefined),)


@semantics("vector.step")
def step(machine: Machine, op: Operation, operands: list[Value]):
    return (Tensor(np.arange(sizes_of(op.results[0].type)[0])),)


@semantics("vector.vscale")
def vscale(machine: Machine, op: Operation, operands: list[Value]):
    return (np.int64(1),)


@semantics("vector.bitcast")
def bitcast(machine: Machine, op: Operation, operands: list[Value]):
    type = op.results[0].type
    data = np.ascontiguousarray(observe(operands[0])).view(dtype_of(type))
    return (Tensor(data.reshape(sizes_of(type))),)


def _reduce(
    machine: Machine, op: Operation, operands: list[Value], dims: Sequence[int]
):
    source, total = operands[0], operands[1] if len(operands) > 1 else None
    spans = [
        range(size) if dim in dims else [slice(None)]
        for dim, size in enumerate(source.shape)
    ]
    for index in itertools.product(*spans):
        active = True if machine.mask is None else machine.mask[index]
        if total is not None:
            total = choose(active, _combine(op, total, source.read(index)), total)
        elif active:
            total = source.read(index)
    if total is None:
        raise Fault(FaultKind.UNSUPPORTED, "no active lane and no accumulator")
    return _result(op, total)


@semantics("vector.reduction")
def reduction(machine: Machine, op: Operation, operands: list[Value]):
    return _reduce(machine, op, operands, [0])


@semantics("vector.multi_reduction")
def multi_reduction(machine: Machine, op: Operation, operands: list[Value]):
    return _reduce(machine, op, operands, numbers(attribute(op, "reduction_dims")))


@semantics("vector.contract")
def contract(machine: Machine, op: Operation, operands: list[Value]):
    maps = [map.data for map in attribute(op, "indexing_maps")]
    total = as_tensor(operands[2]).draft()
    lhs, rhs = (
        Tensor(signed(v.data).astype(total.data.dtype), v.undefined)
        for v in operands[:2]
    )
    sizes = loop_sizes(maps, [lhs, rhs, total])
    grid, kept = np.indices(sizes, sparse=True), plain_dimensions(maps[2])
    spans = [(grid[d],) if d in kept else range(size) for d, size in enumerate(sizes)]
    for point in itertools.product(*spans):
        left, right, into = (index_at(map, point) for map in maps)
        product = _apply(op, "mul", lhs.read(left), rhs.read(right))
        active = True if machine.mask is None else machine.mask[point]
        old = total.read(into)
        total.write(into, choose(active, _combine(op, old, product), old))
    return _result(op, total)


@semantics("vector.outerproduct")
def outer_product(machine: Machine, op: Operation, operands: list[Value]):
    lhs: Tensor = operands[0]
    if is_container(op.operands[1].type):
        lhs = lhs.rearranged(lambda data: data[:, None])
    product = _apply(op, "mul", lhs, operands[1])
    if len(operands) == 2:
        return (product,)
    active = True if machine.mask is None else machine.mask
    total, element = (
        _combine(op, operands[2], product),
        element_type(op.results[0].type),
    )
    kind = attribute(op, "kind")
    if is_float(dtype_of(element)) and (kind is None or str(kind.data) == "add"):
        total = lifted(arithmetic("math.fma", element, element), [lhs, *operands[1:]])
    return (choose(active, total, operands[2]),)


@semantics("vector.extract_strided_slice")
def extract_strided_slice(machine: Machine, op: Operation, operands: list[Value]):
    lists = [numbers(attribute(op, name)) for name in ("offsets", "sizes", "strides")]
    return (operands[0].read(Slice(*lists).index),)


@semantics("vector.insert_strided_slice")
def insert_strided_slice(machine: Machine, op: Operation, operands: list[Value]):
    part, result = operands[0], operands[1].draft()
    offsets = numbers(attribute(op, "offsets"))
    sizes = [*[1] * (len(offsets) - len(part.shape)), *part.shape]
    result.write(Slice(offsets, sizes, [1] * len(sizes)).index, part)
    return (result,)


@semantics("vector.scalable.extract")
def scalable_extract(machine: Machine, op: Operation, operands: list[Value]):
    start, sizes = attribute(op, "pos").value.data, sizes_of(op.results[0].type)
    return (operands[0].read(Slice([start], sizes, [1]).index),)


@semantics("vector.scalable.insert")
def scalable_insert(machine: Machine, op: Operation, operands: list[Value]):
    part, start = operands[0], attribute(op, "pos").value.data
    return (operands[1].with_slice(Slice([start], part.shape, [1]).index, part),)


@semantics("vector.interleave")
def interleave(machine: Machine, op: Operation, operands: list[Value]):
    result = blank(op, sizes_of(op.results[0].type))
    for first, half in enumerate(operands):
        result.write(np.s_[..., first::2], reshaped(half, half.shape or (1,)))
    return (result,)


@semantics("vector.deinterleave")
def deinterleave(machine: Machine, op: Operation, operands: list[Value]):
    return [operands[0].read(np.s_[..., first::2]) for first in (0, 1)]


@semantics("vector.to_elements")
def to_elements(machine: Machine, op: Operation, operands: list[Value]):
    return [operands[0].read(point) for point in np.ndindex(*operands[0].shape)]


@semantics("vector.scan")
def scan(machine: Machine, op: Operation, operands: list[Value]):
    (source, total), dim = operands, attribute(op, "reduction_dim").value.data
    layers = [(*[slice(None)] * dim, i) for i in range(source.shape[dim])]
    terms = [source.read(layer) for layer in layers]
    if not attribute(op, "inclusive").value.data:
        terms = [total, *terms[:-1]]
    result = source.draft()
    totals = itertools.accumulate(terms, lambda a, b: _combine(op, a, b))
    for layer, total in zip(layers, totals, strict=True):
        result.write(layer, total)
    return result, as_tensor(total)


@semantics("vector.expandload", "vector.compressstore")
def packed(machine: Machine, op: Operation, operands: list[Value]):
    *place, mask, lanes = operands
    offsets = Tensor(np.cumsum(observe(mask)).reshape(mask.shape) - 1)
    access = _load if op.results else _store
    return access(op, *_scattered(machine, [*place, offsets, mask, lanes]))
