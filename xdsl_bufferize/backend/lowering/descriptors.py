"""A memref as two pointers and some numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.lowering.translation import unsupported
from xdsl_bufferize.dialects.buffer_types import (
    Static,
    element_of,
    has_identity_layout,
    shape_of,
    strides_and_offset,
)
from xdsl_bufferize.dialects.element_sizes import element_bytes
from xdsl_bufferize.dialects.slices import Index

T = TypeVar("T")


@dataclass(frozen=True)
class Descriptor:
    """Element `i` lies `offset + dot(i, strides)` elements after `aligned`."""

    allocated: SSAValue
    aligned: SSAValue
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]


@dataclass(frozen=True)
class Layout:
    """
    What a memref type tells. A value of the type is carried by its two pointers, and
    by those of its offset, sizes and strides, in this order, that do not follow from
    the type. The strides of the identity layout follow from the sizes.
    """

    offset: Static
    sizes: Sequence[Static]
    strides: Sequence[Static]
    identity: bool

    @staticmethod
    def of(op: Operation, type_: Attribute) -> "Layout":
        if not isa(type_, MemRefType) or not (layout := strides_and_offset(type_)):
            raise unsupported(op, f"with {type_}: it needs a rank and strides")
        return Layout(layout[1], shape_of(type_), layout[0], has_identity_layout(type_))

    @property
    def numbers(self) -> list[Static]:
        return [self.offset, *self.sizes, *self.strides]

    @property
    def carried(self) -> list[int]:
        """The positions in `numbers` of those that are passed along."""
        numbers = self.numbers[: 1 + len(self.sizes)] if self.identity else self.numbers
        return [position for position, number in enumerate(numbers) if number is None]


def filled(static: Iterable[Static], dynamic: Iterator[T]) -> list[int | T]:
    return [next(dynamic) if number is None else number for number in static]


def item_bytes(op: Operation, buffer: Attribute, index_bits: int) -> int:
    element = element_of(buffer)
    if not (size := element_bytes(element, index_bits)):
        raise unsupported(op, f"with elements of type {element}")
    return size


def storage_type(op: Operation, element: Attribute, index_bits: int) -> Attribute:
    """The type of an element in memory, where an integer is padded to its size."""
    size = element_bytes(element, index_bits)
    if size and isinstance(element, IndexType | IntegerType):
        return IntegerType(8 * size)
    if isinstance(element, AnyFloat) and element.bitwidth in (16, 32, 64):
        return element
    raise unsupported(op, f"with elements of type {element}")


def is_in_frame(op: memref.AllocaOp) -> bool:
    """Whether it has a static size and runs once a call."""
    function = op.parent_op()
    return (
        not op.operands
        and isinstance(function, func.FuncOp)
        and op.parent is function.body.first_block
    )
