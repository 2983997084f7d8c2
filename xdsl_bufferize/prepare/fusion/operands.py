"""
Builds the operands of a fused op.

An index with an offset, a stride or several loops becomes a slice or a reshape where it
can. A read of `x[2 + 8 * i + j]`, with `j` below 8, becomes a slice of `x` from 2 on,
which is expanded to rows of 8 and read at `[i, j]`. Such plain indexing maps let the op
work in place.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, TensorType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr

from xdsl_bufferize.dialects.syntax import int_array
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.prepare.fusion.loops import FusedLoops, Point
from xdsl_bufferize.value_types.linear import Linear, Symbol
from xdsl_bufferize.value_types.shaped import (
    Static,
    dimensions,
    element_of,
    is_static,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Slice


class Mapped(NamedTuple):
    """An operand, and the results of its indexing map."""

    value: SSAValue
    indices: tuple[AffineExpr, ...]


def _groups(coarse: Sequence[int], fine: Sequence[int]) -> list[list[int]] | None:
    """
    Finds the reassociation that expands the shape `coarse` to `fine`, if any.

    For [6, 4] and [2, 3, 4] it is [[0, 1], [2]].
    """
    groups, axis = list[list[int]](), 0
    for size in coarse:
        groups.append([])
        while (
            axis < len(fine) and (size > 1 or not groups[-1]) and size % fine[axis] == 0
        ):
            size //= fine[axis]
            groups[-1].append(axis)
            axis += 1
        if size > 1 or not groups[-1]:
            return None
    if groups:
        groups[-1] += range(axis, len(fine))
    return groups


def regrouped(
    builder: TensorBuilder, value: SSAValue, shape: Sequence[int]
) -> SSAValue:
    """
    Reshapes a tensor by splitting or joining dimensions.

    Dimensions of size 1 may also come or go.
    """
    old = dimensions(shape_of(value.type))
    if old == list(shape):
        return value
    grows = len(old) < len(shape)
    groups = _groups(old, shape) if grows else _groups(shape, old)
    if groups is None:
        return regrouped(
            builder, regrouped(builder, value, [n for n in old if n != 1]), shape
        )
    listed = (ArrayAttr(IntegerAttr(i, i64) for i in group) for group in groups)
    properties: dict[str, Attribute] = {"reassociation": ArrayAttr(listed)}
    if grows:
        properties["static_output_shape"] = int_array(shape)
    kind = tensor.ExpandShapeOp if grows else tensor.CollapseShapeOp
    type_ = TensorType(element_of(value.type), shape)
    return builder.value(
        kind.create(operands=[value], result_types=[type_], properties=properties)
    )


class OperandBuilder:
    """Inserts slices and reshapes before a fused op, whose loops are `order`."""

    def __init__(
        self, builder: TensorBuilder, loops: FusedLoops, order: Sequence[Symbol]
    ) -> None:
        self._builder, self._loops = builder, loops
        self.numbers = {loop: number for number, loop in enumerate(order)}

    def expression(self, index: Linear) -> AffineExpr:
        """Converts an index to an affine expression in the fused op's loops."""
        expr: AffineExpr = AffineConstantExpr(0)
        for loop, stride in index.terms:
            expr = AffineDimExpr(self.numbers[loop]) * stride + expr
        return expr + index.constant

    def output(self, value: SSAValue, indices: Sequence[AffineExpr]) -> Mapped:
        """Reshapes a destination to fit the split loops. `indices` is its old map."""
        exprs, shape = list[AffineExpr](), list[Static]()
        for expr, size in zip(indices, shape_of(value.type), strict=True):
            if isinstance(expr, AffineDimExpr):
                parts = self._loops.parts(self._loops.originals[expr.position])
                exprs += (AffineDimExpr(self.numbers[loop]) for loop in parts)
                shape += (self._loops.sizes[loop] for loop in parts)
            else:
                exprs.append(expr)
                shape.append(size)
        if len(shape) > len(indices) and type(value.owner) is tensor.EmptyOp:
            type_ = TensorType(element_of(value.type), dimensions(shape))
            value = self._builder.empty(type_, dimensions(shape))
        return Mapped(regrouped(self._builder, value, dimensions(shape)), tuple(exprs))

    def input(self, value: SSAValue, point: Point, output: Mapped) -> Mapped:
        """Slices and reshapes a tensor that is read at `point`, to simplify its map."""
        chains = list(map(self._contiguous_loops, point))
        value = self._sliced(value, point, chains)
        exprs, shape = list[AffineExpr](), list[Static]()
        for index, chain, size in zip(point, chains, shape_of(value.type), strict=True):
            if chain and (len(chain) == 1 or is_static(value.type)):
                exprs += (AffineDimExpr(self.numbers[loop]) for loop in chain)
                shape += (self._loops.sizes[loop] for loop in chain)
            else:
                exprs.append(
                    self.expression(
                        index if chain is None else _index_in_slice(chain, self._loops)
                    )
                )
                shape.append(size)
        # An input that is indexed like the output takes the output's very shape, so
        # that the op can overwrite it.
        wanted = shape_of(output.value.type)
        if _without_unit_axes(exprs, shape) == _without_unit_axes(
            output.indices, wanted
        ):
            is_alike = element_of(value.type) == element_of(output.value.type)
            if tuple(shape) == wanted or (is_alike and None not in wanted):
                exprs, shape = list(output.indices), list(wanted)
        return Mapped(regrouped(self._builder, value, dimensions(shape)), tuple(exprs))

    def _contiguous_loops(self, index: Linear) -> list[Symbol] | None:
        """
        Returns an index's loops, outermost first, if together they take even steps up.

        `8 * i + j` does so if `j` runs to 8. The window `i + j` does not, and gives
        None.
        """
        terms = sorted(index.terms, key=lambda term: -term[1])
        if terms and terms[-1][1] < 0:
            return None
        for (_, outer), (loop, inner) in pairwise(terms):
            if outer != inner * self._loops.size(loop):
                return None
        return [loop for loop, _ in terms]

    def _sliced(
        self, value: SSAValue, point: Point, chains: Sequence[list[Symbol] | None]
    ) -> SSAValue:
        """
        Slices the tensor down to the elements that evenly stepping indices reach.

        `chains` has the result of `_contiguous_loops` for each index of `point`. The
        index `3 + 2 * i`, with `i` below 5, gives a slice of 5 elements from 3 on, with
        a stride of 2. A dimension stays whole if it has no chain, or a loop of dynamic
        size.
        """
        shape, parts = shape_of(value.type), list[tuple[int, Static, int]]()
        for index, chain, size in zip(point, chains, shape, strict=True):
            sizes = [self._loops.sizes[loop] for loop in chain or ()]
            if chain is None or None in sizes:
                parts.append((0, size, 1))
            else:
                step = min((stride for _, stride in index.terms), default=1)
                parts.append((index.constant, prod(dimensions(sizes)), step))
        if parts == [(0, size, 1) for size in shape]:
            return value
        offsets, counts, steps = zip(*parts, strict=True)
        pairs = zip(counts, self._builder.sizes(value), strict=True)
        extent = [whole if count is None else count for count, whole in pairs]
        return self._builder.extract_slice(value, Slice(offsets, extent, steps))


def _index_in_slice(chain: Sequence[Symbol], loops: FusedLoops) -> Linear:
    """Returns the row-major index of nested loops in the slice that they cover."""
    index = Linear(0)
    for loop in chain:
        index = Linear(0, ((loop, 1),)).plus(index, loops.size(loop))
    return index


def _without_unit_axes(
    exprs: Sequence[AffineExpr], shape: Sequence[Static]
) -> list[tuple[AffineExpr, Static]]:
    return [pair for pair in zip(exprs, shape, strict=True) if pair[1] != 1]
