from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.sizes.bounds import BoundArguments
from xdsl_bufferize.prepare.sizes.options import read_sizes


@dataclass(frozen=True, kw_only=True)
class BoundArgumentsPass(CheckedPass):
    """
    Asserts the bounds of arguments at the top of their functions, so that memory can be
    planned for them. It takes them from its option and from `bufferize.bound`.

        func.func @f(%x: tensor<?x8xf32> {bufferize.bound = array<i64: 16, -1>}) {

    becomes

        func.func @f(%x: tensor<?x8xf32>) {
          %n = tensor.dim %x, %c0
          %fits = arith.cmpi ule, %n, %c16
          cf.assert %fits
    """

    name = "bound-arguments"

    bounds: tuple[str, ...] = ()
    """Words such as `"0:16"` or `"main:tokens:4x512"`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        read_sizes("bounds", self.bounds)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        BoundArguments(read_sizes("bounds", self.bounds)).apply(module)
