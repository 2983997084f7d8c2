"""
The semantics of linalg. A structured op means its loop nest, run in order.

The nest runs a whole array of points at a time only where that gives the same
answer, so an op that is wrongly put in place over its input goes wrong here too.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.value_types.shaped import is_buffer

from ..attributes import attribute, evaluate, mixed, numbers, segments
from ..faults import Fault, FaultKind
from ..machine import STRUCTURED, Machine, semantics
from ..memory import Buffer, contents, destination
from ..slices import Slice
from ..values import (
    Array,
    Index,
    Tensor,
    Value,
    as_tensor,
    check_same_shape,
    check_sizes,
    element_type,
    is_container,
    subscript,
    width_of,
)
from .control import callee
from .scalar import ELEMENTWISE

_MAX_INLINE_DEPTH = 8
_MAX_LANES = 1 << 20
_WIDTHS = (8, 16, 32, 64)
_ACCUMULATORS: dict[str, np.ufunc] = {
    "arith.addf": np.add,
    "arith.addi": np.add,
    "arith.mulf": np.multiply,
    "arith.muli": np.multiply,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
}


@dataclass(frozen=True)
class _Nest:
    operands: Sequence[SSAValue]
    inputs: int
    maps: Sequence[AffineMap]
    body: Block
    loaded: Sequence[SSAValue] | None
    """
    The body loads from these memrefs. None means that it must run one point at a time.
    """


def _runs_on_arrays(machine: Machine, block: Block, depth: int = 0) -> bool:
    for op in block.ops:
        if any(is_container(type) for type in op.result_types):
            return False
        if op.name == "func.call":
            body = machine.once(op, callee).body
            if len(body.blocks) != 1 or depth == _MAX_INLINE_DEPTH:
                return False
            if not _runs_on_arrays(machine, body.block, depth + 1):
                return False
        elif not (
            op is block.last_op
            or op.name in ELEMENTWISE
            or op.name in ("linalg.index", "tensor.extract")
            or (op.name == "memref.load" and depth == 0)
        ):
            return False
    return True


def _nest(machine: Machine, op: Operation) -> _Nest:
    view = structured(op)
    assert view is not None
    body = view.body
    loaded = [inner.operands[0] for inner in body.ops if inner.name == "memref.load"]
    return _Nest(
        (*view.inputs, *view.outputs),
        len(view.inputs),
        view.indexing_maps,
        body,
        loaded if _runs_on_arrays(machine, body) else None,
    )


def loop_sizes(maps: Sequence[AffineMap], operands: Sequence[Value]) -> list[int]:
    sizes: dict[int, int] = {}
    for map, operand in zip(maps, operands, strict=True):
        # A scalar or a vector may be passed whole.
        shape = operand.shape if map.results else ()
        for expr, size in zip(map.results, shape, strict=True):
            if isinstance(expr, AffineDimExpr):
                check_same_shape([sizes.setdefault(expr.position, size)], [size])
    return [sizes[dim] for dim in range(maps[0].num_dims)]


def plain_dimensions(map: AffineMap) -> set[int]:
    return {expr.position for expr in map.results if isinstance(expr, AffineDimExpr)}


def index_at(map: AffineMap, point: Sequence[Any]) -> Index:
    return tuple([evaluate(expr, point) for expr in map.results])


def _independent_dimensions(
    machine: Machine, nest: _Nest, operands: Sequence[Value]
) -> set[int]:
    """Return the loops whose iterations touch no element that another one writes."""
    if nest.loaded is None:
        return set()
    dims = set(range(nest.maps[0].num_dims))
    accesses = list(zip(operands, nest.maps, strict=True))
    loads = [(machine.values[memref], None) for memref in nest.loaded]
    for output, output_map in accesses[nest.inputs :]:
        dims &= plain_dimensions(output_map)
        if not isinstance(output, Buffer):
            continue
        if Slice((), output.shape, output.strides).repeats:
            return set()
        for other, map in (*accesses, *loads):
            if not isinstance(other, Buffer) or (other is output and map == output_map):
                continue
            if output.overlaps(other) and not (
                map == output_map and output.is_same_view(other)
            ):
                return set()
    return dims


@semantics(STRUCTURED)
def loop_nest(machine: Machine, op: Operation, _: list[Value]):
    nest = machine.once(op, _nest)
    operands = [machine.values[value] for value in nest.operands]
    if op.name == "linalg.copy" and _is_plain_copy(nest):
        operands[1].copy_from(operands[0])
        return ()
    sizes = loop_sizes(nest.maps, operands)
    outputs = [destination(output) for output in operands[nest.inputs :]]
    operands[nest.inputs :] = outputs
    if 0 not in sizes:
        _run(machine, nest, operands, sizes)
    return [output for output in outputs if isinstance(output, Tensor)]


def _is_plain_copy(nest: _Nest) -> bool:
    source, target = (operand.type for operand in nest.operands)
    on_buffers = is_buffer(source) and is_buffer(target)
    return on_buffers and element_type(source) == element_type(target)


def _run(
    machine: Machine, nest: _Nest, operands: Sequence[Value], sizes: Sequence[int]
) -> None:
    grid = np.indices(sizes, sparse=True)
    for map, operand in zip(nest.maps, operands, strict=True):
        if not all(isinstance(expr, AffineDimExpr) for expr in map.results):
            subscript(operand.shape, index_at(map, grid))
    together = _independent_dimensions(machine, nest, operands)
    folded = _folded_dimensions(machine, nest, operands, sizes, together)
    choices = [
        (grid[dim],) if dim in together or dim in folded else np.arange(size)
        for dim, size in enumerate(sizes)
    ]
    machine.points += math.prod(sizes) * len(nest.body.ops)
    reads = [
        argument.first_use is not None and is_container(value.type)
        for argument, value in zip(nest.body.args, nest.operands, strict=False)
    ]
    accesses = list(zip(operands, nest.maps, strict=True))
    around = machine.loop_indices
    with machine.repeating():
        for point in itertools.product(*choices):
            machine.loop_indices = point
            elements = [
                operand.read(index_at(map, point)) if read else operand
                for (operand, map), read in zip(accesses, reads, strict=False)
            ]
            yielded = machine.run_block(nest.body, elements)
            if folded:
                yielded = [_fold(machine, nest, operands[-1], point, folded)]
            for (output, map), value in zip(
                accesses[nest.inputs :], yielded, strict=True
            ):
                output.write(index_at(map, point), value)
    machine.loop_indices = around


def _combiner(nest: _Nest) -> Operation | None:
    """
    Return the op with which the body accumulates into its one output, such as the
    `addf` of a matmul. Return None if the body uses the output in any other way.
    """
    if nest.loaded is None or len(nest.body.args) != nest.inputs + 1:
        return None
    if len(nest.operands) != nest.inputs + 1:
        return None
    op = nest.body.args[-1].get_user_of_unique_use()
    if op is None or op.name not in _ACCUMULATORS:
        return None
    return op if op.results[0].get_user_of_unique_use() is nest.body.last_op else None


def _folded_dimensions(
    machine: Machine,
    nest: _Nest,
    operands: Sequence[Value],
    sizes: Sequence[int],
    together: set[int],
) -> list[int]:
    """
    Return the innermost reduction loops for which all terms can be computed as one
    array, and accumulated afterwards.
    """
    output, map = operands[-1], nest.maps[-1]
    if len(together) == len(sizes) or len(together) != len(map.results):
        return []
    # NumPy would not wrap an integer of another width.
    if _combiner(nest) is None or width_of(nest.body.args[-1].type) not in _WIDTHS:
        return []
    sources = [*operands[:-1], *(machine.values[value] for value in nest.loaded or ())]
    if isinstance(output, Buffer) and any(
        isinstance(source, Buffer) and source.overlaps(output) for source in sources
    ):
        return []
    folded: list[int] = []
    lanes = math.prod(sizes[dim] for dim in together)
    for dim in sorted(set(range(len(sizes))) - together, reverse=True):
        lanes *= sizes[dim]
        if lanes > _MAX_LANES:
            break
        folded.insert(0, dim)
    return folded


def _fold(
    machine: Machine, nest: _Nest, output: Value, point: Sequence[Any], dims: list[int]
) -> Tensor:
    """Combine the terms that the body has just computed, in the loops' order."""
    combiner, total = _combiner(nest), nest.body.args[-1]
    assert combiner is not None
    term = next(value for value in combiner.operands if value is not total)
    shape = np.broadcast_shapes(*(np.shape(index) for index in point))
    kept = [1 if dim in dims else size for dim, size in enumerate(shape)]

    def rows(first: Array, terms: Array) -> Array:
        terms = np.moveaxis(np.broadcast_to(terms, shape), dims, range(len(dims)))
        return np.concatenate([first.reshape(1, *kept), terms.reshape(-1, *kept)])

    first, terms = (as_tensor(machine.values[value]) for value in (total, term))
    accumulate = _ACCUMULATORS[combiner.name].accumulate
    data = accumulate(rows(first.data, terms.data), dtype=first.data.dtype)[-1]
    undefined = None
    if first.undefined is not None or terms.undefined is not None:
        undefined = rows(first.holes(), terms.holes()).any(axis=0)
    if isinstance(output, Buffer):
        # The loops would have stored each partial result too.
        skipped = math.prod(shape) - data.size
        machine.heap.counts.bytes_written += skipped * data.itemsize
    result = Tensor(data, undefined)
    return result if output.shape else result.rearranged(np.squeeze)


@semantics("linalg.index")
def index(machine: Machine, op: Operation, operands: list[Value]):
    position = machine.loop_indices[attribute(op, "dim").value.data]
    return (Tensor(position) if np.ndim(position) else position,)


def _overwrite(target: Value, value: Tensor) -> Sequence[Value]:
    """
    Write `value` over all of `target`, and return the results of the op that does so.
    """
    check_same_shape(value.shape, target.shape)
    target = destination(target)
    target.write(..., value)
    return (target,) if isinstance(target, Tensor) else ()


def _check_apart(source: Value, target: Value) -> None:
    if isinstance(source, Buffer) and source.overlaps(target):
        raise Fault(FaultKind.OVERLAP, "its source and its target share elements")


@semantics("linalg.softmax")
def softmax(machine: Machine, op: Operation, operands: list[Value]):
    source, target = operands
    if isinstance(source, Buffer) and not source.is_same_view(target):
        _check_apart(source, target)
    scores: Tensor = contents(source)
    axis = attribute(op, "dimension").value.data
    powers = np.exp(scores.data - scores.data.max(axis, keepdims=True, initial=-np.inf))
    undefined = scores.holes().any(axis, keepdims=True)
    # The order of NumPy's `sum` depends on the other dimensions, so a tile's bits would
    # differ from the whole's. `cumsum` adds in order.
    sums = powers.cumsum(axis, float).max(axis, keepdims=True, initial=0)
    return _overwrite(target, Tensor(powers / sums.astype(powers.dtype), undefined))


def _unpacked_index(
    op: Operation, tiles: Sequence[Value], packed: Sequence[int], plain: Sequence[int]
) -> tuple[list[Any], Any]:
    """
    Return the plain index of each packed element that is not padding, and a mask of
    those elements.
    """
    rank = len(plain)
    sizes = mixed(op, "static_inner_tiles", tiles)
    check_sizes(sizes)
    check_same_shape(packed[rank:], sizes)
    grid = np.indices(packed)
    order = numbers(attribute(op, "outer_dims_perm")) or list(range(rank))
    index: list[Any] = [grid[order.index(dim)] for dim in range(rank)]
    for tile, dim in enumerate(numbers(attribute(op, "inner_dims_pos"))):
        index[dim] = index[dim] * sizes[tile] + grid[rank + tile]
    inside = np.all([at < size for at, size in zip(index, plain, strict=True)], axis=0)
    if inside.sum() != math.prod(plain):
        raise Fault(FaultKind.SHAPE, f"{list(packed)} does not cover {list(plain)}")
    return [at[inside] for at in index], inside


@semantics("linalg.pack")
def pack(machine: Machine, op: Operation, operands: list[Value]):
    (source,), (target,), padding, tiles = segments(op, operands)
    _check_apart(source, target)
    index, inside = _unpacked_index(op, tiles, target.shape, source.shape)
    result = Tensor.empty(target.shape, target.data.dtype).draft()
    if padding:
        result.write(..., padding[0])
    result.write(inside, source.read(tuple(index)))
    return _overwrite(target, result)


@semantics("linalg.unpack")
def unpack(machine: Machine, op: Operation, operands: list[Value]):
    source, target, *tiles = operands
    _check_apart(source, target)
    index, inside = _unpacked_index(op, tiles, source.shape, target.shape)
    result = Tensor.empty(target.shape, target.data.dtype).draft()
    result.write(tuple(index), source.read(inside))
    return _overwrite(target, result)
