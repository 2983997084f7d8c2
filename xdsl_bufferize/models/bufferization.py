from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.bufferization import (
    AllocTensorOp,
    MaterializeInDestinationOp,
    ToBufferOp,
    ToTensorOp,
)
from xdsl.ir import SSAValue

from xdsl_bufferize.dialects.bufferization import DeallocTensorOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, Expose, New, Part, Read, Write
from xdsl_bufferize.interfaces.layouts import Layouts
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.ir.reasons import Reason, reason_of
from xdsl_bufferize.value_types.shaped import (
    BufferType,
    contiguous,
    is_buffer,
    is_ranked,
    plain_space,
    with_shape_of,
)


def _type_of(buffer: SSAValue) -> BufferType:
    assert is_buffer(buffer.type)
    return buffer.type


class AllocTensor(Model[AllocTensorOp]):
    def applies(self, op: AllocTensorOp) -> bool:
        return is_ranked(op.tensor.type)

    def effects(self, op: AllocTensorOp) -> Iterable[Effect]:
        if op.copy is None:
            return [New(op.tensor, sizes=op.dynamic_sizes, defined=False)]
        return [Read(len(op.dynamic_sizes)), New(op.tensor, like=op.copy)]

    def result_type(
        self, op: AllocTensorOp, result: SSAValue, layouts: Layouts
    ) -> BufferType | None:
        if (space := op.get_attr_or_prop("memory_space")) is not None:
            return contiguous(result.type, plain_space(space))
        return op.copy and contiguous(result.type, layouts.of(op.copy).memory_space)

    def rewrite(self, op: AllocTensorOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        sizes = op.dynamic_sizes if op.copy is None else builder.sizes(op.copy)
        buffer = builder.allocate(builder.type_of(op.tensor), sizes)
        if op.copy is not None:
            builder.copy(op.copy, buffer)
        return [buffer]


class DeallocTensor(Model[DeallocTensorOp]):
    def effects(self, op: DeallocTensorOp) -> Iterable[Effect]:
        return [Write(0, None), Expose(0, None)]

    def rewrite(
        self, op: DeallocTensorOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        builder.insert(memref.DeallocOp.get(op.tensor))
        return []


class Materialize(Model[MaterializeInDestinationOp]):
    def effects(self, op: MaterializeInDestinationOp) -> Iterable[Effect]:
        return [
            Read(0) if op.result is None else Write(1, op.result, source=0, pinned=True)
        ]

    def rewrite(
        self, op: MaterializeInDestinationOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        if not builder.is_redundant(1):
            cause = "the tensor was computed in another buffer than its destination"
            remedy = "compute it into the destination"
            builder.copy(op.source, op.dest, reason_of(op) or Reason(cause, remedy))
        return [op.dest] * len(op.results)


class ToTensor(Model[ToTensorOp]):
    def effects(self, op: ToTensorOp) -> Iterable[Effect]:
        restrict = op.restrict is not None
        yield New(
            op.tensor,
            writable=restrict and op.writable is not None,
            allocated=False,
            snapshot_of=None if restrict else op.memref,
        )

    def result_type(
        self, op: ToTensorOp, result: SSAValue, layouts: Layouts
    ) -> BufferType:
        return with_shape_of(result.type, _type_of(op.memref))

    def rewrite(self, op: ToTensorOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [op.memref]


class ToBuffer(Model[ToBufferOp]):
    def effects(self, op: ToBufferOp) -> Iterable[Effect]:
        yield Write(0, None, Part.SOME, reads=True) if op.read_only is None else Read(0)
        yield Expose(0, op.memref)

    def operand_type(self, op: ToBufferOp, index: int, layouts: Layouts) -> BufferType:
        return _type_of(op.memref)

    def rewrite(self, op: ToBufferOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [op.tensor]


MODELS: dict[str, Model[Any]] = {
    AllocTensorOp.name: AllocTensor(),
    DeallocTensorOp.name: DeallocTensor(),
    MaterializeInDestinationOp.name: Materialize(),
    ToTensorOp.name: ToTensor(),
    ToBufferOp.name: ToBuffer(),
}
