from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.fusion.emitting import Fuse
from xdsl_bufferize.prepare.fusion.planning import Fused


@dataclass(frozen=True, kw_only=True)
class FoldViewsPass(CheckedPass):
    """
    Turns a transpose or a broadcast into the indexing maps of the linalg ops that read
    it, and a fill or a splat into a scalar, also through slices and reshapes.

        %t = linalg.transpose ins(%w) permutation = [1, 0]
        %r = linalg.matmul ins(%x, %t) outs(%zero)

    becomes

        %r = linalg.generic ins(%x[m, k], %w[n, k]) outs(%zero[m, n]) { mulf, addf }
    """

    name = "fold-views"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        Fuse(Fused.REARRANGEMENTS).apply(module)
