from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.fusion.emitting import Fuse
from xdsl_bufferize.prepare.fusion.planning import Fused


@dataclass(frozen=True, kw_only=True)
class FuseElementwisePass(CheckedPass):
    """
    Folds views, and computes the elements of an elementwise op in the elementwise ops
    and reductions that read them. It does so where that takes no more memory and
    repeats no costly work, and in a contraction only if it widens a factor. Results
    keep their bits.

        %p = linalg.mul ins(%x, %x) outs(%e)
        %r = linalg.reduce { addf } ins(%p) outs(%zero)

    becomes

        %r = linalg.generic ins(%x) outs(%zero) { mulf, addf }
    """

    name = "fuse-elementwise"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        Fuse(Fused.REARRANGEMENTS | Fused.ARITHMETIC).apply(module)
