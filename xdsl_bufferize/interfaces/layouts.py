"""What a model may ask about the memref types of a plan."""

from typing import Protocol

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.value_types.shaped import BufferType


class Layouts(Protocol):
    """The memref types that are planned for the tensors before an op."""

    def operand(self, op: Operation, index: int) -> BufferType:
        """The type of the buffer that the op gets."""
        ...

    def actual(self, op: Operation, index: int) -> BufferType:
        """The type of an operand's buffer, be it in place or new, before any cast."""
        ...

    def of(self, tensor: SSAValue) -> BufferType:
        """The type of the buffer that a tensor's users get."""
        ...

    @property
    def reshapes_unranked(self) -> bool:
        """If so, every unranked buffer must be contiguous: its type cannot say."""
        ...

    def callee(self, call: CallOp) -> FuncOp: ...

    def result_type(self, function: FuncOp, index: int) -> BufferType: ...

    def pass_argument(
        self, function: FuncOp, index: int, actual: BufferType
    ) -> BufferType:
        """The type of an argument, after it has been told of one more caller."""
        ...

    def pass_result(
        self, function: FuncOp, index: int, actual: BufferType
    ) -> BufferType:
        """The type of a result, after it has been told of one more return."""
        ...
