from dataclasses import dataclass
from math import inf

from xdsl.context import Context
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.front_ends.loops import require_equal, scratch
from xdsl_bufferize.dialects.linalg import SoftmaxOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.value_types.shaped import element_of


class DecomposeSoftmax(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SoftmaxOp, rewriter: PatternRewriter, /):
        code, (source, target) = ScalarBuilder.before(op, rewriter), op.operands
        axis, sizes = op.dimension.value.data, code.sizes(source)
        require_equal(code, sizes, code.sizes(target))
        type_, each = element_of(source.type), AffineMap.identity(len(sizes))
        row = AffineMap(len(sizes), 0, each.results[:axis] + each.results[axis + 1 :])

        def reduce(
            kind: type[arith.AddfOp | arith.MaximumfOp], of: SSAValue, start: float
        ):
            code.fill(code.constant(start, type_), per_row)
            code.generic([of], [per_row], [each, row], lambda x: [code.apply(kind, *x)])

        with scratch(code, [(type_, sizes[:axis] + sizes[axis + 1 :])]) as (per_row,):
            reduce(arith.MaximumfOp, source, -inf)
            code.generic(
                [source, per_row],
                [target],
                [each, row, each],
                lambda x: [
                    code.value(math.ExpOp(code.apply(arith.SubfOp, x[0], x[1])))
                ],
            )
            reduce(arith.AddfOp, target, 0)
            code.generic(
                [per_row],
                [target],
                [row, each],
                lambda x: [code.apply(arith.DivfOp, x[1], x[0])],
            )
        rewriter.erase(op)


@dataclass(frozen=True, kw_only=True)
class DecomposeSoftmaxPass(CheckedPass):
    """
    Spells out `linalg.softmax` on memrefs as ops that get kernels, with one number of
    scratch for each row.

        linalg.softmax dimension(1) ins(%x) outs(%y)

    becomes

        %row = max(%x);  %y = exp(%x - %row);  %row = sum(%y);  %y = %y / %row
    """

    name = "decompose-softmax"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, DecomposeSoftmax())
