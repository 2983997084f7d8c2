"""The affine dialect's loops, branches and accesses."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from xdsl.dialects.affine import ParallelOp
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineConstraintKind

from xdsl_bufferize.compat.affine import reduction_kinds
from xdsl_bufferize.dialects.affine_syntax import input_count
from xdsl_bufferize.dialects.memref import ATOMIC_KINDS

from ..attributes import attribute, evaluate, mixed, numbers, segments
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..values import Value, integers, narrowing, subscript, width_of
from . import vector
from .control import parallel_iterations
from .memref import combined


def _apply(op: Operation, name: str, operands: Sequence[Value]) -> list[int]:
    map, values = attribute(op, name).data, integers(operands)
    return [int(evaluate(e, values, values[map.num_dims :])) for e in map.results]


@semantics("affine.for")
def loop(machine: Machine, op: Operation, operands: list[Value]):
    lower, upper, carried = segments(op, operands)
    first = max(_apply(op, "lowerBoundMap", lower))
    end = min(_apply(op, "upperBoundMap", upper))
    with machine.repeating():
        for iteration in range(first, end, attribute(op, "step").value.data):
            carried = machine.run_region(op.regions[0], [np.int64(iteration), *carried])
    return carried


@semantics("affine.if")
def conditional(machine: Machine, op: Operation, operands: list[Value]):
    condition, values = attribute(op, "condition").data, integers(operands)
    for constraint in condition.constraints:
        difference = constraint.lhs - constraint.rhs
        gap = evaluate(difference, values, values[condition.num_dims :])
        if (gap > 0 and constraint.kind is not AffineConstraintKind.ge) or (
            gap < 0 and constraint.kind is not AffineConstraintKind.le
        ):
            return machine.run_region(op.regions[1])
    return machine.run_region(op.regions[0])


@semantics("affine.load")
def load(machine: Machine, op: Operation, operands: list[Value]):
    source, *indices = operands
    return (source.read(subscript(source.shape, _apply(op, "map", indices))),)


@semantics("affine.store")
def store(machine: Machine, op: Operation, operands: list[Value]):
    value, target, *indices = operands
    target.write(subscript(target.shape, _apply(op, "map", indices)), value)
    return ()


@semantics("affine.vector_load")
def vector_load(machine: Machine, op: Operation, operands: list[Value]):
    source, *indices = operands
    return vector.load(
        machine, op, [source, *map(np.int64, _apply(op, "map", indices))]
    )


@semantics("affine.vector_store")
def vector_store(machine: Machine, op: Operation, operands: list[Value]):
    at = map(np.int64, _apply(op, "map", operands[2:]))
    return vector.store(machine, op, [*operands[:2], *at])


@semantics("affine.delinearize_index")
def delinearize(machine: Machine, op: Operation, operands: list[Value]):
    (rest,), digits = integers(operands[:1]), list[int]()
    for size in mixed(op, "static_basis", operands[1:])[::-1][: len(op.results) - 1]:
        if size <= 0:
            raise Fault(FaultKind.INVALID, f"a size of its basis is {size}")
        rest, digit = divmod(rest, size)
        digits.append(digit)
    return [np.int64(digit) for digit in (rest, *reversed(digits))]


@semantics("affine.linearize_index")
def linearize(machine: Machine, op: Operation, operands: list[Value]):
    digits, dynamic = segments(op, operands)
    total, sizes = 0, [1, *mixed(op, "static_basis", dynamic)][-len(digits) :]
    for digit, size in zip(integers(digits), sizes, strict=True):
        total = total * size + digit
    return (np.int64(total),)


def _of_no_values(kind: int, type: Attribute) -> Value:
    name, top = ATOMIC_KINDS[kind], 1 << width_of(type) - 1
    number = {
        **{"mulf": 1, "muli": 1, "andi": -1, "minu": -1, "mins": top - 1, "maxs": -top},
        **{"maximumf": -np.inf, "minimumf": np.inf},
        **{"maxnumf": np.nan, "minnumf": np.nan},
    }.get(name, 0)
    return narrowing(type)(np.array(number))


@semantics("affine.parallel")
def parallel(machine: Machine, op: Operation, operands: list[Value]):
    assert isinstance(op, ParallelOp)
    bounds: list[list[int]] = []
    for side, extreme in (("lower", max), ("upper", min)):
        candidates = iter(_apply(op, f"{side}BoundsMap", operands))
        counts = attribute(op, f"{side}BoundsGroups").get_values()
        bounds.append([extreme(islice(candidates, count)) for count in counts])
        operands = operands[input_count(attribute(op, f"{side}BoundsMap").data) :]
    kinds = list(zip(reduction_kinds(op), op.result_types, strict=True))
    totals = [_of_no_values(*kind) for kind in kinds]
    for point in parallel_iterations(machine, op, [*bounds, numbers(op.steps)]):
        terms = zip(kinds, totals, machine.run_region(op.body, point), strict=True)
        totals = [combined(*kind, total, value) for kind, total, value in terms]
    return totals
