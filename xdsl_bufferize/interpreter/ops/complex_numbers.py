"""Says what the ops of the complex dialect compute, on scalars or on arrays of them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .numerics import signed

_where: Callable[..., Any] = np.where


def create(re: Any, im: Any) -> Any:
    # The expression `re + 1j * im` would turn an infinity into a NaN.
    z = np.empty(np.broadcast(re, im).shape, np.complex128)
    z.real, z.imag = re, im
    return z[()]


def _multiply(a: Any, b: Any) -> Any:
    """Multiply, and round each product. NumPy may fuse a product with the sum."""
    return create(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _direction(z: Any) -> Any:
    return create(*(np.copysign(np.isinf(x) * 1.0, x) for x in (z.real, z.imag)))


def _divide(a: Any, b: Any) -> Any:
    """Divide as C does, where one infinite operand gives an infinity or a zero."""
    quotient = a / b
    failed = np.isnan(quotient.real) & np.isnan(quotient.imag)
    for applies, z, scale in (
        (np.isinf(a) & np.isfinite(b), _direction(a) * b.conjugate(), np.inf),
        (np.isfinite(a) & np.isinf(b), a * _direction(b).conjugate(), 0.0),
    ):
        limit = create(z.real * scale, z.imag * scale)
        quotient = _where(failed & applies, limit, quotient)
    return quotient


def _expm1(z: Any) -> Any:
    return _where(abs(z) < 1, np.expm1(z), np.exp(z) - 1)


def _log1p(z: Any) -> Any:
    # NumPy's `log1p` adds the 1 first, and so loses the digits of a small number.
    x, y = z.real, z.imag
    far = np.log(create(x + 1, y))
    near = create(np.log1p(x * (x + 2) + y * y) / 2, far.imag)
    return _where(abs(z) < 0.5, near, far)


def _power(base: Any, exponent: Any) -> Any:
    result = np.exp(_multiply(exponent, np.log(base)))
    result = _where((base == 0) & (exponent.real > 0), 0, result)
    return _where((exponent == 0) | (base == 1), 1, result)


def _atan2(y: Any, x: Any) -> Any:
    radius = np.sqrt(_multiply(x, x) + _multiply(y, y))
    turn = np.log(_divide(create(x.real - y.imag, x.imag + y.real), radius))
    return create(turn.imag, -turn.real)


def _sign(z: Any) -> Any:
    return _where(z == 0, z, create(z.real / abs(z), z.imag / abs(z)))


def _rsqrt(z: Any) -> Any:
    return _divide(np.complex128(1), np.sqrt(z))


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *x: function(*[signed(z).astype(np.complex128) for z in x])


_ROUNDED_ONCE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "angle", "exp", "log", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh")},
    "atan2": _atan2,
    "div": _divide,
    "expm1": _expm1,
    "log1p": _log1p,
    "pow": _power,
    "powi": _power,
    "rsqrt": _rsqrt,
    "sign": _sign,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "complex.add": operator.add,
    "complex.sub": operator.sub,
    "complex.mul": _multiply,
    "complex.neg": operator.neg,
    "complex.conj": np.conjugate,
    "complex.create": create,
    "complex.re": np.real,
    "complex.im": np.imag,
    "complex.eq": operator.eq,
    "complex.neq": operator.ne,
    **{f"complex.{name}": _in_double(each) for name, each in _ROUNDED_ONCE.items()},
}
"""The caller converts the result of each function to the op's type."""
