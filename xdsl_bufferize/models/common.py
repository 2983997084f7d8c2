"""Models that serve ops of several dialects."""

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.interfaces.effects import Effect, Forward, Read
from xdsl_bufferize.interfaces.layouts import Layouts
from xdsl_bufferize.interfaces.model import Model, OpT
from xdsl_bufferize.ir.queries import Operand, tensor_operands
from xdsl_bufferize.value_types.shaped import BufferType, contiguous, is_tensor


class Reader(Model[Operation]):
    """An op that only reads, and takes memrefs where it takes tensors."""

    def effects(self, op: Operation) -> Iterable[Effect]:
        return map(Read, tensor_operands(op))


class Derived(Model[OpT]):
    """An op whose new tensor is in the memory space of its first operand."""

    def result_type(self, op: OpT, result: SSAValue, layouts: Layouts) -> BufferType:
        return contiguous(result.type, layouts.operand(op, 0).memory_space)


def forwards(
    op: Operation, first: int, targets: Sequence[SSAValue], edge: int = 0
) -> list[Effect]:
    """
    Return the effects that pass the operands of `op`, from `first` on, to `targets`.
    """
    return [
        Forward(Operand(op, index), target, edge=edge)
        for index, target in enumerate(targets, first)
        if is_tensor(target.type)
    ]
