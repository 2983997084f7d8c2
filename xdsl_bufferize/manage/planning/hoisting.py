"""Moves allocations out of branches and loops, as MLIR's hoisting passes do."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.memrefs.buffer_flow import ControlFlow
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.slots import BRANCHES
from xdsl_bufferize.manage.planning.guards import GuardedMove, hoist_past_guards
from xdsl_bufferize.manage.planning.lifetimes import Lifetime, all_lifetimes
from xdsl_bufferize.manage.planning.moving import hoist


class HoistOutOfBranches(ModulePattern):
    """
    Moves each allocation that leaves a branch to before it, for `buffer-hoisting`.
    """

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for lifetimes in all_lifetimes(module):
            points = {
                buffer: _dominating_point(lifetimes.flow, buffer)
                for buffer in lifetimes.buffers
                if not (buffer.by_hand or buffer.op.symbol_operands)
            }
            moves = {
                b: GuardedMove(lifetimes, b, p)
                for b, p in points.items()
                if p is not b.op
            }
            for buffer, move in moves.items():
                if buffer.is_small:
                    hoist(lifetimes, buffer, points[buffer], rewriter)
                elif move.is_known_ahead:
                    move.apply(rewriter)


def _dominating_point(flow: ControlFlow, buffer: Lifetime) -> Operation:
    """
    Finds the op before which the allocation dominates all uses of its aliases.

    The search stops at a loop, and where the sizes are not known yet.
    """
    point: Operation = buffer.op
    while (block := point.parent) is not None and (region := block.parent) is not None:
        if flow.encloses(block, buffer.last) or block in flow.cycles:
            break
        if block is not region.first_block:
            above = flow.ops[flow.blocks[region][0]][-1]
        elif flow.encloses(region, buffer.last):
            break
        else:
            above = region.parent
            if above is None or above.name not in BRANCHES:
                break
        if buffer.known_at >= flow.start[above]:
            break
        point = above
    return point


class HoistOutOfLoops(ModulePattern):
    """Moves allocations out of serial loops, for `buffer-loop-hoisting`."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        is_guarded = False
        for lifetimes in all_lifetimes(module, stack=True):
            is_guarded |= any(map(lifetimes.beyond_guards, lifetimes.buffers))
            points = {b: lifetimes.hoist_point(b) for b in lifetimes.buffers}
            for buffer, point in points.items():
                if point is not buffer.site:
                    hoist(lifetimes, buffer, point, rewriter)
        if is_guarded:
            for lifetimes in all_lifetimes(module):
                hoist_past_guards(lifetimes, rewriter)
