"""
Computes exp, log, tanh and erf of an f32 or an f64, without branches or tables.

The first three use Taylor series. The coefficients of erf are least-squares fits at 200
Chebyshev nodes, weighted by their effect on erf, and made in 60-digit arithmetic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import factorial, inf, log, nan, sqrt

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.backend.lowering.numbers.reals import Real

# ln 2 is the sum of two parts. The first has so few digits that its multiples are
# exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06


@dataclass(frozen=True)
class _Precision:
    """The format of a float type, and the series that reach its precision."""

    mantissa_bits: int
    bias: int
    exp_degree: int
    log_terms: int
    erf_near: Sequence[float]
    """These coefficients give erf(x) / x - 1 in powers of x², for x up to 1."""
    erf_far: Sequence[float]
    """These give the fourth root of erfc(x) in powers of x - 1, up to `erf_is_one`."""
    erf_is_one: float
    """From this argument on, erf rounds to 1."""


_PRECISIONS: dict[Attribute, _Precision] = {
    f32: _Precision(
        23, 127, 7, 4,
        (0.12837917, -0.37612626, 0.11283597, -0.026854329, 0.005189312,
         -0.0008018855, 7.8824974e-05),
        (0.6297695, -0.41548648, 0.004336947, 0.050749574, -0.0035883165,
         -0.005666269, 0.0014447777, -1.7764321e-05, -1.9702975e-05),
        4,
    ),
    f64: _Precision(
        52, 1023, 13, 10,
        (0.12837916709551256, -0.37612638903183543, 0.1128379167094513,
         -0.026866170643256995, 0.005223977607269946, -0.0008548325982543225,
         0.00012055295112667001, -1.4924740785377576e-05, 1.6447471190594618e-06,
         -1.6208829856810202e-07, 1.3721520406351094e-08, -7.798543850549947e-10),
        (0.6297695139034098, -0.41548532216163064, 0.0043157217267359846,
         0.050890549426585135, -0.004030979500913562, -0.004930829708968195,
         0.0007767947304894552, 0.0002961165144117636, -7.340602863334779e-05,
         -9.496391735566103e-06, 3.618249778095842e-06, 2.7112261776340726e-07,
         -1.4377994932688045e-07, -5.133757398169489e-09, 1.450817284258688e-09,
         2.530907181026976e-09, -1.0125474879660724e-09, 1.8272366094476287e-10,
         -1.852852741720457e-11, 1.033623347186713e-12, -2.492900545106047e-14),
        6,
    ),
}  # fmt: skip


def _precision_of(x: Real) -> _Precision:
    return _PRECISIONS[x.value.type]


def _horner(x: Real, coefficients: Sequence[float]) -> Real:
    """Evaluates a polynomial whose coefficients start with the constant term."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _at_most(x: Real, limit: float) -> Real:
    """Clamps `x` to the limit, and leaves a NaN as it is."""
    return x.where(x > limit, limit)


def _power_of_two(like: Real, exponent: SSAValue) -> Real:
    """Builds 2 ** exponent in the type of `like`, from the exponent's low bits."""
    builder, precision = like.builder, _precision_of(like)
    biased = builder.apply(arith.AddiOp, exponent, precision.bias)
    bits = builder.apply(arith.ShLIOp, biased, precision.mantissa_bits)
    return Real.from_bits(builder, bits, like.value.type)


def _reduce_range(x: Real) -> tuple[SSAValue, Real]:
    """Returns n and p such that exp(x) = (1 + p) * 2 ** n. Only n's low bits count."""
    precision = _precision_of(x)
    # Adding this pushes the digits after the point out of the mantissa.
    rounder = 1.5 * 2**precision.mantissa_bits
    shifted = x * (1 / log(2)) + rounder
    n = shifted - rounder
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = _horner(r, [1 / factorial(k) for k in range(2, precision.exp_degree + 1)])
    return shifted.bits(), r * r * series + r


def exp(x: Real) -> Real:
    """Reduces x to a small range, and scales the series there by a power of two."""
    builder, precision = x.builder, _precision_of(x)
    # Underflow is slow on some processors, and masks of -inf are common.
    vanishes = x < -(precision.bias + precision.mantissa_bits + 1) * log(2)
    n, p = _reduce_range(_at_most(x, (precision.bias + 2) * log(2)).where(vanishes, 0))
    # The scaling takes two steps, since 2 ** n itself may not be a normal number.
    half = builder.apply(arith.ShRUIOp, n, 1)
    first = _power_of_two(x, half)
    second = _power_of_two(x, builder.apply(arith.SubiOp, n, half))
    return ((p * first + first) * second).where(vanishes, 0)


def tanh(x: Real) -> Real:
    """
    Computes tanh(x) as (exp(2x) - 1) / (exp(2x) + 1), without cancellation near 0.
    """
    n, p = _reduce_range(_at_most(abs(x) * 2, 40))
    scale = _power_of_two(x, n)
    expm1 = p * scale + (scale - 1)
    return (expm1 / (expm1 + 2)).with_sign_of(x)


def erf(x: Real) -> Real:
    """Evaluates one polynomial for |x| < 1 and one for the rest, and selects."""
    precision, size = _precision_of(x), _at_most(abs(x), _precision_of(x).erf_is_one)
    near = size * _horner(size * size, precision.erf_near) + size
    root = _horner(size - 1, precision.erf_far)
    square = root * root
    far = x.like(1) - square * square
    return near.where(size >= 1, far).with_sign_of(x)


def logarithm(x: Real) -> Real:
    """Splits x into mantissa and exponent, and takes a series of the mantissa."""
    builder, precision, type_ = x.builder, _precision_of(x), x.value.type
    is_subnormal, shift = x < 2.0 ** (1 - precision.bias), precision.mantissa_bits
    bits = x.where(is_subnormal, x * 2.0**shift).bits()
    # x is (1 + f) times 2 to the n, with 1 + f within a factor of √2 of 1.
    above = builder.apply(arith.SubiOp, bits, x.like(sqrt(0.5)).bits())
    exponent = builder.apply(arith.ShRSIOp, above, shift)
    rest = builder.apply(
        arith.SubiOp, bits, builder.apply(arith.ShLIOp, exponent, shift)
    )
    f = Real.from_bits(builder, rest, type_) - 1
    n = Real(
        builder,
        builder.convert(arith.SIToFPOp, builder.resize(exponent, i32, True), type_),
    )
    n = n.where(is_subnormal, n - shift)
    # log(1 + f) is 2 atanh(s), and 2s is f - sf.
    s = f / (f + 2)
    square = s * s
    tail = square * _horner(
        square, [2 / (2 * k + 3) for k in range(precision.log_terms)]
    )
    result = n * _LN2_HIGH + (f + (n * _LN2_LOW - s * (f - tail)))
    result = result.where(x.compare("ueq", inf), x)
    return result.where(x < 0, nan).where(x.equals(0), -inf)
