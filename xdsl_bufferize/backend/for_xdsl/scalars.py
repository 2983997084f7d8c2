"""Rewrites the scalar ops that xDSL lacks or gets wrong, in terms of others."""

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
"""
Each predicate has one that xDSL lowers correctly, and two flags: whether to swap the
operands, and whether to negate the result.
"""


class ExpandAffine(RewritePattern):
    """
    Expands affine ops, as xDSL's pass lacks `min` and has a wrong `mod` below zero.
    """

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
    """
    Rewrites integer minima, maxima and comparisons with only `slt`, `ule` and `eq`.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        builder = ScalarBuilder.before(op, rewriter)

        def compared(predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
            return builder.compare_values(predicate, a, b)

        if isinstance(op, arith.MinSIOp | arith.MaxSIOp):
            if_less, otherwise = op.lhs, op.rhs
            if isinstance(op, arith.MaxSIOp):
                if_less, otherwise = otherwise, if_less
            result = builder.select(compared("slt", op.lhs, op.rhs), if_less, otherwise)
            rewriter.replace(op, (), [result])
        elif isinstance(op, arith.CmpiOp):
            name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            if name in _COMPARISONS:
                predicate, is_swapped, is_negated = _COMPARISONS[name]
                if is_swapped:
                    result = compared(predicate, op.rhs, op.lhs)
                else:
                    result = compared(predicate, op.lhs, op.rhs)
                if is_negated:
                    result = compared("eq", result, builder.flag(False))
                rewriter.replace(op, (), [result])


class PropagateNaNs(RewritePattern):
    """
    Makes `maximumf` and `minimumf` return a NaN operand, by arithmetic alone.

    RISC-V's `fmax` and `fmin` ignore a NaN, and xDSL has no `select` there.
    """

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
    """
    Says what xDSL's RISC-V passes would silently get wrong about an op, if anything.
    """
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
            is_negative_zero = value == 0 and copysign(1, value) < 0
            is_lost = number.type == f64 and is_negative_zero
            return "they drop the sign of zero" if is_lost else None
        case _:
            return None
