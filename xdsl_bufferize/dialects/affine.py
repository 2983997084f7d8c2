"""Ops that xDSL's affine dialect lacks."""

from collections.abc import Sequence
from typing import Self, TypeVar

from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_bufferize.dialects.syntax import print_indices
from xdsl_bufferize.dialects.verifying import require

_OpT = TypeVar("_OpT", bound=IRDLOperation)


def parse_application(cls: type[_OpT], parser: Parser) -> _OpT:
    """`#map(dimensions)[symbols]`"""
    position, affine_map = parser.pos, parser.parse_attribute()
    if not isinstance(affine_map, AffineMapAttr):
        parser.raise_error("Expected affine map attr", position)
    operands: list[SSAValue] = []
    for delimiter in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE):
        operands += (
            parser.parse_optional_comma_separated_list(
                delimiter, lambda: parser.parse_operand(IndexType())
            )
            or ()
        )
    return cls.create(
        operands=operands,
        result_types=[IndexType()],
        properties={"map": affine_map},
        attributes=parser.parse_optional_attr_dict(),
    )


def print_application(op: IRDLOperation, printer: Printer) -> None:
    affine_map = op.properties["map"]
    assert isinstance(affine_map, AffineMapAttr)
    dimensions = affine_map.data.num_dims
    printer.print_string(" ")
    printer.print_attribute(affine_map)
    printer.print_string(" ")
    print_indices(printer, op.operands[:dimensions], "()")
    if affine_map.data.num_symbols:
        print_indices(printer, op.operands[dimensions:])
    printer.print_op_attributes(op.attributes)


@irdl_op_definition
class MaxOp(IRDLOperation):
    """The largest result of an affine map."""

    name = "affine.max"

    arguments = var_operand_def(IndexType)
    result = result_def(IndexType)
    map = prop_def(AffineMapAttr)

    traits = traits_def(Pure())

    def __init__(self, arguments: Sequence[SSAValue], affine_map: AffineMapAttr):
        super().__init__(
            operands=[arguments],
            result_types=[IndexType()],
            properties={"map": affine_map},
        )

    def verify_(self) -> None:
        affine_map = self.map.data
        require(
            len(self.arguments) == affine_map.num_dims + affine_map.num_symbols,
            "expected one operand for each dimension and symbol of the map",
        )
        require(affine_map.results, "expected a map with at least one result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_application(cls, parser)

    def print(self, printer: Printer) -> None:
        print_application(self, printer)


ADDITIONS = Dialect("affine", [MaxOp])
