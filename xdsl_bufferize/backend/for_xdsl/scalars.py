"""Scalar ops that xDSL lacks or gets wrong, in terms of those that it gets right."""

from math import copysign

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerType, f64, i1, i32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.numbers.reals import Real
from xdsl_bufferize.dialects.affine import MaxOp
from xdsl_bufferize.value_types.shaped import element_of, is_buffer

_COMPARISONS = {
    "sle": ("slt", True, True),
    "sgt": ("slt", True, False),
    "sge": ("slt", False, True),
    "ult": ("ule", True, True),
    "ugt": ("ule", False, True),
    "uge": ("ule", True, False),
}
"""As a predicate that it lowers rightly, with operands swapped, and result negated."""


class ExpandAffine(RewritePattern):
    """xDSL's `lower-affine` lacks `min`, and its `mod` is wrong below zero."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(
            op, affine.ApplyOp | affine.MinOp | MaxOp | affine.LoadOp | affine.StoreOp
        ):
            return
        builder = ScalarBuilder.before(op, rewriter)
        if isinstance(op, affine.StoreOp):
            builder.store(
                op.value, op.memref, builder.evaluate_map(op.map.data, op.indices)
            )
            return rewriter.erase(op)
        if isinstance(op, affine.LoadOp):
            result = builder.load(
                op.memref, builder.evaluate_map(op.map.data, op.indices)
            )
        else:
            kind = arith.MaxSIOp if isinstance(op, MaxOp) else arith.MinSIOp
            result = builder.extreme(
                kind, builder.evaluate_map(op.map.data, op.operands)
            )
        rewriter.replace(op, (), [result])


class UsePlainComparisons(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        builder = ScalarBuilder.before(op, rewriter)

        def compared(predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
            return builder.compare_values(predicate, a, b)

        if isinstance(op, arith.MinSIOp | arith.MaxSIOp):
            low, high = op.operands[:: 1 if isinstance(op, arith.MinSIOp) else -1]
            result = builder.select(compared("slt", op.lhs, op.rhs), low, high)
            rewriter.replace(op, (), [result])
        elif isinstance(op, arith.CmpiOp):
            name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            if name in _COMPARISONS:
                predicate, is_swapped, is_negated = _COMPARISONS[name]
                result = compared(predicate, *op.operands[:: -1 if is_swapped else 1])
                if is_negated:
                    result = compared("eq", result, builder.flag(False))
                rewriter.replace(op, (), [result])


class PropagateNaNs(RewritePattern):
    """RISC-V's `fmax` and `fmin` ignore a NaN, and xDSL has no `select` there."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: arith.MaximumfOp | arith.MinimumfOp, rewriter: PatternRewriter, /
    ):
        if FastMathFlag.NO_NANS not in op.fastmath.data:
            builder = ScalarBuilder.before(op, rewriter)
            a, b = Real(builder, op.lhs), Real(builder, op.rhs)
            # This is 0.0, also for infinities, unless one of them is a NaN.
            poison = a.like(0) / (a * a + b * b + 1)
            rewriter.replace(op, (), [(a.apply(type(op), b) - poison).value])


def miscompiled_for_riscv(op: Operation) -> str | None:
    """What xDSL's RISC-V passes would silently get wrong about an op, if anything."""
    for type_ in (*op.operand_types, *op.result_types):
        if is_buffer(type_):
            element = element_of(type_)
            if isinstance(element, IntegerType | IndexType) and element != i32:
                return f"they load and store {element} as a 32-bit word"
        elif isinstance(type_, IntegerType) and type_ not in (i1, i32):
            return f"they compute {type_} in 32 bits"
    match op:
        case arith.FPToSIOp():
            return "they round to the nearest integer"
        case arith.CmpfOp() if op.lhs.type == f64:
            return "they compare f64 as f32"
        case arith.XOrIOp() if op.result.type == i1:
            return "they take the constant `true` for -1"
        case arith.ConstantOp() if isa(number := op.value, FloatAttr):
            value = number.value.data
            is_lost = number.type == f64 and value == 0 > copysign(1, value)
            return "they drop the sign of zero" if is_lost else None
        case _:
            return None
