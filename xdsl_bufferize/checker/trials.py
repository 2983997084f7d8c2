"""Runs of the original program, on inputs that it accepts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, ShapedType, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xdsl_bufferize.interpreter import Buffer, Fault, FaultKind, Tensor
from xdsl_bufferize.interpreter.attributes import attribute
from xdsl_bufferize.interpreter.backed import Backed, spoil
from xdsl_bufferize.interpreter.machine import Event, Machine, Semantics
from xdsl_bufferize.interpreter.memory import contents
from xdsl_bufferize.interpreter.ops.memref import global_buffer, is_mutable_global
from xdsl_bufferize.interpreter.seeded import (
    SeededMachine,
    passed,
    random_value,
)
from xdsl_bufferize.interpreter.values import Value, is_container
from xdsl_bufferize.ir.signature_marks import BOUND, bounds_of
from xdsl_bufferize.models.registry import has_user_model
from xdsl_bufferize.utils.diagnostics import place
from xdsl_bufferize.value_types.shaped import is_ranked, shape_of

MAX_STEPS = 10_000_000
_PATIENCE = (10_000, 10_000, 10_000, 10_000, 500_000)
"""
Random inputs can make a loop endless. Entry N is the number of steps that a run may
take after N runs have ended without a verdict.
"""
_ATTEMPTS_PER_TRIAL = 10
_SIZES = (4, 7, 3, 16, 2, 32, 1, 128)
_FAULTS_ON_ANY_INPUT = (
    FaultKind.USE_AFTER_FREE,
    FaultKind.DOUBLE_FREE,
    FaultKind.INVALID_FREE,
    FaultKind.READ_ONLY,
)
NO_VERDICT = (FaultKind.UNSUPPORTED, FaultKind.LIMIT)


@dataclass(frozen=True)
class Trial:
    """One set of inputs, and what the original function did with them."""

    function: FuncOp
    seed: int
    size: int
    """Every dynamic dimension has this size."""
    inputs: Sequence[Tensor]
    events: Sequence[Event]
    results: Sequence[Value]
    memory: dict[str, Tensor]
    """This is what the function's `visible_memory` held at the end."""
    steps: int
    leaks: bool

    @property
    def step_limit(self) -> int:
        """
        Return the number of steps after which a transformed function is taken to be
        endless.
        """
        return 100 * self.steps + 100_000

    def note(self) -> str:
        """Return a line that gives the scalar arguments, for the end of a message."""
        scalars = [
            f"%{argument.name_hint or argument.index} = {value.data}"
            for argument, value in zip(self.function.args, self.inputs, strict=True)
            if not is_container(argument.type) and not value.shape
        ]
        if not scalars:
            return ""
        return f"\n{place(self.function)}: note: in a run with {', '.join(scalars)}"


class _OriginalMachine(SeededMachine):
    enforces_restrict = True

    def semantics_of(self, op: Operation) -> Semantics:
        run = super().semantics_of(op)
        if not has_user_model(op):
            return run

        def overwriting(machine: Machine, op: Operation, operands: list[Value]):
            # Semantics may compute a result without going through its destination.
            results = run(machine, op, operands)
            if not any(isinstance(result, Backed) for result in results):
                for operand in operands:
                    spoil(operand)
            return results

        return overwriting

    def unknown(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        # A stand-in would read operands that the model says are not read.
        if has_user_model(op):
            return Machine.unknown(self, op, operands)
        return super().unknown(op, operands)


def symbols_of(module: ModuleOp, prefix: str = "") -> dict[str, Operation]:
    """Map the path of every symbol, including those of nested modules, to its op."""
    found: dict[str, Operation] = {}
    modules = 0
    for op in module.ops:
        name = attribute(op, "sym_name")
        if isinstance(op, ModuleOp):
            found |= symbols_of(op, f"{prefix}@{name.data if name else modules}::")
            modules += 1
        elif isinstance(name, StringAttr):
            found[f"{prefix}@{name.data}"] = op
    return found


def functions_of(module: ModuleOp) -> dict[str, FuncOp]:
    return {n: op for n, op in symbols_of(module).items() if isinstance(op, FuncOp)}


def visible_memory(
    machine: Machine, function: FuncOp, arguments: Sequence[Value]
) -> Iterator[tuple[str, Buffer]]:
    """
    Yield the name and the buffer of all memory that outlasts a call: arguments,
    globals, and the memrefs that are stored in them.
    """
    module = function.parent_op()
    assert isinstance(module, ModuleOp)
    waiting = [(f"argument #{n}", value) for n, value in enumerate(arguments)]
    waiting += (
        (f"the global {name}", machine.once(op, global_buffer))
        for name, op in symbols_of(module).items()
        if is_mutable_global(op)
    )
    for name, value in waiting:
        if isinstance(value, Buffer):
            yield name, value
            if value.allocation.memrefs is not None and not value.allocation.freed_by:
                waiting += (
                    (f"the memref at {index} of {name}", value.read(tuple(index)))
                    for index in np.argwhere(~value.read().holes()).tolist()
                )


def _marked_bounds(function: FuncOp) -> Iterator[int]:
    """Yield the bounds that marks put on open sizes and on integers."""
    for argument, row in zip(function.args, function.arg_attrs or (), strict=False):
        bounds = bounds_of(row.data[BOUND]) if BOUND in row.data else None
        shape = shape_of(argument.type) if is_ranked(argument.type) else [None]
        pairs = zip(shape, bounds or (), strict=False)
        yield from (n for static, n in pairs if static is None and n is not None)


def _dynamic_sizes(function: FuncOp) -> list[int]:
    """
    Return the sizes to try for dynamic dimensions. They include the function's static
    sizes, since a dynamic size often has to match one.
    """
    static = [
        size
        for op in function.walk()
        for value in (*op.operands, *op.results)
        if isinstance(value.type, ShapedType)
        for size in value.type.get_shape()
        if 0 < size <= 1024
    ]
    sizes = [*_SIZES[:3], *sorted(static, reverse=True), *_SIZES]
    if bounds := list(_marked_bounds(function)):
        # Open sizes often have to agree, so all of them keep to the lowest bound.
        most = min(bounds)
        sizes = [min(size, most) for size in (max(_SIZES), *sizes)]
    return list(dict.fromkeys(sizes))


def _attempt(
    function: FuncOp, seed: int, size: int, cautious: bool, max_steps: int
) -> Trial | Fault:
    random = np.random.default_rng(seed)
    machine = _OriginalMachine(seed, size, max_steps)
    try:
        inputs = [random_value(random, value.type, size) for value in function.args]
        if cautious:
            inputs = [
                Tensor(value.data % 2) if value.data.dtype == np.int64 else value
                for value in inputs
            ]
        arguments = passed(machine.heap, function, inputs)
        results = machine.start(function, arguments)
        return Trial(
            function,
            seed,
            size,
            inputs,
            machine.events,
            [contents(result) for result in results],
            {
                name: contents(buffer)
                for name, buffer in visible_memory(machine, function, arguments)
                if buffer.allocation.freed_by is None
            },
            machine.steps + machine.points,
            machine.heap.leak(results) is not None,
        )
    except Fault as fault:
        fault.op = fault.op or function
        return fault


def attempts(
    function: FuncOp, seed: int, count: int, max_steps: int
) -> Iterator[Trial | Fault]:
    """Run `function` until `count` sets of inputs have suited it, or we give up."""
    if not function.args:
        limit = (
            max_steps
            if function.sym_name.data == "main"
            else min(max_steps, _PATIENCE[-1])
        )
        yield _attempt(function, seed * 1000, _SIZES[0], False, limit)
        return
    sizes = _dynamic_sizes(function)
    suited = stalled = work = 0
    for number in range(count * _ATTEMPTS_PER_TRIAL):
        # Indices of 0 and 1 fit most slices; try them once others have failed.
        cautious = number >= count and number % 2 == 1
        size = sizes[(number if number < count else number // 2) % len(sizes)]
        outcome = _attempt(
            function,
            seed * 1000 + number,
            size,
            cautious,
            min(max_steps, _PATIENCE[stalled]),
        )
        yield outcome
        if isinstance(outcome, Trial):
            suited, work = suited + 1, work + outcome.steps
        elif outcome.kind in NO_VERDICT:
            stalled += 1
        # The last and longest run is worth its time only if no input has suited yet.
        patience = len(_PATIENCE) - 1 if suited else len(_PATIENCE)
        if suited == count or stalled >= patience or work > MAX_STEPS:
            return


def own_fault(function: FuncOp, faults: Collection[Fault]) -> Fault | None:
    """Return a fault among those of failed attempts that our inputs did not cause."""
    for fault in faults:
        if fault.kind in _FAULTS_ON_ANY_INPUT or (
            not function.args and fault.kind not in NO_VERDICT
        ):
            return fault
    return None
