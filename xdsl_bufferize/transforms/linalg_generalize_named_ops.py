from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.generalization import Generalize
from xdsl_bufferize.prepare.unused import erase_unused


@dataclass(frozen=True, kw_only=True)
class LinalgGeneralizeNamedOpsPass(CheckedPass):
    """
    Turns each structured linalg op into a `linalg.generic`, on tensors and on memrefs,
    and erases unused ops. xDSL's pass of this name knows only xDSL's own ops.

        %r = linalg.add ins(%a, %b) outs(%e)

    becomes

        %r = linalg.generic ins(%a, %b) outs(%e) { arith.addf }
    """

    name = "linalg-generalize-named-ops"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, Generalize(), inner_first=True)
        erase_unused(module)
