"""The tensor dialect, and the ops that memrefs have in the same form."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Operation

from ..attributes import attribute, mixed, numbers, segments, sizes_of
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics, shaped_result
from ..memory import destination
from ..slices import Slice
from ..values import (
    Draft,
    Index,
    Tensor,
    Value,
    as_tensor,
    check_same_shape,
    check_sizes,
    dtype_of,
    integers,
    subscript,
)


def blank(op: Operation, shape: Sequence[int]) -> Draft:
    """Return an undefined value of the type of the op's result."""
    return Tensor.empty(shape, dtype_of(op.results[0].type)).draft()


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    check_element_count(tensor.shape, shape)
    return tensor.view(lambda data: data.reshape(shape))


def check_element_count(old: Sequence[int], new: Sequence[int]) -> None:
    check_sizes(new)
    if math.prod(old) != math.prod(new):
        raise Fault(FaultKind.SHAPE, f"cannot reshape {list(old)} to {list(new)}")


def reassociation(op: Operation) -> list[list[int]]:
    return [numbers(group) for group in attribute(op, "reassociation")]


def expanded_shape(op: Operation, operands: Sequence[Value]) -> list[int]:
    shape = mixed(op, "static_output_shape", operands[1:])
    check_same_shape(operands[0].shape, collapsed_shape(op, shape))
    return shape


def collapsed_shape(op: Operation, shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[dim] for dim in group) for group in reassociation(op)]


@semantics("tensor.empty")
def empty(machine: Machine, op: Operation, operands: list[Value]):
    return (blank(op, sizes_of(op.results[0].type, operands)),)


@semantics("tensor.cast")
def cast(machine: Machine, op: Operation, operands: list[Value]):
    return shaped_result(op, operands[0])


@semantics("tensor.bitcast")
def bitcast(machine: Machine, op: Operation, operands: list[Value]):
    (source,) = operands
    return (Tensor(source.data.view(dtype_of(op.results[0].type)), source.undefined),)


@semantics("tensor.dim", "memref.dim")
def dim(machine: Machine, op: Operation, operands: list[Value]):
    shape = operands[0].shape
    (position,) = subscript([len(shape)], operands[1:])
    return (np.int64(shape[position]),)


@semantics("tensor.rank", "memref.rank")
def rank(machine: Machine, op: Operation, operands: list[Value]):
    return (np.int64(len(operands[0].shape)),)


@semantics("tensor.extract", "memref.load")
def extract(machine: Machine, op: Operation, operands: list[Value]):
    source = operands[0]
    return (source.read(subscript(source.shape, operands[1:])),)


@semantics("tensor.insert", "memref.store")
def insert(machine: Machine, op: Operation, operands: list[Value]):
    target = destination(operands[1])
    target.write(subscript(target.shape, operands[2:]), operands[0])
    return (target,) if op.results else ()


@semantics("tensor.extract_slice")
def extract_slice(machine: Machine, op: Operation, operands: list[Value]):
    source: Tensor = operands[0]
    part = Slice.of(op, operands[1:], source.shape)
    shape = [part.sizes[dim] for dim in part.kept_dimensions(op)]
    return (source.view(lambda data: data[part.index].reshape(shape)),)


@semantics("tensor.insert_slice")
def insert_slice(machine: Machine, op: Operation, operands: list[Value]):
    source, target, *rest = operands
    part = Slice.of(op, rest, target.shape)
    return (target.with_slice(part.index, part.expanded(source)),)


@semantics("tensor.collapse_shape")
def collapse_shape(machine: Machine, op: Operation, operands: list[Value]):
    (source,) = operands
    return shaped_result(op, reshaped(source, collapsed_shape(op, source.shape)))


@semantics("tensor.expand_shape")
def expand_shape(machine: Machine, op: Operation, operands: list[Value]):
    return shaped_result(op, reshaped(operands[0], expanded_shape(op, operands)))


def listed_shape(shape: Value) -> tuple[int, ...]:
    return integers([shape.read(dim) for dim in range(shape.shape[0])])


@semantics("tensor.reshape")
def reshape(machine: Machine, op: Operation, operands: list[Value]):
    return shaped_result(op, reshaped(operands[0], listed_shape(operands[1])))


@semantics("tensor.from_elements", "vector.from_elements")
def from_elements(machine: Machine, op: Operation, operands: list[Value]):
    result = blank(op, [len(operands)])
    for position, element in enumerate(operands):
        result.write(position, element)
    return (reshaped(result, sizes_of(op.results[0].type)),)


@semantics("tensor.splat", "vector.splat", "vector.broadcast")
def splat(machine: Machine, op: Operation, operands: list[Value]):
    result = blank(op, sizes_of(op.results[0].type, operands[1:]))
    result.write(..., operands[0])
    return (result,)


@semantics("tensor.concat")
def concat(machine: Machine, op: Operation, operands: list[Value]):
    axis = attribute(op, "dim").value.data
    shapes = [(*part.shape[:axis], *part.shape[axis + 1 :]) for part in operands]
    for shape in shapes:
        check_same_shape(shapes[0], shape)
    data = np.concatenate([part.data for part in operands], axis)
    undefined = np.concatenate([part.holes() for part in operands], axis)
    return shaped_result(op, Tensor(data, undefined))


def _generate(machine: Machine, op: Operation, result: Draft, wanted: Value) -> None:
    """Run the op's region for each element that is `wanted`."""
    with machine.repeating():
        for point in np.argwhere(wanted):
            (element,) = machine.run_region(op.regions[0], list(point))
            result.write(tuple(point), as_tensor(element))


@semantics("tensor.generate")
def generate(machine: Machine, op: Operation, operands: list[Value]):
    result = blank(op, sizes_of(op.results[0].type, operands))
    _generate(machine, op, result, np.ones(result.shape, np.bool_))
    return (result,)


@semantics("tensor.pad")
def pad(machine: Machine, op: Operation, operands: list[Value]):
    (source,), low, high = segments(op, operands)
    low, high = mixed(op, "static_low", low), mixed(op, "static_high", high)
    check_sizes([min((0, *low, *high))])
    result = blank(op, [sum(n) for n in zip(low, source.shape, high, strict=True)])
    inside = Slice(low, source.shape, [1] * len(low)).index
    border = np.ones(result.shape, np.bool_)
    border[inside] = False
    _generate(machine, op, result, border)
    result.write(inside, source)
    return shaped_result(op, result)


def _addressed(
    dims: Sequence[int], shape: Sequence[int], coordinates: Tensor
) -> Iterator[tuple[tuple[int, ...], Index]]:
    """Yield each position of `coordinates`, and the slice of `shape` that it names."""
    for position in np.ndindex(coordinates.shape[:-1]):
        at = [coordinates.read((*position, n)) for n in range(len(dims))]
        index: list[Index] = [slice(None)] * len(shape)
        for dim, first in zip(
            dims, subscript([shape[d] for d in dims], at), strict=True
        ):
            index[dim] = slice(first, first + 1)
        yield position, tuple(index)


@semantics("tensor.gather")
def gather(machine: Machine, op: Operation, operands: list[Value]):
    source, coordinates = operands
    dims, type = numbers(attribute(op, "gather_dims")), op.results[0].type
    assert isinstance(type, ShapedType)
    batch = coordinates.shape[:-1]
    part = [1 if dim in dims else size for dim, size in enumerate(source.shape)]
    if type.get_num_dims() < len(batch) + len(part):
        part = [size for dim, size in enumerate(part) if dim not in dims]
    result = blank(op, [*batch, *part])
    for position, index in _addressed(dims, source.shape, coordinates):
        result.write(position, reshaped(source.read(index), part))
    return shaped_result(op, result)


@semantics("tensor.scatter")
def scatter(machine: Machine, op: Operation, operands: list[Value]):
    source, result, coordinates = operands[0], operands[1].draft(), operands[2]
    dims = numbers(attribute(op, "scatter_dims"))
    for position, index in _addressed(dims, result.shape, coordinates):
        part = as_tensor(source.read(position))
        result.write(index, reshaped(part, result.data[index].shape))
    return (result,)
