from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.manage.planning.hoisting import (
    HoistOutOfBranches,
)


@dataclass(frozen=True, kw_only=True)
class BufferHoistingPass(CheckedPass):
    """
    Moves an allocation that leaves a branch to before that branch.

    It then dominates all its aliases, and can be freed with no flag. It moves only
    as far as its sizes are known, and never out of a loop.

        %r = scf.if %c {
          %m = memref.alloc()
          scf.yield %m
        } else { ... }

    becomes

        %m = memref.alloc()
        %r = scf.if %c {
          scf.yield %m
        } else { ... }
    """

    name = "buffer-hoisting"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        HoistOutOfBranches().apply(module)
