from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.destinations.reshaped_parts import ReshapeAfterConcat
from xdsl_bufferize.prepare.fusion.clearing import ClearTheWay
from xdsl_bufferize.prepare.fusion.emitting import Fuse
from xdsl_bufferize.prepare.fusion.planning import Fused


@dataclass(frozen=True, kw_only=True)
class FuseTensorOpsPass(CheckedPass):
    """
    Does the work of `fold-views`, `fuse-elementwise` and `read-through-pads` in one
    walk, so that each can enable the others. It also fuses through slices, gathers and
    reshapes that are known only at run time.

        %p = tensor.pad %x low[1] high[0] { %zero }
        %s = tensor.extract_slice %p[0] [8] [1]
        %d = linalg.sub ins(%x, %s) outs(%e)
        %r = linalg.abs ins(%d) outs(%e)

    becomes

        %r = linalg.generic ins(%x) outs(%e) { abs(x - (i > 0 ? %x[i - 1] : %zero)) }
    """

    name = "fuse-tensor-ops"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        ClearTheWay().apply(module)
        Fuse(Fused.REARRANGEMENTS | Fused.ARITHMETIC | Fused.ASSEMBLIES).apply(module)
        # Scheduling and tiling have to see which parts of a concat take no memory.
        rewrite_once(module, ReshapeAfterConcat())
