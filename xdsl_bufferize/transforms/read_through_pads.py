from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.fusion.emitting import Fuse
from xdsl_bufferize.prepare.fusion.planning import Fused


@dataclass(frozen=True, kw_only=True)
class ReadThroughPadsPass(CheckedPass):
    """
    Folds views, and lets linalg ops read the parts of a pad or a concatenation where
    those would have to be copied into it. Windows, as of a convolution, are left.

        %p = tensor.pad %x low[1] high[0] { %zero }
        %r = linalg.exp ins(%p) outs(%e)

    becomes

        %r = linalg.generic outs(%e) { exp(i > 0 ? %x[i - 1] : %zero) }
    """

    name = "read-through-pads"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        Fuse(Fused.REARRANGEMENTS | Fused.ASSEMBLIES).apply(module)
