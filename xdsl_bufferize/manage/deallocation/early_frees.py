"""Moves each free up to the last use of its buffer."""

from collections.abc import Iterator

from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.manage.planning.lifetimes import Lifetimes, all_lifetimes


class FreeEarlier(ModulePattern):
    """Applies `optimize-allocation-liveness` to a module."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for lifetimes in all_lifetimes(module):
            for free, last_user in list(_late_frees(lifetimes)):
                free.detach()
                rewriter.insert(free, InsertPoint.after(last_user))


def _late_frees(lifetimes: Lifetimes) -> Iterator[tuple[Operation, Operation]]:
    """Yields each free that could move up, with the op that it could follow."""
    for buffer in lifetimes.buffers:
        block = buffer.op.parent
        if block is None or not buffer.traceable:
            continue
        for free in (use.operation for use in buffer.op.memref.uses):
            if (
                isinstance(free, memref.DeallocOp)
                and free.parent is block
                and buffer.last < lifetimes.flow.start[free]
            ):
                yield free, lifetimes.op_at(block, buffer.last)
