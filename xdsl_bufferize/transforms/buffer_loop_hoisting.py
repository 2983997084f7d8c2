from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriteWalker

from xdsl_bufferize.memory.lifetimes import all_lifetimes
from xdsl_bufferize.memory.moving import HoistAllocations
from xdsl_bufferize.passes import CheckedPass


@dataclass(frozen=True)
class BufferLoopHoistingPass(CheckedPass):
    """
    Moves `memref.alloc` and `memref.alloca` out of the loops around them.

    A buffer stays in a loop whose next trip may still see it, whose trips may run
    in parallel, or on whose trips its size depends; and if it is freed by hand.
    """

    name = "buffer-loop-hoisting"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        hoist = HoistAllocations({})
        for lifetimes in all_lifetimes(module, stack=True):
            for buffer in lifetimes.buffers:
                point = lifetimes.hoist_point(buffer)
                if point is not buffer.site:
                    hoist.targets[buffer.op] = buffer, point
        PatternRewriteWalker(hoist, apply_recursively=False).rewrite_module(module)
