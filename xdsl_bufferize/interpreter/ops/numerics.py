"""Arithmetic that NumPy lacks. Each function takes scalars, or arrays of them."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np

_finfo: Callable[..., Any] = ml_dtypes.finfo
_where: Callable[..., Any] = np.where
"""The type stubs of `np.where` cannot infer its result for arguments of type `Any`."""


def signed(x: Any) -> Any:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def unsigned(x: Any, width: int = 0) -> Any:
    x = x.astype(f"u{x.itemsize}")
    return x & x.dtype.type((1 << width) - 1) if 0 < width < 8 * x.itemsize else x


def truncated_quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def ceiling_quotient(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def integer_power(base: Any, power: Any) -> Any:
    # A negative power gives 0 unless the base is 1 or -1, and then only its parity
    # matters.
    natural = _where(power < 0, power & 1, power)
    return _where((power < 0) & (abs(base) != 1), 0, base**natural)


def to_integer(x: Any, width: int, is_signed: bool) -> Any:
    """
    Convert a float to an integer. The result saturates at 32 or 64 bits, and a narrower
    type keeps the low bits of that.
    """
    bits = 32 if width <= 32 else 64
    dtype = np.dtype(f"{'int' if is_signed or width < bits else 'uint'}{bits}")
    x, limits = x.astype(np.float64), np.iinfo(dtype)
    inside = _where((x > limits.min) & (x < limits.max), x, 0).astype(dtype)
    inside = _where(x <= limits.min, dtype.type(limits.min), inside)
    return _where(x >= limits.max, dtype.type(limits.max), inside)


def float_power(base: Any, power: Any) -> Any:
    # As a float, a large power would lose its parity.
    size = abs(base.astype(np.float64)) ** power.astype(np.float64)
    return _where(power & 1, np.copysign(size, base.astype(np.float64)), size)


def to_odd_single(x: Any) -> Any:
    """
    Round to an f32 whose last bit is odd if it is inexact. Rounding that to a narrower
    type gives the same result as rounding `x` directly, since it never lands on a tie
    that `x` was not on.
    """
    x = x.astype(np.float64)
    single = x.astype(np.float32)
    moves = (abs(single - x) > 0) & (single.view(np.int32) & 1 == 0)
    beyond = _where(x > single, np.float32(np.inf), np.float32(-np.inf))
    return _where(moves, np.nextafter(single, beyond), single)


def round_directed(x: Any, nearest: Callable[[Any], Any], mode: str) -> Any:
    """
    Round `x` in the direction that `mode` names, to the type that `nearest` gives.
    `nearest` itself rounds to the nearest number, with ties to even.
    """
    x = x.astype(np.float64)
    size, near = abs(x), nearest(x)
    format_ = _finfo(near.dtype)
    exponent = np.maximum(np.frexp(size)[1] - 1, format_.minexp)
    step = np.ldexp(1.0, exponent - format_.nmant)
    if mode == "to_nearest_away":
        size = round_away(size / step) * step
    else:
        outwards = {"upward": x > 0, "downward": x < 0}.get(mode, False)
        inner = np.minimum(np.floor(size / step) * step, float(format_.max))
        size = _where(outwards, np.ceil(size / step) * step, inner)
    return nearest(_where(np.isfinite(x), np.copysign(size, x), x))


def power_of_two(scale: Any) -> Any:
    """Return a float without its sign and mantissa, as an `f8E8M0FNU` holds it."""
    exponent = scale.astype(np.float32).view(np.int32) >> 23 & 0xFF
    return _where(exponent == 0xFF, np.nan, np.ldexp(1.0, exponent - 127))


def is_normal(x: Any) -> Any:
    least = float(_finfo(x.dtype).smallest_normal)
    return np.isfinite(x) & (abs(x.astype(np.float64)) >= least)


def clamp(x: Any, least: Any, greatest: Any) -> Any:
    return maximum(minimum(x, greatest), least)


def round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.copysign(abs(x - whole) >= 0.5, x)


def maximum(a: Any, b: Any) -> Any:
    # NumPy leaves the order of -0 and +0 open.
    larger = np.maximum(a, b)
    return np.copysign(larger, np.maximum(np.copysign(1, a), np.copysign(1, b)))


def minimum(a: Any, b: Any) -> Any:
    return -maximum(-a, -b)


def reciprocal_root(x: Any) -> Any:
    return 1 / np.sqrt(x)


def _exact_multiply_add(a: float, b: float, c: float) -> float:
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    """
    Return an f64 that gives `a * b + c`, rounded only once, when it is converted to the
    operands' type.
    """
    if a.dtype == np.float64:
        return np.vectorize(_exact_multiply_add, otypes=[float])(a, b, c)
    a, b, c = (x.astype(np.float64) for x in (a, b, c))
    product = a * b
    total = product + c
    # The product is exact, and Knuth's two-sum gives what the sum has lost.
    part = total - product
    lost = (product - (total - part)) + (c - part)
    # An inexact sum is made odd, so that the next rounding cannot take it for a tie.
    moves = (abs(lost) > 0) & (total.view(np.int64) & 1 == 0)
    return _where(moves, np.nextafter(total, lost * np.inf), total)


def maximum_number(a: Any, b: Any) -> Any:
    return _where(np.isnan(a), b, _where(np.isnan(b), a, maximum(a, b)))[()]


def minimum_number(a: Any, b: Any) -> Any:
    return -maximum_number(-a, -b)


def flush_denormals(x: Any) -> Any:
    is_tiny = abs(x) < _finfo(x.dtype).smallest_normal
    return _where(is_tiny, np.copysign(x.dtype.type(0), x), x)[()]
