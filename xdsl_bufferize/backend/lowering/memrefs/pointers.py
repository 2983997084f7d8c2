"""Passes memrefs along as descriptors, and loads and stores their elements."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import cast

from xdsl.dialects import func, memref, ptr
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import (
    ScalarBuilder,
    known,
    width_of,
)
from xdsl_bufferize.backend.core.translation import Translation
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    Descriptor,
    Layout,
    filled,
    item_bytes,
    storage_type,
)
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.value_types.shaped import element_of, is_buffer
from xdsl_bufferize.value_types.slices import Index

POINTER = ptr.PtrType()


def _stored_as(op: Operation, element: Attribute, index_bits: int) -> Attribute:
    """Return the type to load or store. An integer like `i1` fills whole bytes."""
    stored = storage_type(op, element, index_bits)
    if element.name == IntegerType.name and width_of(stored) > width_of(element):
        return stored
    return element


def load_element(
    builder: ScalarBuilder,
    op: Operation,
    address: SSAValue,
    element: Attribute,
    index_bits: int,
) -> SSAValue:
    """Load an element from an address, and narrow it if it is stored wider."""
    value = builder.value(ptr.LoadOp(address, _stored_as(op, element, index_bits)))
    if value.type == element:
        return value
    if width_of(element) == 1:
        return builder.flag(builder.compare("ne", value, 0))
    return builder.resize(value, element, signed=True)


def store_element(
    builder: ScalarBuilder,
    op: Operation,
    value: SSAValue,
    address: SSAValue,
    index_bits: int,
) -> None:
    """Store an element at an address, widened to whole bytes if need be."""
    if (stored := _stored_as(op, value.type, index_bits)) != value.type:
        value = builder.resize(value, stored, signed=width_of(value.type) > 1)
    builder.insert(ptr.StoreOp(address, value))


class Pointers(Translation[SSAValue | Descriptor]):
    """A translation in which a `Descriptor` stands for each memref."""

    def __init__(self, function: func.FuncOp, index_bits: int) -> None:
        super().__init__(function)
        self.index_bits = index_bits
        self.layout = cache(self._layout)

    def _layout(self, type_: Attribute) -> Layout:
        return Layout.of(self.op, type_)

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        if not is_buffer(type_):
            return (type_,)
        return [POINTER, POINTER, *[INDEX] * len(self.layout(type_).carried)]

    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        new = self.values[value]
        if not isinstance(new, Descriptor):
            return (new,)
        numbers = [new.offset, *new.sizes, *new.strides]
        carried = [
            self.builder.index(numbers[n]) for n in self.layout(value.type).carried
        ]
        return [new.allocated, new.aligned, *carried]

    def receive(self, type_: Attribute, parts: Iterator[SSAValue]):
        if not is_buffer(type_):
            return next(parts)
        layout, allocated, aligned = self.layout(type_), next(parts), next(parts)
        offset, *sizes = filled([layout.offset, *layout.sizes], parts)
        if layout.identity:
            return Descriptor(
                allocated, aligned, 0, sizes, self.builder.row_major(sizes)
            )
        strides = filled(layout.strides, parts)
        return Descriptor(allocated, aligned, offset, sizes, strides)

    def buffer(self, value: SSAValue) -> Descriptor:
        """Return the descriptor of an old memref."""
        return cast(Descriptor, self.values[value])

    def number(self, value: Index) -> Index:
        """Return the new form of an old index, as a Python number if it is constant."""
        return value if isinstance(value, int) else known(self.send(value)[0])

    def numbers(self, values: Sequence[Index]) -> list[Index]:
        return list(map(self.number, values))

    def fitted(self, buffer: Descriptor, type_: Attribute) -> Descriptor:
        """
        Return the descriptor, with Python numbers wherever the type has static ones.
        """
        layout = self.layout(type_)

        def prefer_static(
            static: Sequence[int | None], actual: Sequence[Index]
        ) -> list[Index]:
            return [a if s is None else s for s, a in zip(static, actual, strict=True)]

        return replace(
            buffer,
            offset=buffer.offset if layout.offset is None else layout.offset,
            sizes=prefer_static(layout.sizes, buffer.sizes),
            strides=prefer_static(layout.strides, buffer.strides),
        )

    def address(self, buffer: SSAValue, indices: Sequence[Index]) -> SSAValue:
        """Compute the address of one element of an old memref."""
        builder, parts = self.builder, self.buffer(buffer)
        position = builder.dot(self.numbers(indices), parts.strides, parts.offset)
        item = item_bytes(self.op, buffer.type, self.index_bits)
        return builder.pointer_add(parts.aligned, builder.multiply(position, item))

    def load(self, buffer: SSAValue, indices: Sequence[Index]) -> SSAValue:
        address, element = self.address(buffer, indices), element_of(buffer.type)
        return load_element(self.builder, self.op, address, element, self.index_bits)

    def store(self, op: memref.StoreOp) -> None:
        (value,), address = self.send(op.value), self.address(op.memref, op.indices)
        store_element(self.builder, op, value, address, self.index_bits)
