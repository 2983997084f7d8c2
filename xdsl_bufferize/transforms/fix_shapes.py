from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.sizes.options import read_sizes
from xdsl_bufferize.prepare.sizes.refining import FixShapes


@dataclass(frozen=True, kw_only=True)
class FixShapesPass(CheckedPass):
    """
    Gives open sizes of arguments one value, and makes all sizes static that follow from
    it, up to the function's results. With `shapes="0:4"`,

        func.func @f(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
          %n = tensor.dim %x, %c0
          %e = tensor.empty(%n)

    becomes

        func.func @f(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
          %e = tensor.empty()
    """

    name = "fix-shapes"

    shapes: tuple[str, ...] = ()
    """Words such as `"0:1"` or `"main:tokens:4x512"`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        read_sizes("shapes", self.shapes)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        FixShapes(read_sizes("shapes", self.shapes)).apply(module)
