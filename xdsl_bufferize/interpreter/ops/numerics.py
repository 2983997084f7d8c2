"""Arithmetic that NumPy lacks. Each function takes scalars, or arrays of them."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

_where: Callable[..., Any] = np.where
"""NumPy's types for it cannot tell what it gives for `Any`."""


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
    # Of a negative power only the parity matters, and only to 1 and -1.
    natural = _where(power < 0, power & 1, power)
    return _where((power < 0) & (abs(base) != 1), 0, base**natural)


def to_integer(x: Any) -> Any:
    """The low 64 bits. Out of range it is poison, for which zero will do."""
    x = x.astype(np.float64)
    x = x - (x >= 2.0**63) * 2.0**64
    return _where((x >= -(2.0**63)) & (x < 2.0**63), x, 0).astype(np.int64)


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
    """An f64 that, put in the operands' type, is `a * b + c` rounded once."""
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
