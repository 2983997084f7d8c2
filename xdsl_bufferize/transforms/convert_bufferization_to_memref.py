from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.manage.deallocation.lowering import (
    lower_clones_and_deallocs,
)


@dataclass(frozen=True, kw_only=True)
class ConvertBufferizationToMemrefPass(CheckedPass):
    """
    Lowers `bufferization.clone` and `bufferization.dealloc` to memref, arith and scf.

    A clone may have any strided layout, or no rank. A dealloc compares addresses in
    line, with no helper function and no scratch arrays.

        %c = bufferization.clone %m

    becomes

        %c = memref.alloc()
        memref.copy %m, %c
    """

    name = "convert-bufferization-to-memref"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        lower_clones_and_deallocs(module)
