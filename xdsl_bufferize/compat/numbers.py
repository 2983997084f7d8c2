"""Patches that let a number of any type keep its bits."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, get_args

from xdsl.dialects.builtin import (
    AnyFloat,
    Float80Type,
    Float128Type,
    FloatData,
    IntegerType,
    Signedness,
)
from xdsl.printer import Printer

from xdsl_bufferize.compat.patching import assign, wrap


class _Inexact(float):
    """
    A float that also keeps its bits, because a Python float would lose a NaN's payload
    or the end of a long fraction.
    """

    type: AnyFloat
    raw: bytes


def _raw(value: float, type_: AnyFloat) -> bytes | None:
    return value.raw if isinstance(value, _Inexact) and value.type == type_ else None


def _chunks(buffer: Any, size: int) -> Iterator[bytes]:
    data = bytes(buffer)
    return (data[at : at + size] for at in range(0, len(data), size))


def _set_codec(cls: type, encode: Any, decode: Any, size: Any, applies: Any) -> None:
    """Define packing for the types of a class that xDSL has no `struct` format for."""

    def method(name: str, ours: Any) -> None:
        stock = getattr(cls, name)

        def either(type_: Any, *arguments: Any) -> Any:
            return (ours if applies(type_) else stock)(type_, *arguments)

        assign(cls, name, either)

    def pack(type_: Any, values: Sequence[Any]) -> bytes:
        length = size(type_)
        return b"".join(encode(type_, x).to_bytes(length, "little") for x in values)

    def unpack(type_: Any, buffer: Any, _: int = 0) -> tuple[Any, ...]:
        chunks = _chunks(buffer, size(type_))
        return tuple(decode(type_, int.from_bytes(raw, "little")) for raw in chunks)

    def iter_unpack(type_: Any, buffer: Any) -> Iterator[Any]:
        return iter(unpack(type_, buffer))

    for function in (pack, unpack, iter_unpack):
        method(function.__name__, function)
    stock_size: Any = getattr(cls, "compile_time_size").fget  # noqa: B009
    either_size = property(lambda t: size(t) if applies(t) else stock_size(t))
    assign(cls, "compile_time_size", either_size)


def _integer_size(type_: IntegerType) -> int:
    return 1 << (type_.size - 1).bit_length()


def _encode_integer(type_: IntegerType, value: int) -> int:
    return value % (1 << 8 * _integer_size(type_))


def _decode_integer(type_: IntegerType, bits: int) -> int:
    signed = type_.signedness.data != Signedness.UNSIGNED
    sign = signed << 8 * _integer_size(type_) - 1
    return (bits ^ sign) - sign


def _is_wide(type_: AnyFloat | IntegerType) -> bool:
    return type_.bitwidth > 64


_set_codec(IntegerType, _encode_integer, _decode_integer, _integer_size, _is_wide)

# `f80` and `f128` have a sign, 15 bits of exponent, and then the significand. Only
# `f80` stores its leading bit.
_BIAS, _TOP_EXPONENT = 0x3FFF, 0x7FFF
_FRACTION_BITS = {80: 63, 128: 112}


def _encode_float(type_: AnyFloat, value: float) -> int:
    one, stored = 1 << _FRACTION_BITS[type_.bitwidth], type_.bitwidth - 16
    fraction, power = math.frexp(abs(value))
    if not math.isfinite(value):
        exponent, significand = _TOP_EXPONENT, one + math.isnan(value) * one // 2
    else:
        exponent = power - 1 + _BIAS if value else 0
        significand = int(Fraction(fraction) * 2 * one)
    negative = math.copysign(1, value) < 0
    return (negative << 15 | exponent) << stored | significand % (1 << stored)


def _decode_float(type_: AnyFloat, bits: int) -> float:
    one, stored = 1 << _FRACTION_BITS[type_.bitwidth], type_.bitwidth - 16
    exponent, fraction = bits >> stored & _TOP_EXPONENT, bits % one
    if exponent == _TOP_EXPONENT and fraction:
        magnitude = math.nan
    else:
        try:
            magnitude = math.ldexp((one + fraction) / one, exponent - _BIAS)
        except OverflowError:
            magnitude = math.inf
    return math.copysign(magnitude, -(bits >> type_.bitwidth - 1))


def _float_size(type_: AnyFloat) -> int:
    return type_.size


for _cls in (Float80Type, Float128Type):
    _set_codec(_cls, _encode_float, _decode_float, _float_size, _is_wide)


def _keep_bits(cls: Any) -> None:
    stock_pack, stock_unpack, stock_round = cls.pack, cls.unpack, cls.round

    def remembering(type_: AnyFloat, value: float, raw: bytes) -> float:
        if stock_pack(type_, (value,)) == raw:
            return value
        made = _Inexact(value)
        made.type, made.raw = type_, raw
        return made

    def unpack(type_: AnyFloat, buffer: Any, count: int) -> tuple[float, ...]:
        values = stock_unpack(type_, buffer, count)
        if not (_is_wide(type_) or any(map(math.isnan, values))):
            return values
        pairs = zip(values, _chunks(buffer, type_.compile_time_size), strict=True)
        return tuple(remembering(type_, *pair) for pair in pairs)

    def iter_unpack(type_: AnyFloat, buffer: Any) -> Iterator[float]:
        size = type_.compile_time_size
        if len(buffer) % size:
            return stock_iter_unpack(type_, buffer)
        pieces = _chunks(buffer, size << 12)
        return (x for piece in pieces for x in unpack(type_, piece, len(piece) // size))

    def pack(type_: AnyFloat, values: Sequence[float]) -> bytes:
        if _Inexact not in map(type, values):
            return stock_pack(type_, values)
        return b"".join(_raw(x, type_) or stock_pack(type_, (x,)) for x in values)

    def round(type_: AnyFloat, value: float) -> float:
        return value if _raw(value, type_) else stock_round(type_, float(value))

    stock_iter_unpack = cls.iter_unpack
    for function in (pack, unpack, iter_unpack, round):
        assign(cls, function.__name__, function)


for _cls in get_args(AnyFloat):
    _keep_bits(_cls)


@wrap(FloatData, "__eq__")
def _equal(stock: Any, a: FloatData, b: Any) -> bool:
    return stock(a, b) and getattr(a.data, "raw", b"") == getattr(b.data, "raw", b"")


@wrap(Printer, "print_float")
def _print_float(stock: Any, printer: Printer, value: float, type: AnyFloat) -> None:
    """
    Print a float in hex if a double cannot hold it, since MLIR reads every decimal
    literal as a double.
    """
    if raw := _raw(value, type):
        printer.print_string(f"0x{raw[::-1].hex()}")
    else:
        stock(printer, value, type)
