"""The steps that an op runs in one iteration of a tiled loop."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.value_types.slices import Index


class Course(NamedTuple):
    """At beat `b` it is at `b * rate + lead`. Only 0 up to `length` exists."""

    rate: int
    lead: int
    length: Index


@dataclass(frozen=True)
class Range:
    """The part of a course that exists, in one iteration."""

    first: Index
    count: Index
    skipped: Index
    """How many places before 0 the iteration passes over."""
    may_be_empty: bool

    @property
    def numbers(self) -> tuple[Index, Index, Index]:
        return self.first, self.count, self.skipped


class Ranges:
    """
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
        """The loop's variable `beat` goes from 0 to `end`, by `step`."""
        self._outside, self._inside = outside, inside
        self._beat, self._step, self._end = beat, step, end
        self._known: dict[Course, Range] = {}
        self._positions: dict[int, Index] = {}

    def of(self, course: Course) -> Range:
        if course not in self._known:
            self._known[course] = self._build(course)
        return self._known[course]

    def scaled(self, course: Course, steps: Range, factor: int) -> Range:
        """The rows of `course` for these steps, each of which has `factor` rows."""
        if course not in self._known:
            first, count, skipped = (
                self._inside.multiply(n, factor) for n in steps.numbers
            )
            self._known[course] = Range(first, count, skipped, steps.may_be_empty)
        return self._known[course]

    def _build(self, course: Course) -> Range:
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
        """Whether an iteration may end past the course's end, and may start there."""
        step, end, (rate, lead, length) = self._step, self._end, course
        if isinstance(step, int) and isinstance(end, int) and isinstance(length, int):
            last = (end - 1) // step * step
            return (last + step) * rate + lead > length, last * rate + lead >= length
        return True, not (rate == 1 and lead == 0 and length is end)
