"""Computes how many bytes elements and buffers take."""

import math

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    ComplexType,
    IndexType,
    IntegerType,
    MemRefType,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa


def element_bytes(type_: Attribute, index_bits: int = 64) -> int | None:
    """
    Return how many bytes an element takes in memory, or None if that is not known.
    """
    if isinstance(type_, IndexType):
        return index_bits // 8
    if isa(type_, IntegerType):
        return _power_of_two((type_.width.data + 7) // 8)
    if isinstance(type_, AnyFloat):
        return _power_of_two((type_.bitwidth + 7) // 8)
    if isa(type_, ComplexType):
        part = element_bytes(type_.element_type)
        return part and 2 * part
    if isa(type_, VectorType) and not type_.get_num_scalable_dims():
        lane = element_bytes(type_.element_type, index_bits)
        *rows, last = type_.get_shape() or (1,)
        return lane and math.prod(rows) * _power_of_two(lane * last)
    return None


def static_bytes(type_: Attribute) -> int | None:
    if not isa(type_, MemRefType) or DYNAMIC_INDEX in type_.get_shape():
        return None
    element = element_bytes(type_.element_type)
    return element and element * math.prod(type_.get_shape())


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
