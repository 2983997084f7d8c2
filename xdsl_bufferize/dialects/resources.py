"""Constants whose data stands at the end of the file, as `dense_resource`."""

from math import prod
from typing import cast

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    AnyDenseElement,
    Builtin,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    TensorType,
)
from xdsl.ir import Attribute

from xdsl_bufferize.dialects.buffer_types import element_of

_HEADER = len("0x") + 8
"""A blob's hex digits start with four bytes that give its alignment."""


def dense_of(
    element: Attribute, shape: tuple[int, ...], data: bytes
) -> DenseIntOrFPElementsAttr:
    type_ = TensorType(cast(AnyDenseElement, element), shape)
    return DenseIntOrFPElementsAttr(type_, BytesAttr(data))


def inlined(literal: Attribute | None) -> Attribute | None:
    """A `dense_resource` as `dense`, or a `ValueError`; other literals as they are."""
    if not isinstance(literal, DenseResourceAttr):
        return literal
    name, storage = (
        literal.resource_handle.data,
        Builtin.get_interface(OpAsmDialectInterface),
    )
    if not (blob := storage and storage.lookup(name)):
        raise ValueError(f"the file has no data for the resource {name}")
    element, shape = element_of(literal.type), literal.type.get_shape()
    data = bytes.fromhex(blob[_HEADER:])
    if len(data) != prod(shape) * cast(AnyDenseElement, element).compile_time_size:
        message = f"the resource {name} is not the data of {prod(shape)} elements"
        raise ValueError(f"{message} of type {element}")
    return dense_of(element, shape, data)
