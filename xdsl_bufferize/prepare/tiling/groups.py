"""
Which ops of a run can share one loop over tiles, and which rows each then computes.

    %a = conv(%x)      // a window of 3 rows
    %p = pad(%a)       // one row on each side
    %b = conv(%p)      // a window of 3 rows, with a stride of 2

The loop advances by *beats*, the least amount that is a whole number of steps for each
op. In one beat `%b` gains 1 row, so `%p` and `%a` gain 2: those are their *rates*. Row
`i` of `%b` needs `%p` up to row `2 i + 2`, so `%p` runs one row ahead: that is its
*lead*. It also needs row `2 i`, which the last beat made, so the loop carries one row
of `%p` along: that is its *history*. No row is computed twice.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction
from math import gcd, lcm
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_bufferize.interfaces.tiling import Rows, Tiling
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.memory_profile import Task
from xdsl_bufferize.prepare.tiling.measures import FunctionSizes


@dataclass(eq=False)
class Member:
    """
    An op inside the loop, with the tiling that was chosen for it.

    When the loop is at beat `b`, the op is at its step `b * rate + lead`.
    """

    task: Task
    tiling: Tiling
    rate: int = 0
    """The op's steps in one beat, or 0 if it runs whole in each iteration."""
    lead: int = 0

    @property
    def op(self) -> Operation:
        return self.task.op

    @property
    def accumulates(self) -> bool:
        """Whether each tile updates the whole result, as along a reduction."""
        return bool(self.rate) and not self.tiling.results


@dataclass(eq=False)
class Group:
    """A run of consecutive tasks, divided into a loop's members and the rest."""

    members: dict[Operation, Member]
    before: list[Task]
    """The other tasks of the run that stay before the loop."""
    after: list[Task]
    history: dict[OpResult, int]
    """
    How many earlier rows of a member's result the loop carries, if it carries any.
    """
    outputs: list[OpResult]
    """The members' results that are used outside the loop, so that they exist whole."""

    def rows_of(self, result: OpResult) -> Rows | None:
        """Returns how a member's result is sliced, or None if it is not."""
        return self.members[result.op].tiling.results.get(result.index)


class _Side(Enum):
    BEFORE = auto()
    AFTER = auto()


class _Choice(NamedTuple):
    """A place in the loop. Its rate is in steps for each step of the seed's op."""

    tiling: Tiling
    rate: Fraction


_WHOLE = _Choice(Tiling(operands={}), Fraction(0))


def groups_around(
    tasks: Sequence[Task],
    seed: OpResult,
    sizes: FunctionSizes,
    whole: Container[SSAValue],
    generated: Container[Operation],
) -> Iterator[Group]:
    """
    Yields, for each axis of `seed`, the largest group that makes it in tiles along that
    axis. The seed is the tensor from whose op the group grows.

    Tensors in `whole` must not be read in tiles. Ops in `generated` are cheap enough to
    run whole in each iteration. If a group has such an op, a group without it follows.
    """
    for tiling in sizes.tilings(seed.op):
        if seed.index in tiling.results:
            group = _Growth(tasks, sizes, whole, generated).around(seed.op, tiling)
            yield group
            if not all(member.rate for member in group.members.values()):
                yield _Growth(tasks, sizes, whole, ()).around(seed.op, tiling)


class _Growth:
    """Puts each task of a run before the loop, in it or after it."""

    def __init__(
        self,
        tasks: Sequence[Task],
        sizes: FunctionSizes,
        whole: Container[SSAValue],
        generated: Container[Operation],
    ) -> None:
        self._tasks, self._sizes = tasks, sizes
        self._whole, self._generated = whole, generated
        self._place: dict[Operation, _Choice | _Side] = {}
        self._users: dict[Operation, list[Task]] = {task.op: [] for task in tasks}
        for task in tasks:
            for need in task.needs:
                self._users.get(need.op, []).append(task)

    def around(self, seed: Operation, tiling: Tiling) -> Group:
        """
        Grows a group from the seed's op: forwards to its consumers, backwards to the
        producers of all those, and forwards again to what else reads the producers.
        """
        place = self._place
        place[seed] = _Choice(tiling, Fraction(1))
        self._add_consumers()
        for task in reversed(self._tasks):
            if task.op not in place and (found := self._as_producer(task)):
                place[task.op] = found
        self._add_consumers()
        self._leave_out_idle_views()
        return self._group()

    def _add_consumers(self) -> None:
        for task in self._tasks:
            if task.op not in self._place and (found := self._as_consumer(task)):
                self._place[task.op] = found

    def _as_consumer(self, task: Task) -> _Choice | _Side | None:
        """
        Places a task in the loop if it can read the loop's tiles as they are made, and
        otherwise after it. Returns None if the task does not depend on the loop.
        """
        places = [self._place.get(need.op) for need in task.needs]
        if _Side.AFTER in places:
            return _Side.AFTER
        if not any(isinstance(place, _Choice) for place in places):
            return None
        if any(map(self._choice_behind, task.captured)):
            return _Side.AFTER
        offered: list[tuple[int, int, Fraction]] = []
        for number, operand in enumerate(task.op.operands):
            if isinstance(operand, OpResult) and (made := self._choice_behind(operand)):
                rows = made.tiling.results.get(operand.index)
                if rows is None or operand in self._whole:
                    return _Side.AFTER
                offered.append((number, rows.dimension, made.rate * rows.step))
        for tiling in self._sizes.tilings(task.op):
            if (rate := _common_rate(tiling.operands, offered)) is not None:
                return _Choice(tiling, rate)
        return _Side.AFTER

    def _choice_behind(self, value: SSAValue) -> _Choice | None:
        """
        Returns the choice for the op that makes the value, if that is in the loop.
        """
        place = self._place.get(value.op) if isinstance(value, OpResult) else None
        return place if isinstance(place, _Choice) else None

    def _as_producer(self, task: Task) -> _Choice | _Side | None:
        """
        Places a task in the loop if it can make the tiles that members read, and
        otherwise before it. Returns None if nothing in the loop or before it depends on
        the task.
        """
        op, users = task.op, self._users[task.op]
        if any(self._place.get(user.op) is _Side.BEFORE for user in users):
            return _Side.BEFORE
        wanted: list[tuple[int, int, Fraction]] = []
        is_read_whole = False
        for user in users:
            if not isinstance(choice := self._place.get(user.op), _Choice):
                continue
            if any(value.owner is op for value in user.captured):
                return _Side.BEFORE
            for number, operand in enumerate(user.op.operands):
                if not isinstance(operand, OpResult) or operand.op is not op:
                    continue
                rows = choice.tiling.operands.get(number)
                if rows is None or operand in self._whole:
                    is_read_whole = True
                else:
                    rate = choice.rate * rows.step
                    wanted.append((operand.index, rows.dimension, rate))
        if is_read_whole:
            return _WHOLE if not wanted and self._may_run_whole(task) else _Side.BEFORE
        for tiling in self._sizes.tilings(op) if wanted else ():
            if (rate := _common_rate(tiling.results, wanted)) is not None:
                return _Choice(tiling, rate)
        return _Side.BEFORE if wanted else None

    def _may_run_whole(self, task: Task) -> bool:
        """
        Whether the task generates a tensor that only the loop reads, so that each
        iteration can make it anew. That pays for a mask, which an inner loop can then
        tile.
        """
        if task.op not in self._generated:
            return False
        for use in task.op.results[0].uses:
            choice = self._place.get(use.operation)
            if not isinstance(choice, _Choice):
                return False
            if choice.rate and not choice.tiling.results:
                # It could be the destination in which the tiles accumulate.
                return False
        return True

    def _leave_out_idle_views(self) -> None:
        """
        Moves a view out of the loop unless it stands between two members. A view of a
        whole tensor costs nothing, but a view of a tile may be copied.
        """
        place = self._place
        views = [task for task in self._tasks if task.op.name in TENSOR_VIEWS]
        for task in views:
            is_member = isinstance(place.get(task.op), _Choice)
            if is_member and not self._choice_behind(task.op.operands[0]):
                place[task.op] = _Side.BEFORE
        for task in reversed(views):
            users = (place.get(user.op) for user in self._users[task.op])
            is_member = isinstance(place.get(task.op), _Choice)
            if is_member and not any(isinstance(user, _Choice) for user in users):
                place[task.op] = _Side.AFTER

    def _group(self) -> Group:
        """Builds the group, with rates scaled to the smallest whole numbers."""
        group = Group({}, [], [], {}, [])
        rates = [p.rate for p in self._place.values() if isinstance(p, _Choice)]
        scale = Fraction(
            lcm(*(rate.denominator for rate in rates)),
            gcd(*(rate.numerator for rate in rates)),
        )
        for task in self._tasks:
            place = self._place.get(task.op, _Side.BEFORE)
            if isinstance(place, _Choice):
                rate = int(place.rate * scale)
                group.members[task.op] = Member(task, place.tiling, rate)
            else:
                (group.before if place is _Side.BEFORE else group.after).append(task)
        for member in group.members.values():
            group.outputs += (
                result
                for result in member.op.results
                if member.accumulates
                or any(use.operation not in group.members for use in result.uses)
            )
        _set_leads(group)
        return group


def _common_rate(
    slices: Mapping[int, Rows],
    tensors: Sequence[tuple[int, int, Fraction]],
) -> Fraction | None:
    """
    Returns the rate at which a tiling keeps pace with all of these tensors, or None.

    Each tensor is given as its key in `slices`, the axis along which the loop tiles it,
    and its rows in a beat. If a tensor gains 4 rows in a beat and a step takes 2, the
    rate is 2.
    """
    rates: set[Fraction] = set()
    for number, axis, rows_in_beat in tensors:
        rows = slices.get(number)
        if rows is None or rows.dimension != axis:
            return None
        rates.add(rows_in_beat / rows.step)
    return rates.pop() if len(rates) == 1 else None


def _set_leads(group: Group) -> None:
    """
    Sets the members' leads and the group's history, from the last op to the first.

    Each op runs just far enough ahead for the consumer that needs the latest rows. The
    history reaches back to the consumer that needs the earliest.
    """
    # For each tensor, where its consumers' slices start and end, relative to the beat.
    starts: dict[SSAValue, int] = {}
    ends: dict[SSAValue, int] = {}
    for member in reversed(group.members.values()):
        tiling = member.tiling
        results = [(member.op.results[n], rows) for n, rows in tiling.results.items()]
        read = [(result, rows) for result, rows in results if result in ends]
        member.lead = max((-(-ends[r] // rows.step) for r, rows in read), default=0)
        for result, rows in read:
            if (history := member.lead * rows.step - starts[result]) > 0:
                group.history[result] = history
        for number, rows in tiling.operands.items():
            operand = member.op.operands[number]
            start = member.lead * rows.step + rows.offset
            end = start + max(rows.halo, 0)
            starts[operand] = min(start, starts.get(operand, start))
            ends[operand] = max(end, ends.get(operand, end))
