"""
Describes which elements of a buffer are meant, and whether two such sets can meet.

A path is a chain of steps from a whole tensor down to a part of it. The slices
`%t[%i][4][1]` and `%t[%i + 4][4][1]` are paths of one step each, and are disjoint
whatever `%i` is. Each test here answers True only if it is sure, except `meets`.

Steps are compared by identity: `Sizes` makes one object for each distinct step.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from xdsl_bufferize.value_types.linear import ONE, Linear

MAX_STEPS = 24
MAX_HOLES = 8


class Range(NamedTuple):
    """The indices of a slice along one dimension."""

    offset: Linear
    size: Linear
    stride: Linear

    def end(self) -> Linear | None:
        """Returns one past the last index, if the stride is a positive constant."""
        stride = self.stride.value
        if stride is None or stride < 1:
            return None
        return self.offset.plus(self.size, stride).plus(ONE, 1 - stride)

    def misses(self, other: Range) -> bool:
        """
        Whether one range ends before the other starts, or their strides interleave.
        """
        for first, second in ((self, other), (other, self)):
            end = first.end()
            if end and second.end() and end.at_most(second.offset):
                return True
        gap = self.offset.plus(other.offset, -1).value
        stride = self.stride.value
        return bool(gap and stride and self.stride == other.stride and gap % stride)

    def holds(self, other: Range) -> bool:
        """Whether each index of `other` is surely in this range."""
        if self == other:
            return True
        end, other_end = self.end(), other.end()
        return bool(
            self.stride == ONE
            and self.offset.at_most(other.offset)
            and end
            and other_end
            and other_end.at_most(end)
        )


@dataclass(eq=False, frozen=True, slots=True)
class Box:
    """A strided slice."""

    ranges: tuple[Range, ...]
    kept: tuple[int, ...]
    """The dimensions that the slice's own shape has."""
    position: int
    """The position of the last symbol that it depends on."""

    @property
    def may_repeat(self) -> bool:
        """Whether several of its elements may be one element of the whole."""
        return any(not r.stride.value and r.size != ONE for r in self.ranges)

    def narrowed(self, inner: Box) -> Box:
        """Returns a slice of this slice as a slice of the whole."""
        ranges = list(self.ranges)
        for dimension, (offset, size, stride) in zip(
            self.kept, inner.ranges, strict=True
        ):
            outer = ranges[dimension]
            shift, step = offset.times(outer.stride), stride.times(outer.stride)
            ranges[dimension] = Range(outer.offset.plus(shift), size, step)
        kept = tuple(self.kept[dimension] for dimension in inner.kept)
        return Box(tuple(ranges), kept, max(self.position, inner.position))


@dataclass(eq=False, frozen=True, slots=True)
class Reshape:
    """A step that keeps all elements in row-major order, under another shape."""

    position: int


@dataclass(eq=False, frozen=True, slots=True)
class Somewhere:
    """A step to elements that are not known."""

    position: int


Step: TypeAlias = Box | Reshape | Somewhere
Path: TypeAlias = tuple[Step, ...]


def _hull(path: Path) -> tuple[Box | None, bool]:
    """Returns a box around the path's elements, and whether it holds no others."""
    box = path[0]
    if not isinstance(box, Box):
        return None, False
    for index, step in enumerate(path[1:], 1):
        if not isinstance(step, Box):
            return box, all(isinstance(rest, Reshape) for rest in path[index:])
        box = box.narrowed(step)
    return box, True


def _diverge(a: Path, b: Path) -> tuple[Path, Path]:
    """Returns what is left of two paths after their common start."""
    common = 0
    for x, y in zip(a, b, strict=False):
        if x is not y:
            break
        common += 1
    return a[common:], b[common:]


def _is_all(path: Path) -> bool:
    return all(isinstance(step, Reshape) for step in path)


def disjoint(a: Path, b: Path) -> bool:
    """Whether two paths surely share no element."""
    a, b = _diverge(a, b)
    if not a or not b:
        return False
    for first, second in ((a[:1], b[:1]), (a, b)):
        x, y = _hull(first)[0], _hull(second)[0]
        if x and y and any(map(Range.misses, x.ranges, y.ranges)):
            return True
    return False


def contains(outer: Path, inner: Path) -> bool:
    """Whether each element of `inner` is surely in `outer`."""
    outer, inner = _diverge(outer, inner)
    if _is_all(outer):
        return True
    if not inner:
        return False
    (x, exact), (y, _) = _hull(outer), _hull(inner)
    return bool(x and y and exact and all(map(Range.holds, x.ranges, y.ranges)))


def same_elements(a: Path, b: Path) -> bool:
    """Whether both paths list the same elements in the same row-major order."""
    a, b = _diverge(a, b)
    if _is_all(a) or _is_all(b):
        return _is_all(a) and _is_all(b)
    (x, x_exact), (y, y_exact) = _hull(a), _hull(b)
    return bool(x and y and x_exact and y_exact and x.ranges == y.ranges)


class ElementSet(NamedTuple):
    """The elements of `path` that are in none of the `holes`."""

    path: Path = ()
    holes: tuple[Path, ...] = ()

    def under(self, prefix: Path) -> ElementSet:
        """Turns this area of a view into an area of what `prefix` starts from."""
        if not prefix:
            return self
        if len(prefix) + max(map(len, (self.path, *self.holes))) > MAX_STEPS:
            return ElementSet((prefix + self.path)[:MAX_STEPS])
        return ElementSet(
            prefix + self.path, tuple(prefix + hole for hole in self.holes)
        )

    def without(self, hole: Path) -> ElementSet | None:
        """Removes a hole from the set, and returns None if nothing is left."""
        if contains(hole, self.path):
            return None
        if hole in self.holes:
            return self
        return ElementSet(self.path, (hole, *self.holes[: MAX_HOLES - 1]))

    def on_any_iteration(self, start: int) -> ElementSet:
        """Widens the set to cover all iterations of the loop that begins at `start`."""
        if self is WHOLE:
            return self
        fixed = next(
            (i for i, step in enumerate(self.path) if step.position >= start), None
        )
        holes = (h for h in self.holes if all(step.position < start for step in h))
        return ElementSet(self.path[:fixed], tuple(holes))

    def meets(self, path: Path) -> bool:
        """Whether the set may share an element with the path."""
        return not (
            disjoint(self.path, path) or any(contains(h, path) for h in self.holes)
        )


WHOLE = ElementSet()
