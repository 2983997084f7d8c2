from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass


@dataclass(frozen=True, kw_only=True)
class BufferDeallocationSimplificationPass(CheckedPass):
    """
    Changes nothing, and exists so that MLIR's pipelines run as they are written. MLIR
    needs it to take run-time alias checks out of the `bufferization.dealloc` ops that
    it inserts. Our deallocation inserts only the checks that it cannot decide.
    """

    name = "buffer-deallocation-simplification"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        pass
