"""
Lowers the vector ops that combine lanes to ops on rows.

Terms are combined in row-major order, unless their order cannot change the result or
fastmath allows another.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from xdsl.dialects import arith, math, vector
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.analysis.costs import has_flag
from xdsl_bufferize.backend.vectors.lane_reductions import combine
from xdsl_bufferize.backend.vectors.lanes import lanes_of
from xdsl_bufferize.backend.vectors.rows import Grid, Lane, Rows, grid_of
from xdsl_bufferize.dialects.vector import (
    ContractionOp,
    MultiDimReductionOp,
    OuterProductOp,
)
from xdsl_bufferize.dialects.verifying import scalar_of

_MAX_STEPS = 1024
"""An op that would take more steps on rows than this runs as loops instead."""


def _across(
    rows: Rows, kind: str, row: SSAValue, total: SSAValue | None, any_order: bool
) -> SSAValue:
    """
    Combine the lanes of one row, and `total` if there is one, into a scalar.

    If any order will do, the row is first folded in halves: [a, b, c, d] becomes [a +
    c, b + d].
    """
    while any_order and (count := lanes_of(row)[0]) % 2 == 0:
        low = rows.shuffle(row, row, range(count // 2))
        high = rows.shuffle(row, row, range(count // 2, count))
        row = combine(rows, kind, low, high)
    for lane in range(lanes_of(row)[0]):
        value = rows.scalar(Lane(row, lane))
        total = value if total is None else combine(rows, kind, total, value)
    assert total is not None
    return total


def _accumulate(
    rows: Rows,
    start: SSAValue,
    grids: Sequence[Grid],
    mask: Grid | None,
    step: Callable[..., SSAValue],
) -> list[SSAValue] | None:
    """
    Combine terms into the rows of `start`, by `total = step(total, *terms)`.

    Each grid has the reduced dimensions first, and then those of `start`. Returns the
    new rows, or None if that would take too many steps.
    """
    totals, lanes = list(rows.rows[start]), lanes_of(start)[-1]
    if grids[0].size > _MAX_STEPS * lanes:
        return None
    terms = [grid.reshape(-1, lanes) for grid in grids]
    for n, factors in enumerate(zip(*terms, strict=True)):
        old = totals[n % len(totals)]
        new = step(old, *map(rows.row, factors))
        if mask is not None:
            active = rows.row(mask.reshape(-1, lanes)[n])
            new = rows.builder.value(arith.SelectOp(active, new, old))
        totals[n % len(totals)] = new
    return totals


def _contract(
    rows: Rows, op: ContractionOp, mask: Grid | None
) -> list[SSAValue] | None:
    """Emit `vector.contract` on the rows of its accumulator, or return None."""
    dims: list[list[int]] = []
    sizes: dict[int, int] = {}
    for map_, operand in zip(op.indexing_maps, op.operands, strict=True):
        dims.append(
            [x.position for x in map_.data.results if isinstance(x, AffineDimExpr)]
        )
        if len(dims[-1]) != len(lanes_of(operand)):
            return None
        sizes.update(zip(dims[-1], lanes_of(operand), strict=True))
    if not dims[-1] or len(set(map(scalar_of, op.operand_types))) > 1:
        return None
    order = [*(dim for dim in sorted(sizes) if dim not in dims[-1]), *dims[-1]]
    if prod(shape := [sizes[dim] for dim in order]) > _MAX_STEPS * shape[-1]:
        return None
    # Spread both factors over all loops, so that equal positions are multiplied.
    point = dict(zip(order, np.indices(shape), strict=True))
    grids = [
        rows.grid(operand)[tuple(point[dim] for dim in own)]
        for operand, own in zip((op.lhs, op.rhs), dims, strict=False)
    ]

    def step(total: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
        return combine(rows, op.kind.data.value, total, combine(rows, "mul", a, b))

    mask = None if mask is None else mask.transpose(order)
    return _accumulate(rows, op.acc, grids, mask, step)


def _outer_product(
    rows: Rows, op: OuterProductOp, mask: Grid | None
) -> list[SSAValue] | None:
    """Emit `vector.outerproduct` on rows, or return None if it is too large."""
    left, right = rows.grid(op.lhs), rows.grid(op.rhs)
    grids = np.broadcast_arrays(left[:, None] if right.ndim else left, right)
    kind = op.kind.data.value
    if op.acc is None:
        pairs = zip(*map(rows.parts, grids), strict=True)
        return [combine(rows, "mul", a, b) for a, b in pairs]

    def step(total: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
        if kind != "add" or not isinstance(scalar_of(total.type), AnyFloat):
            return combine(rows, kind, total, combine(rows, "mul", a, b))
        made = math.FmaOp.create(operands=[a, b, total], result_types=[total.type])
        return rows.builder.value(made)

    return _accumulate(rows, op.acc, grids, mask, step)


def lower_row_reduction(
    rows: Rows, op: Operation, masked_by: SSAValue | None, fastmath: bool
) -> list[SSAValue] | None:
    """
    Emit an op that combines lanes, and return the parts of its result. Return None for
    other ops, and for those that have no form on rows.
    """
    mask = None if masked_by is None else rows.grid(masked_by)
    match op:
        case ContractionOp():
            return _contract(rows, op, mask)
        case OuterProductOp():
            return _outer_product(rows, op, mask)
        case vector.ReductionOp():
            reduced = [0]
        case MultiDimReductionOp():
            reduced = sorted(op.reduction_dims.get_values())
        case _:
            return None
    source, start = rows.grid(op.operands[0]), next(iter(op.operands[1:]), None)
    kind, kept = op.kind.data.value, [d for d in range(source.ndim) if d not in reduced]
    any_order = (
        kind not in ("add", "mul")
        or not isinstance(scalar_of(op.operands[0].type), AnyFloat)
        or has_flag(op, "reassoc")
        or (fastmath and kind == "add")
    )
    is_across = source.ndim - 1 in reduced and mask is None
    # Either whole rows are combined with each other, or the lanes within each row are.
    if start is not None and kept and not (is_across and any_order):
        order = [*reduced, *kept]
        mask = None if mask is None else mask.transpose(order)
        return _accumulate(
            rows,
            start,
            [source.transpose(order)],
            mask,
            lambda *x: combine(rows, kind, *x),
        )
    if not is_across:
        return None
    lanes = source.transpose([*kept, *reduced])
    totals = [None] if start is None else list(map(rows.scalar, rows.grid(start).flat))
    results: list[SSAValue] = []
    for total, own in zip(
        totals, lanes.reshape(len(totals), -1, lanes.shape[-1]), strict=True
    ):
        for row in rows.parts(own):
            total = _across(rows, kind, row, total, any_order)
        assert total is not None
        results.append(total)
    return rows.parts(grid_of(results, lanes_of(op.results[0])))
