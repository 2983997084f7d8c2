"""Ops that xDSL's arith dialect lacks."""

from xdsl.dialects.arith import FloatingPointLikeBinaryOperation
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from xdsl_bufferize.dialects.syntax import require, scalar_of, shape_of


def is_index_cast(source: Attribute, target: Attribute) -> bool:
    kinds = {type(scalar_of(source)), type(scalar_of(target))}
    return kinds == {IndexType, IntegerType} and shape_of(source) == shape_of(target)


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
        require(
            is_index_cast(self.input.type, self.result.type),
            "expected a cast between index and an integer of the same shape",
        )


@irdl_op_definition
class RemFOp(FloatingPointLikeBinaryOperation):
    """The remainder of a division of floats, with the sign of the dividend."""

    name = "arith.remf"

    traits = traits_def(Pure())


ADDITIONS = Dialect("arith", [IndexCastUIOp, RemFOp])
