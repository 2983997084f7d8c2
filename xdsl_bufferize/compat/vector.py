"""Patches to xDSL's vector dialect."""

from xdsl.dialects import vector
from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AnyAttr, OptOperandDef, ParsePropInAttrDict
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_bufferize.compat.patching import (
    set_format,
    set_operands,
    set_optional_property,
    set_parser,
    set_printer,
)
from xdsl_bufferize.compat.properties import read_spelled_properties
from xdsl_bufferize.dialects import vector as more
from xdsl_bufferize.dialects.syntax import print_operands, print_types, with_attributes
from xdsl_bufferize.dialects.vector import Punctuation, PunctuationAttr, lanes

_NEWLINE = PunctuationAttr(Punctuation.NEWLINE)


def _parse_print(cls: type[vector.PrintOp], parser: Parser) -> vector.PrintOp:
    operands: list[SSAValue] = []
    entries: dict[str, Attribute] = {}
    if operand := parser.parse_optional_unresolved_operand():
        parser.parse_punctuation(":")
        operands.append(parser.resolve_operand(operand, parser.parse_type()))
    for _ in range(2):
        if parser.parse_optional_keyword("str"):
            # xDSL lexes a string that has a non-ASCII escape as a bytes literal.
            data = parser.parse_optional_bytes_literal()
            text = data.decode(errors="replace") if data else parser.parse_str_literal()
            entries["stringLiteral"] = StringAttr(text)
        elif parser.parse_optional_keyword("punctuation"):
            punctuation = PunctuationAttr.parse_parameter(parser)
            entries["punctuation"] = PunctuationAttr(punctuation)
    entries |= parser.parse_optional_attr_dict()
    return with_attributes(cls.create(operands=operands), entries)


def _print_print(op: vector.PrintOp, printer: Printer) -> None:
    if op.operands:
        print_operands(printer, op)
        print_types(printer, op.operand_types)
    if (text := op.properties.get("stringLiteral")) is not None:
        printer.print_string(" str ")
        printer.print_attribute(text)
    punctuation = op.properties.get("punctuation", _NEWLINE)
    assert isinstance(punctuation, PunctuationAttr)
    # A bare `vector.print` would take the next op's result for its operand.
    if punctuation != _NEWLINE or not (op.operands or text is not None):
        printer.print_string(" punctuation ")
        punctuation.print_parameter(printer)
    printer.print_op_attributes(op.attributes)


# The stock op has only the generic form, and prints only values.
set_operands(vector.PrintOp, source=OptOperandDef(AnyAttr()))
set_optional_property(vector.PrintOp, "punctuation", PunctuationAttr, _NEWLINE)
set_optional_property(vector.PrintOp, "stringLiteral", StringAttr)
set_parser(vector.PrintOp, _parse_print)
set_printer(vector.PrintOp, _print_print)


# MLIR may give an access an alignment.
for _op in (vector.LoadOp, vector.StoreOp, vector.MaskedLoadOp, vector.MaskedStoreOp):
    set_optional_property(_op, "alignment", IntegerAttr)
    _op.get_irdl_definition().options.append(ParsePropInAttrDict())
    set_format(
        _op, str(_op.assembly_format), needed=lambda op: "alignment" in op.properties
    )

# The stock parsers of transfers drop the attributes that they do not know.
read_spelled_properties(vector.TransferReadOp, vector.TransferWriteOp)
read_spelled_properties(
    *(vector.LoadOp, vector.StoreOp, vector.MaskedLoadOp, vector.MaskedStoreOp),
    *(more.GatherOp, more.ScatterOp, lanes.ExpandLoadOp, lanes.CompressStoreOp),
    *(more.ExtractStridedSliceOp, more.InsertStridedSliceOp, lanes.ScanOp),
    more.MultiDimReductionOp,
)
