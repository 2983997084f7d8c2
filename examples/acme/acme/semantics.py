"""What each op computes, for `check`."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from xdsl_bufferize.interpreter import Machine, Value, destination, semantics


@semantics("acme.axpy")
def axpy(machine: Machine, op: Operation, operands: list[Value]) -> Sequence[Value]:
    a, x, y = operands
    out = destination(y)
    out.write(..., a * x.read().data + y.read().data)
    return [out] if op.results else []


@semantics("acme.row")
def row(machine: Machine, op: Operation, operands: list[Value]) -> Sequence[Value]:
    matrix, index = operands
    return [matrix.read(index)]


@semantics("acme.repeat")
def repeat(machine: Machine, op: Operation, operands: list[Value]) -> Sequence[Value]:
    count, *carried = operands
    for iteration in np.arange(count):
        carried = machine.run_region(op.regions[0], [iteration, *carried])
    return carried
