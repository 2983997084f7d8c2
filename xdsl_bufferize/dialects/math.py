"""Ops that xDSL's math dialect lacks."""

from typing import ClassVar

from xdsl.dialects.arith import FastMathFlagsAttr, boolLike
from xdsl.dialects.math import FloatingPointLikeUnaryMathOperation, floatingPointLike
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_bufferize.dialects.syntax import print_operands, print_types, with_attributes
from xdsl_bufferize.dialects.verifying import booleans_like, require

_FLAGS = "(`fastmath` `` $fastmath^)? attr-dict"


class _FloatOperation(IRDLOperation):
    T: ClassVar = VarConstraint("T", floatingPointLike)

    fastmath = prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))

    traits = traits_def(Pure())


@irdl_op_definition
class ErfcOp(FloatingPointLikeUnaryMathOperation):
    """Computes `1 - erf(x)`, without the cancellation."""

    name = "math.erfc"

    traits = traits_def(Pure())


@irdl_op_definition
class ClampFOp(_FloatOperation):
    """Computes the nearest number to `value` between `min` and `max`."""

    name = "math.clampf"

    value = operand_def(_FloatOperation.T)
    min = operand_def(_FloatOperation.T)
    max = operand_def(_FloatOperation.T)
    result = result_def(_FloatOperation.T)

    assembly_format = (
        f"$value `to` ` ` `[` $min `,` $max `]` {_FLAGS} `:` type($result)"
    )


@irdl_op_definition
class SincosOp(_FloatOperation):
    name = "math.sincos"

    operand = operand_def(_FloatOperation.T)
    sin = result_def(_FloatOperation.T)
    cos = result_def(_FloatOperation.T)

    assembly_format = f"$operand {_FLAGS} `:` type($operand)"


class Classification(_FloatOperation):
    """Tests whether a float belongs to some class, such as the NaNs."""

    operand = operand_def(floatingPointLike)
    result = result_def(boolLike)

    def verify_(self) -> None:
        require(
            self.result.type == booleans_like(self.operand.type),
            "expected one i1 for each element of the operand",
        )

    @classmethod
    def parse(cls, parser: Parser) -> "Classification":
        name, attributes = parser.parse_unresolved_operand(), {}
        if parser.parse_optional_keyword("fastmath"):
            flags = FastMathFlagsAttr.parse_parameter(parser)
            attributes = {"fastmath": FastMathFlagsAttr(flags)}
        attributes = {**attributes, **parser.parse_optional_attr_dict()}
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(name, parser.parse_type())
        op = cls.create(operands=[operand], result_types=[booleans_like(operand.type)])
        return with_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        flags = self.properties if self.fastmath.data else {}
        printer.print_op_attributes(flags | self.attributes)
        print_types(printer, self.operand_types)


@irdl_op_definition
class IsFiniteOp(Classification):
    name = "math.isfinite"


@irdl_op_definition
class IsInfOp(Classification):
    name = "math.isinf"


@irdl_op_definition
class IsNaNOp(Classification):
    name = "math.isnan"


@irdl_op_definition
class IsNormalOp(Classification):
    name = "math.isnormal"


ADDITIONS = Dialect(
    "math", [ClampFOp, ErfcOp, IsFiniteOp, IsInfOp, IsNaNOp, IsNormalOp, SincosOp]
)
