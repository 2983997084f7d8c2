"""Defines what a model may ask about the memref types of a plan."""

from typing import Protocol

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.value_types.shaped import BufferType


class Layouts(Protocol):
    """The memref types that are planned for the tensors before an op."""

    def operand(self, op: Operation, index: int) -> BufferType:
        """Return the type of the buffer that the op gets."""
        ...

    def actual(self, op: Operation, index: int) -> BufferType:
        """
        Return the type of an operand's buffer before any cast, whether that buffer is
        the operand's own or a new one.
        """
        ...

    def of(self, tensor: SSAValue) -> BufferType:
        """Return the type of the buffer that a tensor's users get."""
        ...

    @property
    def reshapes_unranked(self) -> bool:
        """
        Return whether the program reshapes an unranked tensor. If so, every unranked
        buffer must be contiguous, since its type cannot state a layout.
        """
        ...

    def callee(self, call: CallOp) -> FuncOp: ...

    def result_type(self, function: FuncOp, index: int) -> BufferType: ...

    def pass_argument(
        self, function: FuncOp, index: int, actual: BufferType
    ) -> BufferType:
        """
        Record that one more caller passes `actual`, and return the argument's type.
        """
        ...

    def pass_result(
        self, function: FuncOp, index: int, actual: BufferType
    ) -> BufferType:
        """Record that one more return gives `actual`, and return the result's type."""
        ...
