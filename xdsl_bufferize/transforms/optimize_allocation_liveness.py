from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.memory.lifetimes import all_lifetimes
from xdsl_bufferize.passes import CheckedPass


@dataclass
class FreeEarlier(RewritePattern):
    """Moves each given deallocation to just after the op given with it."""

    last_users: dict[Operation, Operation]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if user := self.last_users.pop(op, None):
            op.detach()
            rewriter.insert(op, InsertPoint.after(user))


@dataclass(frozen=True)
class OptimizeAllocationLivenessPass(CheckedPass):
    """
    Moves each `memref.dealloc` up to the last use of its buffer or of any alias.

    It applies to a buffer that is allocated and freed in the same block.
    """

    name = "optimize-allocation-liveness"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        move = FreeEarlier({})
        for lifetimes in all_lifetimes(module):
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
                        move.last_users[free] = lifetimes.op_at(block, buffer.last)
        PatternRewriteWalker(move, apply_recursively=False).rewrite_module(module)
