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
    `arith.select` with a scalar condition picks a whole tensor, and stays. The
    destination is an operand of the result's type, if possible one that dies there.

        %r = arith.addf %a, %b : tensor<4xf32>

    becomes

        %r = linalg.generic ins(%a, %b) outs(%a) { arith.addf }
    """

    name = "convert-elementwise-to-linalg"
    REFUSES_AFTER_CHANGES = False

    into_operands: bool = True
    """
    If this is off, each result gets a `tensor.empty` as its destination. MLIR lacks
    this option.
    """

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, ElementwiseToGeneric(self.into_operands))
