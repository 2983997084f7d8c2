from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, i8, i64
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.memory.control import ControlFlow
from xdsl_bufferize.memory.emitter import Emitter
from xdsl_bufferize.memory.lifetimes import Lifetimes
from xdsl_bufferize.memory.moving import hoist, move_before
from xdsl_bufferize.memory.parallel import SliceScratch, worth_slicing
from xdsl_bufferize.memory.placement import Placement, Slab, place_module
from xdsl_bufferize.memory.rotation import ForwardBufferResults
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.reasons import Reason

_ROUNDS = 3


@dataclass
class PlaceBuffers(RewritePattern):
    """Replaces a function's allocations by those of its plan."""

    plans: dict[func.FuncOp, tuple[Lifetimes, Placement]]
    sliceable: dict[Operation, int] = field(default_factory=dict[Operation, int])
    """Collects the allocations for `SliceScratch`, with their alignments."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        if op not in self.plans:
            return
        lifetimes, placement = self.plans.pop(op)
        unused = [b.op for b in lifetimes.buffers if b.op.memref.first_use is None]
        # Allocations serve as landmarks, so none goes before everything is in place.
        replaced: dict[Operation, SSAValue] = {}
        small = set(worth_slicing(placement))
        for slab in placement.slabs:
            if slab.offsets is None:
                made = _share(slab, lifetimes.flow, replaced, rewriter)
            else:
                made = _build_arena(slab, slab.offsets, replaced, rewriter)
            if slab in small:
                self.sliceable[made] = max(t.live.alignment for t in slab.tenants)
        for old, new in replaced.items():
            rewriter.replace(old, (), [new])
        for old in unused:
            rewriter.erase(old)


def _share(
    slab: Slab,
    flow: ControlFlow,
    replaced: dict[Operation, SSAValue],
    rewriter: PatternRewriter,
) -> Operation:
    first, *others = (tenant.buffer for tenant in slab.tenants)
    if flow.start[slab.point] < flow.start[first.op]:
        hoist(first, slab.point, rewriter)
    else:
        move_before(first.op, slab.point, rewriter)
    replaced.update((other.op, first.op.memref) for other in others)
    return first.op


def _build_arena(
    slab: Slab,
    offsets: list[int],
    replaced: dict[Operation, SSAValue],
    rewriter: PatternRewriter,
) -> Operation:
    reason = Reason(
        f"an arena: one block that holds {len(offsets)} temporary buffers, which share "
        "space when they are not live at the same time"
    )
    emit = Emitter(
        rewriter, InsertPoint.before(slab.point), reason.at(slab.point.location)
    )
    type, alignment = MemRefType(i8, [slab.held.size]), slab.held.alignment
    arena = emit.add(memref.AllocOp((), (), type, IntegerAttr(alignment, i64)))
    arena.memref.name_hint = "arena"
    for tenant, offset in zip(slab.tenants, offsets, strict=True):
        op, site = tenant.buffer.op, tenant.buffer.site
        emit = Emitter(rewriter, InsertPoint.before(site), op.location)
        shift = emit.index(offset)
        view = memref.ViewOp(arena, shift, op.dynamic_sizes, op.memref.type)
        replaced[op] = emit.add(view).result
    return arena


@dataclass(frozen=True)
class PlanMemoryPass(CheckedPass):
    """
    Makes few allocations serve many buffers. Run it before deallocation.

    It hoists allocations out of loops, hands a dead buffer to the next one of the
    same type and sizes, and packs static buffers that do not escape into an arena,
    by live range. An arena is split where holding it would raise the peak. Trips
    of `scf.forall` get a slice each if that costs little. Buffers that the program
    frees by hand stay as they are.

    `arena=false` keeps every allocation typed, for back ends that place buffers.
    """

    name = "plan-memory"

    arena: bool = True

    def run(self, ctx: Context, module: ModuleOp) -> None:
        PatternRewriteWalker(
            ForwardBufferResults(), walk_regions_first=True, apply_recursively=False
        ).rewrite_module(module)
        # Slices are allocated outside their loop, so each round frees one level.
        for _ in range(_ROUNDS):
            place = PlaceBuffers(place_module(module, self.arena))
            PatternRewriteWalker(place, apply_recursively=False).rewrite_module(module)
            if not place.sliceable:
                break
            cut = SliceScratch(place.sliceable)
            PatternRewriteWalker(cut, apply_recursively=False).rewrite_module(module)
