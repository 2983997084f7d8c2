from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.manage.planning.hoisting import HoistOutOfLoops


@dataclass(frozen=True, kw_only=True)
class BufferLoopHoistingPass(CheckedPass):
    """
    Moves `memref.alloc` and `memref.alloca` out of the loops around them.

    A buffer stays in a loop whose next iteration may still see it, whose iterations may
    run in parallel, or on whose iterations its size depends; and if freed by hand.

        scf.for %i = ... {
          %m = memref.alloc()
          ...

    becomes

        %m = memref.alloc()
        scf.for %i = ... {
          ...
    """

    name = "buffer-loop-hoisting"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        HoistOutOfLoops().apply(module)
