"""
The operands of a fused op. An index with an offset, a stride or several loops becomes a
slice or a reshape where it can, so that the maps stay plain and can be in place.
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
from xdsl_bufferize.prepare.fusion.loops import LoopNest, Point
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
    value: SSAValue
    indices: tuple[AffineExpr, ...]


def _groups(coarse: Sequence[int], fine: Sequence[int]) -> list[list[int]] | None:
    """The dimensions of `fine` that make up each one of `coarse`, if there are such."""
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


def regrouped(emit: TensorBuilder, value: SSAValue, shape: Sequence[int]) -> SSAValue:
    """The tensor with dimensions split or joined, and ones of size 1 come or gone."""
    old = dimensions(shape_of(value.type))
    if old == list(shape):
        return value
    grows = len(old) < len(shape)
    groups = _groups(old, shape) if grows else _groups(shape, old)
    if groups is None:
        return regrouped(
            emit, regrouped(emit, value, [n for n in old if n != 1]), shape
        )
    listed = (ArrayAttr(IntegerAttr(i, i64) for i in group) for group in groups)
    properties: dict[str, Attribute] = {"reassociation": ArrayAttr(listed)}
    if grows:
        properties["static_output_shape"] = int_array(shape)
    kind = tensor.ExpandShapeOp if grows else tensor.CollapseShapeOp
    type_ = TensorType(element_of(value.type), shape)
    return emit.value(
        kind.create(operands=[value], result_types=[type_], properties=properties)
    )


class OperandBuilder:
    """Inserts the views before the fused op, whose loops are `order`."""

    def __init__(
        self, emit: TensorBuilder, loops: LoopNest, order: Sequence[Symbol]
    ) -> None:
        self._emit, self._loops = emit, loops
        self.numbers = {loop: number for number, loop in enumerate(order)}

    def expression(self, index: Linear) -> AffineExpr:
        expr: AffineExpr = AffineConstantExpr(0)
        for loop, stride in index.terms:
            expr = AffineDimExpr(self.numbers[loop]) * stride + expr
        return expr + index.constant

    def output(self, value: SSAValue, indices: Sequence[AffineExpr]) -> Mapped:
        """A destination, with the indices that the op had for it before."""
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
            value = self._emit.empty(type_, dimensions(shape))
        return Mapped(regrouped(self._emit, value, dimensions(shape)), tuple(exprs))

    def input(self, value: SSAValue, point: Point, output: Mapped) -> Mapped:
        runs = list(map(self._run, point))
        value = self._sliced(value, point, runs)
        exprs, shape = list[AffineExpr](), list[Static]()
        for index, run, size in zip(point, runs, shape_of(value.type), strict=True):
            if run and (len(run) == 1 or is_static(value.type)):
                exprs += (AffineDimExpr(self.numbers[loop]) for loop in run)
                shape += (self._loops.sizes[loop] for loop in run)
            else:
                exprs.append(
                    self.expression(index if run is None else _packed(run, self._loops))
                )
                shape.append(size)
        wanted = shape_of(output.value.type)
        if _long(exprs, shape) == _long(output.indices, wanted):
            is_alike = element_of(value.type) == element_of(output.value.type)
            if tuple(shape) == wanted or (is_alike and None not in wanted):
                exprs, shape = list(output.indices), list(wanted)
        return Mapped(regrouped(self._emit, value, dimensions(shape)), tuple(exprs))

    def _run(self, index: Linear) -> list[Symbol] | None:
        """The loops of an index, outermost first, if it takes even steps upward."""
        terms = sorted(index.terms, key=lambda term: -term[1])
        if terms and terms[-1][1] < 0:
            return None
        for (_, outer), (loop, inner) in pairwise(terms):
            if outer != inner * self._loops.size(loop):
                return None
        return [loop for loop, _ in terms]

    def _sliced(
        self, value: SSAValue, point: Point, runs: Sequence[list[Symbol] | None]
    ) -> SSAValue:
        shape, parts = shape_of(value.type), list[tuple[int, Static, int]]()
        for index, run, size in zip(point, runs, shape, strict=True):
            sizes = [self._loops.sizes[loop] for loop in run or ()]
            if run is None or None in sizes:
                parts.append((0, size, 1))
            else:
                step = min((stride for _, stride in index.terms), default=1)
                parts.append((index.constant, prod(dimensions(sizes)), step))
        if parts == [(0, size, 1) for size in shape]:
            return value
        offsets, counts, steps = zip(*parts, strict=True)
        pairs = zip(counts, self._emit.sizes(value), strict=True)
        extent = [whole if count is None else count for count, whole in pairs]
        return self._emit.extract_slice(value, Slice(offsets, extent, steps))


def _packed(run: Sequence[Symbol], loops: LoopNest) -> Linear:
    """The index of a run of loops in the slice that it covers."""
    index = Linear(0)
    for loop in run:
        index = Linear(0, ((loop, 1),)).plus(index, loops.size(loop))
    return index


def _long(
    exprs: Sequence[AffineExpr], shape: Sequence[Static]
) -> list[tuple[AffineExpr, Static]]:
    return [pair for pair in zip(exprs, shape, strict=True) if pair[1] != 1]
