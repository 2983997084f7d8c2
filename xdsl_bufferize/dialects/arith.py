"""Ops that xDSL's arith dialect lacks."""

from typing import ClassVar, Self

from xdsl.dialects.arith import (
    FastMathFlagsAttr,
    FloatingPointLikeBinaryOperation,
    floatingPointLike,
    signlessIntegerLike,
)
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_bufferize.dialects.float_conversions import (
    ROUNDING_MODE,
    ScalingExtFOp,
    ScalingTruncFOp,
    parse_conversion,
    print_conversion,
)
from xdsl_bufferize.dialects.verifying import (
    booleans_like,
    dimensions_of,
    require,
    scalar_of,
)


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
    """Computes the remainder of a division of floats, with the sign of the dividend."""

    name = "arith.remf"

    traits = traits_def(Pure())


@irdl_op_definition
class MaximumNumFOp(FloatingPointLikeBinaryOperation):
    """Computes the larger float. A NaN counts as missing, and `-0` as less than `0`."""

    name = "arith.maximumnumf"

    traits = traits_def(Pure())


@irdl_op_definition
class MinimumNumFOp(FloatingPointLikeBinaryOperation):
    name = "arith.minimumnumf"

    traits = traits_def(Pure())


@irdl_op_definition
class ConvertFOp(IRDLOperation):
    """Converts between two float types of one width."""

    name = "arith.convertf"

    input = operand_def(floatingPointLike)
    result = result_def(floatingPointLike)
    roundingmode = opt_prop_def(ROUNDING_MODE)
    fastmath = opt_prop_def(FastMathFlagsAttr)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_conversion(cls, parser)

    def print(self, printer: Printer) -> None:
        print_conversion(self, printer)


@irdl_op_definition
class FlushDenormalsOp(IRDLOperation):
    """Makes a subnormal float zero, and keeps its sign."""

    name = "arith.flush_denormals"

    T: ClassVar = VarConstraint("T", floatingPointLike)

    operand = operand_def(T)
    result = result_def(T)
    fastmath = opt_prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))

    traits = traits_def(Pure())

    assembly_format = "$operand (`fastmath` `` $fastmath^)? attr-dict `:` type($result)"


@irdl_op_definition
class SubUIExtendedOp(IRDLOperation):
    """Computes the difference of two unsigned integers, and whether it borrows."""

    name = "arith.subui_extended"

    T: ClassVar = VarConstraint("T", signlessIntegerLike)

    lhs = operand_def(T)
    rhs = operand_def(T)
    difference = result_def(T)
    borrow = result_def()

    traits = traits_def(Pure())

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($difference) `,` type($borrow)"

    def verify_(self) -> None:
        require(
            self.borrow.type == booleans_like(self.lhs.type),
            "expected one i1 for each element of an operand",
        )


ADDITIONS = Dialect(
    "arith",
    [
        ConvertFOp,
        FlushDenormalsOp,
        IndexCastUIOp,
        MaximumNumFOp,
        MinimumNumFOp,
        RemFOp,
        ScalingExtFOp,
        ScalingTruncFOp,
        SubUIExtendedOp,
    ],
)
