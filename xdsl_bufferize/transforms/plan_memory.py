from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, i8, i64
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.emitter import Emitter
from xdsl_bufferize.memory.control import ControlFlow
from xdsl_bufferize.memory.lifetimes import Lifetimes
from xdsl_bufferize.memory.moving import hoist, move_before
from xdsl_bufferize.memory.parallel import slice_scratch, worth_slicing
from xdsl_bufferize.memory.placement import Placement, Slab, place_module
from xdsl_bufferize.memory.rotation import forward_buffer_results
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.reasons import Reason
from xdsl_bufferize.walking import ModulePattern

_ROUNDS = 3


@dataclass(frozen=True, kw_only=True)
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
        PlanMemory(self).apply(module)


class PlanMemory(ModulePattern):
    """All of `plan-memory`, as one pattern."""

    def __init__(self, options: PlanMemoryPass | None = None) -> None:
        self._options = options or PlanMemoryPass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        forward_buffer_results(module, rewriter)
        # Slices are allocated outside their loop, so each round frees one level.
        for _ in range(_ROUNDS):
            sliceable: dict[Operation, int] = {}
            for plan in place_module(module, self._options.arena).values():
                sliceable |= _place(*plan, rewriter)
            if not sliceable:
                break
            for op, alignment in sliceable.items():
                slice_scratch(op, alignment, rewriter)


def _place(
    lifetimes: Lifetimes, placement: Placement, rewriter: PatternRewriter
) -> dict[Operation, int]:
    """Gives the new allocations that are worth slicing, with their alignments."""
    unused = [b.op for b in lifetimes.buffers if b.op.memref.first_use is None]
    small = set(worth_slicing(placement))
    sliceable: dict[Operation, int] = {}
    # Allocations serve as landmarks, so none goes before everything is in place.
    replaced: dict[Operation, SSAValue] = {}
    for slab in placement.slabs:
        if slab.offsets is None:
            made = _share(slab, lifetimes.flow, replaced, rewriter)
        else:
            made = _build_arena(slab, slab.offsets, replaced, rewriter)
        if slab in small:
            sliceable[made] = max(tenant.live.alignment for tenant in slab.tenants)
    for old, new in replaced.items():
        rewriter.replace(old, (), [new])
    for old in unused:
        rewriter.erase(old)
    return sliceable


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
    emit = Emitter.before(slab.point, rewriter).because(reason)
    type_, alignment = MemRefType(i8, [slab.held.size]), slab.held.alignment
    arena = emit.insert(memref.AllocOp((), (), type_, IntegerAttr(alignment, i64)))
    arena.memref.name_hint = "arena"
    for tenant, offset in zip(slab.tenants, offsets, strict=True):
        op, site = tenant.buffer.op, tenant.buffer.site
        emit = Emitter(rewriter, InsertPoint.before(site), op.location)
        shift = emit.index(offset)
        view = memref.ViewOp(arena, shift, op.dynamic_sizes, op.memref.type)
        replaced[op] = emit.insert(view).result
    return arena
