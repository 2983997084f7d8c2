from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.sizes.simplifying import SimplifySizes


@dataclass(frozen=True, kw_only=True)
class SimplifySizesPass(CheckedPass):
    """
    Computes open sizes, and checks them, once at the top of each function. Where the
    sizes then show it, a reshape becomes dimensions that are joined or split, and a
    broadcast in case of a size of 1 disappears.

        %y = linalg.exp ins(%x) outs(%e)
        %n = tensor.dim %y, %c0
        %z = tensor.reshape %y(tensor.from_elements %n, %c4, %c8)

    becomes

        %n = tensor.dim %x, %c0
        %y = linalg.exp ins(%x) outs(%e)
        %z = tensor.expand_shape %y [[0], [1, 2]] output_shape [%n, 4, 8]
    """

    name = "simplify-sizes"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        SimplifySizes().apply(module)
