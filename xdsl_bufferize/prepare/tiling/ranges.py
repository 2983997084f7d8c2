"""
Computes which steps of an op, or rows of a tensor, one iteration of a tiled loop
covers.

`groups.py` explains beats, rates and leads. Take an op of 10 steps with a rate of 1 and
a lead of -1, in a loop that advances by 4 beats. Its tiles are clipped at both ends:

    beat   unclipped   first   count   skipped
    0      -1 to 2     0       3       1
    4       3 to 6     3       4       0
    8       7 to 10    7       3       0
"""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.value_types.slices import Index


class Course(NamedTuple):
    """
    How an op moves through its steps, or through a tensor's rows, as the loop runs.

    At beat `b` it is at position `b * rate + lead`. Only the positions from 0 up to
    `length` exist.
    """

    rate: int
    lead: int
    length: Index


@dataclass(frozen=True)
class Range:
    """
    The positions of a course that one iteration covers, clipped to those that exist.
    """

    first: Index
    count: Index
    skipped: Index
    """How many positions before 0 were clipped off."""
    may_be_empty: bool

    @property
    def numbers(self) -> tuple[Index, Index, Index]:
        return self.first, self.count, self.skipped


class Ranges:
    """
    Builds the index arithmetic for the range of each course, once for each.

    A loop starts early enough for the op with the greatest lead, and ends with the last
    output. So at both ends other ops have short tiles, or none. A range has a static
    size wherever that cannot happen.
    """

    def __init__(
        self,
        outside: IndexBuilder,
        inside: IndexBuilder,
        beat: SSAValue,
        step: Index,
        end: Index,
    ) -> None:
        """
        The loop's variable `beat` goes from 0 to `end`, by `step`. `inside` inserts
        into the loop's body, and `outside` before the loop.
        """
        self._outside, self._inside = outside, inside
        self._beat, self._step, self._end = beat, step, end
        self._known: dict[Course, Range] = {}
        self._positions: dict[int, Index] = {}

    def of(self, course: Course) -> Range:
        """Returns the range of the course in the current iteration."""
        if course not in self._known:
            self._known[course] = self._build(course)
        return self._known[course]

    def scaled(self, course: Course, steps: Range, factor: int) -> Range:
        """
        Returns the range of a result's rows, where each of `steps` makes `factor` rows.

        It is remembered as the range of `course`, so that readers use the same values.
        """
        if course not in self._known:
            first, count, skipped = (
                self._inside.multiply(n, factor) for n in steps.numbers
            )
            self._known[course] = Range(first, count, skipped, steps.may_be_empty)
        return self._known[course]

    def _build(self, course: Course) -> Range:
        """Emits the range of a course, and clips it only at an end that it may pass."""
        emit, (rate, lead, length) = self._inside, course
        if rate not in self._positions:
            self._positions[rate] = emit.multiply(self._beat, rate)
        start = emit.add(self._positions[rate], lead)
        full = self._outside.multiply(self._step, rate)
        may_overrun, may_start_late = self._reaches_end(course)
        if lead >= 0 and not may_overrun:
            return Range(start, full, 0, False)
        least_step = self._step if isinstance(self._step, int) else 1
        may_be_empty = may_start_late or least_step * rate + lead <= 0
        first, skipped = start, 0
        if lead < 0:
            first = emit.maximum(start, 0)
            skipped = emit.minimum(emit.subtract(first, start), full)
        if not may_overrun:
            count = emit.subtract(full, skipped)
        elif lead < 0:
            count = emit.subtract(emit.minimum(emit.add(start, full), length), first)
        else:
            count = emit.subtract(length, first)
        if may_overrun and may_be_empty:
            count = emit.maximum(count, 0)
        if may_start_late:
            first = emit.minimum(first, length)
        # The memory planner reads the bound of a tile's size from this minimum.
        count = emit.minimum(count, self._outside.minimum(full, length))
        return Range(first, count, skipped, may_be_empty)

    def _reaches_end(self, course: Course) -> tuple[bool, bool]:
        """
        Returns whether an iteration may end past the course's end, and whether one may
        even start at or past it.
        """
        step, end, (rate, lead, length) = self._step, self._end, course
        if isinstance(step, int) and isinstance(end, int) and isinstance(length, int):
            last = (end - 1) // step * step
            return (last + step) * rate + lead > length, last * rate + lead >= length
        return True, not (rate == 1 and lead == 0 and length is end)
