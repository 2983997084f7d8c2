"""Keeps vectors in stack slots: how they are made, read and passed along."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeGuard, cast

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import FunctionType, MemRefType, VectorType
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core.translation import Translation, unsupported
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index

Point = Sequence[Index]
"""The indices of one lane of a vector."""


def is_vector(type_: Attribute) -> TypeGuard[VectorType]:
    return type(type_) is VectorType


def lanes_of(value: SSAValue) -> tuple[int, ...]:
    """Return the shape of a vector. A scalar has the empty shape."""
    return value.type.get_shape() if is_vector(value.type) else ()


def intrinsic_name(name: str, *types: Attribute) -> str:
    """Return LLVM's name for an intrinsic on these types, such as `llvm.fabs.v8f32`."""
    suffixes = (
        f"v{type_.element_count()}{type_.element_type}"
        if is_vector(type_)
        else str(type_)
        for type_ in types
    )
    return ".".join(
        ["llvm", name, *(each.replace("index", "i64") for each in suffixes)]
    )


class Lanes(Translation[SSAValue]):
    """
    A translation in which a memref on the stack, its *slot*, stands for each vector.

    Each vector value has a slot in its function's frame, so code does not grow with
    the number of lanes. A slot is written again each time its op runs, so a vector
    that crosses a branch or a call is copied on both sides. A function returns a
    vector through an extra argument.
    """

    mask: SSAValue | None = None
    """The mask of the `vector.mask` around the op that is being translated."""

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return (self.in_memory(type_),)

    def in_memory(self, type_: Attribute) -> Attribute:
        """Return the memref type of a vector's slot. Other types stay."""
        if not is_vector(type_):
            return type_
        if type_.get_num_scalable_dims():
            raise unsupported(self.op, "with a scalable vector")
        return MemRefType(type_.element_type, type_.shape)

    def slot(self, type_: Attribute) -> SSAValue:
        """Reserve a slot in the function's frame. A scalar gets a memref of rank 0."""
        room = self.in_memory(type_) if is_vector(type_) else MemRefType(type_, ())
        shape = cast(MemRefType, room).get_shape()
        with self.builder.at(InsertPoint.at_start(self.entry)):
            return self.builder.value(
                memref.AllocaOp.get(element_of(room), None, shape)
            )

    def make(self, type_: Attribute, lane: Callable[[Point], SSAValue]) -> SSAValue:
        """
        Return a new slot, in which each lane holds what the function `lane` gives.
        """
        slot = self.slot(type_)
        with self.builder.loops(self.builder.sizes(slot)) as point:
            self.builder.store(lane(point), slot, point)
        return slot

    def lane(self, value: SSAValue, point: Point) -> SSAValue:
        """Load one lane of an old vector. A scalar is the same in all lanes."""
        new = self.values[value]
        return self.builder.load(new, point) if is_vector(value.type) else new

    def copy_to_slot(self, value: SSAValue) -> SSAValue:
        """Copy an old value into a new slot, which the caller may then change."""
        return self.make(value.type, lambda point: self.lane(value, point))

    def from_slot(self, slot: SSAValue, type_: Attribute) -> SSAValue:
        """
        Return the result that a slot holds: the slot for a vector, or else a load.
        """
        return slot if is_vector(type_) else self.builder.load(slot, ())

    def active(self, point: Point, mask: SSAValue | None = None) -> Flag:
        """
        Test a lane against this mask, and against that of a `vector.mask` around it.
        """
        masks = [each for each in (mask, self.mask) if each is not None]
        return self.builder.all(self.lane(each, point) for each in masks)

    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        return (
            self.copy_to_slot(value) if is_vector(value.type) else self.values[value],
        )

    def receive(self, type_: Attribute, parts: Iterator[SSAValue]) -> SSAValue:
        part = next(parts)
        if not is_vector(type_):
            return part
        return self.make(type_, lambda point: self.builder.load(part, point))

    def signature(self) -> FunctionType:
        old = self.function.function_type
        returned = list(filter(is_vector, old.outputs))
        return FunctionType.from_lists(
            list(map(self.in_memory, (*old.inputs, *returned))),
            [type_ for type_ in old.outputs if not is_vector(type_)],
        )

    def new_blocks(self, region: Region) -> list[Block]:
        order = super().new_blocks(region)
        if order and region is self.function.body:
            self.blocks[order[0]] = Block(arg_types=self.signature().inputs)
        return order

    def call(self, op: func.CallOp) -> None:
        """Emit a call that passes one more slot for each vector that it returns."""
        vectors = [result for result in op.results if is_vector(result.type)]
        others = [result for result in op.results if not is_vector(result.type)]
        slots = [self.slot(result.type) for result in vectors]
        operands = [*(self.values[operand] for operand in op.operands), *slots]
        made = func.CallOp(op.callee, operands, [result.type for result in others])
        made.attributes = dict(op.attributes)
        new = [*slots, *self.builder.insert(made).results]
        self.values.update(zip([*vectors, *others], new, strict=True))

    def return_(self, op: func.ReturnOp) -> None:
        """
        Copy each returned vector into the caller's slot, and return the other values.
        """
        vectors = [operand for operand in op.operands if is_vector(operand.type)]
        slots = self.entry.args[len(self.function.function_type.inputs) :]
        for value, slot in zip(vectors, slots, strict=True):
            with self.builder.loops(lanes_of(value)) as point:
                self.builder.store(self.lane(value, point), slot, point)
        others = [self.values[v] for v in op.operands if not is_vector(v.type)]
        self.builder.insert(func.ReturnOp(*others))
