"""Describes a memref as two pointers, an offset, sizes and strides."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerType,
    MemRefType,
    StridedLayoutAttr,
    UnrankedMemRefType,
    f16,
    f32,
    f64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.numbers.float_formats import (
    carrier_of,
    is_emulated,
)
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import (
    Static,
    element_of,
    has_identity_layout,
    is_buffer,
    is_complex,
    shape_of,
    strides_and_offset,
)
from xdsl_bufferize.value_types.slices import Index

T = TypeVar("T")

FRAME_BYTES = 16 << 10
"""
Under run-time checks, a function's stack buffers may take this many bytes in total. The
rest go to the heap.
"""
MAX_RANK = 8
"""An unranked memref may have at most this many dimensions."""


@dataclass(frozen=True)
class Descriptor:
    """
    The values that stand for one memref in lowered code.

    The element at the indices `i` lies `offset + dot(i, strides)` elements after
    `aligned`. `allocated` is the pointer to free.
    """

    allocated: SSAValue
    aligned: SSAValue
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]


@dataclass(frozen=True)
class Layout:
    """
    The offset, sizes and strides that a memref type gives. None stands for `?`.

    A memref is passed as its two pointers and the numbers that its type leaves open. So
    `memref<?x4xf32>` is passed as `allocated, aligned, size`. The strides of the
    identity layout are never passed, since they follow from the sizes.
    """

    offset: Static
    sizes: Sequence[Static]
    strides: Sequence[Static]
    identity: bool

    @staticmethod
    def of(op: Operation, type_: Attribute) -> "Layout":
        """
        Read the layout of a ranked, strided memref type. Others are refused at `op`.
        """
        if not isa(type_, MemRefType) or not (layout := strides_and_offset(type_)):
            raise unsupported(op, f"with {type_}: it needs a rank and strides")
        return Layout(layout[1], shape_of(type_), layout[0], has_identity_layout(type_))

    @property
    def numbers(self) -> list[Static]:
        return [self.offset, *self.sizes, *self.strides]

    @cached_property
    def carried(self) -> list[int]:
        """The positions in `numbers` of those that are passed along at run time."""
        numbers = self.numbers[: 1 + len(self.sizes)] if self.identity else self.numbers
        return [position for position, number in enumerate(numbers) if number is None]


def filled(static: Iterable[Static], dynamic: Iterator[T]) -> list[int | T]:
    """Replace each None by the next dynamic value: [2, None] and [%n] give [2, %n]."""
    return [next(dynamic) if number is None else number for number in static]


def is_unranked(type_: Attribute) -> bool:
    return type(type_) is UnrankedMemRefType


def strided_type(like: Attribute, rank: int) -> MemRefType:
    """Return a memref type with these elements, in which every number is open."""
    assert is_buffer(like)
    shape, layout = [DYNAMIC_INDEX] * rank, StridedLayoutAttr([None] * rank, None)
    return MemRefType(like.element_type, shape, layout, like.memory_space)


def padded_type(unranked: Attribute) -> MemRefType:
    """
    Return the ranked type that stands for an unranked memref. Its leading dimensions
    are padding of size 1.
    """
    return strided_type(unranked, MAX_RANK)


def item_bytes(op: Operation, buffer: Attribute, index_bits: int) -> int:
    """Return the bytes of one element of a memref type, or refuse the op."""
    element = element_of(buffer)
    if not (size := element_bytes(element, index_bits)):
        raise unsupported(op, f"with elements of type {element}")
    return size


def storage_type(op: Operation, element: Attribute, index_bits: int) -> Attribute:
    """Return the type that an element, or each part of a complex one, has in memory."""
    size = element_bytes(element, index_bits)
    if size and isinstance(element, IndexType | IntegerType):
        return IntegerType(8 * size)
    if is_emulated(element) or element in (f16, f32, f64):
        return carrier_of(element)
    if is_complex(element) and width_of(element.element_type) in (8, 16, 32, 64):
        return storage_type(op, element.element_type, index_bits)
    raise unsupported(op, f"with elements of type {element}")


def is_in_frame(op: memref.AllocaOp) -> bool:
    """
    Whether the buffer has a fixed position in its function's stack frame. It does if
    its size is static and it is made in the entry block.
    """
    function = op.parent_op()
    return (
        not op.operands
        and isinstance(function, func.FuncOp)
        and op.parent is function.body.first_block
    )
