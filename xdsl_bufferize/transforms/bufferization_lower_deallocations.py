from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.manage.deallocation.lowering import LowerDealloc


@dataclass(frozen=True, kw_only=True)
class BufferizationLowerDeallocationsPass(CheckedPass):
    """
    Lowers each `bufferization.dealloc` to comparisons of addresses and plain frees.

        bufferization.dealloc (%m) if (%owned)

    becomes

        scf.if %owned { memref.dealloc %m }
    """

    name = "bufferization-lower-deallocations"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, LowerDealloc())
