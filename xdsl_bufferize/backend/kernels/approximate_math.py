"""The pass that replaces calls of the C math library by polynomials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, math
from xdsl.dialects.builtin import ModuleOp, f16, f32, f64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.kernels import polynomials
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


def _fuse_multiplies(builder: KernelBuilder, block: Block) -> None:
    """
    Makes a `math.fma` of each multiply that only an add or a subtraction uses. With the
    flag `contract`, LLVM would fuse them in machine code but not when it folds
    constants, and a result would depend on what is constant.
    """
    for op in list(block.ops):
        if not isinstance(op, arith.AddfOp | arith.SubfOp):
            continue
        for side, value in enumerate(op.operands):
            multiply = value.owner
            if isinstance(multiply, arith.MulfOp) and value.has_one_use():
                with builder.at(InsertPoint.before(op)):
                    x, y = Real(builder, multiply.lhs), Real(builder, multiply.rhs)
                    term = Real(builder, op.operands[1 - side])
                    if isinstance(op, arith.SubfOp):
                        x, term = (x, -term) if side == 0 else (-x, term)
                    op.result.replace_all_uses_with(x.apply(math.FmaOp, y, term).value)
                block.erase_op(op)
                block.erase_op(multiply)
                break


@dataclass
class ApproximateMath(RewritePattern):
    """Replaces a math op by a call of a formula, which LLVM always inlines."""

    kernels: Kernels
    fma: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: math.ExpOp | math.LogOp | math.TanhOp | math.ErfOp,
        rewriter: PatternRewriter,
        /,
    ):
        if (type_ := op.result.type) not in (f16, f32, f64):
            return
        builder, formula = KernelBuilder.before(op, rewriter), _FORMULAS[type(op)]
        wide = f64 if type_ == f64 else f32

        def fill(
            builder: KernelBuilder, arguments: Sequence[SSAValue]
        ) -> list[SSAValue]:
            result = formula(Real(builder, arguments[0]))
            # Fusing may replace the result's op. This temporary use then has the new
            # one.
            end = builder.insert(func.ReturnOp(result.value))
            if self.fma:
                _fuse_multiplies(builder, builder.point.block)
            results = list(end.operands)
            builder.point.block.erase_op(end)
            return results

        name = self.kernels.get((formula, wide), op, [wide], fill, inline=True)
        call = func.CallOp(name, [Real(builder, op.operand).to(wide).value], [wide])
        rewriter.replace(op, (), [Real(builder, builder.value(call)).to(type_).value])


@dataclass(frozen=True, kw_only=True)
class ApproximateMathPass(CheckedPass):
    """
    Computes `math.exp`, `log`, `tanh` and `erf` with polynomials, since a loop that
    calls the C library does not vectorize. `fma` says that the target has a fused
    multiply-add, which makes them faster and changes their last digit.

        %y = math.exp %x : f32

    becomes

        %y = func.call @__kernel(%x) : (f32) -> f32
    """

    name = "approximate-math"

    fma: bool = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        with Kernels(module).added() as kernels:
            rewrite_once(module, ApproximateMath(kernels, self.fma))
