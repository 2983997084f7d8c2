"""Lowers arith and math to those ops of the llvm dialect that xDSL can emit."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, llvm
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, f32, f64, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.llvm.builder import LLVMBuilder, llvm_type

# Each of these ops has a direct counterpart. Flags that can make poison are dropped,
# since LLVM may remove a check that depends on poison.
_DIRECT: dict[str, Callable[..., Operation]] = {
    "addi": llvm.AddOp,
    "subi": llvm.SubOp,
    "muli": llvm.MulOp,
    "divsi": llvm.SDivOp,
    "divui": llvm.UDivOp,
    "remsi": llvm.SRemOp,
    "remui": llvm.URemOp,
    "andi": llvm.AndOp,
    "ori": llvm.OrOp,
    "xori": llvm.XOrOp,
    "shli": llvm.ShlOp,
    "shrui": llvm.LShrOp,
    "shrsi": llvm.AShrOp,
    "negf": llvm.FNegOp,
    "select": llvm.SelectOp,
}
_FLOAT: dict[str, Callable[..., Operation]] = {
    "addf": llvm.FAddOp,
    "subf": llvm.FSubOp,
    "mulf": llvm.FMulOp,
    "divf": llvm.FDivOp,
    "remf": llvm.FRemOp,
}
_CASTS = {
    "extf": llvm.FPExtOp,
    "truncf": llvm.FPTruncOp,
    "sitofp": llvm.SIToFPOp,
    "bitcast": llvm.BitcastOp,
}
_RESIZES = ("extsi", "index_cast", "extui", "index_castui", "trunci")
_INTRINSICS = {
    "minsi": "smin",
    "maxsi": "smax",
    "minui": "umin",
    "maxui": "umax",
    "minimumf": "minimum",
    "maximumf": "maximum",
    # With `minnum` and `maxnum`, a zero's sign would depend on what is constant.
    "minnumf": "minimumnum",
    "maxnumf": "maximumnum",
    "absf": "fabs",
    **{
        name: name
        for name in (
            *("sqrt", "floor", "ceil", "trunc", "round", "roundeven", "copysign"),
            *("fma", "ctpop"),
        )
    },
}
_DEFINED_AT_EDGE = {"absi": "abs", "ctlz": "ctlz", "cttz": "cttz"}
"""
These intrinsics take a flag that would make zero, or the least integer, give poison. We
pass false.
"""
_LIBM = {
    "powf": "pow",
    **{
        name: name
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "erf", "erfc"),
            *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
    },
}
C_MATH = frozenset(name + suffix for name in _LIBM.values() for suffix in ("", "f"))
"""The C library's math functions whose last digit depends on the library."""
_NEVER, _ALWAYS = 0, 15
"""
These are the predicates `false` and `true` of `arith.cmpf`, which xDSL cannot emit.
"""


def _as_float(builder: LLVMBuilder, value: SSAValue, type_: Attribute) -> SSAValue:
    """Extend or truncate a float to this type."""
    if value.type == type_:
        return value
    wider = width_of(type_) > width_of(value.type)
    return builder.value((llvm.FPExtOp if wider else llvm.FPTruncOp)(value, type_))


def _float_extreme(
    builder: LLVMBuilder, name: str, a: SSAValue, b: SSAValue
) -> SSAValue:
    """
    Emit a minimum or a maximum of floats by comparing them.

    On a core without an FPU, LLVM would call functions of C23 such as `fmaximumf`,
    which the C libraries of firmware lack.
    """

    def where(predicate: str, x: SSAValue, y: SSAValue, *sides: SSAValue) -> SSAValue:
        number = IntegerAttr(arith.CMPF_COMPARISON_OPERATIONS.index(predicate), i64)
        flag = builder.value(llvm.FCmpOp(x, y, number))
        return builder.value(llvm.SelectOp(flag, *sides))

    is_minimum, bits = name.startswith("min"), IntegerType(width_of(a.type))
    # Equal floats differ at most in the sign of a zero, and -0 counts as the lesser.
    combine = llvm.OrOp if is_minimum else llvm.AndOp
    a_bits, b_bits = (builder.value(llvm.BitcastOp(each, bits)) for each in (a, b))
    tie = builder.value(llvm.BitcastOp(builder.value(combine(a_bits, b_bits)), a.type))
    # If either is a NaN, both comparisons are false and this gives `b`.
    result = where("oeq", a, b, tie, where("olt" if is_minimum else "ogt", a, b, a, b))
    # `minimumf` must give `a` if that is the NaN, and `minnumf` if `b` is.
    tested = b if name.endswith("numf") else a
    return where("uno", tested, tested, a, result)


def lower_scalar(
    builder: LLVMBuilder, op: Operation, operands: Sequence[SSAValue]
) -> SSAValue:
    """Emit one arith or math op on its translated operands, and return its result."""
    name, type_ = (
        op.name.partition(".")[2],
        llvm_type(op, op.result_types[0], builder.word),
    )
    if isinstance(op, arith.ConstantOp):
        literal: Attribute = op.properties["value"]
        if isinstance(literal, IntegerAttr | FloatAttr):
            return builder.constant(literal.value.data, type_)
    if name in _DIRECT:
        return builder.value(_DIRECT[name](*operands))
    if name in _FLOAT:
        given = op.properties.get("fastmath")
        flags = given.data if isinstance(given, arith.FastMathFlagsAttr) else ()
        safe = [flag for flag in flags if flag.value not in ("nnan", "ninf")]
        return builder.value(_FLOAT[name](*operands, llvm.FastMathAttr(safe)))
    if isinstance(op, arith.CmpiOp):
        return builder.value(
            llvm.ICmpOp(operands[0], operands[1], IntegerAttr(op.predicate.value, i64))
        )
    if isinstance(op, arith.CmpfOp):
        if (predicate := op.predicate.value.data) in (_NEVER, _ALWAYS):
            return builder.constant(predicate == _ALWAYS, i1)
        return builder.value(
            llvm.FCmpOp(operands[0], operands[1], IntegerAttr(predicate, i64))
        )
    if name in _RESIZES:
        return builder.resized(operands[0], type_, signed=not name.endswith("ui"))
    if name in _CASTS:
        return (
            operands[0]
            if operands[0].type == type_
            else builder.value(_CASTS[name](operands[0], type_))
        )
    if builder.word.bitwidth == 32:
        if name in ("minimumf", "maximumf", "minnumf", "maxnumf"):
            return _float_extreme(builder, name, *operands)
        if name == "roundeven":
            # `roundevenf` is C23 too, and `rintf` rounds so unless a mode has been set.
            return builder.intrinsic("rint", operands, type_)
    if name in _INTRINSICS:
        return builder.intrinsic(_INTRINSICS[name], operands, type_)
    if name in _DEFINED_AT_EDGE:
        return builder.intrinsic(
            _DEFINED_AT_EDGE[name], [operands[0], builder.constant(0, i1)], type_
        )
    if name in ("fptosi", "fptoui"):
        return builder.intrinsic(f"{name}.sat", operands, type_, operands[0].type)
    if name == "uitofp":
        # A signed integer of twice the width holds the same number.
        wider = builder.resized(
            operands[0], IntegerType(2 * width_of(operands[0].type)), signed=False
        )
        return builder.value(llvm.SIToFPOp(wider, type_))
    if name in _LIBM:
        name, wide = (_LIBM[name], f64) if type_ == f64 else (f"{_LIBM[name]}f", f32)
        (result,) = builder.library(
            name, [_as_float(builder, each, wide) for each in operands], wide
        )
        return _as_float(builder, result, type_)
    raise unsupported(op)
