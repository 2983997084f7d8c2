from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.memory.lifetimes import all_lifetimes
from xdsl_bufferize.memory.moving import hoist
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.walking import ModulePattern


@dataclass(frozen=True, kw_only=True)
class BufferLoopHoistingPass(CheckedPass):
    """
    Moves `memref.alloc` and `memref.alloca` out of the loops around them.

    A buffer stays in a loop whose next trip may still see it, whose trips may run
    in parallel, or on whose trips its size depends; and if it is freed by hand.
    """

    name = "buffer-loop-hoisting"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        HoistOutOfLoops().apply(module)


class HoistOutOfLoops(ModulePattern):
    """All of `buffer-loop-hoisting`, as one pattern."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for lifetimes in all_lifetimes(module, stack=True):
            points = {b: lifetimes.hoist_point(b) for b in lifetimes.buffers}
            for buffer, point in points.items():
                if point is not buffer.site:
                    hoist(buffer, point, rewriter)
