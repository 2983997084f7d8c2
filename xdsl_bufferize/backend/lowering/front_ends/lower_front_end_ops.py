"""The pass that picks the lowering for each op of a front end."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.backend.core.lowering_passes import refuse_tensors
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.front_ends import loops
from xdsl_bufferize.backend.lowering.front_ends.attention import lower_attention
from xdsl_bufferize.dialects.front_ends import Attention, Scan, Scatter, Sort, TopK
from xdsl_bufferize.dialects.iree_linalg_ext import FftOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once


class LowerFrontEndOps(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: Attention | FftOp | Scan | Scatter | Sort | TopK,
        rewriter: PatternRewriter,
        /,
    ) -> None:
        builder = ScalarBuilder.before(op, rewriter)
        match op:
            case Attention():
                lower_attention(builder, op)
            case FftOp():
                loops.lower_fft(builder, op)
            case Scan():
                loops.lower_scan(builder, op)
            case Scatter():
                loops.lower_scatter(builder, op)
            case Sort():
                loops.lower_sort(builder, op)
            case TopK():
                loops.lower_top_k(builder, op)
        rewriter.erase(op)


@dataclass(frozen=True, kw_only=True)
class LowerFrontEndOpsPass(CheckedPass):
    """
    Turns the ops of `tm_tensor` and `iree_linalg_ext` on memrefs into loops. Unless it
    has a `workspace`, a sort allocates one row, and attention the scores of up to 128
    queries.

        tm_tensor.scan dimension(0) inclusive(true) ins(%a) outs(%b, %last) { addf }

    becomes

        scf.for %i = %c1 to %n step %c1 iter_args(%total = %first) {
          %x = memref.load %a[%i]
          %new = arith.addf %total, %x
          memref.store %new, %b[%i]
          scf.yield %new
        }
    """

    name = "lower-front-end-ops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        refuse_tensors(module)
        rewrite_once(module, LowerFrontEndOps(), inner_first=True)
