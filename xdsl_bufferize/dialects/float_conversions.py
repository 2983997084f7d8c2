"""The conversions between floats that take a rounding mode or a scale."""

from enum import IntEnum
from typing import Self, TypeVar

from xdsl.dialects.arith import FastMathFlagsAttr, floatingPointLike
from xdsl.dialects.builtin import I32, AnyFloat, IntegerAttr, i32
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    IntSetConstraint,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_bufferize.dialects.syntax import (
    parse_operand_names,
    parse_types,
    print_operands,
    print_types,
)
from xdsl_bufferize.dialects.verifying import dimensions_of, require, scalar_of

OpT = TypeVar("OpT", bound=Operation)


class RoundingMode(IntEnum):
    """The values are the numbers that MLIR stores in the property `roundingmode`."""

    TO_NEAREST_EVEN = 0
    DOWNWARD = 1
    UPWARD = 2
    TOWARD_ZERO = 3
    TO_NEAREST_AWAY = 4


ROUNDING_MODE = IntegerAttr.constr(I32, value=IntSetConstraint(frozenset(range(5))))


def rounding_mode(op: Operation) -> RoundingMode:
    mode = op.properties.get("roundingmode")
    return RoundingMode(mode.value.data if isinstance(mode, IntegerAttr) else 0)


def parse_conversion(cls: type[OpT], parser: Parser) -> OpT:
    position, names = parser.pos, parse_operand_names(parser)
    properties: dict[str, Attribute] = {}
    for mode in RoundingMode:
        if parser.parse_optional_keyword(mode.name.lower()):
            properties["roundingmode"] = IntegerAttr(mode.value, i32)
            break
    if parser.parse_optional_keyword("fastmath"):
        flags = FastMathFlagsAttr.parse_parameter(parser)
        properties["fastmath"] = FastMathFlagsAttr(flags)
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    operands = parser.resolve_operands(names, parse_types(parser), position)
    parser.parse_keyword("to")
    return cls.create(
        operands=operands,
        result_types=[parser.parse_type()],
        properties=properties,
        attributes=attributes,
    )


def print_conversion(op: Operation, printer: Printer) -> None:
    print_operands(printer, op)
    if "roundingmode" in op.properties:
        printer.print_string(f" {rounding_mode(op).name.lower()}")
    if isinstance(flags := op.properties.get("fastmath"), FastMathFlagsAttr):
        printer.print_string(" fastmath")
        flags.print_parameter(printer)
    printer.print_op_attributes(op.attributes)
    print_types(printer, op.operand_types)
    printer.print_string(" to ")
    printer.print_attribute(op.result_types[0])


class ScalingOperation(IRDLOperation):
    """A conversion with a scale, of which only the exponent is used."""

    input = operand_def(floatingPointLike)
    scale = operand_def(floatingPointLike)
    result = result_def(floatingPointLike)
    fastmath = opt_prop_def(FastMathFlagsAttr)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_conversion(cls, parser)

    def print(self, printer: Printer) -> None:
        print_conversion(self, printer)

    def verify_(self) -> None:
        source, target = self.input.type, self.result.type
        narrow, wide = scalar_of(source), scalar_of(target)
        if isinstance(self, ScalingTruncFOp):
            narrow, wide = wide, narrow
        assert isinstance(narrow, AnyFloat)
        assert isinstance(wide, AnyFloat)
        shapes = [dimensions_of(type_) for type_ in self.operand_types]
        require(
            narrow.bitwidth < wide.bitwidth and shapes == [dimensions_of(target)] * 2,
            f"cannot convert {source} to {target} with a scale of {self.scale.type}",
        )


@irdl_op_definition
class ScalingExtFOp(ScalingOperation):
    """Extends a float, and multiplies it by the scale."""

    name = "arith.scaling_extf"


@irdl_op_definition
class ScalingTruncFOp(ScalingOperation):
    """Divides a float by the scale, and truncates it."""

    name = "arith.scaling_truncf"

    roundingmode = opt_prop_def(ROUNDING_MODE)
