"""
Formulas for the functions of complex numbers, in terms of real ones.

Calling one inserts ops, through the operators of `Real`. They are written for f64: no
step overflows unless the result does, and branch cuts follow the sign of zero.
`a.where(flag, b)` is `b` if the flag holds, and otherwise `a`.
"""

from math import inf
from typing import NamedTuple

from xdsl.dialects import arith, math

from xdsl_bufferize.backend.lowering.numbers.reals import Real, RealLike
from xdsl_bufferize.ir.build.folding_builder import Flag

_EXP_OVERFLOWS = 700.0
"""Beyond this argument, `exp` is close to overflowing an f64."""
_TANH_IS_ONE = 22.0
"""Beyond this argument, `tanh` rounds to 1 in an f64."""


class Complex(NamedTuple):
    re: Real
    im: Real

    def where(self, flag: Flag, re: RealLike, im: RealLike) -> "Complex":
        """Return the number `re + i im` if the flag holds, and otherwise this one."""
        return Complex(self.re.where(flag, re), self.im.where(flag, im))

    def is_zero(self) -> Flag:
        return self.re.builder.both(self.re.equals(0), self.im.equals(0))

    def is_inf(self) -> Flag:
        return self.re.builder.either(self.re.is_inf(), self.im.is_inf())

    def is_finite(self) -> Flag:
        return self.re.builder.both(self.re.is_finite(), self.im.is_finite())

    def times_i(self) -> "Complex":
        return Complex(-self.im, self.re)

    def over_i(self) -> "Complex":
        return Complex(self.im, -self.re)


def _sorted_magnitudes(z: Complex) -> tuple[Real, Real, Real]:
    """
    Return the larger and the smaller of `|re|` and `|im|`, and `smaller / larger`. The
    ratio is zero where the number is zero or infinite.
    """
    a, b = abs(z.re), abs(z.im)
    large, small = a.apply(arith.MaximumfOp, b), a.apply(arith.MinimumfOp, b)
    ratio = (small / large).where(z.re.builder.either(large.equals(0), z.is_inf()), 0)
    return large.where(z.is_inf(), inf), small, ratio


def _scaled(factor: Real, by: Real) -> Real:
    """Multiply, but keep a zero factor zero even if `by` has overflowed to infinity."""
    return (factor * by).where(factor.equals(0), factor * by.like(1).with_sign_of(by))


def absolute(z: Complex) -> Real:
    """Compute `large * sqrt(1 + (small / large)^2)`, which squares nothing large."""
    large, _, ratio = _sorted_magnitudes(z)
    return large * (ratio * ratio + 1).apply(math.SqrtOp)


def angle(z: Complex) -> Real:
    return z.im.apply(math.Atan2Op, z.re)


def add(a: Complex, b: Complex) -> Complex:
    return Complex(a.re + b.re, a.im + b.im)


def subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.re - b.re, a.im - b.im)


def multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def negate(z: Complex) -> Complex:
    return Complex(-z.re, -z.im)


def conjugate(z: Complex) -> Complex:
    return Complex(z.re, -z.im)


def _direction(z: Complex) -> Complex:
    """Reduce an infinite number to its direction: `(-inf, 3)` becomes `(-1, 0)`."""
    return Complex(*(x.like(0).where(x.is_inf(), 1).with_sign_of(x) for x in z))


def divide(a: Complex, b: Complex) -> Complex:
    """
    Divide by Smith's method, with the results that C gives for zeros and infinities.

    The method divides through by the larger part of `b`, so that nothing is squared. If
    that is the imaginary part, both numbers are first divided by `i`.
    """
    builder, steep = a.re.builder, abs(b.re) < abs(b.im)
    (x, y), (large, small) = a.where(steep, *a.over_i()), b.where(steep, *b.over_i())
    ratio = small / large
    scale = large + small * ratio
    result = Complex((x + y * ratio) / scale, (y - x * ratio) / scale)
    # If both parts are NaN, a zero or an infinity may still decide the result.
    failed = builder.both(result.re.is_nan(), result.im.is_nan())
    huge = b.re.like(inf).with_sign_of(b.re)
    grown = multiply(_direction(a), conjugate(b))
    shrunk = multiply(a, conjugate(_direction(b)))
    for flags, re, im in (
        ([a.is_inf(), b.is_finite()], grown.re * inf, grown.im * inf),
        ([a.is_finite(), b.is_inf()], shrunk.re * 0, shrunk.im * 0),
        ([b.is_zero()], a.re * huge, a.im * huge),
    ):
        result = result.where(builder.all([failed, *flags]), re, im)
    return result


def sign(z: Complex) -> Complex:
    """Compute `z / |z|`, or zero for zero."""
    size = absolute(z)
    return Complex(z.re / size, z.im / size).where(z.is_zero(), *z)


def exp(z: Complex) -> Complex:
    """Compute `exp(x) * (cos(y) + i sin(y))`."""
    x, y = z
    # `exp(x)` may overflow where the product does not, so a large one is applied as two
    # factors of `exp(x / 2)`.
    half = (x * 0.5).apply(math.ExpOp)
    large = x > _EXP_OVERFLOWS
    first, second = x.apply(math.ExpOp).where(large, half), x.like(1).where(large, half)
    re, im = (y.apply(kind) * first * second for kind in (math.CosOp, math.SinOp))
    result = Complex(re, im.where(y.equals(0), y))
    has_no_angle = x.builder.both(x.is_inf(), x.builder.negate(y.is_finite()))
    return result.where(has_no_angle, first, im.where(x < 0, 0))


def expm1(z: Complex) -> Complex:
    """Compute `exp(z) - 1`, by a formula that does not cancel for a small real part."""
    (x, y), (re, im) = z, exp(z)
    sine = (y * 0.5).apply(math.SinOp)
    near = x.apply(math.ExpM1Op) * y.apply(math.CosOp) - sine * sine * 2
    return Complex((re - 1).where(abs(x) < 1, near), im)


def log(z: Complex) -> Complex:
    """Compute `log(|z|) + i angle(z)`."""
    large, small, ratio = _sorted_magnitudes(z)
    far = large.apply(math.LogOp) + (ratio * ratio).apply(math.Log1pOp) * 0.5
    # Near the unit circle, those two terms would cancel.
    near = ((large - 1) * (large + 1) + small * small).apply(math.Log1pOp) * 0.5
    return Complex(far.where(abs(large - 1) < 0.4, near), angle(z))


def log1p(z: Complex) -> Complex:
    """Compute `log(1 + z)`, without losing the digits of a small `z`."""
    x, y = z
    re, im = log(Complex(x + 1, y))
    near = (x * (x + 2) + y * y).apply(math.Log1pOp) * 0.5
    return Complex(re.where(abs(x) + abs(y) < 0.5, near), im)


def sqrt(z: Complex) -> Complex:
    """
    Compute the principal root. Its larger part is `sqrt((|x| + |z|) / 2)`, and its
    smaller part is `|y|` over twice that.
    """
    x, y = z
    # Scaling by a square keeps the sum below from overflowing or losing digits, and is
    # easily undone after the root.
    root = x.like(0.5).where(abs(x) + abs(y) < 1, 2.0**30)
    scaled = Complex(*(part * root * root for part in z))
    large = ((abs(scaled.re) + absolute(scaled)) * 0.5).apply(math.SqrtOp) / root
    small = abs(y) / (large * 2)
    result = Complex(large, small).where(x < 0, small, large)
    re, im = result.where(z.is_zero(), 0, 0).where(y.is_inf(), inf, inf)
    return Complex(re, im.with_sign_of(y))


def rsqrt(z: Complex) -> Complex:
    return divide(Complex(z.re.like(1), z.re.like(0)), sqrt(z))


def sin(z: Complex) -> Complex:
    """Compute `sin(x) cosh(y) + i cos(x) sinh(y)`."""
    x, y = z
    return Complex(
        _scaled(x.apply(math.SinOp), y.apply(math.CoshOp)),
        _scaled(y.apply(math.SinhOp), x.apply(math.CosOp)),
    )


def cos(z: Complex) -> Complex:
    """Compute `cos(x) cosh(y) - i sin(x) sinh(y)`."""
    x, y = z
    sine, sinh = x.apply(math.SinOp), y.apply(math.SinhOp)
    im = _scaled(sine, sinh).where(y.equals(0), _scaled(sinh, sine))
    return Complex(x.apply(math.CosOp) * y.apply(math.CoshOp), -im)


def tanh(z: Complex) -> Complex:
    """Compute the hyperbolic tangent by Kahan's formula, in which nothing cancels."""
    x, y = z
    tangent, sinh = y.apply(math.TanOp), x.apply(math.SinhOp)
    secant_squared = tangent * tangent + 1
    scale = secant_squared * sinh * sinh + 1
    re = secant_squared * (sinh * sinh + 1).apply(math.SqrtOp) * sinh / scale
    result = Complex(re.where(x.equals(0), x), (tangent / scale).where(y.equals(0), y))
    tail = _scaled((abs(x) * -2).apply(math.ExpOp), tangent / secant_squared * 4)
    return result.where(abs(x) > _TANH_IS_ONE, x.like(1).with_sign_of(x), tail)


def tan(z: Complex) -> Complex:
    return tanh(z.times_i()).over_i()


def power(base: Complex, exponent: Complex) -> Complex:
    """Compute `exp(exponent * log(base))`, with exact results for zeros and ones."""
    builder = base.re.builder
    result = exp(multiply(exponent, log(base)))
    result = result.where(builder.both(base.is_zero(), exponent.re > 0), 0, 0)
    is_one = builder.both(base.re.equals(1), base.im.equals(0))
    return result.where(builder.either(exponent.is_zero(), is_one), 1, 0)


def atan2(y: Complex, x: Complex) -> Complex:
    """Compute `-i log((x + i y) / sqrt(x^2 + y^2))`."""
    radius = sqrt(add(multiply(x, x), multiply(y, y)))
    return log(divide(add(x, y.times_i()), radius)).over_i()
