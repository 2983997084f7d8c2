from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.transforms.empty_tensor_to_alloc_tensor import EmptyTensorLoweringPattern

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.unused import erase_unused


@dataclass(frozen=True, kw_only=True)
class EmptyTensorToAllocTensorPass(CheckedPass):
    """Runs xDSL's pass of this name, and also erases unused ops, as MLIR's does."""

    name = "empty-tensor-to-alloc-tensor"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        erase_unused(module)
        rewrite_once(module, EmptyTensorLoweringPattern())
