"""
The bytes of dense constants.

In memory they are as xDSL keeps them: each number takes `compile_time_size` bytes, and
an integer is extended by its sign. MLIR's hex gives a number only the bytes that its
width needs, and leaves the spare bits clear.
"""

from binascii import unhexlify
from collections.abc import Iterator
from io import BytesIO
from math import prod
from typing import Any, cast

from xdsl.dialects.builtin import (
    AnyDenseElement,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    Signedness,
    TensorType,
)
from xdsl.ir import Attribute

HEX_PIECE = 1 << 16

_BIT_TO_DIGIT = b"01" * 128
_SIGN_TO_BYTE = bytes(128) + b"\xff" * 128


def repeated(element: bytes, count: int) -> BytesAttr:
    """Bytes that `compat.dense` spells out only for those who ask for `data`."""
    if count < 2:
        return BytesAttr(element * count)
    made = BytesAttr.__new__(BytesAttr)
    vars(made)["repeats"] = element, count
    return made


def repeats_of(data: BytesAttr) -> tuple[bytes, int] | None:
    """The arguments of `repeated`, if it made these bytes."""
    return vars(data).get("repeats")


def held_bytes(dense: DenseIntOrFPElementsAttr[Any]) -> bytes:
    """One element of a splat, or else all of them. It copies nothing."""
    repeats = repeats_of(dense.data)
    return repeats[0] if repeats else dense.data.data


def dense_of(
    element: Attribute, shape: tuple[int, ...], data: bytes
) -> DenseIntOrFPElementsAttr:
    """From the bytes of all elements, or of one for a splat."""
    type_ = TensorType(cast(AnyDenseElement, element), shape)
    return dense_from_bytes(type_, data)


def dense_from_bytes(type_: Any, data: bytes) -> DenseIntOrFPElementsAttr:
    is_one = len(data) == type_.element_type.compile_time_size
    count = prod(type_.get_shape()) if is_one else 1
    return DenseIntOrFPElementsAttr(type_, repeated(data, count))


def from_hex(text: str, start: int, end: int) -> bytes:
    """In pieces, as `to_hex` is: a copy of a model's weights is slow to allocate."""
    data = BytesIO()
    for at in range(start, end, HEX_PIECE):
        data.write(unhexlify(text[at : min(at + HEX_PIECE, end)]))
    return data.getvalue()


def to_hex(data: bytes) -> Iterator[str]:
    for at in range(0, len(data), HEX_PIECE):
        yield data[at : at + HEX_PIECE].hex().upper()


def resized(data: bytes, old: int, new: int, *, signed: bool = False) -> bytes:
    """Integers of `old` bytes each, truncated or extended to `new` bytes."""
    if old == new:
        return data
    result = bytearray(len(data) // old * new)
    for byte in range(min(old, new)):
        result[byte::new] = data[byte::old]
    for byte in range(old, new) if signed else ():
        result[byte::new] = data[old - 1 :: old].translate(_SIGN_TO_BYTE)
    return bytes(result)


def with_spare_bits(data: bytes, width: int, *, signed: bool) -> bytes:
    """Integers in as few bytes as they need, their spare bits set to 0 or the sign."""
    size, used = -(-width // 8), width % 8
    if not used:
        return data
    mask, sign = (1 << used) - 1, signed << used - 1
    table = bytes(((byte & mask ^ sign) - sign) & 0xFF for byte in range(256))
    result = bytearray(data)
    result[size - 1 :: size] = data[size - 1 :: size].translate(table)
    return bytes(result)


def _numbers(element: AnyDenseElement) -> tuple[int, int, int, bool]:
    """How many an element has, and their width, size in memory and signedness."""
    is_complex = isinstance(element, ComplexType)
    number = cast(Any, element).element_type if is_complex else element
    width = 64 if isinstance(number, IndexType) else number.bitwidth
    signed = isinstance(number, IntegerType) and number != IntegerType(
        width, Signedness.UNSIGNED
    )
    return 1 + is_complex, width, number.compile_time_size, signed


def is_boolean(element: Attribute) -> bool:
    return isinstance(element, IntegerType) and element.bitwidth == 1


def to_mlir(data: bytes, element: AnyDenseElement) -> bytes:
    """What MLIR 22 has in its hex for these elements."""
    if is_boolean(element):
        bits = int(data.translate(_BIT_TO_DIGIT)[::-1], 2)
        return bits.to_bytes(-(-len(data) // 8), "little")
    _, width, size, _ = _numbers(element)
    return with_spare_bits(resized(data, size, -(-width // 8)), width, signed=False)


def from_mlir(data: bytes, element: AnyDenseElement, count: int) -> bytes | None:
    """
    The bytes of `count` elements or of a splat's one, or None if `data` has another
    length. The length also tells MLIR 22's packed `i1` from the bytes of later
    versions, and its `i24` from xDSL's.
    """
    parts, width, size, signed = _numbers(element)
    if is_boolean(element) and count and len(data) == -(-count // 8):
        digits = f"{int.from_bytes(data, 'little'):0{count}b}"
        # The lowest bit of a digit's code is its value.
        data = digits[::-1][:count].encode()
    least = -(-width // 8)
    for given in (least, size):
        if len(data) in (given * parts * count, given * parts):
            if width == 8 * given == 8 * size:
                return data
            data = with_spare_bits(resized(data, given, least), width, signed=signed)
            return resized(data, least, size, signed=signed)
    return None
