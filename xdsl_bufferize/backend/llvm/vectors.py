"""Ops on vectors of one dimension, in the llvm dialect."""

from collections.abc import Sequence

from xdsl.dialects import llvm, vector
from xdsl.dialects.builtin import DenseArrayBase, VectorType, i32
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.llvm.builder import LLVMBuilder, llvm_type
from xdsl_bufferize.backend.lowering.lanes import is_vector
from xdsl_bufferize.backend.lowering.translation import unsupported
from xdsl_bufferize.dialects.element_sizes import element_bytes
from xdsl_bufferize.dialects.verifying import scalar_of


def memory_alignment(type_: Attribute) -> int | None:
    """A vector in memory is aligned only as its lanes are."""
    return element_bytes(type_.element_type) if is_vector(type_) else None


def _shuffle(b: LLVMBuilder, x: Sequence[SSAValue], picks: Sequence[int]) -> SSAValue:
    type_ = VectorType(scalar_of(x[0].type), [len(picks)])
    mask = DenseArrayBase.from_list(i32, picks)
    return b.value(llvm.ShuffleVectorOp(x[0], x[-1], mask, type_))


def lower_vector_op(
    b: LLVMBuilder, op: Operation, x: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    match op:
        case vector.BroadcastOp() if not is_vector(op.source.type):
            empty = b.value(llvm.UndefOp(llvm_type(op, op.vector.type)))
            first = b.value(llvm.InsertElementOp(empty, x[0], b.constant(0)))
            return [_shuffle(b, [first], [0] * op.vector.type.element_count())]
        case vector.InsertOp() if len(x) == 2:
            (lane,) = op.static_position.get_values()
            return [b.value(llvm.InsertElementOp(x[1], x[0], b.constant(lane)))]
        case _:
            raise unsupported(op, "on vectors")
