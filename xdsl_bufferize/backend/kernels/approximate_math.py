from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, math
from xdsl.dialects.builtin import ModuleOp, f16, f32, f64
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.backend.kernels import polynomials
from xdsl_bufferize.backend.kernels.allow_fastmath import FUSIBLE, allow
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.lowering.numbers.reals import Real
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once

_FORMULAS: dict[type[Operation], Callable[[Real], Real]] = {
    math.ExpOp: polynomials.exp,
    math.LogOp: polynomials.logarithm,
    math.TanhOp: polynomials.tanh,
    math.ErfOp: polynomials.erf,
}


@dataclass
class ApproximateMath(RewritePattern):
    kernels: Kernels

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: math.ExpOp | math.LogOp | math.TanhOp | math.ErfOp,
        rewriter: PatternRewriter,
        /,
    ):
        if (own := op.result.type) not in (f16, f32, f64):
            return
        code, formula = KernelBuilder.before(op, rewriter), _FORMULAS[type(op)]
        wide = f64 if own == f64 else f32

        def fill(code: KernelBuilder, arguments: Sequence[SSAValue]) -> list[SSAValue]:
            result = formula(Real(code, arguments[0]))
            for each in code.point.block.ops:
                if isinstance(each, FUSIBLE):
                    allow(each, FastMathFlag.ALLOW_CONTRACT)
            return [result.value]

        name = self.kernels.get((formula, wide), op, [wide], fill, inline=True)
        call = func.CallOp(name, [Real(code, op.operand).to(wide).value], [wide])
        rewriter.replace(op, (), [Real(code, code.value(call)).to(own).value])


@dataclass(frozen=True, kw_only=True)
class ApproximateMathPass(CheckedPass):
    """
    Computes `math.exp`, `log`, `tanh` and `erf` with polynomials, since a loop that
    calls the C library does not vectorize.

        %y = math.exp %x : f32

    becomes

        %y = func.call @__kernel(%x) : (f32) -> f32
    """

    name = "approximate-math"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        with Kernels(module).added() as kernels:
            rewrite_once(module, ApproximateMath(kernels))
