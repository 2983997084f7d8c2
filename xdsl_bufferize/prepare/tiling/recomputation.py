"""
Making tensors again after the peak, instead of holding them across it.

    %a = f(%x)    %b = f(%a)    %c = f(%b)    %d = f(%c)    // the peak
    use(%d)       use(%c)       use(%b)       use(%a)

With `%b` as a *checkpoint*, `%c` is made again from it just before its use, and `%a`
from `%x`. A plan is just the set of tensors that are kept: any other that is needed
after the peak is made once more, when it is first needed.

The search first cuts the ops before the peak into equal segments, and keeps only what
passes from one segment to the next. It takes the number of segments that exceeds the
target least. Then it keeps the costliest other tensors too, for as long as they fit.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import log2
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.ir.reasons import Reason, plain_location
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.memory_profile import Task, holdings, live_bytes
from xdsl_bufferize.prepare.tiling.planning import BlockPlanner
from xdsl_bufferize.prepare.tiling.remarks import recomputation_remark
from xdsl_bufferize.value_types.shaped import is_tensor

_SEGMENTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_MAX_TRIALS = 64
"""`_keep_costliest` tries at most this many plans, which keeps the time linear."""
_SMALL = 1 / 16
"""A tensor with less than this share of the usual bytes is always kept."""
_AGAIN = Reason("this tensor is computed a second time, to stay within memory-limit")


class _Outcome(NamedTuple):
    """
    What a plan leads to. `heights` has the live bytes at each task, repeats included.
    """

    heights: Sequence[int]
    repeated: dict[Task, list[Task]]
    """The tasks that run again before each later task."""

    def score(self, goal: int) -> int:
        """
        Return how far the profile is above the goal, summed over all ops. A narrow
        spike thus beats a lower plateau, since tiling or another round can remove it.
        """
        return sum((height - goal) ** 2 for height in self.heights if height > goal)


class _Again(NamedTuple):
    """The second copy of a tensor, in a plan that is only tried."""

    value: SSAValue


class Recomputation:
    """Lowers the highest point of one block's profile."""

    def __init__(self, planner: BlockPlanner, fence: int) -> None:
        """No task up to the position `fence` may run again, as memory changes there."""
        self._planner, tasks = planner, planner.tasks
        self._top = top = planner.heights.index(planner.peak)
        self._maker = {
            value: task
            for task in tasks[fence + 1 : top]
            if planner.setting.is_movable(task.op)
            for value in task.makes
            if value not in planner.kept
            and value not in tasks[top].reads
            and planner.bytes_of(value)
        }
        """Maps each tensor that could be made again to the task that makes it."""
        lives = planner.lives
        held = [value for value in self._maker if lives[value][1] > top]
        sizes = list(map(planner.bytes_of, held))
        usual = sum(size * size for size in sizes) / max(sum(sizes), 1)
        least = max(_SMALL * usual, 1)
        self._held = [v for v in held if planner.bytes_of(v) >= least]
        """These are held across the peak, and are large enough to be worth dropping."""
        self._small = {*held} - {*self._held}
        self._workspaces = {task.op: planner.workspace_of(task) for task in tasks}

    def apply(self, target: int, rewriter: PatternRewriter) -> bool:
        """
        Rewrites the block if some plan lowers its profile, and returns whether so.
        """
        if not self._held:
            return False
        planner = self._planner
        plans = [self._checkpoints(n) for n in _SEGMENTS if n <= len(self._held)]
        tried = [(self._try(kept), kept) for kept in plans]
        # A target that is far out of reach is approached over several rounds.
        lowest = min(max(outcome.heights) for outcome, _ in tried)
        goal = max(target, min(lowest, planner.peak) * 3 // 4)
        outcome, kept = min(tried, key=lambda pair: pair[0].score(goal))
        outcome = self._keep_costliest(kept, outcome, goal)
        if outcome.score(goal) >= _Outcome(planner.heights, {}).score(goal):
            return False
        self._rewrite(outcome, rewriter)
        return True

    def _checkpoints(self, segments: int) -> set[SSAValue]:
        """
        Returns the tensors to keep if the ops before the peak form this many segments.

        Each segment makes about an equal share of the held bytes, and ends where few
        bytes pass on to later ops. The tensors that pass such an end are kept, and so
        are the small ones.
        """
        lives, bytes_of, top = self._planner.lives, self._planner.bytes_of, self._top
        last_read = {
            value: at
            for at, task in enumerate(self._planner.tasks[: top + 1])
            for value in task.reads
            if value in self._maker
        }
        changes, made = [0] * (top + 2), [0] * (top + 1)
        for value, last in last_read.items():
            changes[lives[value][0] + 1] += bytes_of(value)
            changes[last + 1] -= bytes_of(value)
        for value in self._held:
            made[lives[value][0] + 1] += bytes_of(value)
        passing, held_so_far = list(accumulate(changes)), list(accumulate(made))
        ends: dict[int, tuple[int, float, int]] = {}
        for position, held in enumerate(held_so_far):
            share = held * segments / held_so_far[-1]
            if 0 < (number := round(share)) < segments:
                choice = passing[position], abs(share - number), position
                ends[number] = min(choice, ends.get(number, choice))
        positions = [position for _, _, position in ends.values()]
        return self._small | {
            value
            for value, last in last_read.items()
            if any(lives[value][0] < position <= last for position in positions)
        }

    def _keep_costliest(
        self, kept: set[SSAValue], outcome: _Outcome, goal: int
    ) -> _Outcome:
        """
        Keeps more tensors, the costliest first, as long as the score gets no worse. It
        tries to keep a whole list of them, and otherwise each half in turn.
        """
        waiting = [self._costliest_first(kept)]
        for _ in range(_MAX_TRIALS):
            if not waiting:
                break
            values = waiting.pop()
            attempt = self._try(kept | {*values})
            if attempt.score(goal) <= outcome.score(goal):
                kept, outcome = kept | {*values}, attempt
            elif len(values) > 1:
                middle = len(values) // 2
                waiting += values[middle:], values[:middle]
        return outcome

    def _costliest_first(self, kept: set[SSAValue]) -> list[SSAValue]:
        """
        Sorts the held tensors that are not kept by the cycles for each byte that making
        them again would take. Among those that cost about the same, later ones come
        first, since they are held for less long.
        """
        planner, at_hand = self._planner, kept | {*self._held}
        cycles: dict[SSAValue, float] = {}
        for value, task in self._maker.items():
            earlier = (cycles.get(v, 0) for v in task.reads if v not in at_hand)
            cycles[value] = planner.cycles_of(task) + max(earlier, default=0)

        def order(value: SSAValue) -> tuple[int, int]:
            each_byte = (cycles[value] + 1) / planner.bytes_of(value)
            return round(log2(each_byte)), planner.lives[value][0]

        return sorted((v for v in self._held if v not in kept), key=order, reverse=True)

    def _try(self, kept: set[SSAValue]) -> _Outcome:
        """Simulates the plan that keeps these tensors, without changing the IR."""
        planner, top = self._planner, self._top
        tasks, repeated = list(planner.tasks[: top + 1]), dict[Task, list[Task]]()
        copies: dict[SSAValue, SSAValue] = {}

        def renamed(values: Iterable[SSAValue]) -> list[SSAValue]:
            return [copies.get(value, value) for value in values]

        def on_copies(task: Task) -> Task:
            makes = {copies.get(v, v): renamed(p) for v, p in task.makes.items()}
            return Task(task.op, [], renamed(task.reads), makes, renamed(task.parts))

        for task in planner.tasks[top + 1 :]:
            for earlier in self._missing(task, kept, copies):
                repeated.setdefault(task, []).append(earlier)
                copies.update((v, cast(SSAValue, _Again(v))) for v in earlier.makes)
                tasks.append(on_copies(earlier))
            is_changed = not copies.keys().isdisjoint(task.reads)
            tasks.append(on_copies(task) if is_changed else task)

        def bytes_of(value: SSAValue | _Again) -> int:
            return planner.bytes_of(value.value if isinstance(value, _Again) else value)

        held = live_bytes(holdings(tasks, planner.kept), len(tasks), bytes_of)
        pairs = zip(held, tasks, strict=True)
        return _Outcome([n + self._workspaces[task.op] for n, task in pairs], repeated)

    def _missing(
        self, task: Task, kept: set[SSAValue], copies: dict[SSAValue, SSAValue]
    ) -> Iterator[Task]:
        """
        Yields the tasks that must run again for this one, each after those that it
        needs. The caller must add each one's results to `copies` before it takes the
        next.
        """
        stack = [(task, iter(task.reads))]
        while stack:
            current, reads = stack[-1]
            if (value := next(reads, None)) is None:
                stack.pop()
                if stack:
                    yield current
            elif value in self._maker and value not in kept and value not in copies:
                stack.append((self._maker[value], iter(self._maker[value].reads)))

    def _rewrite(self, outcome: _Outcome, rewriter: PatternRewriter) -> None:
        """Inserts the repeated ops, and makes the ops after the peak read them."""
        planner, made = self._planner, list[Operation]()
        early = {task.op for task in planner.tasks[: self._top + 1]}
        copies: dict[SSAValue, SSAValue] = {}

        def current(value: SSAValue, point: InsertPoint) -> SSAValue:
            """
            Returns the value to use after the peak, which is its copy if it has one. An
            early view of a copied tensor is made again at `point`.
            """
            view = value.owner
            is_view = isinstance(view, Operation) and view.name in TENSOR_VIEWS
            if is_view and view in early and value not in copies:
                assert isinstance(view, Operation)
                if (source := current(view.operands[0], point)) is not view.operands[0]:
                    again = view.clone({view.operands[0]: source})
                    copies[value] = rewriter.insert(again, point).results[0]
            return copies.get(value, value)

        def use_copies(op: Operation, point: InsertPoint) -> None:
            for inner in op.walk():
                for number, value in enumerate(inner.operands):
                    if (
                        is_tensor(value.type)
                        and (new := current(value, point)) != value
                    ):
                        inner.operands[number] = new
                        rewriter.notify_op_modified(inner)

        for task in planner.tasks[self._top + 1 :]:
            point = InsertPoint.before(task.op)
            for earlier in outcome.repeated.get(task, ()):
                again = earlier.op.clone()
                use_copies(again, point)
                made.append(rewriter.insert(again, point))
                again.location = _AGAIN.at(plain_location(earlier.op))
                copies.update(
                    zip(earlier.makes, _same_results(earlier, again), strict=True)
                )
            use_copies(task.op, point)
        repeated = (task for tasks in outcome.repeated.values() for task in tasks)
        added = sum(map(planner.cycles_of, repeated))
        peaks = planner.peak, max(outcome.heights)
        remark = recomputation_remark(made, peaks, added, planner.cycles)
        made[0].location = remark.at(plain_location(made[0]))


def _same_results(task: Task, again: Operation) -> list[SSAValue]:
    """Returns the results of the copy `again` that correspond to `task.makes`."""
    pairs = zip(task.op.results, again.results, strict=True)
    return [new for old, new in pairs if old in task.makes]
