"""
Gives scratch memory to iterations that run at once, and so cannot share any.

    scf.forall (%i) in (4) { %t = memref.alloc() : memref<64xi8> }

becomes one allocation of 256 bytes before the loop, and a view at `64 * %i` in it.
"""

import math
from collections.abc import Iterator

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.dialects.scf import ForallOp
from xdsl_bufferize.ir.arenas import mark_arena, pass_on_mark
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import constant_of
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.manage.planning.placement import Allocation, Placement
from xdsl_bufferize.value_types.element_sizes import static_bytes
from xdsl_bufferize.value_types.shaped import byte_type, is_buffer
from xdsl_bufferize.value_types.slices import Index

_FEW_BYTES = 256
_SHARE_OF_PEAK = 0.08
"""Slices may add `_FEW_BYTES`, or this share of their function's peak if more."""
_SLICES = Reason("scratch memory, with a slice for each iteration of a parallel loop")


def constant_ranges(loop: Operation | None) -> list[range] | None:
    """Returns the range of each variable of a parallel loop, if all are constant."""
    if isinstance(loop, ForallOp):
        rows = loop.lower_bounds, loop.upper_bounds, loop.steps
    elif isinstance(loop, scf.ParallelOp):
        rows = loop.lowerBound, loop.upperBound, loop.step
    else:
        return None
    found: list[range] = []
    for bounds in zip(*rows, strict=True):
        lower, upper, step = (
            b if isinstance(b, int) else constant_of(b) for b in bounds
        )
        if lower is None or upper is None or step is None or step <= 0:
            return None
        found.append(range(lower, upper, step))
    return found


def worth_slicing(placement: Placement) -> Iterator[Allocation]:
    """
    Yields the allocations in `scf.forall` that are small even for all iterations.

    The loop needs constant bounds, and each buffer in the allocation must have a fixed
    size and be allowed in an arena. Slicing 64 bytes for 4 iterations adds 3 * 64
    bytes. All allocations of one loop share one budget for such added bytes.
    """
    budget = max(_FEW_BYTES, placement.peak * _SHARE_OF_PEAK)
    spent: dict[Operation, int] = {}
    for allocation in placement.allocations:
        loop = allocation.point.parent_op()
        if not isinstance(loop, ForallOp) or not all(
            member.packable and not member.extent.sizes for member in allocation.members
        ):
            continue
        if ranges := constant_ranges(loop):
            iterations = math.prod(
                max(0, -((r.start - r.stop) // r.step)) for r in ranges
            )
            cost = spent.get(loop, 0) + (iterations - 1) * allocation.held.size
            if iterations and cost <= budget:
                spent[loop] = cost
                yield allocation


def slice_scratch(op: Operation, alignment: int, rewriter: PatternRewriter) -> None:
    """Turns an allocation in a parallel loop into a slice of one before the loop."""
    loop, type_ = op.parent_op(), op.results[0].type
    assert loop is not None
    assert is_buffer(type_)
    size, ranges = static_bytes(type_), constant_ranges(loop)
    if size is None or ranges is None:
        return
    builder = FoldingBuilder(rewriter, InsertPoint.before(op), op.location)
    stride = size + -size % alignment
    shift: Index = 0
    for variable, values in zip(loop.regions[0].block.args, ranges, strict=False):
        passed = builder.add(variable, -values.start)
        iteration = builder.value(
            arith.DivUIOp(builder.index(passed), builder.index(values.step))
        )
        shift = builder.add(shift, builder.multiply(iteration, stride))
        stride *= len(values)
    outside = FoldingBuilder.before(loop, rewriter).because(_SLICES)
    aligned = IntegerAttr(max(alignment, 64), i64)
    whole = outside.insert(
        memref.AllocOp((), (), byte_type(stride, type_.memory_space), aligned)
    )
    mark_arena(whole)
    view = memref.ViewOp.create(
        operands=[whole.memref, builder.index(shift)], result_types=[type_]
    )
    pass_on_mark(op, view)
    rewriter.replace(op, (), [builder.value(view)])
