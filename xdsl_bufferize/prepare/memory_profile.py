"""
How many bytes of tensors are live at each op of a block, and which tensors hold them.

    %a = matmul(%x, %w)    // 100 bytes: a new buffer
    %b = exp(%a)           // 100 bytes: %a dies here, so %b takes its buffer
    %c = matmul(%b, %v)    // 140 bytes: %b, and a new buffer
    return %c              //  40 bytes

This is an estimate of what the later stages will do. Arguments, constants and tensors
from outside the block are not counted, and a view counts as the tensor that it is of.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from xdsl.dialects import tensor
from xdsl.dialects.func import FuncOp
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.ir.region_utils import iter_used_values_defined_above

from xdsl_bufferize.interfaces.effects import Carry, Share, View, Write
from xdsl_bufferize.ir.queries import block_of
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.prepare.destinations.open_goals import is_free
from xdsl_bufferize.prepare.footprints import is_always_there
from xdsl_bufferize.value_types.shaped import is_tensor


@dataclass(eq=False)
class Task:
    """
    An op, described by the tensors that it reads and those that it needs room for.
    """

    op: Operation
    needs: list["Task"] = field(default_factory=list["Task"])
    """The tasks whose results it uses."""
    reads: list[SSAValue] = field(default_factory=list[SSAValue])
    """The tensors that must be in memory when it runs. A view counts as its base."""
    makes: dict[SSAValue, list[SSAValue]] = field(
        default_factory=dict[SSAValue, list[SSAValue]]
    )
    """Maps each new tensor to those whose buffer it can take if they die here."""
    parts: list[SSAValue] = field(default_factory=list[SSAValue])
    """The operands that can be computed inside its result, as a pad's source can."""
    captured: list[SSAValue] = field(default_factory=list[SSAValue])
    """The values from outside that its regions use."""


class MemoryGraph:
    """The tasks of a run of ops in one block."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        self.task_of: dict[Operation | Block, Task] = {}
        self._base: dict[SSAValue, SSAValue] = {}
        self.elsewhere: set[SSAValue] = set()
        """The tensors that are computed in a buffer from outside the block."""
        self.tasks = list(map(self._add, ops))
        self.readers: dict[SSAValue, list[Task]] = {}
        for task in self.tasks:
            for value in task.reads:
                self.readers.setdefault(value, []).append(task)
        inside = {inner for op in ops for inner in op.walk()}
        self.kept = {
            self.base(value)
            for value in (*self.readers, *(r for op in ops for r in op.results))
            if any(use.operation not in inside for use in value.uses)
            or block_of(value) is not ops[0].parent
        }
        """The tensors that outlive the run."""

    def base(self, value: SSAValue) -> SSAValue:
        """The tensor that this one is, or is a view of."""
        return self._base.get(value, value)

    def _add(self, op: Operation) -> Task:
        """Makes the op's task from the effects that its model declares."""
        task = self.task_of[op] = Task(op)
        for region in op.regions:
            task.captured += iter_used_values_defined_above(region)
        used = dict.fromkeys([*op.operands, *task.captured])
        found = (self.task_of.get(value.owner) for value in used)
        task.needs = list(dict.fromkeys(filter(None, found)))
        task.reads = self._stored(used)
        if not is_remade(op):
            task.makes = {r: [] for r in op.results if self._stored([r])}
        if isinstance(op, tensor.PadOp | tensor.ConcatOp):
            task.parts = list(filter(self._is_for_one_use, op.operands))
        model = model_of(op) if task.makes else None
        for effect in model.effects(op) if model else ():
            match effect:
                case View(operand, result) if result in task.makes:
                    self._base[result] = self.base(op.operands[operand])
                    del task.makes[result]
                case Write(operand, result) if result and result in task.makes:
                    places = effect.elementwise if is_free(effect) else [operand]
                    tensors = (op.operands[index] for index in places)
                    task.makes[result] = self._stored(
                        each for each in tensors if each.type == result.type
                    )
                    if effect.source is not None:
                        source = op.operands[effect.source]
                        task.parts = list(filter(self._is_for_one_use, [source]))
                    if not is_free(effect):
                        self._note_update(op.operands[operand], [result, *task.parts])
                case Carry(init, _, _, result) | Share(init, _, result):
                    if result and result in task.makes:
                        task.makes[result] = self._stored([op.operands[init]])
                        self._note_update(op.operands[init], [result])
                case _:
                    pass
        return task

    def _is_for_one_use(self, value: SSAValue) -> bool:
        """
        Whether the value has a buffer of its own and a single use, so that it can be
        computed right where its user would copy it to.
        """
        return value.has_one_use() and self._stored([value]) == [value]

    def _note_update(self, destination: SSAValue, results: Sequence[SSAValue]) -> None:
        """
        Records that the results need no room, if they update an outside buffer in
        place.
        """
        base = self.base(destination)
        if base in self.elsewhere or _is_writable_argument(base):
            self.elsewhere.update(results)

    def _stored(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        """
        Returns the distinct tensors that hold these values' data. Scalars, tensors that
        are always there, such as constants, and those that each user makes anew are
        left out.
        """
        bases = (self.base(value) for value in values if is_tensor(value.type))
        return [
            base
            for base in dict.fromkeys(bases)
            if not is_always_there(base) and not is_remade(base.owner)
        ]


def is_remade(op: Operation | Block) -> bool:
    """Whether `choose-destinations` gives each user of its result a new one."""
    if type(op) is FillOp:
        return not any(result.has_one_use() for result in op.results)
    return type(op) is tensor.EmptyOp


def _is_writable_argument(value: SSAValue) -> bool:
    """Whether the value is a block argument that is not marked as read-only."""
    if not isinstance(value, BlockArgument):
        return False
    function = value.block.parent_op()
    if not isinstance(function, FuncOp) or function.arg_attrs is None:
        return True
    rows = function.arg_attrs.data[value.index : value.index + 1]
    marks = (row.data.get("bufferization.writable") for row in rows)
    return all(mark is None or bool(mark) for mark in marks)


@dataclass(eq=False, slots=True)
class Holding:
    """
    One buffer, which is live from the task `first` to the task `last`, inclusive.

    It holds its `tensors` in turn, each overwriting the one before. `first` is -1 if it
    exists before the first task.
    """

    tensors: list[SSAValue]
    first: int
    last: int

    def bytes(self, bytes_of: Callable[[SSAValue], int]) -> int:
        """
        Returns the size of its largest tensor. If its last tensor needs no room of its
        own, the earlier ones are computed in the same place, and the size is 0.
        """
        if len(self.tensors) == 1:
            return bytes_of(self.tensors[0])
        sizes = list(map(bytes_of, self.tensors))
        return max(sizes) if sizes[-1] else 0


def holdings(
    tasks: Sequence[Task],
    kept: Container[SSAValue],
    incoming: Iterable[SSAValue] = (),
) -> list[Holding]:
    """
    Returns the buffers that the tasks need if they run in the given order.

    A result takes over the buffer of a tensor that dies at its task, where `Task.makes`
    allows that, and otherwise gets a new one. `incoming` tensors exist before the first
    task, and `kept` ones are still needed after the last.
    """
    last_read = {value: at for at, task in enumerate(tasks) for value in task.reads}

    def end_of(value: SSAValue, born: int) -> int:
        return len(tasks) - 1 if value in kept else last_read.get(value, born)

    holder = {value: Holding([value], -1, end_of(value, 0)) for value in incoming}
    found = dict.fromkeys(holder.values())
    for at, task in enumerate(tasks):
        if not task.makes:
            continue
        dying = [
            value
            for value in task.reads
            if last_read[value] == at and value in holder and value not in kept
        ]
        for result, places in task.makes.items():
            if place := next((each for each in places if each in dying), None):
                dying.remove(place)
                holding = holder[result] = holder[place]
                holding.tensors.append(result)
            else:
                holding = holder[result] = Holding([result], at, at)
                found[holding] = None
            holding.last = end_of(result, at)
            for part in task.parts:
                if part in dying and holder[part].first >= 0:
                    dying.remove(part)
                    holding.first = min(holding.first, holder[part].first)
                    del found[holder[part]]
    return list(found)


def live_bytes(
    buffers: Iterable[Holding], count: int, bytes_of: Callable[[SSAValue], int]
) -> list[int]:
    """Returns the bytes that are live at each of `count` tasks."""
    changes = [0] * (count + 1)
    for holding in buffers:
        size = holding.bytes(bytes_of)
        changes[max(holding.first, 0)] += size
        changes[holding.last + 1] -= size
    return list(accumulate(changes[:-1]))
