"""Scratch memory for trips that run at once, and so cannot share any."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, i8, i64
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.dialects.scf import ForallOp
from xdsl_bufferize.memory.emitter import Emitter
from xdsl_bufferize.memory.placement import Placement, Slab
from xdsl_bufferize.memory.sizes import static_bytes
from xdsl_bufferize.queries import constant_of
from xdsl_bufferize.reasons import Reason

_FEW_BYTES = 256
_SHARE_OF_PEAK = 0.08
"""Slices may add a few bytes, or this much of their function's peak."""
_SLICES = Reason("scratch memory, with a slice for each trip of a parallel loop")


def _ranges(loop: ForallOp) -> list[range] | None:
    found: list[range] = []
    for bounds in zip(loop.lower_bounds, loop.upper_bounds, loop.steps, strict=True):
        lower, upper, step = (
            b if isinstance(b, int) else constant_of(b) for b in bounds
        )
        if lower is None or upper is None or step is None or step <= 0:
            return None
        found.append(range(lower, upper, step))
    return found


def worth_slicing(placement: Placement) -> Iterator[Slab]:
    """The allocations in `scf.forall` bodies that are small even for all trips."""
    budget = max(_FEW_BYTES, placement.peak * _SHARE_OF_PEAK)
    spent: dict[Operation, int] = {}
    for slab in placement.slabs:
        loop = slab.point.parent_op()
        if not isinstance(loop, ForallOp) or not all(t.packable for t in slab.tenants):
            continue
        if ranges := _ranges(loop):
            trips = math.prod(max(0, -((r.start - r.stop) // r.step)) for r in ranges)
            cost = spent.get(loop, 0) + (trips - 1) * slab.held.size
            if trips and cost <= budget:
                spent[loop] = cost
                yield slab


@dataclass
class SliceScratch(RewritePattern):
    """Turns each given allocation in an `scf.forall` into a slice of one before it."""

    alignments: dict[Operation, int]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        alignment, loop = self.alignments.pop(op, None), op.parent_op()
        if alignment is None or not isinstance(loop, ForallOp):
            return
        type = op.results[0].type
        size, ranges = static_bytes(type), _ranges(loop)
        if size is None or ranges is None:
            return
        emit = Emitter.before(op, rewriter)
        stride = size + -size % alignment
        shift: SSAValue = emit.index(0)
        for variable, values in zip(loop.induction_variables, ranges, strict=True):
            passed = emit.add(arith.SubiOp(variable, emit.index(values.start)))
            trip = emit.add(arith.DivUIOp(passed, emit.index(values.step)))
            step = emit.add(arith.MuliOp(trip, emit.index(stride)))
            shift = emit.add(arith.AddiOp(shift, step)).result
            stride *= len(values)
        outside = Emitter.before(loop, rewriter).located(_SLICES.at(loop.location))
        aligned = IntegerAttr(max(alignment, 64), i64)
        whole = outside.add(memref.AllocOp((), (), MemRefType(i8, [stride]), aligned))
        view = memref.ViewOp.create(operands=[whole.memref, shift], result_types=[type])
        rewriter.replace(op, (), emit.add(view).results)
