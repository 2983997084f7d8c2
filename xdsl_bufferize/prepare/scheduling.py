"""Ordering independent ops so that fewer bytes are live, and more writes in place."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.interfaces.effects import Carry, Share, View, Write
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.prepare.destinations.open_goals import is_free
from xdsl_bufferize.prepare.footprints import VIEWS, is_always_there, nominal_bytes
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.value_types.shaped import is_tensor

_MAX_READERS = 8
"""A tensor with more readers has none of them run early for its sake."""


@dataclass(eq=False)
class _Task:
    """An op, as far as memory goes. A view stands for the tensor that it is of."""

    op: Operation
    needs: list["_Task"] = field(default_factory=list["_Task"])
    reads: list[SSAValue] = field(default_factory=list[SSAValue])
    makes: dict[SSAValue, list[SSAValue]] = field(
        default_factory=dict[SSAValue, list[SSAValue]]
    )
    """Each new tensor, with those whose buffer it can take if they die here."""


class _Graph:
    """A run of ops that may be put in any order that their operands allow."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        self._task_of: dict[Operation | Block, _Task] = {}
        self._base: dict[SSAValue, SSAValue] = {}
        self.bytes = cache(nominal_bytes)
        self.tasks = list(map(self._add, ops))
        self.readers: dict[SSAValue, list[_Task]] = {}
        for task in self.tasks:
            for value in task.reads:
                self.readers.setdefault(value, []).append(task)
        inside = {inner for op in ops for inner in op.walk()}
        self.kept = {
            self._base.get(value, value)
            for value in (*self.readers, *(r for op in ops for r in op.results))
            if any(use.operation not in inside for use in value.uses)
            or self._is_from_above(value, ops[0])
        }
        """The tensors that outlive the run."""

    @staticmethod
    def _is_from_above(value: SSAValue, op: Operation) -> bool:
        owner = value.owner
        block = owner if isinstance(owner, Block) else owner.parent
        return block is not op.parent

    def _add(self, op: Operation) -> _Task:
        task = self._task_of[op] = _Task(op)
        used = dict.fromkeys(value for inner in op.walk() for value in inner.operands)
        outer = [value for value in used if not op.is_ancestor(value.owner)]
        found = (self._task_of.get(value.owner) for value in outer)
        task.needs = list(dict.fromkeys(filter(None, found)))
        task.reads = self._stored(outer)
        if not _is_remade(op):
            task.makes = {r: [] for r in op.results if self._stored([r])}
        model = model_of(op) if task.makes else None
        for effect in model.effects(op) if model else ():
            match effect:
                case View(operand, result) if result in task.makes:
                    source = op.operands[operand]
                    self._base[result] = self._base.get(source, source)
                    del task.makes[result]
                case Write(operand, result) if result and result in task.makes:
                    places = effect.elementwise if is_free(effect) else [operand]
                    tensors = (op.operands[index] for index in places)
                    task.makes[result] = self._stored(
                        each for each in tensors if each.type == result.type
                    )
                case Carry(init, _, _, result) | Share(init, _, result):
                    if result and result in task.makes:
                        task.makes[result] = self._stored([op.operands[init]])
                case _:
                    pass
        return task

    def _stored(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        bases = (self._base.get(v, v) for v in values if is_tensor(v.type))
        return [
            base
            for base in dict.fromkeys(bases)
            if not is_always_there(base) and not _is_remade(base.owner)
        ]


def _is_remade(op: Operation | Block) -> bool:
    """Whether `choose-destinations` gives each user of its result a new one."""
    if type(op) is FillOp:
        return not any(result.has_one_use() for result in op.results)
    return type(op) is tensor.EmptyOp


class _Order:
    """A schedule in the making, and the memory that it takes."""

    def __init__(self, graph: _Graph) -> None:
        self._graph = graph
        self.done: dict[_Task, None] = {}
        self._waiting = Counter({v: len(tasks) for v, tasks in graph.readers.items()})
        self._live = 0
        self.cost = (0, 0)
        """The peak, and all the bytes of new buffers."""

    def _dying(self, task: _Task) -> list[SSAValue]:
        kept = self._graph.kept
        return [v for v in task.reads if self._waiting[v] == 1 and v not in kept]

    def _new_bytes(self, task: _Task) -> int:
        free, total = self._dying(task), 0
        for result, places in task.makes.items():
            if taken := next((each for each in places if each in free), None):
                free.remove(taken)
            else:
                total += self._graph.bytes(result)
        return total

    def append(self, task: _Task) -> None:
        new, (peak, total) = self._new_bytes(task), self.cost
        self.cost = max(peak, self._live + new), total + new
        self._live += self._growth(task)
        self._waiting.subtract(task.reads)
        self.done[task] = None

    def _growth(self, task: _Task) -> int:
        freed = sum(map(self._graph.bytes, self._dying(task)))
        return sum(map(self._graph.bytes, task.makes)) - freed

    def _is_ready(self, task: _Task) -> bool:
        """Whether all that it still needs are views, fills and scalars."""
        waiting, budget = list(task.needs), 4 * _MAX_READERS
        while waiting:
            if (need := waiting.pop()) not in self.done:
                if (need.makes and need.reads) or (budget := budget - 1) < 0:
                    return False
                waiting += need.needs
        return task not in self.done

    def _only_frees(self, task: _Task) -> bool:
        fills = (r for need in task.needs if need not in self.done for r in need.makes)
        growth = self._growth(task) + sum(map(self._graph.bytes, fills))
        return growth < 0 and self._is_ready(task)

    def _other_readers(self, value: SSAValue, task: _Task) -> list[_Task]:
        readers = self._graph.readers.get(value, [])
        if len(readers) > _MAX_READERS or value in self._graph.kept:
            return []
        return [each for each in readers if each is not task and each not in self.done]

    def _in_the_way(self, task: _Task) -> list[_Task]:
        """The readers that keep the task from a buffer, if they make less than it."""
        for result, places in task.makes.items() if self._new_bytes(task) else ():
            for place in places:
                readers = self._other_readers(place, task)
                made = sum(self._graph.bytes(r) for each in readers for r in each.makes)
                if readers and made < self._graph.bytes(result):
                    if all(map(self._is_ready, readers)):
                        return readers
        return []

    def demand(self, goal: _Task) -> None:
        """Run a task after all that it needs, and then those that only free memory."""
        stack = [(goal, iter(goal.needs), False)]
        while stack:
            task, needs, has_looked = stack[-1]
            if task in self.done:
                stack.pop()
            elif need := next(needs, None):
                stack.append((need, iter(need.needs), False))
            elif not has_looked:
                stack[-1] = task, iter(self._in_the_way(task)), True
            else:
                self.append(task)
                stack.pop()
                for value in (*task.reads, *task.makes):
                    for reader in self._other_readers(value, task):
                        if self._only_frees(reader):
                            stack.append((reader, iter(reader.needs), True))


def _orders(graph: _Graph) -> Iterator[_Order]:
    """As written; as written but for ops that read nothing; and each op when needed."""
    written = _Order(graph)
    for task in graph.tasks:
        written.append(task)
    yield written
    needed = {need for task in graph.tasks for need in task.needs}
    for goals in (
        [task for task in graph.tasks if task.reads and task.makes],
        [task for task in graph.tasks if task not in needed],
    ):
        order = _Order(graph)
        for task in (*goals, *graph.tasks):
            order.demand(task)
        yield order


def _makes_tensor(op: Operation) -> bool:
    return (
        any(is_tensor(result.type) for result in op.results) and type(op) not in VIEWS
    )


class ScheduleForMemory(ModulePattern):
    """Ops with side effects stay, and nothing moves past them."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        motion = Motion(module)

        def is_movable(op: Operation) -> bool:
            return op.next_op is not None and motion.is_movable(op)

        blocks = (op.parent for op in module.walk() if _makes_tensor(op))
        for block in [b for b, count in Counter(blocks).items() if b and count > 1]:
            runs = [list(ops) for moves, ops in groupby(block.ops, is_movable) if moves]
            for ops in (ops for ops in runs if sum(map(_makes_tensor, ops)) > 1):
                best = min(_orders(_Graph(ops)), key=lambda order: order.cost)
                end = ops[-1].next_op
                if end is not None and [task.op for task in best.done] != ops:
                    for task in best.done:
                        task.op.detach()
                        rewriter.insert(task.op, InsertPoint.before(end))
