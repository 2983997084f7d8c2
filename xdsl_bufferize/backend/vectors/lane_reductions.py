"""Lowers the vector ops that combine lanes, taking the lanes in row-major order."""

from collections.abc import Callable, Sequence
from math import inf, nan

from xdsl.dialects import arith, math, vector
from xdsl.dialects.builtin import AnyFloat, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.vectors.lanes import Lanes, Point, lanes_of
from xdsl_bufferize.dialects.vector import (
    ContractionOp,
    MultiDimReductionOp,
    OuterProductOp,
)
from xdsl_bufferize.dialects.verifying import scalar_of

_ON_INTEGERS: dict[str, Callable[..., Operation]] = {
    "add": arith.AddiOp,
    "mul": arith.MuliOp,
    "and": arith.AndIOp,
    "or": arith.OrIOp,
    "xor": arith.XOrIOp,
    "minsi": arith.MinSIOp,
    "maxsi": arith.MaxSIOp,
    "minui": arith.MinUIOp,
    "maxui": arith.MaxUIOp,
    "minimumf": arith.MinimumfOp,
    "maximumf": arith.MaximumfOp,
    "minnumf": arith.MinnumfOp,
    "maxnumf": arith.MaxnumfOp,
}
_ON_FLOATS = {**_ON_INTEGERS, "add": arith.AddfOp, "mul": arith.MulfOp}
_NEUTRAL = {
    "mul": 1,
    "and": -1,
    "minui": -1,
    "minimumf": inf,
    "maximumf": -inf,
    "minnumf": nan,
    "maxnumf": nan,
}


def combine(lanes: Lanes, kind: str, a: SSAValue, b: SSAValue) -> SSAValue:
    """Combine two scalars or two rows by a kind of reduction, such as "add"."""
    table = _ON_FLOATS if isinstance(scalar_of(a.type), AnyFloat) else _ON_INTEGERS
    return lanes.builder.apply(table[kind], a, b)


def _accumulate(
    lanes: Lanes,
    kind: vector.CombiningKindAttr,
    start: SSAValue,
    sizes: Sequence[int],
    term: Callable[[Point], tuple[SSAValue, Point]],
) -> SSAValue:
    """
    Combine terms into a copy of `start`, in loops of these sizes.

    For each point of the loops, `term` returns a value and the lane that it goes into.
    """
    builder, total = lanes.builder, lanes.copy_to_slot(start)
    with builder.loops(sizes) as point, builder.when(lanes.active(point)):
        value, into = term(point)
        combined = combine(lanes, kind.data.value, builder.load(total, into), value)
        builder.store(combined, total, into)
    return lanes.from_slot(total, start.type)


def _neutral(builder: ScalarBuilder, kind: str, type_: Attribute) -> SSAValue:
    """Return the value of a reduction that has no active lane."""
    if kind not in ("minsi", "maxsi"):
        return builder.constant(_NEUTRAL.get(kind, 0), type_)
    # The greatest integer is computed, since the width of `index` is not known yet.
    greatest = builder.apply(arith.ShRUIOp, builder.constant(-1, type_), 1)
    return greatest if kind == "minsi" else builder.apply(arith.XOrIOp, greatest, -1)


def _reduce_without_start(lanes: Lanes, op: vector.ReductionOp) -> SSAValue:
    """Reduce a vector that has no accumulator, starting from its first active lane."""
    builder = lanes.builder

    def iteration(point: Point, carried: Sequence[SSAValue]) -> list[SSAValue]:
        (total, begun), value = carried, lanes.lane(op.vector, point)
        active = lanes.active(point)
        value = builder.select(
            begun, combine(lanes, op.kind.data.value, total, value), value
        )
        return [
            builder.select(active, value, total),
            builder.flag(builder.any([begun, active])),
        ]

    start = [
        _neutral(builder, op.kind.data.value, op.dest.type),
        builder.constant(0, i1),
    ]
    return builder.carrying_loops([(0, lanes_of(op.vector)[0], 1)], start, iteration)[0]


def _widened(lanes: Lanes, value: SSAValue, type_: Attribute) -> SSAValue:
    """Convert a factor of a contraction to the type of its accumulator."""
    if value.type == type_:
        return value
    if isinstance(type_, AnyFloat):
        kind = arith.ExtFOp if isinstance(value.type, AnyFloat) else arith.SIToFPOp
        return lanes.builder.value(kind(value, type_))
    return lanes.builder.resize(value, type_, signed=True)


def _contract(lanes: Lanes, op: ContractionOp) -> SSAValue:
    """Emit `vector.contract` as loops that combine `lhs * rhs` into the accumulator."""
    maps, type_ = [each.data for each in op.indexing_maps], scalar_of(op.acc.type)
    sizes = [1] * maps[0].num_dims
    for map_, operand in zip(maps, op.operands, strict=True):
        for expr, size in zip(map_.results, lanes_of(operand), strict=True):
            if isinstance(expr, AffineDimExpr):
                sizes[expr.position] = size

    def term(point: Point) -> tuple[SSAValue, Point]:
        left, right, into = (lanes.builder.evaluate_map(map_, point) for map_ in maps)
        a = _widened(lanes, lanes.lane(op.lhs, left), type_)
        b = _widened(lanes, lanes.lane(op.rhs, right), type_)
        return combine(lanes, "mul", a, b), into

    return _accumulate(lanes, op.kind, op.acc, sizes, term)


def _outer_product(lanes: Lanes, op: OuterProductOp) -> SSAValue:
    """Emit `vector.outerproduct`. A sum of floats uses fused multiply-adds."""
    builder, sizes = lanes.builder, lanes_of(op.result)

    def factors(point: Point) -> tuple[SSAValue, SSAValue]:
        return lanes.lane(op.lhs, point[:1]), lanes.lane(op.rhs, point[1:])

    def term(point: Point) -> tuple[SSAValue, Point]:
        return combine(lanes, "mul", *factors(point)), point

    if op.acc is None:
        return lanes.make(op.result.type, lambda point: term(point)[0])
    element = scalar_of(op.result.type)
    if op.kind.data.value != "add" or not isinstance(element, AnyFloat):
        return _accumulate(lanes, op.kind, op.acc, sizes, term)
    total = lanes.copy_to_slot(op.acc)
    with builder.loops(sizes) as point, builder.when(lanes.active(point)):
        operands = [*factors(point), builder.load(total, point)]
        fused = math.FmaOp.create(operands=operands, result_types=[element])
        builder.store(builder.value(fused), total, point)
    return total


def lower_reduction(lanes: Lanes, op: Operation) -> list[SSAValue] | None:
    """Emit an op that combines lanes and return its result, or None for other ops."""
    match op:
        case ContractionOp():
            return [_contract(lanes, op)]
        case OuterProductOp():
            return [_outer_product(lanes, op)]
        case vector.ReductionOp() if op.acc is None:
            return [_reduce_without_start(lanes, op)]
        case vector.ReductionOp():
            reduced = (0,)
        case MultiDimReductionOp():
            reduced = op.reduction_dims.get_values()
        case _:
            return None
    source, start = op.operands

    def term(point: Point) -> tuple[SSAValue, Point]:
        kept = [index for dim, index in enumerate(point) if dim not in reduced]
        return lanes.lane(source, point), kept

    return [_accumulate(lanes, op.kind, start, lanes_of(source), term)]
