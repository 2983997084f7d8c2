"""
Checks the invariant of a plan: whenever a tensor is read, its buffer still holds every
element that is read.

Here a wrong plan puts `%u` in the buffer of `%t`:

    %t = ...                           the buffer holds the stamps 1 2
    %u = tensor.insert %x into %t[0]   the buffer holds the stamps 3 4
    %y = tensor.extract %t[1]          %t expects 1 2, so the plan is wrong

The tensor program runs, and the buffers that the plan gives its tensors are simulated
beside it. They hold no numbers: each write puts a new stamp in each element that it may
change. So the verdict on a run is exact, even if a wrong number is never printed or
happens to equal the right one. Only the plan's decisions and the ops' declared effects
are used.
"""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.decide.decisions import Action
from xdsl_bufferize.decide.layouts import LayoutInference
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Effect,
    New,
    Part,
    Read,
    Share,
    View,
    Write,
)
from xdsl_bufferize.interpreter import Fault, FaultKind, Tensor, Value
from xdsl_bufferize.interpreter.machine import Machine, Semantics
from xdsl_bufferize.interpreter.seeded import (
    External,
    SeededMachine,
    is_writable,
    may_access,
    passed,
)
from xdsl_bufferize.interpreter.values import Array
from xdsl_bufferize.ir.queries import Operand, tensor_operands
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.value_types.shaped import is_tensor

from .claims import elements_of
from .trials import Trial

_UNDEFINED, _LOST = 0, -1


@dataclass
class _Memory:
    stamps: Array
    writable: bool = True
    writer: Operation | None = None
    writes: int = 0


@dataclass
class _Place:
    """Says where a tensor's elements are, and the stamps that they must have there."""

    memory: _Memory
    cells: Array
    expected: Array
    intact_after: int = -1
    """
    This was the memory's count of writes when it was last seen to hold the tensor.
    """

    @staticmethod
    def new(held: Array, expected: Array, writable: bool = True) -> "_Place":
        cells = np.arange(held.size).reshape(held.shape)
        return _Place(_Memory(held.flatten(), writable), cells, expected)

    def held(self) -> Array:
        return np.asarray(self.memory.stamps[self.cells])

    def lost(self) -> Array:
        return (self.expected != _UNDEFINED) & (self.held() != self.expected)


class _PlannedMachine(SeededMachine):
    """
    Runs a tensor program, and tracks each tensor's place in the planned buffers.
    Control flow and calls pass on `Tensor` objects, so the places follow them.
    """

    def __init__(self, trial: Trial, plans: Iterable[LayoutInference]) -> None:
        super().__init__(trial.seed, trial.size, trial.step_limit)
        states = [state for each in plans for state in each.plan.states.values()]
        self._actions = {u: d.action for s in states for u, d in s.decisions.items()}
        self._detached = {tensor for state in states for tensor in state.detached}
        self._redundant = {use for state in states for use in state.redundant}
        self._kept = {n.op for s in states for n in s.facts.program.nodes if n.opaque}
        """These ops are not bufferized."""
        self._places = WeakKeyDictionary[Tensor, _Place]()
        self._shared: dict[SSAValue, tuple[_Place, Array]] = {}
        """
        This maps a parallel loop's shared output to its init, and to the stamps of its
        result so far.
        """
        self._next_stamp = 1

    def _stamps(self, shape: Sequence[int]) -> Array:
        first = self._next_stamp
        self._next_stamp += math.prod(shape)
        return np.arange(first, self._next_stamp).reshape(shape)

    def _new(self, tensor: Tensor, writable: bool, defined: bool = True) -> _Place:
        stamps = self._stamps(tensor.shape) if defined else np.zeros(tensor.shape, int)
        return _Place.new(stamps, stamps, writable)

    def place(self, tensor: Tensor, writable: bool = True) -> _Place:
        """
        Return the tensor's place. If no effect has given it one, it gets a buffer of
        its own.
        """
        if tensor not in self._places:
            self._places[tensor] = self._new(tensor, writable)
        return self._places[tensor]

    def _at(self, tensor: Tensor, place: _Place) -> Tensor:
        self._places[tensor := copy.copy(tensor)] = place
        return tensor

    def _moved(self, tensor: Tensor, action: Action) -> Tensor:
        old = self.place(tensor)
        held = old.held() if action is Action.COPY else np.zeros(tensor.shape, int)
        return self._at(tensor, _Place.new(held, old.expected))

    def _defined(self, names: Sequence[SSAValue], values: Iterable[Value]):
        return [
            self._moved(value, Action.COPY) if name in self._detached else value
            for name, value in zip(names, values, strict=True)
        ]

    def _read(self, op: Operation, number: int, place: _Place) -> None:
        memory = place.memory
        if place.intact_after != memory.writes and (lost := place.lost()).any():
            where = np.argwhere(lost)[0].tolist()
            detail = f"the buffer of operand #{number} has lost its element {where}"
            notes = [(memory.writer, "it was last written here")]
            raise Fault(FaultKind.PLAN, detail, notes, op)
        place.intact_after = memory.writes

    def _store(self, op: Operation, memory: _Memory, cells: Array, stamps: Array):
        if cells.size and not memory.writable:
            raise Fault(FaultKind.PLAN, "it writes a read-only buffer", op=op)
        memory.stamps[cells] = stamps
        memory.writer, memory.writes = op, memory.writes + 1

    def _write(self, op: Operation, write: Write, places: dict[int, _Place]) -> _Place:
        old, part = places[write.operand], elements_of(write.part, self.values)
        cells, expected = np.asarray(old.cells[part]), old.expected.copy()
        if write.source is None:
            expected[part] = stamps = self._stamps(cells.shape)
            if write.part is Part.SOME:
                expected[old.lost()] = _LOST
        else:
            expected[part] = places[write.source].expected.reshape(cells.shape)
            stamps = places[write.source].held().reshape(cells.shape)
        if Operand(op, write.operand) not in self._redundant:
            self._store(op, old.memory, cells, stamps)
        if write.result is None and op.operands[write.operand] in self._shared:
            self._shared[op.operands[write.operand]][1][part] = expected[part]
        return _Place(old.memory, old.cells, expected)

    def _operands(self, op: Operation, values: Sequence[Value]) -> list[Value]:
        """Return the operands, after the copies that the plan puts before the op."""
        values = list(values)
        for number in self.once(op, _tensor_operands):
            action = self._actions.get(Operand(op, number), Action.IN_PLACE)
            if action is not Action.IN_PLACE:
                values[number] = self._moved(values[number], action)
            if op in self._kept:
                self._read(op, number, self.place(tensor := values[number]))
                values[number] = self._at(tensor, self._new(tensor, writable=False))
        return values

    def _perform(self, op: Operation, operands: list[Value], run: Semantics):
        effects = () if op in self._kept else self.once(op, _effects)
        places = {n: self.place(operands[n]) for n in self.once(op, _tensor_operands)}
        writes = [effect for effect in effects if isinstance(effect, Write)]
        reads = [effect.operand for effect in effects if isinstance(effect, Read)]
        reads += [write.source for write in writes if write.source is not None]
        for number in (*reads, *(write.operand for write in writes if write.reads)):
            self._read(op, number, places[number])
        # An op may write at its very start, and read at its very end.
        made = {write.result: self._write(op, write, places) for write in writes}
        for share in (effect for effect in effects if isinstance(effect, Share)):
            init = places[share.init]
            self._shared[share.argument] = init, (stamps := init.expected.copy())
            made[share.result] = _Place(init.memory, init.cells, stamps)
        outcome = zip(op.results, run(self, op, operands), strict=False)
        results = dict[SSAValue, Value](outcome)
        for number in reads:
            if not any(_is_read_first(number, write, places) for write in writes):
                self._read(op, number, places[number])
        for effect in effects:
            match effect:
                case New(result) if result in results:
                    tensor = results[result]
                    made[result] = self._new(tensor, effect.writable, effect.defined)
                case View(number, result, part) if (
                    result in results and part is not Part.SOME
                ):
                    old, index = places[number], elements_of(part, self.values)
                    cells, expected = (
                        np.reshape(each[index], results[result].shape)
                        for each in (old.cells, old.expected)
                    )
                    made[result] = _Place(old.memory, cells, expected)
                case Alias(result, [number], exact=True):
                    made[result] = places[number]
                case _:
                    pass
        if op in self._kept:
            made = {
                r: self._new(v, False) for r, v in results.items() if is_tensor(r.type)
            }
        placed = (self._at(v, made[r]) if r in made else v for r, v in results.items())
        return self._defined(op.results, placed)

    def semantics_of(self, op: Operation) -> Semantics:
        run = super().semantics_of(op)
        if not any(is_tensor(value.type) for value in (*op.operands, *op.results)):
            return run
        return lambda _, op, values: self._perform(op, self._operands(op, values), run)

    def run_block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        arguments = [
            self._at(value, self._shared[name][0]) if name in self._shared else value
            for name, value in zip(block.args, arguments, strict=True)
        ]
        values = super().run_block(block, self._defined(block.args, arguments))
        if (last := block.last_op) is None:
            return values
        if any(name in self._shared for name in block.args):
            # The terminator holds the writes, whose sources are all copied first.
            for op, operands in [
                (op, self._operands(op, [self.values[v] for v in op.operands]))
                for region in last.regions
                for op in region.ops
            ]:
                self._perform(op, operands, _nothing)
        if values and self.once(last, _tensor_operands):
            values = self._operands(last, values)
            self._perform(last, values, _nothing)
        return values

    def external(
        self, call: Operation, function: FuncOp, operands: list[Value]
    ) -> Sequence[Value]:
        if call not in self._kept:
            for number in tensor_operands(call):
                if may_access(function, number, "read"):
                    self._read(call, number, self.place(operands[number]))
            for number in External.of(function).overwritten:
                old = self.place(operands[number])
                self._store(call, old.memory, old.cells, self._stamps(old.cells.shape))
        return super().external(call, function, operands)


def _nothing(machine: Machine, op: Operation, operands: list[Value]) -> list[Value]:
    return []


def _tensor_operands(machine: Machine, op: Operation) -> list[int]:
    return tensor_operands(op)


def _effects(machine: Machine, op: Operation) -> list[Effect]:
    model = model_of(op)
    return list(model.effects(op)) if model else []


def _is_read_first(number: int, write: Write, places: dict[int, _Place]) -> bool:
    """
    Return whether the op reads each element of an operand before `write` replaces it.
    """
    read, written = places[number], places[write.operand]
    return number == write.operand or (
        number in write.elementwise
        and read.memory is written.memory
        and np.array_equal(read.cells, written.cells)
    )


def broken_invariant(
    plans: Iterable[LayoutInference], function: FuncOp, trial: Trial
) -> Fault | None:
    """
    Repeat the trial on `function`, and return what goes wrong in the planned buffers,
    if anything does.
    """
    machine = _PlannedMachine(trial, plans)
    try:
        arguments = passed(machine.heap, function, trial.inputs)
        for name, value in zip(function.args, arguments, strict=True):
            if is_tensor(name.type):
                machine.place(value, is_writable(function, name.index))
        machine.start(function, arguments)
    except Fault as fault:
        # Any other fault is due to an earlier pass, and shows when the output is run.
        return fault if fault.kind is FaultKind.PLAN else None
    return None
