"""
The semantics of func, cf and scf. The machine itself follows branches between blocks.
"""

import itertools
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation

from ..attributes import attribute, mixed, numbers, segments
from ..backed import across_call, from_call, next_iteration
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..memory import ParallelLoop
from ..slices import Slice
from ..values import Draft, Tensor, Value, integers, narrowing, observe, width_of
from .printing import call_runner_utils


def callee(machine: Machine, call: Operation) -> FuncOp:
    """Return the function that a `func.call` or a `func.constant` names."""
    name = attribute(call, "callee") or attribute(call, "value")
    function = machine.symbol(call, name)
    if not isinstance(function, FuncOp):
        raise Fault(FaultKind.INVALID, "its callee is not a function")
    return function


def _call(machine: Machine, op: Operation, function: FuncOp, operands: list[Value]):
    if call_runner_utils(machine, op, function, operands):
        return ()
    if function.body.first_block is None:
        return machine.external(op, function, across_call(operands))
    return from_call(machine.call(function, across_call(operands)), operands)


@semantics("func.call")
def call(machine: Machine, op: Operation, operands: list[Value]):
    return _call(machine, op, machine.once(op, callee), operands)


@semantics("func.constant")
def function_value(machine: Machine, op: Operation, operands: list[Value]):
    function = machine.once(op, callee)
    # The address is a number, so that it can be stored. A hash of the name stays the
    # same before and after a pass.
    address = zlib.crc32(function.sym_name.data.encode())
    machine.functions[address] = function
    return (np.int64(address),)


@semantics("func.call_indirect")
def call_indirect(machine: Machine, op: Operation, operands: list[Value]):
    function = machine.functions.get(int(observe(operands[0])))
    if function is None:
        raise Fault(FaultKind.UNSUPPORTED, "its callee comes from outside the program")
    return _call(machine, op, function, operands[1:])


@semantics("cf.assert")
def assertion(machine: Machine, op: Operation, operands: list[Value]):
    if not observe(operands[0]):
        raise Fault(FaultKind.INVALID, attribute(op, "msg").data)
    return ()


@semantics("scf.execute_region")
def execute_region(machine: Machine, op: Operation, operands: list[Value]):
    return machine.run_region(op.regions[0])


@semantics("scf.if")
def conditional(machine: Machine, op: Operation, operands: list[Value]):
    return machine.run_region(op.regions[0 if observe(operands[0]) else 1])


@semantics("scf.index_switch")
def index_switch(machine: Machine, op: Operation, operands: list[Value]):
    cases, (flag,) = numbers(attribute(op, "cases")), integers(operands)
    return machine.run_region(op.regions[cases.index(flag) + 1 if flag in cases else 0])


def _iterations(lower: int, upper: int, step: int) -> range:
    if step <= 0:
        raise Fault(FaultKind.INVALID, f"its step is {step}")
    return range(lower, upper, step)


@semantics("scf.for")
def counted_loop(machine: Machine, op: Operation, operands: list[Value]):
    lower, upper, step = integers(operands[:3])
    type = op.operands[0].type
    wrap = narrowing(type)
    if attribute(op, "unsignedCmp") is not None:
        modulus = 1 << width_of(type)
        lower, upper, step = lower % modulus, upper % modulus, step % modulus
    carried, body = operands[3:], op.regions[0].block
    with machine.repeating():
        for iteration in _iterations(lower, upper, step):
            yielded = machine.run_block(body, [wrap(np.array(iteration)), *carried])
            next_iteration(carried, yielded)
            carried = yielded
    return carried


@semantics("scf.while")
def while_loop(machine: Machine, op: Operation, operands: list[Value]):
    before, after = op.regions
    with machine.repeating():
        while True:
            condition, *carried = machine.run_region(before, operands)
            if not observe(condition):
                return carried
            yielded = machine.run_region(after, carried)
            next_iteration(operands, yielded)
            operands = yielded


def parallel_iterations(
    machine: Machine, op: Operation, bounds: Sequence[Sequence[int]]
) -> Iterator[list[Value]]:
    """Yield each iteration's induction variables, while the heap watches for races."""
    ranges = [_iterations(*dimension) for dimension in zip(*bounds, strict=True)]
    loop = ParallelLoop(op, machine.heap.next_address)
    machine.heap.parallel_loops.append(loop)
    with machine.repeating():
        for point in itertools.product(*ranges):
            loop.iteration += 1
            yield [np.int64(index) for index in point]
    machine.heap.parallel_loops.pop()


@semantics("scf.parallel")
def parallel(machine: Machine, op: Operation, operands: list[Value]):
    *bounds, initial = segments(op, operands)
    totals, body = list(initial), op.regions[0].block
    for point in parallel_iterations(
        machine, op, [integers(group) for group in bounds]
    ):
        for number, value in enumerate(machine.run_block(body, point)):
            assert body.last_op is not None
            reduction = body.last_op.regions[number]
            (totals[number],) = machine.run_region(reduction, [totals[number], value])
    return totals


@semantics("scf.forall")
def forall(machine: Machine, op: Operation, operands: list[Value]):
    *dynamic, shared = segments(op, operands)
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    bounds = [mixed(op, *pair) for pair in zip(names, dynamic, strict=True)]
    body = op.regions[0].block
    assert body.last_op is not None
    results: list[Draft] = [tensor.draft() for tensor in shared]
    written = [np.zeros(tensor.shape, np.bool_) for tensor in shared]
    for point in parallel_iterations(machine, op, bounds):
        # What another iteration writes has no definite value for this one.
        taken = [mask.copy() for mask in written]
        seen = [
            Tensor(tensor.data, tensor.holes() | mask)
            for tensor, mask in zip(shared, taken, strict=True)
        ]
        machine.run_block(body, [*point, *seen])
        for insert in body.last_op.regions[0].ops if body.last_op.regions else ():
            source, target, *rest = (machine.values[v] for v in insert.operands)
            slot = insert.operands[1]
            assert isinstance(slot, BlockArgument)
            number = slot.index - len(point)
            try:
                tile = Slice.of(insert, rest, target.shape)
                if taken[number][tile.index].any():
                    raise Fault(FaultKind.RACE, "two iterations write the same element")
                results[number].write(tile.index, tile.expanded(source))
            except Fault as fault:
                fault.op = insert
                raise
            written[number][tile.index] = True
    return results
