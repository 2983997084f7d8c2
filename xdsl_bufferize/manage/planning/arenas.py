"""
Carries out a placement, by sharing allocations and building arenas.

    %a = memref.alloc() : memref<16xf32>
    %b = memref.alloc() : memref<8xi64>

becomes, if `%a` is dead before `%b` is first used,

    %arena = memref.alloc() : memref<64xi8>
    %a = memref.view %arena[%c0][] : memref<64xi8> to memref<16xf32>
    %b = memref.view %arena[%c0][] : memref<64xi8> to memref<8xi64>
"""

from collections.abc import Mapping, Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.ir.arenas import mark_arena, pass_on_mark
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.tiled_loops import is_tiled_loop
from xdsl_bufferize.manage.loop_results import forward_buffer_results
from xdsl_bufferize.manage.planning.guards import (
    hoist_open_sizes_past_guards,
    hoist_past_guards,
)
from xdsl_bufferize.manage.planning.lifetimes import Lifetimes, all_lifetimes
from xdsl_bufferize.manage.planning.moving import hoist, move_before
from xdsl_bufferize.manage.planning.open_arenas import OpenLayout
from xdsl_bufferize.manage.planning.parallel import slice_scratch, worth_slicing
from xdsl_bufferize.manage.planning.placement import Allocation, Placement, place_module
from xdsl_bufferize.manage.workspaces import reserve_workspaces
from xdsl_bufferize.value_types.shaped import byte_type
from xdsl_bufferize.value_types.slices import Index

_ROUNDS = 3
"""Scratch memory is taken out of at most this many nested parallel loops."""


def plan_memory(
    module: ModuleOp, arena: bool, limits: Mapping[str, int], rewriter: PatternRewriter
) -> None:
    """
    Runs all of `plan-memory` on a module. `limits` has the bytes of each space.

    A *guard* is a block that may not run, such as a branch or the body of a loop that
    may be empty. Placing never moves a large buffer out of one. If that keeps a buffer
    in a loop, it is hoisted in a way that takes memory only if the guard runs, and all
    buffers are placed again. A size is *open* if it is known only at run time.
    """
    if limits:
        reserve_workspaces(module, rewriter)
    forward_buffer_results(module, rewriter)
    # Buffers of open size leave their loops first, so that one arena can hold them all.
    if any(map(_is_open_and_nested, all_ops(module))):
        for lifetimes in all_lifetimes(module):
            hoist_open_sizes_past_guards(lifetimes, rewriter)
    if _place_all(module, arena, limits, rewriter):
        for lifetimes in all_lifetimes(module):
            hoist_past_guards(lifetimes, rewriter)
        _place_all(module, arena, limits, rewriter)


def _is_open_and_nested(op: Operation) -> bool:
    """Whether the op allocates a dynamic size inside a region that may guard it."""
    if type(op) is not memref.AllocOp or not op.operands:
        return False
    around = op.parent_op()
    return not isinstance(around, FuncOp) and not is_tiled_loop(around)


def _place_all(
    module: ModuleOp, arena: bool, limits: Mapping[str, int], rewriter: PatternRewriter
) -> bool:
    """Places all buffers, and returns whether a guard keeps one of them in a loop."""
    is_held_back = False
    # Slices are allocated outside their loop, so each round frees one level.
    for _ in range(_ROUNDS):
        sliceable: dict[Operation, int] = {}
        for lifetimes, placement in place_module(module, arena, limits).values():
            is_held_back |= any(map(lifetimes.beyond_guards, lifetimes.buffers))
            sliceable |= _place(lifetimes, placement, rewriter)
        if not sliceable:
            break
        for op, alignment in sliceable.items():
            slice_scratch(op, alignment, rewriter)
    return is_held_back


def _place(
    lifetimes: Lifetimes, placement: Placement, rewriter: PatternRewriter
) -> dict[Operation, int]:
    """
    Rewrites one function's allocations.

    Returns the new allocations that are worth slicing among the iterations of a
    parallel loop, with their alignments.
    """
    unused = [b.op for b in lifetimes.buffers if b.op.memref.first_use is None]
    small = set(worth_slicing(placement))
    sliceable: dict[Operation, int] = {}
    # The placement names its positions by allocations, so none is erased until all are
    # placed.
    replaced: dict[Operation, SSAValue] = {}
    for allocation in placement.allocations:
        if allocation.offsets is None:
            made = _share(allocation, lifetimes, replaced, rewriter)
        else:
            made = _build_arena(allocation, lifetimes, replaced, rewriter)
        if allocation in small:
            sliceable[made] = max(
                member.live.alignment for member in allocation.members
            )
    for old, new in replaced.items():
        rewriter.replace(old, (), [new])
    for old in unused:
        rewriter.erase(old)
    return sliceable


def _share(
    allocation: Allocation,
    lifetimes: Lifetimes,
    replaced: dict[Operation, SSAValue],
    rewriter: PatternRewriter,
) -> Operation:
    """
    Lets the first member's allocation serve all members, and returns it. The others are
    entered in `replaced`, for the caller to replace.
    """
    first, *others = (member.buffer for member in allocation.members)
    if lifetimes.flow.start[allocation.point] < lifetimes.flow.start[first.op]:
        hoist(lifetimes, first, allocation.point, rewriter)
    else:
        move_before(first.op, allocation.point, rewriter)
    replaced.update((other.op, first.op.memref) for other in others)
    return first.op


def _build_arena(
    allocation: Allocation,
    lifetimes: Lifetimes,
    replaced: dict[Operation, SSAValue],
    rewriter: PatternRewriter,
) -> Operation:
    """Allocates an arena and a view for each member, and returns the arena's op."""
    reason = Reason(
        f"an arena: one block that holds {len(allocation.members)} temporary "
        "buffers, which share space when they are not live at the same time"
    )
    builder = FoldingBuilder.before(allocation.point, rewriter).because(reason)
    space = allocation.members[0].buffer.op.memref.type.memory_space
    assert allocation.offsets is not None
    offsets: Sequence[Index] = allocation.offsets
    size, alignment = allocation.held.size, allocation.held.alignment
    if allocation.neighbours is not None:
        position = lifetimes.flow.start[allocation.point]
        layout = OpenLayout(FormBuilder(lifetimes.sizes, builder, position), alignment)
        extents = [member.extent for member in allocation.members]
        offsets, size = layout.build(extents, allocation.neighbours, allocation.offsets)
    type_ = byte_type(size if isinstance(size, int) else DYNAMIC_INDEX, space)
    dynamic = () if isinstance(size, int) else (size,)
    arena = builder.insert(
        memref.AllocOp(dynamic, (), type_, IntegerAttr(alignment, i64))
    )
    arena.memref.name_hint = "arena"
    mark_arena(arena)
    for member, offset in zip(allocation.members, offsets, strict=True):
        op, site = member.buffer.op, member.buffer.site
        builder = FoldingBuilder(rewriter, InsertPoint.before(site), op.location)
        shift = builder.index(offset)
        view = memref.ViewOp(arena, shift, op.dynamic_sizes, op.memref.type)
        pass_on_mark(op, view)
        replaced[op] = builder.insert(view).result
    return arena
