"""Ops that xDSL's arith dialect lacks."""

from xdsl.dialects.arith import FloatingPointLikeBinaryOperation
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from xdsl_bufferize.dialects.float_conversions import ScalingExtFOp, ScalingTruncFOp
from xdsl_bufferize.dialects.verifying import dimensions_of, require, scalar_of


def verify_index_cast(op: Operation) -> None:
    source, target = op.operands[0].type, op.results[0].type
    require(
        {type(scalar_of(source)), type(scalar_of(target))} == {IndexType, IntegerType}
        and dimensions_of(source) == dimensions_of(target),
        "expected a cast between index and an integer of the same shape",
    )


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    """Converts between `index` and an integer, extending with zeros."""

    name = "arith.index_castui"

    input = operand_def()
    result = result_def()

    traits = traits_def(Pure())

    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    def __init__(self, value: SSAValue, result_type: Attribute):
        super().__init__(operands=[value], result_types=[result_type])

    def verify_(self) -> None:
        verify_index_cast(self)


@irdl_op_definition
class RemFOp(FloatingPointLikeBinaryOperation):
    """The remainder of a division of floats, with the sign of the dividend."""

    name = "arith.remf"

    traits = traits_def(Pure())


ADDITIONS = Dialect("arith", [IndexCastUIOp, RemFOp, ScalingExtFOp, ScalingTruncFOp])
