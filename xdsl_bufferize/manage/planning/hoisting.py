"""Moving allocations out of branches and loops."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.buffer_flow import ControlFlow
from xdsl_bufferize.ir.slots import BRANCHES
from xdsl_bufferize.ir.walking import ModulePattern
from xdsl_bufferize.manage.planning.lifetimes import Lifetime, all_lifetimes
from xdsl_bufferize.manage.planning.moving import hoist


class HoistOutOfBranches(ModulePattern):
    """All of `buffer-hoisting`, as one pattern."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for lifetimes in all_lifetimes(module):
            points = {
                buffer: _dominating_point(lifetimes.flow, buffer)
                for buffer in lifetimes.buffers
                if not (buffer.by_hand or buffer.op.symbol_operands)
            }
            for buffer, point in points.items():
                if point is not buffer.op:
                    hoist(buffer, point, rewriter)


def _dominating_point(flow: ControlFlow, buffer: Lifetime) -> Operation:
    """The op before which the allocation is ahead of all its aliases, loops apart."""
    point: Operation = buffer.op
    known_at = max((term.known_at for term in buffer.sizes), default=0)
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
        if known_at >= flow.start[above]:
            break
        point = above
    return point


class HoistOutOfLoops(ModulePattern):
    """All of `buffer-loop-hoisting`, as one pattern."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for lifetimes in all_lifetimes(module, stack=True):
            points = {b: lifetimes.hoist_point(b) for b in lifetimes.buffers}
            for buffer, point in points.items():
                if point is not buffer.site:
                    hoist(buffer, point, rewriter)
