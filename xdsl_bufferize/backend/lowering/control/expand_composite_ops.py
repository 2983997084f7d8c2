"""Rewrites rare affine, arith, memref and vector ops in terms of common ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import inf, nan, prod

from xdsl.context import Context
from xdsl.dialects import affine, arith, math, memref, scf, vector
from xdsl.dialects.builtin import (
    ArrayAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    VectorType,
    f32,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder, width_of
from xdsl_bufferize.compat.affine import bound_groups, reduction_kinds
from xdsl_bufferize.dialects import affine as more_affine
from xdsl_bufferize.dialects import arith as more_arith
from xdsl_bufferize.dialects import memref as more_memref
from xdsl_bufferize.dialects import vector as more_vector
from xdsl_bufferize.dialects.syntax import int_array
from xdsl_bufferize.dialects.util import OptimizationBarrierOp
from xdsl_bufferize.dialects.vector import lanes
from xdsl_bufferize.dialects.verifying import dimensions_of, scalar_of
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.value_types.slices import Index

Results = Sequence[SSAValue]

_ARITH = {op.name: op for op in arith.Arith.operations}
_IDENTITIES = {
    **{"mulf": 1, "muli": 1, "andi": -1, "minu": -1},
    **{"maximumf": -inf, "minimumf": inf, "maxnumf": nan, "minnumf": nan},
}
"""The neutral element of each kind of reduction for which that is not zero."""


def _create(
    builder: ScalarBuilder,
    kind: type[Operation],
    operands: Results,
    type_: Attribute,
    **properties: Attribute,
) -> SSAValue:
    """Insert an op of this kind that has one result, and return that result."""
    return builder.value(
        kind.create(operands=operands, result_types=[type_], properties=properties)
    )


def _combined(
    builder: ScalarBuilder, kind: int, old: SSAValue, new: SSAValue
) -> SSAValue:
    """Combine two values, as the `memref.atomic_rmw` kind with this number does."""
    name = more_memref.combining_op(kind)
    return new if name is None else builder.apply(_ARITH[name], old, new)


def updated(
    builder: ScalarBuilder,
    op: memref.AtomicRMWOp | more_memref.GenericAtomicRMWOp,
    old: SSAValue,
) -> SSAValue:
    """
    Compute the value that an atomic update stores, given the one that it read. The ops
    of its body, if it has one, are moved out of it.
    """
    if isinstance(op, memref.AtomicRMWOp):
        return _combined(builder, op.kind.value.data, old, op.value)
    return builder.inline(op.body.block, [old])[0]


def _identity(builder: ScalarBuilder, kind: int, type_: Attribute) -> SSAValue:
    """Return the neutral element of the `memref.atomic_rmw` kind with this number."""
    name = more_memref.ATOMIC_KINDS[kind]
    if name not in ("mins", "maxs"):
        return builder.constant(_IDENTITIES.get(name, 0), type_)
    greatest = builder.apply(arith.ShRUIOp, builder.constant(-1, type_), 1)
    return greatest if name == "mins" else builder.apply(arith.XOrIOp, greatest, -1)


def _parallel(builder: ScalarBuilder, op: affine.ParallelOp) -> Results:
    """Turn `affine.parallel` into `scf.parallel`, or into plain loops if it reduces."""
    (lower_maps, lower_operands), (upper_maps, upper_operands) = bound_groups(op)
    starts = [
        builder.extreme(arith.MaxSIOp, builder.evaluate_map(map_, lower_operands))
        for map_ in lower_maps
    ]
    ends = [
        builder.extreme(arith.MinSIOp, builder.evaluate_map(map_, upper_operands))
        for map_ in upper_maps
    ]
    steps, kinds = [builder.index(s.value.data) for s in op.steps], reduction_kinds(op)
    if steps and not kinds:
        body = op.detach_region(op.body)
        body.block.erase_op(terminator(body.block))
        body.block.add_op(scf.ReduceOp())
        return builder.insert(scf.ParallelOp(starts, ends, steps, body)).results

    def iteration(point: list[Index], totals: Results) -> Results:
        terms = zip(kinds, totals, builder.inline(op.body.block, point), strict=True)
        return [_combined(builder, *each) for each in terms]

    initial = [
        _identity(builder, *each) for each in zip(kinds, op.result_types, strict=True)
    ]
    return builder.carrying_loops(
        list(zip(starts, ends, steps, strict=True)), initial, iteration
    )


def _delinearize(builder: ScalarBuilder, op: more_affine.DelinearizeIndexOp) -> Results:
    """Split an index into digits, innermost first: 7 in the basis (2, 3) is (2, 1)."""
    rest, digits = op.linear_index, list[SSAValue]()
    for size in op.basis[::-1][: len(op.multi_index) - 1]:
        quotient = builder.rounded_quotient(rest, size, up=False)
        digits.insert(
            0, builder.index(builder.subtract(rest, builder.multiply(quotient, size)))
        )
        rest = quotient
    return [rest, *digits]


def _with_element(type_: Attribute, element: Attribute) -> Attribute:
    """
    Return the scalar or vector type that has this shape, but another element type.
    """
    if isa(type_, VectorType):
        return VectorType(element, type_.shape, type_.scalable_dims)
    return element


def _splat(builder: ScalarBuilder, number: float, type_: Attribute) -> SSAValue:
    """Return a scalar constant, or a vector that has it in every lane."""
    scalar = builder.constant(number, scalar_of(type_))
    is_scalar = scalar.type == type_
    return (
        scalar if is_scalar else _create(builder, vector.BroadcastOp, [scalar], type_)
    )


def _compare_floats(
    builder: ScalarBuilder, a: SSAValue, relation: str, b: SSAValue
) -> SSAValue:
    return builder.value(arith.CmpfOp(a, b, relation))


def _flushed(builder: ScalarBuilder, x: SSAValue) -> SSAValue:
    """
    Replace a subnormal float by a zero of its sign.

    A subnormal has no exponent bit set. Infinity has exactly those bits set, so it
    serves as the mask.
    """
    integer = _with_element(x.type, IntegerType(width_of(scalar_of(x.type))))
    bits, exponent = (
        _create(builder, arith.BitcastOp, [each], integer)
        for each in (x, _splat(builder, inf, x.type))
    )
    masked = builder.apply(arith.AndIOp, bits, exponent)
    is_tiny = builder.compare_values("eq", masked, _splat(builder, 0, integer))
    zero = builder.value(math.CopySignOp(_splat(builder, 0, x.type), x))
    return builder.select(is_tiny, zero, x)


def _reshaped(builder: ScalarBuilder, value: SSAValue, *shape: int) -> SSAValue:
    type_ = VectorType(scalar_of(value.type), shape)
    return _create(builder, more_vector.ShapeCastOp, [value], type_)


def _picked(
    builder: ScalarBuilder, sources: Results, picks: Sequence[int], type_: Attribute
) -> SSAValue:
    """
    Build a vector from these lanes of two others. The lanes are numbered in row-major
    order, through the first source and on into the second.
    """
    flat = [
        _reshaped(builder, each, prod(dimensions_of(each.type))) for each in sources
    ]
    line = VectorType(scalar_of(type_), [len(picks)])
    picked = _create(builder, vector.ShuffleOp, flat, line, mask=int_array(picks))
    return _create(builder, more_vector.ShapeCastOp, [picked], type_)


def _i64_array(*values: int) -> Attribute:
    return ArrayAttr(IntegerAttr(value, i64) for value in values)


def _extract_slice(
    builder: ScalarBuilder, whole: SSAValue, at: Sequence[int], type_: Attribute
):
    """Return the part of a vector that starts at `at`, and has this type."""
    return _create(
        builder,
        more_vector.ExtractStridedSliceOp,
        [whole],
        type_,
        offsets=_i64_array(*at),
        sizes=_i64_array(*dimensions_of(type_)),
        strides=_i64_array(*[1] * len(at)),
    )


def _insert_slice(
    builder: ScalarBuilder, whole: SSAValue, at: Sequence[int], part: SSAValue
):
    """Return the vector `whole`, with `part` put in from `at` on."""
    return _create(
        builder,
        more_vector.InsertStridedSliceOp,
        [part, whole],
        whole.type,
        offsets=_i64_array(*at),
        strides=_i64_array(*[1] * len(at)),
    )


def _scanned(
    builder: ScalarBuilder,
    kind: vector.CombiningKindAttr,
    source: SSAValue,
    dim: int,
    initial: SSAValue | None,
) -> tuple[SSAValue, SSAValue]:
    """
    Return a vector's running totals along one dimension, and the last of them.

    The sums of [1, 2, 3] are [1, 3, 6]. With an `initial` value of 10 the scan is
    exclusive, and they are [10, 11, 13]. The totals have three dimensions: all that lie
    outside `dim`, `dim` itself, and all that lie inside.
    """
    shape = dimensions_of(source.type)
    outer, inner = prod(shape[:dim]), prod(shape[dim + 1 :])
    totals = source = _reshaped(builder, source, outer, shape[dim], inner)
    layer = VectorType(scalar_of(source.type), [outer, 1, inner])
    total = _reshaped(
        builder,
        initial or _extract_slice(builder, source, (0, 0, 0), layer),
        outer,
        inner,
    )
    for i in range(shape[dim]):
        if i:
            position = i if initial is None else i - 1
            term = _extract_slice(builder, source, (0, position, 0), layer)
            total = builder.value(
                more_vector.MultiDimReductionOp(kind, term, total, [1])
            )
        totals = _insert_slice(
            builder, totals, (0, i, 0), _reshaped(builder, total, outer, 1, inner)
        )
    return totals, total


def _packed_offsets(builder: ScalarBuilder, mask: SSAValue) -> SSAValue:
    """Count the set lanes before each lane: [1, 0, 1, 1] gives [0, 1, 1, 2]."""
    counts = _create(builder, arith.ExtUIOp, [mask], _with_element(mask.type, i32))
    flat = _reshaped(builder, counts, prod(dimensions_of(mask.type)))
    add = vector.CombiningKindAttr(vector.CombiningKindFlag.ADD)
    offsets, _ = _scanned(
        builder, add, flat, 0, _splat(builder, 0, VectorType(i32, [1]))
    )
    return _create(builder, more_vector.ShapeCastOp, [offsets], counts.type)


def _expand_vector_op(builder: ScalarBuilder, op: Operation) -> Results | None:
    """Emit a composite vector op and return its results, or None for other ops."""
    match op:
        case lanes.InterleaveOp():
            count = prod(dimensions_of(op.lhs.type))
            picks = [lane + side for lane in range(count) for side in (0, count)]
            return [_picked(builder, op.operands, picks, op.result.type)]
        case lanes.DeinterleaveOp():
            every = range(prod(dimensions_of(op.source.type)))
            return [
                _picked(builder, [op.source] * 2, every[first::2], op.even.type)
                for first in (0, 1)
            ]
        case lanes.ToElementsOp():
            points = product(*map(range, dimensions_of(op.source.type)))
            element = scalar_of(op.source.type)
            return [
                builder.value(vector.ExtractOp(op.source, p, element)) for p in points
            ]
        case lanes.ScanOp():
            initial = None if op.inclusive.value.data else op.initial_value
            both = _scanned(
                builder, op.kind, op.source, op.reduction_dim.value.data, initial
            )
            return [
                _create(builder, more_vector.ShapeCastOp, [value], type_)
                for value, type_ in zip(both, op.result_types, strict=True)
            ]
        case lanes.PackedAccess():
            offsets = _packed_offsets(builder, op.mask)
            kind = more_vector.GatherOp if op.results else more_vector.ScatterOp
            access = kind(op.base, op.indices, offsets, op.mask, op.lanes)
            return builder.insert(access).results
        case lanes.VscaleOp():
            return [builder.index(1)]
        case _:
            return None


def _expand_arith_op(builder: ScalarBuilder, op: Operation) -> Results | None:
    """Emit a composite arith or vector op and return its results, or else None."""
    match op:
        case more_arith.ConvertFOp():
            wide = _create(
                builder, arith.ExtFOp, [op.input], _with_element(op.input.type, f32)
            )
            return [
                _create(
                    builder, arith.TruncFOp, [wide], op.result.type, **op.properties
                )
            ]
        case more_arith.FlushDenormalsOp():
            return [_flushed(builder, op.operand)]
        case more_arith.MaximumNumFOp() | more_arith.MinimumNumFOp():
            is_max = isinstance(op, more_arith.MaximumNumFOp)
            a = builder.select(
                _compare_floats(builder, op.lhs, "uno", op.lhs), op.rhs, op.lhs
            )
            b = builder.select(
                _compare_floats(builder, op.rhs, "uno", op.rhs), a, op.rhs
            )
            return [
                builder.apply(arith.MaximumfOp if is_max else arith.MinimumfOp, a, b)
            ]
        case more_arith.SubUIExtendedOp():
            borrow = builder.compare_values("ult", op.lhs, op.rhs)
            return [builder.apply(arith.SubiOp, op.lhs, op.rhs), borrow]
        case _:
            return _expand_vector_op(builder, op)


def _expand(builder: ScalarBuilder, op: Operation) -> Results | None:
    """Emit any composite op and return its results, or None if the op is not one."""
    match op:
        case affine.ParallelOp():
            return _parallel(builder, op)
        case more_affine.DelinearizeIndexOp():
            return _delinearize(builder, op)
        case more_affine.LinearizeIndexOp():
            inner = op.basis[len(op.basis) - len(op.multi_index) + 1 :]
            strides = builder.row_major([1, *inner])
            return [builder.index(builder.dot(op.multi_index, strides, 0))]
        case affine.VectorLoadOp():
            at = map(builder.index, builder.evaluate_map(op.map.data, op.indices))
            return [_create(builder, vector.LoadOp, [op.memref, *at], op.result.type)]
        case affine.VectorStoreOp():
            at = map(builder.index, builder.evaluate_map(op.map.data, op.indices))
            return builder.insert(vector.StoreOp(op.value, op.memref, list(at))).results
        case memref.AtomicRMWOp() | more_memref.GenericAtomicRMWOp():
            # A plain load and store will do, since a target with threads has already
            # run `lower-atomics`.
            old = builder.load(op.memref, op.indices)
            builder.store(updated(builder, op, old), op.memref, op.indices)
            return [old]
        case more_memref.DistinctObjectsOp():
            return op.sources
        case OptimizationBarrierOp():
            return op.arguments
        case more_memref.Prefetch():
            return ()
        case _:
            return _expand_arith_op(builder, op)


class ExpandCompositeOps(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (results := _expand(ScalarBuilder.before(op, rewriter), op)) is not None:
            rewriter.replace(op, (), results)


@dataclass(frozen=True, kw_only=True)
class ExpandCompositeOpsPass(CheckedPass):
    """
    Spells out the ops that are made of simpler ones, on scalars and vectors alike, so
    that no later step needs to know them.

        %row, %column = affine.delinearize_index %i into (%n) : index, index

    becomes

        %row = %i floordiv %n
        %column = %i - %row * %n
    """

    name = "expand-composite-ops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, ExpandCompositeOps(), inner_first=True)
