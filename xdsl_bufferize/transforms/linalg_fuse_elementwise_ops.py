from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.transforms.fuse_elementwise import FuseElementwisePass


@dataclass(frozen=True, kw_only=True)
class LinalgFuseElementwiseOpsPass(FuseElementwisePass):
    """
    Runs `fuse-elementwise` under MLIR's name. As in MLIR, it also erases unused ops.

        %p = linalg.generic ins(%x, %y) outs(%e) { mulf }
        %r = linalg.generic ins(%p, %z) outs(%e) { addf }

    becomes

        %r = linalg.generic ins(%x, %y, %z) outs(%e) { mulf, addf }
    """

    name = "linalg-fuse-elementwise-ops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        super().run(ctx, module)
        erase_unused(module)
