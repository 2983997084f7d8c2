"""
Describes a fused op while it is planned, as a tree of the elements that it needs.

For `r[i] = exp(x[i]) + y[i]`, once `exp` is fused into the addition:

    Evaluation of the addition at i
      Access of a[i], whose source is the Evaluation of exp at i
        Access of x[i], from memory
      Access of y[i], from memory

To fuse an op is to give a source to each access of its results.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.analysis.size_guesses import guessed_iterations
from xdsl_bufferize.analysis.size_rules import Dimension
from xdsl_bufferize.prepare.fusion.loops import FusedLoops, Point
from xdsl_bufferize.prepare.fusion.recipes import Assembly, Nest, Uniform
from xdsl_bufferize.value_types.affine_forms import linear_form
from xdsl_bufferize.value_types.linear import ZERO, Linear
from xdsl_bufferize.value_types.shaped import is_tensor, shape_of


class Condition(NamedTuple):
    """The test `0 <= position < size`."""

    position: Linear
    size: Linear


@dataclass(eq=False)
class Scope:
    """A part of a fused op's body. It is guarded if it runs only under a condition."""

    runs: float
    """An estimate of how often this part runs."""
    is_guarded: bool = False


@dataclass(eq=False)
class Access:
    """One element of a tensor. It is read from memory unless it has a `source`."""

    fused_op: "FusedOp"
    scope: Scope
    value: SSAValue
    point: Point
    source: "Uniform | Evaluation | Selection | None" = None
    result: int = 0
    """The number of the source's result that is this element."""
    rearrangements: int = 0
    """This many ops in a row, up to the reader, only pass this element on."""


@dataclass(eq=False)
class Evaluation:
    """A run of an op's body, at one point of its loops."""

    nest: Nest
    point: Point
    elements: dict[int, Access] = field(default_factory=dict[int, Access])
    """The element that it reads of each operand, by the operand's number."""


@dataclass(eq=False)
class Selection:
    """
    An element of an assembly: the first branch whose conditions hold, or the border.
    """

    branches: list[tuple[Sequence[Condition], Access]]
    border: SSAValue | None


class FusedOp:
    """A structured op, together with all that has been fused into it so far."""

    def __init__(self, nest: Nest, position: int) -> None:
        self.nest, self.position = nest, position
        self.loops = FusedLoops(nest.sizes)
        self.size = 0
        """An estimate of the number of ops in its body."""
        self.has_changed = len(nest.kept) < len(nest.op.results)
        inputs = range(len(nest.view.inputs))
        scope = Scope(guessed_iterations(nest.sizes))
        self.root = self.evaluate(nest, self.loops.start(), scope, inputs)

    def evaluate(
        self, nest: Nest, point: Point, scope: Scope, operands: Sequence[int]
    ) -> Evaluation:
        """
        Adds a run of an op's body at `point`, with an access for each of `operands`.
        """
        made = Evaluation(nest, point)
        self.size += len(nest.body) + 1
        for number in nest.operands:
            value = nest.op.operands[number]
            if number in operands and is_tensor(value.type):
                results = nest.view.indexing_maps[number].results
                index = tuple(
                    cast(Linear, linear_form(expr, point)) for expr in results
                )
                made.elements[number] = Access(self, scope, value, index)
        return made

    def select(self, assembly: Assembly, point: Point, scope: Scope) -> Selection:
        """
        Adds a read of an assembly at `point`, with a branch for each piece in reach.
        """
        made = Selection([], assembly.border)
        for offsets, value, after in assembly.pieces:
            inner = [
                index.plus(Linear(offset), -1)
                for index, offset in zip(point, offsets, strict=True)
            ]
            for before in after:
                start = self.loops.open_size(before)
                inner[before.axis] = inner[before.axis].plus(start, -1)
            # `share` is the fraction of the iterations that fall in this piece.
            conditions, share = list[Condition](), 1.0
            for axis in assembly.axes:
                index, size = inner[axis], shape_of(value.type)[axis]
                if size is None or not self.loops.is_static(index):
                    end = (
                        Linear(size)
                        if size
                        else self.loops.open_size(Dimension(value, axis))
                    )
                    conditions.append(Condition(index, end))
                    share /= len(assembly.pieces)
                    continue
                low, high = self.loops.bounds(index)
                share *= max(0, min(high + 1, size) - max(low, 0)) / (high + 1 - low)
                if low < 0 or high >= size:
                    conditions.append(Condition(index, Linear(size)))
            if share:
                within = Scope(scope.runs * share, True) if conditions else scope
                made.branches.append(
                    (conditions, Access(self, within, value, tuple(inner)))
                )
        self.size += 4 * len(made.branches)
        return made


def loop_point(nest: Nest, result: int, index: Point) -> Point:
    """Returns the point of a pointwise op's loops at which it computes an element."""
    point = [ZERO] * len(nest.sizes)
    map_ = nest.view.indexing_maps[len(nest.view.inputs) + result]
    for expr, position in zip(map_.results, index, strict=True):
        if isinstance(expr, AffineDimExpr):
            point[expr.position] = position
    return tuple(point)
