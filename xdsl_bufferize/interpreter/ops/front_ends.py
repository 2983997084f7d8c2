"""The ops of `tm_tensor`, `iree_linalg_ext` and `util`."""

from collections.abc import Collection, Sequence
from functools import cmp_to_key, partial
from itertools import chain
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation

from xdsl_bufferize.dialects.front_ends import (
    Attention,
    FrontEndOperation,
    Ranking,
    RowOperation,
    Scan,
    Scatter,
)

from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..memory import Buffer, contents, destination
from ..values import (
    Tensor,
    Value,
    check_same_shape,
    dtype_of,
    integers,
    observe,
    subscript,
)


def _of_both(name: str):
    return semantics(f"tm_tensor.{name}", f"iree_linalg_ext.{name}")


def _split(
    op: Operation, operands: list[Value], may_share: Collection[tuple[int, int]] = ()
) -> tuple[list[Any], list[Any]]:
    """
    Return the inputs, and the values to write into. An input and an output may be the
    same view only if `may_share` names them.
    """
    assert isinstance(op, FrontEndOperation)
    first, end = len(op.inputs), len(op.data_operands)
    for index, output in enumerate(operands[first:], first):
        for number, other in enumerate(operands[:index]):
            if isinstance(other, Buffer) and other.overlaps(output):
                if not ((number, index) in may_share and other.is_same_view(output)):
                    detail = f"operands #{number} and #{index} share elements"
                    raise Fault(FaultKind.OVERLAP, detail)
    return operands[:first], list(map(destination, operands[first:end]))


def _results(outputs: Sequence[Value]) -> list[Value]:
    return [output for output in outputs if isinstance(output, Tensor)]


def _body(machine: Machine, op: Operation, *arguments: Value) -> Value:
    with machine.repeating():
        return machine.run_region(op.regions[0], arguments)[0]


def _across(op: Operation, value: Value) -> tuple[int, ...]:
    axis = cast(RowOperation, op).axis
    return (*value.shape[:axis], *value.shape[axis + 1 :])


def _row(op: Operation, value: Value, row: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the index of each element of a row."""
    axis = cast(RowOperation, op).axis
    return [(*row[:axis], i, *row[axis:]) for i in range(value.shape[axis])]


@semantics("util.optimization_barrier")
def barrier(machine: Machine, op: Operation, operands: list[Value]):
    return operands


@_of_both("scan")
def scan(machine: Machine, op: Operation, operands: list[Value]):
    inclusive = cast(Scan, op).inclusive.value.data
    (source,), (totals, last) = _split(op, operands, [(0, 1)] if inclusive else [])
    check_same_shape(source.shape, totals.shape)
    check_same_shape(_across(op, source), last.shape)
    for row in np.ndindex(last.shape):
        places, total = _row(op, source, row), None
        terms = [] if inclusive else [last.read(row)]
        terms += map(source.read, places)
        for place, term in zip(places, terms, strict=False):
            if total is None:
                total = term
            else:
                last.write(row, total := _body(machine, op, total, term))
            totals.write(place, total)
    return _results([totals, last])


def _compare(
    machine: Machine, op: Operation, a: Sequence[Value], b: Sequence[Value]
) -> int:
    """
    Return a negative number if `a` goes first, a positive one if `b` does, and
    otherwise zero.
    """
    assert isinstance(op, Ranking)
    if op.ranks_nans and any(nans := [np.isnan(observe(x[0])) for x in (a, b)]):
        a, b = (
            [type(x)(nan * (-1 if op.SIGNED_NANS and np.signbit(x) else 1)), *rest]
            for (x, *rest), nan in zip((a, b), nans, strict=True)
        )
    backward, forward = (
        int(observe(_body(machine, op, *chain(*zip(x, y, strict=True)))))
        for x, y in ((b, a), (a, b))
    )
    return backward - forward


@_of_both("sort")
def sort(machine: Machine, op: Operation, operands: list[Value]):
    count = len(cast(FrontEndOperation, op).inputs)
    inputs, outputs = _split(op, operands, [(i, count + i) for i in range(count)])
    for operand in (*inputs, *outputs):
        check_same_shape(operand.shape, operands[0].shape)

    for row in np.ndindex(_across(op, outputs[0])):
        places = _row(op, outputs[0], row)
        items = [[each.read(place) for each in inputs or outputs] for place in places]
        items.sort(key=cmp_to_key(partial(_compare, machine, op)))
        for place, item in zip(places, items, strict=True):
            for output, element in zip(outputs, item, strict=True):
                output.write(place, element)
    return _results(outputs)


@_of_both("topk")
def top_k(machine: Machine, op: Operation, operands: list[Value]):
    (values, *given), (best, indices) = _split(op, operands)
    check_same_shape(_across(op, values), _across(op, best))
    for a, b in [(best, indices), *((values, each) for each in given)]:
        check_same_shape(a.shape, b.shape)
    number = dtype_of(op.operands[-1].type).type
    for row in np.ndindex(_across(op, values)):
        for position, place in enumerate(_row(op, values, row)):
            value = values.read(place)
            index = given[0].read(place) if given else number(position)
            for rank in _row(op, best, row):
                held, held_index = best.read(rank), indices.read(rank)
                order = _compare(machine, op, [value], [held])
                is_free = observe(held_index) == np.iinfo(number).max
                if (order, observe(index)) < (0, observe(held_index)) or (
                    is_free and cast(Ranking, op).ranks_nans and np.isnan(value)
                ):
                    best.write(rank, value)
                    indices.write(rank, index)
                    value, index = held, held_index
    return _results([best, indices])


@_of_both("scatter")
def scatter(machine: Machine, op: Operation, operands: list[Value]):
    assert isinstance(op, Scatter)
    inputs, (target,) = _split(op, operands)
    updates, starts, *masks = inputs
    batch, window = updates.shape[: op.batch_rank], updates.shape[op.batch_rank :]
    for each in inputs:
        check_same_shape(each.shape[: len(batch)], batch)
    extent = (1,) * (len(target.shape) - len(window)) + window
    for number in np.ndindex(batch):
        if not all(observe(mask.read(number)) for mask in masks):
            continue
        corner = np.zeros(len(extent), np.int64)
        corner[list(op.dimension_map.get_values())] = observe(starts.read(number))
        if op.WRAPS_NEGATIVE:
            corner = np.where(corner < 0, corner + target.shape, corner)
        if op.SKIPS_OUTSIDE:
            if ((corner < 0) | (corner > np.subtract(target.shape, extent))).any():
                continue
        for inner, offset in zip(np.ndindex(window), np.ndindex(extent), strict=True):
            at = subscript(target.shape, list(corner + np.array(offset, np.int64)))
            update = updates.read((*number, *inner))
            target.write(at, _body(machine, op, update, target.read(at)))
    return _results([target])


@semantics("iree_linalg_ext.fft")
def fft(machine: Machine, op: Operation, operands: list[Value]):
    (stage, *roots), parts = _split(op, operands)
    check_same_shape(parts[0].shape, parts[1].shape)
    (stage,), (*rows, length) = integers([stage]), parts[0].shape
    if not 0 < stage < 63 or length % (1 << stage):
        raise Fault(FaultKind.SHAPE, f"a row of {length} has no stage {stage}")
    half, dtype = 1 << stage - 1, dtype_of(op.operands[-1].type)
    angles = -np.pi / half * np.arange(half)
    cos, sin = [observe(contents(each)) for each in roots] or [
        each(angles).astype(dtype) for each in (np.cos, np.sin)
    ]
    for each in (cos, sin):
        check_same_shape(each.shape, [half])
    pairs = (*rows, length // (2 * half), 2, half)
    (a, c), (b, d) = (
        np.moveaxis(observe(contents(part)).reshape(pairs), -2, 0) for part in parts
    )
    turned = [(a, cos * c - sin * d), (b, cos * d + sin * c)]
    new = [np.stack([x + y, x - y], -2) for x, y in turned]
    for part, data in zip(parts, new, strict=True):
        part.write(..., Tensor(data.reshape(part.shape)))
    return _results(parts)


@_of_both("attention")
def attention(machine: Machine, op: Operation, operands: list[Value]):
    assert isinstance(op, Attention)
    _, (output,) = _split(op, operands)
    *inputs, (_, kept) = indexed = op.indexed()
    sizes: dict[int, int] = {}
    for value, loops in indexed:
        for loop, size in zip(loops, machine.values[value].shape, strict=True):
            check_same_shape([sizes.setdefault(loop, size)], [size])
    arrays = [(observe(contents(machine.values[v])), list(at)) for v, at in inputs]
    (query, q), (key, k), (value, v), *masks = arrays
    s = [loop for loop in dict.fromkeys(q + k) if loop in v or loop in kept]
    wide = cast(Any, np.einsum)(query.astype(float), q, key.astype(float), k, s)
    factor = op.factor()
    if factor is None:
        factor = np.float64(query.shape[-1]) ** -0.5
    scores = wide * float(factor if isinstance(factor, float) else operands[3])
    for body in op.bodies:
        number = dtype_of(body.block.args[0].type).type
        for at in np.ndindex(scores.shape):
            scores[at] = observe(_body(machine, op, number(scores[at])))
    for mask, m in masks:
        terms = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float)
        scores = scores + cast(Any, np.einsum)(np.ones(scores.shape), s, terms, m, s)
    along = tuple(axis for axis, loop in enumerate(s) if loop not in kept)
    top = scores.max(along, keepdims=True, initial=np.finfo(float).min)
    powers = np.exp(scores - top)
    weights = powers / np.maximum(powers.sum(along, keepdims=True), 1)
    result = cast(Any, np.einsum)(weights, s, value.astype(float), v, list(kept))
    output.write(..., Tensor(result.astype(dtype_of(op.outputs[0].type))))
    return _results([output])
