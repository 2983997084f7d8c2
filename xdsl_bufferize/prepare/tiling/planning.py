"""
Choosing the loops that bring a block's peak down to a target, in the least time.

Between two loops, or between a loop and an op, every live tensor exists whole. So a
loop can start and end only at a *cut* where those tensors fit the target:

    op      conv   narrow   conv   narrow   pool
    bytes    500    500      500    500      110     at the op
    cut          400     100     400     100     10  after it

For a target of 300, the first two ops must share a loop. It may also go on to the cut
of 100 after the fourth op, or to that of 10. The planner tries the nearest few cuts
that are each lower than the last, and finds the cheapest path from cut to cut.
"""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from heapq import heappop, heappush
from itertools import accumulate, islice
from math import inf
from typing import NamedTuple

from xdsl.dialects.cf import AssertOp
from xdsl.ir import Block, Operation, OpResult, SSAValue

from xdsl_bufferize.analysis.memory_effects import is_pure_itself
from xdsl_bufferize.prepare.memory_profile import Task, holdings, live_bytes
from xdsl_bufferize.prepare.tiling.groups import Group, groups_around
from xdsl_bufferize.prepare.tiling.loops import Loop, Surroundings
from xdsl_bufferize.prepare.tiling.measures import Measures, asserts

_MAX_GROUP = 1024
"""A loop holds at most this many ops."""
MAX_NESTING = 3
_CUTS_TRIED, _NESTS_TRIED = 4, 2
_NESTING_SHARE = 4
"""
Under `most_in_tiles`, a loop gets an inner loop only if its smallest tile takes more
than `most_in_tiles` divided by this.
"""
_LOWER = 7 / 8
"""A further cut is worth trying if it holds at most this share of the last one."""
_CHEAP = 1 / 100
"""If a loop adds at most this share to its ops' time, no longer loop is tried."""
_CHEAP_IF_OPEN = 3 / 100
"""Where sizes are guessed, tiles are halved while a loop adds at most this share."""


class Goal(NamedTuple):
    """The peak to stay within, and optionally a cap on the bytes of a loop's tiles."""

    target: int
    most_in_tiles: int | None = None
    may_nest: bool = False
    """Whether inner loops may be tried for a goal that has no `most_in_tiles`."""


@dataclass(frozen=True)
class PlannedLoop:
    """A loop with a chosen size of tile, and the cycles that it adds as `overhead`."""

    loop: Loop
    beats: int
    """How many beats an iteration takes."""
    room: int
    """The bytes that its tiles may take."""
    overhead: float
    is_nested: bool = False
    """Whether its tiles fit only if its body is tiled in turn."""

    @property
    def is_cheap(self) -> bool:
        return self.overhead <= _CHEAP * self.loop.overheads.cycles


@dataclass(frozen=True)
class Fit:
    """The loops with which a block, or a part of one, meets a goal."""

    overhead: float = 0
    """The cycles that it adds. They are negative if the cache saves more."""
    loops: tuple[PlannedLoop, ...] = ()
    inner: tuple[tuple["BlockPlanner", int, "Fit"], ...] = ()
    """The plans for regions and callees, each with the target that it meets."""

    def plus(self, other: "Fit") -> "Fit":
        return Fit(
            self.overhead + other.overhead,
            self.loops + other.loops,
            self.inner + other.inner,
        )


@dataclass(frozen=True)
class Setting:
    """What the planners of one function share."""

    is_hosted: bool
    is_movable: Callable[[Operation], bool]
    generated: Container[Operation | Block]
    inner_of: Callable[[Operation], Sequence["BlockPlanner"]]
    """The planners of an op's regions, or of the function that it calls."""
    runs_of: Callable[[Operation], float]
    """How often an op runs those blocks."""
    spares_outgrowing: bool
    """Whether a later look will tile the tensors that outgrow the inputs."""


class BlockPlanner:
    """
    Plans a block, or the body of a loop that is itself only planned.

    For each task, `held` has the bytes of the live tensors, and `heights` adds what the
    op needs inside. Tensors in `kept` outlive the block, and those in `whole` must not
    be read in tiles.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        measures: Measures,
        setting: Setting,
        bytes_of: Callable[[SSAValue], int],
        kept: Container[SSAValue] = (),
        whole: Container[SSAValue] = (),
        depth: int = 1,
    ) -> None:
        self.tasks, self.measures, self.setting = tasks, measures, setting
        self.bytes_of, self.kept = bytes_of, kept
        self._whole, self._depth = whole, depth
        self.buffers = holdings(tasks, kept)
        self.held = live_bytes(self.buffers, len(tasks), bytes_of)
        self.heights = [
            held + self.workspace_of(task)
            for held, task in zip(self.held, tasks, strict=True)
        ]
        self.peak = max(self.heights, default=0)
        self._loops: dict[tuple[int, int], list[Loop]] = {}
        self._bodies: dict[Loop, BlockPlanner] = {}
        self._lower: dict[tuple[int, int], int | None] = {}
        self._too_low = -1
        """No plan meets this target, even with tiles of any size."""

    def workspace_of(self, task: Task) -> int:
        """Returns the bytes that an op needs beyond its operands and its results."""
        inner = [planner.peak for planner in self.setting.inner_of(task.op)]
        if not inner:
            return self.measures.workspace(task.op)
        return max(max(inner) - self._made_inside(task), 0)

    def _made_inside(self, task: Task) -> int:
        """
        Returns the bytes of a call's or a branch's results. The peak inside it has them
        already, so they must not count twice.
        """
        is_loop = self.setting.runs_of(task.op) != 1
        return 0 if is_loop else sum(map(self.bytes_of, task.makes))

    @cached_property
    def cycles(self) -> float:
        return sum(self.cycles_of(task) for task in self.tasks)

    def cycles_of(self, task: Task) -> float:
        if inner := self.setting.inner_of(task.op):
            return self.setting.runs_of(task.op) * max(each.cycles for each in inner)
        return self.measures.cycles(task.op) if task.makes else 0

    @cached_property
    def lives(self) -> dict[SSAValue, tuple[int, int]]:
        """Maps each tensor to the positions of its maker and its last reader."""
        lives = {v: (at, at) for at, task in enumerate(self.tasks) for v in task.makes}
        for at, task in enumerate(self.tasks):
            lives.update((v, (lives[v][0], at)) for v in task.reads if v in lives)
        end = len(self.tasks)
        return {v: (a, end if v in self.kept else b) for v, (a, b) in lives.items()}

    @cached_property
    def cuts(self) -> list[int]:
        """The bytes that are live just before each task, and after the last."""
        changes = [0] * (len(self.tasks) + 2)
        for value, (first, last) in self.lives.items():
            changes[first + 1] += self.bytes_of(value)
            changes[last + 1] -= self.bytes_of(value)
        return list(accumulate(changes[:-1]))

    @cached_property
    def _is_barrier(self) -> list[bool]:
        """
        Says for each task whether it cannot move, so that no loop may span it.

        An op that only checks values from outside the block is no barrier, as when a
        batch norm checks its variance. It stays where it is, which is before the loop.
        """
        own = set(self.tasks)
        return [
            not self.setting.is_movable(task.op)
            and not (own.isdisjoint(task.needs) and _only_checks(task.op))
            for task in self.tasks
        ]

    def fit(self, goal: Goal) -> Fit | None:
        """Returns the cheapest loops that were found to meet the goal, or None."""
        if self.peak <= goal.target:
            return Fit()
        if goal.target <= self._too_low:
            return None
        found = self._cheapest_path(goal)
        if found is None and goal.most_in_tiles is None:
            # Inner loops are slow to plan and to run, so they are the last resort.
            if not goal.may_nest and self._depth < MAX_NESTING:
                found = self._cheapest_path(goal._replace(may_nest=True))
            if found is None:
                self._too_low = goal.target
        return found

    def _cheapest_path(self, goal: Goal) -> Fit | None:
        """
        Finds a shortest path through the block, where an edge is a way to get past the
        next *hot* task, which is one above the target. `best` has the cheapest fit up
        to each position, and `found` caches the edges.
        """
        hot = [at for at, height in enumerate(self.heights) if height > goal.target]
        best, waiting, finished = {0: Fit()}, [0], list[Fit]()
        found: dict[tuple[tuple[int, ...], int], Fit | None] = {}
        while waiting:
            position = heappop(waiting)
            if position > hot[-1]:
                if not self._must_start_loop(position):
                    finished.append(best[position])
                continue
            first_hot = hot[bisect_left(hot, position)]
            for end, step in self._steps(position, first_hot, goal, found):
                fit = best[position].plus(step)
                if end not in best:
                    heappush(waiting, end)
                if end not in best or fit.overhead < best[end].overhead:
                    best[end] = fit
        return min(finished, key=lambda fit: fit.overhead, default=None)

    def _steps(
        self,
        position: int,
        hot: int,
        goal: Goal,
        found: dict[tuple[tuple[int, ...], int], Fit | None],
    ) -> Iterator[tuple[int, Fit]]:
        """
        Yields the ways to get from `position` past the task `hot`, each with the
        position where it ends. One is to tile inside the op, and the others put it in a
        loop.
        """
        inside = self._fit_inside(hot, goal)
        if inside is not None and not self._must_start_loop(position):
            yield hot + 1, inside
        if self._is_barrier[hot]:
            return
        starts = [s for s in self._cuts_from(hot, -1, goal.target) if s >= position]
        if self._must_start_loop(position):
            starts = [] if any(self._is_barrier[position:hot]) else [position]
        for end in self._ends_from(hot + 1, goal.target):
            if (key := (tuple(starts), end)) not in found:
                found[key] = self._best_run(starts, end, goal)
            if (fit := found[key]) is not None:
                yield end, fit

    def _best_run(self, starts: Sequence[int], end: int, goal: Goal) -> Fit | None:
        """Returns the cheapest loop up to `end`, from any start and along any axis."""
        options: list[PlannedLoop] = []
        too_large: list[tuple[Loop, int]] = []
        for start in starts:
            for loop in self._loops_of(start, end):
                if loop.outside_peak > goal.target or (room := _room(loop, goal)) <= 0:
                    continue
                if (beats := loop.largest_tile(room)) is None:
                    too_large.append((loop, room))
                    continue
                if goal.most_in_tiles is not None and self.measures.sizes.has_guessed:
                    # The real tensors may be far smaller than guessed, and the room
                    # too.
                    beats = loop.smallest_cheap_tile(beats, _CHEAP_IF_OPEN)
                options.append(PlannedLoop(loop, beats, room, loop.overhead(beats)))
            if any(each.is_cheap for each in options):
                break
        if too_large and self._depth < MAX_NESTING:
            options += self._nested(too_large, goal, options)
        best = min(options, key=lambda each: each.overhead, default=None)
        return best and Fit(best.overhead, (best,))

    def _nested(
        self,
        too_large: Sequence[tuple[Loop, int]],
        goal: Goal,
        flat: Sequence[PlannedLoop],
    ) -> Iterator[PlannedLoop]:
        """
        Yields at most one loop whose smallest tile fits once an inner loop divides it.

        `too_large` has the candidates, each with its room. `flat` has the loops that
        fit without nesting.
        """
        if goal.most_in_tiles is not None:
            most = goal.most_in_tiles // _NESTING_SHARE
            too_large = [pair for pair in too_large if pair[0].tile_bytes(1) > most]
        elif flat or not goal.may_nest:
            return
        to_beat = min((each.overhead for each in flat), default=inf)
        promising = sorted(too_large, key=lambda pair: pair[0].overhead(1))
        for loop, room in promising[:_NESTS_TRIED]:
            # An inner loop only adds to what the outer one costs.
            if loop.overhead(1) < to_beat:
                if (inner := self._body_of(loop).fit(Goal(room))) is not None:
                    # With no limit, what the inner loop saves in cache misses may pay
                    # for the outer one. Savings at guessed sizes are not relied on.
                    has_guessed = self.measures.sizes.has_guessed
                    is_free = goal.most_in_tiles is not None and not has_guessed
                    each = inner.overhead if is_free else max(inner.overhead, 0)
                    overhead = loop.overhead(1) + loop.trips(1) * each
                    yield PlannedLoop(loop, 1, room, overhead, is_nested=True)
                    return

    def _must_start_loop(self, position: int) -> bool:
        """
        Whether a loop that ends at this position needs another to start there.

        The source of a pad is computed inside the pad's larger buffer. A loop that ends
        just before a pad is spared that buffer only if the next loop tiles the pad.
        """
        is_within = 0 < position < len(self.tasks)
        if not is_within or self._is_barrier[position]:
            return False
        return any(map(self.bytes_of, self.tasks[position].parts))

    def _ends_from(self, start: int, target: int) -> Iterator[int]:
        """
        Yields the positions from `start` on where a loop may end. For a cut just before
        a pad, the position after the pad is tried too.
        """
        for end in self._cuts_from(start, 1, target):
            if self._must_start_loop(end):
                if self.measures.sizes.tilings(self.tasks[end].op):
                    yield end
                while self._must_start_loop(end):
                    end += 1
            if self.cuts[end] <= target:
                yield end

    def _fit_inside(self, at: int, goal: Goal) -> Fit | None:
        """Meets the goal at one task by tiling its regions or its callee, if it can."""
        task = self.tasks[at]
        planners = self.setting.inner_of(task.op)
        if not planners or self.held[at] > goal.target:
            return None
        target = goal.target - self.held[at] + self._made_inside(task)
        total = Fit()
        for planner in planners:
            if (fit := planner.fit(goal._replace(target=target))) is None:
                return None
            overhead = fit.overhead * self.setting.runs_of(task.op)
            total = total.plus(Fit(overhead, (), ((planner, target, fit),)))
        return total

    def _cuts_from(self, start: int, direction: int, target: int) -> Iterator[int]:
        """
        Yields the nearest cuts that fit the target, each much lower than the last.
        `direction` is 1 to look forwards and -1 to look backwards.
        """

        def lower_cuts() -> Iterator[int]:
            position = self._next_cut(start, direction, target)
            while position is not None and abs(position - start) <= _MAX_GROUP:
                yield position
                key = position, direction
                if key not in self._lower:
                    most = int(self.cuts[position] * _LOWER) - 1
                    self._lower[key] = self._next_cut(position, direction, most)
                position = self._lower[key]

        return islice(lower_cuts(), _CUTS_TRIED + 1 - self._depth)

    def _next_cut(self, position: int, direction: int, most: int) -> int | None:
        """Returns the nearest cut of at most `most` bytes, short of any barrier."""
        for _ in range(_MAX_GROUP if most >= 0 else 0):
            if self.cuts[position] <= most:
                return position
            passed = position if direction > 0 else position - 1
            if not 0 <= passed < len(self.tasks) or self._is_barrier[passed]:
                break
            position += direction
        return None

    def _body_of(self, loop: Loop) -> "BlockPlanner":
        """Returns a planner for the loop's body, with tiles of one beat."""
        if loop not in self._bodies:
            self._bodies[loop] = BlockPlanner(
                loop.body_tasks,
                loop.measures_inside(1),
                self.setting,
                cache(partial(loop.bytes_in_tile, beats=1)),
                whole=loop.group.history,
                depth=self._depth + 1,
            )
        return self._bodies[loop]

    def _loops_of(self, start: int, end: int) -> list[Loop]:
        if (start, end) not in self._loops:
            self._loops[start, end] = list(self._new_loops(start, end))
        return self._loops[start, end]

    def _new_loops(self, start: int, end: int) -> Iterator[Loop]:
        """
        Yields the possible loops over the tasks from `start` up to `end`.

        There is one for each axis of the seed. That is the largest tensor that dies
        within the run, since tiling saves most on it, or the largest of all if none
        dies.
        """
        tasks, lives, sizes = self.tasks[start:end], self.lives, self.measures.sizes
        made = [
            value
            for task in tasks
            for value in task.makes
            if any(tiling.results for tiling in sizes.tilings(task.op))
        ]
        if not made:
            return
        seed = max(reversed(made), key=lambda v: (lives[v][1] < end, self.bytes_of(v)))
        assert isinstance(seed, OpResult)
        read = dict.fromkeys(v for task in tasks for v in task.reads if v in lives)
        touched = (*read, *(value for task in tasks for value in task.makes))
        incoming = [v for v in read if lives[v][0] < start and lives[v][1] < end]
        around = Surroundings(
            self.cuts[start] - sum(map(self.bytes_of, incoming)),
            incoming,
            {value for value in touched if lives[value][1] >= end},
            self._whole_bytes,
            self.workspace_of,
            tasks[-1].op,
            max(self.heights[start:end]),
        )
        generated = self.setting.generated
        for group in groups_around(tasks, seed, sizes, self._whole, generated):
            if self.measures.sizes.has_guessed and self._strands_a_square(group):
                continue
            loop = Loop(group, seed, self.measures, around, self.setting.is_hosted)
            if loop.beats > 1:
                yield loop

    def _strands_a_square(self, group: Group) -> bool:
        """
        Whether a tensor that grows with a product of open sizes would enter or leave
        the loop, although it need not exist whole.

        At the guessed sizes such a tensor may be small. But no later loop could then
        hold both its maker and its readers, and a long input would need all of it.
        """
        sizes, setting = self.measures.sizes, self.setting
        read = (v for member in group.members.values() for v in member.task.reads)
        entering = (v for v in read if v in self.lives and v.owner not in group.members)
        return any(
            sizes.degree(value) > 1
            if value.owner in setting.generated
            else setting.spares_outgrowing and sizes.outgrows(value)
            for value in (*entering, *group.outputs)
            if value not in self.kept
        )

    def _whole_bytes(self, value: SSAValue) -> int:
        """
        Returns a value's bytes outside a loop. A view is counted in full, since it
        becomes a tensor of its own when it leaves a loop.
        """
        return (
            self.bytes_of(value) if value in self.lives else self.measures.bytes(value)
        )


def _only_checks(op: Operation) -> bool:
    """Whether the op has assertions, and no other effect."""
    others = (inner for inner in op.walk() if type(inner) is not AssertOp)
    return asserts(op) and all(map(is_pure_itself, others))


def _room(loop: Loop, goal: Goal) -> int:
    """Returns the bytes that the goal leaves for the loop's tiles."""
    room = goal.target - loop.held
    if goal.most_in_tiles is not None:
        room = min(room, goal.most_in_tiles)
    return room - loop.carried
