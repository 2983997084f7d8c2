"""Constants whose data stands at the end of the file, as `dense_resource`."""

from math import prod
from typing import Self, cast

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import AnyDenseElement, Builtin, DenseResourceAttr
from xdsl.ir import Attribute

from xdsl_bufferize.dialects.dense import dense_of, from_hex, from_mlir
from xdsl_bufferize.value_types.shaped import element_of

RESOURCES = cast(OpAsmDialectInterface, Builtin.get_interface(OpAsmDialectInterface))
"""xDSL keeps all resources of the process in this one table."""


class Resource(str):
    """
    The name of a resource. It owns the data, so the data lives as long as some op uses
    the name.
    """

    alignment: bytes = b""
    data: bytes = b""

    def filled(self, text: str, start: int, end: int) -> Self:
        """Take the data from hex digits, whose first eight give its alignment."""
        middle = min(start + 8, end)
        self.alignment = from_hex(text, start, middle)
        self.data = from_hex(text, middle, end)
        return self


def inlined(literal: Attribute | None) -> Attribute | None:
    """
    Turn a `dense_resource` into a `dense` literal, and return any other literal
    unchanged. Raise `ValueError` if the resource's data is missing or does not fit.
    """
    if not isinstance(literal, DenseResourceAttr):
        return literal
    name = literal.resource_handle.data
    if not (isinstance(name, Resource) and name.alignment):
        if not (text := RESOURCES.lookup(name)):
            raise ValueError(f"the file has no data for the resource {name}")
        name = Resource(name).filled(text, len("0x"), len(text))
    element = cast(AnyDenseElement, element_of(literal.type))
    shape = literal.type.get_shape()
    count, size = prod(shape), element.compile_time_size
    # Unlike hex, a resource is never a splat, and never packs bits.
    data = from_mlir(name.data, element, count) if len(name.data) >= count else None
    if data is None or len(data) != count * size:
        message = f"the resource {name} is not the data of {count} elements"
        raise ValueError(f"{message} of type {element}")
    return dense_of(element, shape, data)
