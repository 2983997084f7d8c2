"""Lowers ops on vectors of one dimension, called rows, to the llvm dialect."""

from collections.abc import Sequence

from xdsl.dialects import arith, llvm, vector
from xdsl.dialects.builtin import DenseArrayBase, IntegerType, VectorType, i32
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.llvm.builder import LLVMBuilder, llvm_type
from xdsl_bufferize.backend.llvm.scalars import lower_scalar
from xdsl_bufferize.backend.vectors.lanes import is_vector, lanes_of
from xdsl_bufferize.dialects.verifying import scalar_of
from xdsl_bufferize.value_types.element_sizes import element_bytes


def memory_alignment(type_: Attribute) -> int | None:
    """
    Return the alignment for a load or a store of this type, or None for LLVM's default.
    A vector in memory is aligned only as its lanes are.
    """
    return element_bytes(type_.element_type) if is_vector(type_) else None


def _shuffle(
    builder: LLVMBuilder, operands: Sequence[SSAValue], picks: Sequence[int]
) -> SSAValue:
    """Pick lanes from one row, or from two whose lanes are numbered in sequence."""
    type_ = VectorType(scalar_of(operands[0].type), [len(picks)])
    mask = DenseArrayBase.from_list(i32, picks)
    return builder.value(llvm.ShuffleVectorOp(operands[0], operands[-1], mask, type_))


def _lane(builder: LLVMBuilder, row: SSAValue, number: int) -> SSAValue:
    """Extract one lane, by a shuffle and a bitcast, as xDSL lacks `extractelement`."""
    return builder.value(
        llvm.BitcastOp(_shuffle(builder, [row], [number]), scalar_of(row.type))
    )


def lower_on_rows(
    builder: LLVMBuilder, op: Operation, operands: Sequence[SSAValue]
) -> SSAValue | None:
    """
    Emit a constant, a select or a float comparison on rows. Return None for any other
    op.

    xDSL's llvm ops for these take no vectors, so they are spelled in other ops, which
    LLVM's optimizer recognizes.
    """
    if not is_vector(op.result_types[0]):
        return None
    type_, (lanes,) = (
        llvm_type(op, op.result_types[0], builder.word),
        lanes_of(op.results[0]),
    )
    match op:
        case arith.ConstantOp():
            return builder.value(llvm.ConstantOp(op.value, type_))
        case arith.SelectOp() if is_vector(op.cond.type):
            # The result is `otherwise ^ ((then ^ otherwise) & mask)`.
            bits = VectorType(IntegerType(width_of(scalar_of(type_))), [lanes])
            then, otherwise = (
                builder.value(llvm.BitcastOp(each, bits)) for each in operands[1:]
            )
            change = builder.value(llvm.XOrOp(then, otherwise))
            change = builder.value(
                llvm.AndOp(change, builder.resized(operands[0], bits, signed=True))
            )
            return builder.value(
                llvm.BitcastOp(builder.value(llvm.XOrOp(otherwise, change)), type_)
            )
        case arith.CmpfOp():
            flags = builder.value(llvm.UndefOp(type_))
            for lane in range(lanes):
                flag = lower_scalar(
                    builder, op, [_lane(builder, row, lane) for row in operands]
                )
                flags = builder.value(
                    llvm.InsertElementOp(flags, flag, builder.constant(lane))
                )
            return flags
        case _:
            return None


def lower_vector_op(
    builder: LLVMBuilder, op: Operation, operands: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """Emit one op of the vector dialect on rows, and return its results."""
    match op:
        case vector.BroadcastOp() if not is_vector(op.source.type):
            empty = builder.value(
                llvm.UndefOp(llvm_type(op, op.vector.type, builder.word))
            )
            first = builder.value(
                llvm.InsertElementOp(empty, operands[0], builder.constant(0))
            )
            return [_shuffle(builder, [first], [0] * op.vector.type.element_count())]
        case vector.InsertOp() if len(operands) == 2:
            (lane,) = op.static_position.get_values()
            return [
                builder.value(
                    llvm.InsertElementOp(
                        operands[1], operands[0], builder.constant(lane)
                    )
                )
            ]
        case vector.ExtractOp() if len(operands) == 1:
            return [_lane(builder, operands[0], *op.static_position.get_values())]
        case vector.BitcastOp():
            return [builder.value(llvm.BitcastOp(operands[0], op.result.type))]
        case vector.ShuffleOp():
            return [_shuffle(builder, operands, op.mask.get_values())]
        case _:
            raise unsupported(op, "on vectors")
