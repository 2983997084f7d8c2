"""Ordering independent ops so that fewer bytes are live, and more writes in place."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.footprints import nominal_bytes
from xdsl_bufferize.prepare.memory_profile import MemoryGraph, Task
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.value_types.shaped import is_tensor

_MAX_READERS = 8
"""A tensor with more readers has none of them run early for its sake."""


class _Order:
    """A schedule in the making, and the memory that it takes."""

    def __init__(self, graph: MemoryGraph) -> None:
        self._graph, self._bytes = graph, cache(nominal_bytes)
        self.done: dict[Task, None] = {}
        self._waiting = Counter({v: len(tasks) for v, tasks in graph.readers.items()})
        self._live = 0
        self.cost = (0, 0)
        """The peak, and all the bytes of new buffers."""

    def _dying(self, task: Task) -> list[SSAValue]:
        kept = self._graph.kept
        return [v for v in task.reads if self._waiting[v] == 1 and v not in kept]

    def _new_bytes(self, task: Task) -> int:
        free, total = self._dying(task), 0
        for result, places in task.makes.items():
            if taken := next((each for each in places if each in free), None):
                free.remove(taken)
            else:
                total += self._bytes(result)
        return total

    def append(self, task: Task) -> None:
        new, (peak, total) = self._new_bytes(task), self.cost
        self.cost = max(peak, self._live + new), total + new
        self._live += self._growth(task)
        self._waiting.subtract(task.reads)
        self.done[task] = None

    def _growth(self, task: Task) -> int:
        freed = sum(map(self._bytes, self._dying(task)))
        return sum(map(self._bytes, task.makes)) - freed

    def _is_ready(self, task: Task) -> bool:
        """Whether all that it still needs are views, fills and scalars."""
        waiting, budget = list(task.needs), 4 * _MAX_READERS
        while waiting:
            if (need := waiting.pop()) not in self.done:
                if (need.makes and need.reads) or (budget := budget - 1) < 0:
                    return False
                waiting += need.needs
        return task not in self.done

    def _only_frees(self, task: Task) -> bool:
        fills = (r for need in task.needs if need not in self.done for r in need.makes)
        growth = self._growth(task) + sum(map(self._bytes, fills))
        return growth < 0 and self._is_ready(task)

    def _other_readers(self, value: SSAValue, task: Task) -> list[Task]:
        readers = self._graph.readers.get(value, [])
        if len(readers) > _MAX_READERS or value in self._graph.kept:
            return []
        return [each for each in readers if each is not task and each not in self.done]

    def _in_the_way(self, task: Task) -> list[Task]:
        """The readers that keep the task from a buffer, if they make less than it."""
        for result, places in task.makes.items() if self._new_bytes(task) else ():
            for place in places:
                readers = self._other_readers(place, task)
                made = sum(self._bytes(r) for each in readers for r in each.makes)
                if readers and made < self._bytes(result):
                    if all(map(self._is_ready, readers)):
                        return readers
        return []

    def demand(self, goal: Task) -> None:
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


def _orders(graph: MemoryGraph) -> Iterator[_Order]:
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
        any(is_tensor(result.type) for result in op.results)
        and op.name not in TENSOR_VIEWS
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
                best = min(_orders(MemoryGraph(ops)), key=lambda order: order.cost)
                end = ops[-1].next_op
                if end is not None and [task.op for task in best.done] != ops:
                    for task in best.done:
                        task.op.detach()
                        rewriter.insert(task.op, InsertPoint.before(end))
