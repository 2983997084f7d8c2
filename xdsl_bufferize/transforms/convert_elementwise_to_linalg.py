from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.elementwise import ElementwiseToGeneric


@dataclass(frozen=True, kw_only=True)
class ConvertElementwiseToLinalgPass(CheckedPass):
    """
    Turns each op of `arith` and `math` on ranked tensors into a `linalg.generic`. An
    `arith.select` with a scalar condition picks a whole tensor, and stays.

        %r = arith.addf %a, %b : tensor<4xf32>

    becomes

        %e = tensor.empty() : tensor<4xf32>
        %r = linalg.generic ins(%a, %b) outs(%e) { arith.addf }
    """

    name = "convert-elementwise-to-linalg"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, ElementwiseToGeneric())
