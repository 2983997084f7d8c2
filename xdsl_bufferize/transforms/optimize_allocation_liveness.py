from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.manage.deallocation.early_frees import FreeEarlier


@dataclass(frozen=True, kw_only=True)
class OptimizeAllocationLivenessPass(CheckedPass):
    """
    Moves each `memref.dealloc` up to the last use of its buffer or of any alias.

    It applies to a buffer that is allocated and freed in the same block.

        %x = memref.load %m[%i]
        func.call @work()
        memref.dealloc %m

    becomes

        %x = memref.load %m[%i]
        memref.dealloc %m
        func.call @work()
    """

    name = "optimize-allocation-liveness"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        FreeEarlier().apply(module)
