"""Rewrites the float ops that no target has in terms of those that all have."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, f32, f64, i8, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.scalar_builder import (
    ScalarBuilder,
    known,
    width_of,
)
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.numbers.float_formats import EXPONENT_ONLY, Format
from xdsl_bufferize.backend.lowering.numbers.reals import Real
from xdsl_bufferize.dialects import math as more
from xdsl_bufferize.dialects.float_conversions import (
    RoundingMode,
    ScalingExtFOp,
    ScalingOperation,
    rounding_mode,
)


def _format(op: Operation, type_: Attribute) -> Format:
    """Return the bit format of a float type, or refuse the op."""
    if (format_ := Format.of(type_)) is None:
        raise unsupported(op, f"with the type {type_}")
    return format_


def _truncate(op: Operation, x: Real) -> Real:
    """
    Round `x` to the op's result type, in the op's rounding mode.

    Processors round to nearest. For another mode, this finds the two narrow floats `low
    <= |x| < high`, whose bits differ by 1, and picks one of them.
    """
    builder, wide, (narrow,) = x.builder, x.value.type, op.result_types
    if (mode := rounding_mode(op)) is RoundingMode.TO_NEAREST_EVEN:
        return x.to(narrow)
    size, largest = abs(x), _format(op, narrow).largest
    nearest = size.where(size > largest, largest).to(narrow)
    too_large = nearest.to(wide) > size
    bits = nearest.bits()
    bits = builder.select(too_large, builder.apply(arith.SubiOp, bits, 1), bits)
    low = Real.from_bits(builder, bits, narrow).to(wide)
    high = Real.from_bits(builder, builder.apply(arith.AddiOp, bits, 1), narrow).to(
        wide
    )
    if mode is RoundingMode.TO_NEAREST_AWAY:
        size = low.where(size - low >= high - size, high).where(size > largest, size)
    elif mode is RoundingMode.TOWARD_ZERO:
        size = low
    else:
        outwards = x > 0 if mode is RoundingMode.UPWARD else x < 0
        high = high.where(size > largest, inf)
        size = low.where(builder.both(outwards, size > low), high)
    return x.where(x.is_finite(), size.with_sign_of(x)).to(narrow)


def _scale(builder: ScalarBuilder, op: ScalingOperation) -> Real:
    """
    Emit a scaling cast, which multiplies or divides by the power of two in its scale.
    """
    x, scale = Real(builder, op.input).to(f64), Real(builder, op.scale)
    if op.scale.type != EXPONENT_ONLY:
        exponent = builder.apply(arith.ShRUIOp, scale.to(f32).bits(), 23)
        scale = Real.from_bits(
            builder, builder.resize(exponent, i8, False), EXPONENT_ONLY
        )
    scale = scale.to(f64)
    return _truncate(op, x * scale if isinstance(op, ScalingExtFOp) else x / scale)


def _product(x: Real, factors: int) -> Real:
    """Raise `x` to a small positive power, by multiplying in f64."""
    total = wide = x.to(f64)
    for _ in range(1, factors):
        total *= wide
    return total


def _root(x: Real) -> Real:
    """Compute `pow(x, 0.5)`. Unlike `sqrt`, it gives 0.0 for -0.0 and inf for -inf."""
    return abs(x.apply(math.SqrtOp)).where(x.is_inf(), inf)


def _power(x: Real, exponent: Real, general: Callable[[], Real]) -> Real:
    """
    Compute a power by a formula if the exponent is common, or else by `general`.

    The formulas for 0.5, -1 and small whole numbers vectorize, and are as exact as the
    C library. They are also chosen at run time, so that the result stays the same if
    fusion makes the exponent a constant.
    """
    if width_of(type_ := x.value.type) > 64:
        return general()
    base = x.to(f64 if type_ == f64 else f32)
    factors = range(1, 3 if type_ == f64 else 7)
    formulas: dict[float, Callable[[], Real]] = {
        **{n: partial(_product, base, n) for n in factors},
        0.5: partial(_root, base),
        -1: lambda: base.like(1) / base,
    }
    constant = exponent.value.owner
    if isinstance(constant, arith.ConstantOp) and isa(constant.value, FloatAttr):
        return formulas.get(constant.value.value.data, general)().to(type_)
    result, exponent = general(), exponent.to(f64)
    for number, formula in formulas.items():
        result = result.where(exponent.equals(number), formula().to(type_))
    return result


def _integer_power(builder: ScalarBuilder, op: math.FPowIOp) -> Real:
    """Raise a float to an integer power."""
    x = Real(builder, op.lhs)
    if isinstance(number := known(op.rhs), int):
        power = Real(builder, builder.constant(float(number), f64))
    else:
        power = Real(builder, builder.convert(arith.SIToFPOp, op.rhs, f64))

    def general() -> Real:
        base = x.to(f64)
        size = abs(base).apply(math.PowFOp, power)
        # As a float, a large power would lose its parity.
        odd = builder.compare("ne", builder.apply(arith.AndIOp, op.rhs, 1), 0)
        return size.where(odd, size.with_sign_of(base)).to(op.result.type)

    return _power(x, power, general)


def _classify(builder: ScalarBuilder, op: more.Classification) -> SSAValue:
    """Test whether a float is a NaN, infinite, finite or normal, as the op asks."""
    # Some narrow floats have no infinity to compare with.
    x = Real(builder, op.operand)
    x = x.to(f32) if width_of(op.operand.type) < 32 else x
    if isinstance(op, more.IsNaNOp):
        return x.is_nan()
    if isinstance(op, more.IsInfOp):
        return x.is_inf()
    large = True
    if isinstance(op, more.IsNormalOp):
        large = abs(x) >= _format(op, op.operand.type).smallest_normal
    return builder.flag(builder.both(large, x.is_finite()))


def expand_float_op(builder: ScalarBuilder, op: Operation) -> Sequence[SSAValue] | None:
    """Emit the op's expansion and return its results, or None if it needs none."""
    match op:
        case arith.FPToSIOp() | arith.FPToUIOp():
            bits = width_of(op.result.type)
            if bits == 32 or bits >= 64:
                return None
            whole = builder.convert(arith.FPToSIOp, op.input, i32 if bits < 32 else i64)
            return [builder.resize(whole, op.result.type, signed=True)]
        case arith.TruncFOp() if "roundingmode" in op.properties:
            return [_truncate(op, Real(builder, op.input)).value]
        case ScalingOperation():
            return [_scale(builder, op).value]
        case math.RsqrtOp():
            root = Real(builder, op.operand).apply(math.SqrtOp)
            return [(root.like(1) / root).value]
        case math.FPowIOp():
            return [_integer_power(builder, op).value]
        case math.PowFOp():
            x, y = Real(builder, op.lhs), Real(builder, op.rhs)
            return [_power(x, y, partial(x.apply, math.PowFOp, y)).value]
        case more.ClampFOp():
            x = Real(builder, op.value).apply(arith.MinimumfOp, Real(builder, op.max))
            return [x.apply(arith.MaximumfOp, Real(builder, op.min)).value]
        case more.SincosOp():
            x = Real(builder, op.operand)
            return [x.apply(math.SinOp).value, x.apply(math.CosOp).value]
        case more.Classification():
            return [_classify(builder, op)]
        case _:
            return None
