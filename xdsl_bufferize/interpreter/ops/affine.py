"""The affine dialect's loops, branches and accesses."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation
from xdsl.ir.affine import AffineConstraintKind

from ..attributes import attribute, evaluate, segments
from ..machine import Machine, semantics
from ..values import Value, integers, subscript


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
