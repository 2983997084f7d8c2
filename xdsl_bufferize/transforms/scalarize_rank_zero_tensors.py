from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.scalarization import (
    FoldExtractOfScalar,
    ScalarizeControlFlow,
    ScalarizeLinalg,
)
from xdsl_bufferize.prepare.unused import erase_unused


@dataclass(frozen=True, kw_only=True)
class ScalarizeRankZeroTensorsPass(CheckedPass):
    """
    JAX wraps each scalar in a rank-0 tensor. This pass computes and carries the scalars
    themselves. Only the destination of a reduction, and what crosses a call or a `cf`
    branch, stays a tensor.

        %b = linalg.add ins(%a, %a) outs(%e) -> tensor<f32>

    becomes

        %b = arith.addf %a, %a : f32
    """

    name = "scalarize-rank-zero-tensors"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        if rewrite_once(
            module, FoldExtractOfScalar(), ScalarizeLinalg(), ScalarizeControlFlow()
        ):
            rewrite_once(module, FoldExtractOfScalar())
            erase_unused(module)
