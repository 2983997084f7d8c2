"""The memory that a group takes as a loop, and the largest tiles that fit a target."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_bufferize.interfaces.tiling import Rows
from xdsl_bufferize.ir.queries import tensor_operands
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.memory_profile import Holding, Task, holdings, live_bytes
from xdsl_bufferize.prepare.tiling.groups import Group
from xdsl_bufferize.prepare.tiling.measures import Measures, Shape, item_bytes
from xdsl_bufferize.prepare.tiling.overheads import Overheads
from xdsl_bufferize.value_types.shaped import shape_of

_ROWS_OF_KERNEL = 8
"""A product's kernel works on this many rows at once."""


@dataclass(frozen=True)
class Surroundings:
    """The memory around a run of tasks."""

    passing: int
    """The bytes of the tensors that are live from before the run until after it."""
    incoming: Sequence[SSAValue]
    """The earlier tensors that die in the run."""
    outliving: Container[SSAValue]
    """The tensors that are still needed after the run."""
    bytes_of: Callable[[SSAValue], int]
    workspace_of: Callable[[Task], int]
    last: Operation
    """The run's last op, after which the loop goes."""
    untiled_peak: int


class Loop:
    """
    Estimates the memory and the time of a group that runs as a loop.

    The size of a tile is given as `beats`, the number of beats in one iteration.
    """

    def __init__(
        self,
        group: Group,
        seed: OpResult,
        measures: Measures,
        around: Surroundings,
        is_hosted: bool,
    ) -> None:
        self.group, self.seed, self.measures = group, seed, measures
        self.around, self._is_hosted = around, is_hosted
        self.tasks = [member.task for member in group.members.values()]
        rows = group.rows_of(seed)
        assert rows is not None
        in_beat = group.members[seed.op].rate * rows.step
        self.beats = -(-measures.shape(seed)[rows.dimension] // in_beat)
        """How many beats it takes to make the whole seed."""
        self._tile_bytes: dict[int, int] = {}
        self._overhead: dict[int, float] = {}
        self.overwritten = self._overwritten()
        """Maps an output to the input whose rows it replaces as the loop goes."""
        self.held, self.outside_peak = self._outer_profile()
        """The bytes that are live beside the tiles, and the most outside the loop."""
        self.carried = sum(self._rows_bytes(t, n) for t, n in group.history.items())

    @cached_property
    def overheads(self) -> Overheads:
        return Overheads(self.group, self.measures, self._is_hosted)

    def trips(self, beats: int) -> int:
        """Returns the number of iterations, with those in which leads are built up."""
        members = [member for member in self.group.members.values() if member.rate]
        warming_up = max(-(-member.lead // member.rate) for member in members)
        return -(-(self.beats + max(warming_up, 0)) // beats)

    def overhead(self, beats: int) -> float:
        """Returns the cycles that the loop adds, less those that the cache saves."""
        if beats not in self._overhead:
            added = self.overheads.added(beats, self.trips(beats))
            self._overhead[beats] = added - self.overheads.saved(self.tile_bytes(beats))
        return self._overhead[beats]

    def _outer_profile(self) -> tuple[int, int]:
        """
        Returns the bytes that are held whole while the loop runs, and the peak of the
        run's other tasks. For this the loop counts as a single task.
        """
        group, around = self.group, self.around
        read = (value for task in self.tasks for value in task.reads)
        loop = Task(self.seed.op)
        loop.reads = [v for v in dict.fromkeys(read) if v.owner not in group.members]
        for output in group.outputs:
            member = group.members[output.op]
            loop.makes[output] = (
                member.task.makes.get(output, []) if member.accumulates else []
            )
        for output, replaced in self.overwritten.items():
            loop.makes[output] = [replaced]
        tasks = [*group.before, loop, *group.after]
        buffers = holdings(tasks, around.outliving, around.incoming)
        heights = live_bytes(buffers, len(tasks), around.bytes_of)
        held = heights[len(group.before)]
        others = (
            height + around.workspace_of(task)
            for height, task in zip(heights, tasks, strict=True)
            if task is not loop
        )
        return around.passing + held, around.passing + max(others, default=0)

    def _overwritten(self) -> dict[OpResult, SSAValue]:
        """
        Pairs outputs with inputs that die in the loop, and whose buffers they take.
        """
        group, found = self.group, dict[OpResult, SSAValue]()
        made_before = (value for task in group.before for value in task.makes)
        read_later = {value for task in group.after for value in task.reads}
        dying = [
            value
            for value in (*self.around.incoming, *made_before)
            if value not in self.around.outliving and value not in read_later
        ]
        for output in group.outputs:
            for value in dying:
                if self._stays_behind(output, value):
                    dying.remove(value)
                    found[output] = value
                    break
        return found

    def _stays_behind(self, output: OpResult, value: SSAValue) -> bool:
        """
        Whether the output can be written over `value` while the loop still reads that.

        The two must have one shape, and each reader must move through `value` along the
        same axis and at the same pace as the writer, and never behind it.
        """
        group, written = self.group, self.group.rows_of(output)
        if written is None or value.type != output.type:
            return False
        axes, form = range(len(shape_of(value.type))), self.measures.sizes.form
        if any(form(value, axis) != form(output, axis) for axis in axes):
            return False
        writer = group.members[output.op]
        readers = [m for m in group.members.values() if value in m.task.reads]
        for reader in readers:
            if value in reader.task.captured or value not in reader.op.operands:
                return False
            for number in tensor_operands(reader.op):
                if reader.op.operands[number] is not value:
                    continue
                rows = reader.tiling.operands.get(number)
                if rows is None or rows.dimension != written.dimension:
                    return False
                if reader.rate * rows.step != writer.rate * written.step:
                    return False
                if reader.lead * rows.step + rows.offset < writer.lead * written.step:
                    return False
        # A view of the input would go on reading the tensor that has been replaced.
        users = (use.operation for use in value.uses)
        is_viewed = any(
            user.name in TENSOR_VIEWS and user not in group.members for user in users
        )
        return bool(readers) and not is_viewed

    def _rows_bytes(self, tensor: OpResult, count: int) -> int:
        """Returns the bytes of `count` rows of a member's result."""
        rows, shape = self.group.rows_of(tensor), self.measures.shape(tensor)
        assert rows is not None
        return prod(_with_size(shape, rows.dimension, count)) * item_bytes(tensor)

    def _tile_rows(self, tensor: OpResult, rows: Rows, beats: int) -> int:
        in_tile = beats * self.group.members[tensor.op].rate * rows.step
        return min(in_tile, self.measures.shape(tensor)[rows.dimension])

    def bytes_in_tile(self, tensor: SSAValue, beats: int) -> int:
        """
        Returns the bytes of a tile of a member's result, with its carried rows. A
        tensor from outside the loop is only sliced, which takes none.
        """
        in_beat, whole, carried = self._growth.get(tensor, (0, 0, 0))
        return min(beats * in_beat, whole) + carried

    @cached_property
    def _growth(self) -> dict[SSAValue, tuple[int, int, int]]:
        """Maps each result to its bytes in one beat, in all, and in carried rows."""
        group, found = self.group, dict[SSAValue, tuple[int, int, int]]()
        # An output is computed in its place in the whole, unless that is still read.
        in_place = {*group.outputs} - {*self.overwritten} - {*group.history}
        for member in group.members.values():
            for result in member.op.results:
                whole, rows = self.measures.bytes(result), group.rows_of(result)
                if result in in_place:
                    found[result] = 0, 0, 0
                elif rows is None:
                    found[result] = whole, whole, 0
                else:
                    row, history = (
                        self._rows_bytes(result, 1),
                        group.history.get(result, 0),
                    )
                    found[result] = row * member.rate * rows.step, whole, row * history
        return found

    @cached_property
    def body_tasks(self) -> list[Task]:
        """The members' tasks, except that none overwrites a tensor with a history."""
        carried = self.group.history
        return [
            replace(task, makes=_without_places(task.makes, carried))
            if any(
                place in carried for places in task.makes.values() for place in places
            )
            else task
            for task in self.tasks
        ]

    @cached_property
    def _buffers(self) -> list[Holding]:
        return holdings(self.body_tasks, ())

    def _heights(self, beats: int) -> list[int]:
        """Returns the bytes of tiles and workspace that are live at each member."""

        def bytes_of(tensor: SSAValue) -> int:
            return self.bytes_in_tile(tensor, beats)

        heights = live_bytes(self._buffers, len(self.tasks), bytes_of)
        if any(self.measures.workspace(task.op) for task in self.tasks):
            inside = self.measures_inside(beats)
            for at, task in enumerate(self.tasks):
                heights[at] += inside.workspace(task.op)
        return heights

    def tile_bytes(self, beats: int) -> int:
        """Returns the most bytes that the tiles of one iteration take at once."""
        if beats not in self._tile_bytes:
            self._tile_bytes[beats] = max(self._heights(beats))
        return self._tile_bytes[beats]

    def tensors_at_peak(self) -> Iterable[SSAValue]:
        """
        Returns a tensor for each buffer at the body's peak, for tiles of one beat.
        """
        heights = self._heights(1)
        at = heights.index(max(heights))
        live = (each for each in self._buffers if each.first <= at <= each.last)
        return [t for each in live if self.bytes_in_tile(t := each.tensors[-1], 1)]

    def measures_inside(self, beats: int) -> Measures:
        """Returns measures in which the members' tensors have their tiles' shapes."""
        shapes: dict[SSAValue | tuple[Operation, int], Shape] = {}
        for op, member in self.group.members.items():
            for number, rows in member.tiling.results.items():
                result = op.results[number]
                count = self._tile_rows(result, rows, beats)
                shapes[result] = _with_size(
                    self.measures.shape(result), rows.dimension, count
                )
            for number, rows in member.tiling.operands.items():
                shape = self.measures.operand_shape(op, number)
                count = beats * member.rate * rows.step + rows.halo
                count = min(count, shape[rows.dimension])
                shapes[op, number] = _with_size(shape, rows.dimension, count)
        return Measures(self.measures.sizes, self.measures, shapes)

    def largest_tile(self, room: int) -> int | None:
        """
        Returns the beats of a tile that is about as large as `room` bytes allow, or
        None if even one beat is too much. A tile covers at most half of the beats,
        rounded up.
        """
        if self.tile_bytes(1) > room:
            return None
        low, high = 1, -(-self.beats // 2)
        while low < high:
            middle = (low + high + 1) // 2
            if self.tile_bytes(middle) <= room:
                low = middle
            else:
                high = middle - 1
        return self._evened(low)

    def smallest_cheap_tile(self, beats: int, share: float) -> int:
        """Halves a tile for as long as the loop adds at most this share to the time."""
        added, most = self.overheads.added, share * self.overheads.cycles
        while beats > 1 and added(beats // 2, self.trips(beats // 2)) <= most:
            beats //= 2
        return beats

    def _evened(self, beats: int) -> int:
        """
        Rounds a tile down to a size that runs well.

        If no member has a lead, a nearby divisor of all the beats is best, since every
        tile then has the same static size: for 100 beats, 30 becomes 25. Failing that,
        a large tile becomes a multiple of the rows that a product's kernel takes at
        once.
        """
        members = self.group.members.values()
        if not any(member.lead for member in members):
            fewest = -(-self.beats // beats)
            for trips in range(fewest, fewest + min(fewest // 2, 256) + 1):
                if self.beats % trips == 0:
                    return self.beats // trips
        if beats >= 2 * _ROWS_OF_KERNEL:
            return beats - beats % _ROWS_OF_KERNEL
        return beats


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _without_places(
    makes: dict[SSAValue, list[SSAValue]], unwanted: Container[SSAValue]
) -> dict[SSAValue, list[SSAValue]]:
    """Returns `Task.makes` without the offers to overwrite an unwanted tensor."""
    return {
        result: [place for place in places if place not in unwanted]
        for result, places in makes.items()
    }
