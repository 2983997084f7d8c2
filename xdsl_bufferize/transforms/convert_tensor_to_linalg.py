from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.padding import PadToFill
from xdsl_bufferize.prepare.unused import erase_unused


@dataclass(frozen=True, kw_only=True)
class ConvertTensorToLinalgPass(CheckedPass):
    """
    Turns each `tensor.pad` into a fill and an insertion, and erases unused ops.

        %r = tensor.pad %t low[1] high[1] { tensor.yield %x }

    becomes

        %f = linalg.fill ins(%x) outs(%empty)
        %r = tensor.insert_slice %t into %f[1] [4] [1]
    """

    name = "convert-tensor-to-linalg"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, PadToFill(), inner_first=True)
        erase_unused(module)
