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
    """
    Return `count` copies of an element, which are expanded only when somebody reads the
    attribute's `data`.
    """
    if count < 2:
        return BytesAttr(element * count)
    made = BytesAttr.__new__(BytesAttr)
    vars(made)["repeats"] = element, count
    return made


def repeats_of(data: BytesAttr) -> tuple[bytes, int] | None:
    """
    Return the element and the count from which `repeated` made these bytes, or None if
    it did not make them.
    """
    return vars(data).get("repeats")


def held_bytes(dense: DenseIntOrFPElementsAttr[Any]) -> bytes:
    """
    Return the one element of a splat, or all elements of another constant, without
    copying.
    """
    repeats = repeats_of(dense.data)
    return repeats[0] if repeats else dense.data.data


def dense_of(
    element: Attribute, shape: tuple[int, ...], data: bytes
) -> DenseIntOrFPElementsAttr:
    """
    Make a constant from the bytes of all its elements, or of one element for a splat.
    """
    type_ = TensorType(cast(AnyDenseElement, element), shape)
    return dense_from_bytes(type_, data)


def dense_from_bytes(type_: Any, data: bytes) -> DenseIntOrFPElementsAttr:
    is_one = len(data) == type_.element_type.compile_time_size
    count = prod(type_.get_shape()) if is_one else 1
    return DenseIntOrFPElementsAttr(type_, repeated(data, count))


def from_hex(text: str, start: int, end: int) -> bytes:
    """Decode hex in chunks, to avoid allocating a second copy of a model's weights."""
    data = BytesIO()
    for at in range(start, end, HEX_PIECE):
        data.write(unhexlify(text[at : min(at + HEX_PIECE, end)]))
    return data.getvalue()


def to_hex(data: bytes) -> Iterator[str]:
    for at in range(0, len(data), HEX_PIECE):
        yield data[at : at + HEX_PIECE].hex().upper()


def resized(data: bytes, old: int, new: int, *, signed: bool = False) -> bytes:
    """Truncate or extend integers of `old` bytes each to `new` bytes each."""
    if old == new:
        return data
    result = bytearray(len(data) // old * new)
    for byte in range(min(old, new)):
        result[byte::new] = data[byte::old]
    for byte in range(old, new) if signed else ():
        result[byte::new] = data[old - 1 :: old].translate(_SIGN_TO_BYTE)
    return bytes(result)


def with_spare_bits(data: bytes, width: int, *, signed: bool) -> bytes:
    """
    Set the unused high bits of each integer to its sign, or to 0 if it is unsigned.
    """
    size, used = -(-width // 8), width % 8
    if not used:
        return data
    mask, sign = (1 << used) - 1, signed << used - 1
    table = bytes(((byte & mask ^ sign) - sign) & 0xFF for byte in range(256))
    result = bytearray(data)
    result[size - 1 :: size] = data[size - 1 :: size].translate(table)
    return bytes(result)


def _numbers(element: AnyDenseElement) -> tuple[int, int, int, bool]:
    """
    Return how many numbers an element consists of, and then each number's width in
    bits, size in bytes and signedness. A complex element has two numbers.
    """
    is_complex = isinstance(element, ComplexType)
    number = cast(Any, element).element_type if is_complex else element
    width = 64 if isinstance(number, IndexType) else number.bitwidth
    signed = isinstance(number, IntegerType) and number != IntegerType(
        width, Signedness.UNSIGNED
    )
    return 2 if is_complex else 1, width, number.compile_time_size, signed


def is_boolean(element: Attribute) -> bool:
    return isinstance(element, IntegerType) and element.bitwidth == 1


def to_mlir(data: bytes, element: AnyDenseElement) -> bytes:
    """Convert elements from xDSL's layout to the one that MLIR 22 has in its hex."""
    if is_boolean(element):
        bits = int(data.translate(_BIT_TO_DIGIT)[::-1], 2)
        return bits.to_bytes(-(-len(data) // 8), "little")
    _, width, size, _ = _numbers(element)
    return with_spare_bits(resized(data, size, -(-width // 8)), width, signed=False)


def from_mlir(data: bytes, element: AnyDenseElement, count: int) -> bytes | None:
    """
    Convert MLIR's bytes for `count` elements, or for the one element of a splat, to
    xDSL's layout. Return None if the length of `data` fits neither.

    The length also tells MLIR 22's packed `i1` from the whole bytes of later versions,
    and MLIR's three-byte `i24` from xDSL's.
    """
    parts, width, size, signed = _numbers(element)
    if is_boolean(element) and count and len(data) == -(-count // 8):
        digits = f"{int.from_bytes(data, 'little'):0{count}b}"
        # The ASCII codes of "0" and "1" have the digit's value as their lowest bit.
        data = digits[::-1][:count].encode()
    least = -(-width // 8)
    for given in (least, size):
        if len(data) in (given * parts * count, given * parts):
            if width == 8 * given == 8 * size:
                return data
            data = with_spare_bits(resized(data, given, least), width, signed=signed)
            return resized(data, least, size, signed=signed)
    return None
