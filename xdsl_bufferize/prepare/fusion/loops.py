"""
The loops of a fused op, and indices as linear forms of those loops.

Reading through a reshape may split a loop. If a 4x8 tensor is collapsed to 32 elements
and read at `i`, its indices would be `i / 8` and `i % 8`. With `i = 8 * p + q`, they
are just `p` and `q`.

An *open size* is one that is known only at run time. A loop of such a size normally
indexes a whole dimension by itself. The exception is a read of a pad or a
concatenation, where the fused body tests which operand the index falls in. Under that
test an index may also hold the open size of another operand: element `i` of `concat(a,
b)` is `b[i - size(a)]`. A loop of one iteration appears in no index.
"""

from collections.abc import Iterable
from typing import TypeAlias

from xdsl.dialects import tensor
from xdsl.ir import Operation

from xdsl_bufferize.analysis.size_rules import Dimension
from xdsl_bufferize.ir.queries import groups_of, slice_of
from xdsl_bufferize.value_types.linear import ZERO, Linear, Symbol
from xdsl_bufferize.value_types.shaped import (
    Static,
    dimensions,
    is_static,
    kept_dimensions,
    shape_of,
)

Point: TypeAlias = tuple[Linear, ...]
"""An index into each dimension of a tensor, or the value of each loop of an op."""


def is_plain_view(op: Operation) -> bool:
    """
    Whether `FusedLoops.through` can follow an index from the result to the source.
    """
    if type(op) is tensor.ExtractSliceOp:
        return len(op.operands) == 1 and is_static(op.result.type)
    if type(op) not in (tensor.CollapseShapeOp, tensor.ExpandShapeOp):
        return False
    shapes = shape_of(op.operands[0].type), shape_of(op.results[0].type)
    # A reshape may only put dimensions of size 1 around a dynamic one.
    coarse, fine = shapes if type(op) is tensor.ExpandShapeOp else shapes[::-1]
    for size, group in zip(coarse, groups_of(op), strict=True):
        sizes = [fine[i] for i in group if fine[i] != 1]
        if (size is None or None in sizes) and (sizes != [None] or size is not None):
            return False
    return 0 not in fine


class FusedLoops:
    """The loops of one fused op, with a record of those that were split in two."""

    def __init__(self, sizes: Iterable[Static]) -> None:
        self.sizes = {Symbol(number, 0): size for number, size in enumerate(sizes)}
        self.originals = list(self.sizes)
        self._halves: dict[Symbol, tuple[Symbol, Symbol]] = {}
        self.open_sizes: dict[Symbol, Dimension] = {}
        """The symbols in indices that are no loops, and what each stands for."""

    def copy(self) -> "FusedLoops":
        other = FusedLoops(())
        other.sizes, other._halves = dict(self.sizes), dict(self._halves)
        other.originals, other.open_sizes = self.originals, self.open_sizes
        return other

    def open_size(self, size: Dimension) -> Linear:
        """
        Returns a linear form that stands for a tensor's dynamic size in an index.

        The same size always gets the same symbol, whose position is -1 since it is no
        loop.
        """
        known = (symbol for symbol, each in self.open_sizes.items() if each == size)
        symbol = next(known, Symbol(-1, len(self.open_sizes)))
        self.open_sizes[symbol] = size
        return Linear(0, ((symbol, 1),))

    def is_static(self, index: Linear) -> bool:
        """Whether the index has `bounds`, because no open size takes part in it."""
        return all(self.sizes.get(symbol) is not None for symbol, _ in index.terms)

    def start(self) -> Point:
        """Returns the point at which each of the op's own loops is its own index."""
        return tuple(
            ZERO if self.sizes[loop] == 1 else Linear(0, ((loop, 1),))
            for loop in self.originals
        )

    def parts(self, loop: Symbol) -> list[Symbol]:
        """Returns the loops that a loop has been split into, the outermost first."""
        halves = self._halves.get(loop)
        return [p for half in halves for p in self.parts(half)] if halves else [loop]

    def size(self, loop: Symbol) -> int:
        """Returns the size of a loop, which must be static."""
        size = self.sizes[loop]
        assert size is not None
        return size

    def current(self, index: Linear) -> Linear:
        """Rewrites an index in terms of the loops that have not been split."""
        for loop, stride in index.terms if self._halves else ():
            if halves := self._halves.get(loop):
                outer, inner = halves
                terms = (loop, -1), (outer, self.size(inner)), (inner, 1)
                return self.current(index.plus(Linear(0, terms), stride))
        return index

    def bounds(self, index: Linear) -> tuple[int, int]:
        """Returns the least and the greatest value of an index."""
        spans = [stride * (self.size(loop) - 1) for loop, stride in index.terms]
        return (
            index.constant + sum(span for span in spans if span < 0),
            index.constant + sum(span for span in spans if span > 0),
        )

    def through(self, view: Operation, point: Point, may_split: bool) -> Point | None:
        """
        Turns a point of a view's result into the point of its source.

        Returns None if that needs a division which no split of a loop avoids.
        """
        source, result = shape_of(view.operands[0].type), shape_of(view.results[0].type)
        found = [ZERO] * len(source)
        if type(view) is tensor.ExtractSliceOp:
            offsets, sizes, strides = map(dimensions, slice_of(view))
            found = list(map(Linear, offsets))
            for axis, index in zip(kept_dimensions(sizes, result), point, strict=True):
                found[axis] = found[axis].plus(index, strides[axis])
        elif type(view) is tensor.ExpandShapeOp:
            for axis, group in enumerate(groups_of(view)):
                for i in group:
                    found[axis] = point[i].plus(found[axis], result[i] or 1)
        else:
            for index, group in zip(point, groups_of(view), strict=True):
                outermost, *inner = [i for i in group if source[i] != 1] or group[:1]
                for i in reversed(inner):
                    halves = self._divide(index, source[i] or 1, may_split)
                    if halves is None:
                        return None
                    index, found[i] = halves
                found[outermost] = index
        return tuple(found)

    def _divide(
        self, index: Linear, size: int, may_split: bool
    ) -> tuple[Linear, Linear] | None:
        """
        Returns the quotient and the remainder, if both are linear in the loops.

        If they are not, and `may_split` allows it, this splits a loop and tries again.
        """
        index = self.current(index)
        if not self.is_static(index):
            return None
        whole, rest = divmod(index.constant, size)
        remainder = Linear(rest, tuple(t for t in index.terms if t[1] % size))
        low, high = self.bounds(remainder)
        if low >= 0 and high < size:
            terms = tuple((loop, n // size) for loop, n in index.terms if n % size == 0)
            return Linear(whole, terms), remainder
        if not may_split or None in self.sizes.values():
            return None
        for loop, stride in remainder.terms:
            if stride > 0 and size % stride == 0:
                outer, left = divmod(self.size(loop), inner := size // stride)
                if outer > 1 and not left:
                    self._split(loop, outer, inner)
                    return self._divide(index, size, may_split)
        return None

    def _split(self, loop: Symbol, outer: int, inner: int) -> None:
        """Replaces a loop by two nested ones, of the sizes `outer` and `inner`."""
        first, second = (Symbol(loop.position, len(self.sizes) + n) for n in range(2))
        self._halves[loop] = first, second
        self.sizes[first], self.sizes[second] = outer, inner
