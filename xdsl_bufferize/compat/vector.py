"""Patches to xDSL's vector dialect."""

from xdsl.dialects import vector
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AnyAttr, OptOperandDef
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_bufferize.compat.patching import (
    assign,
    set_operands,
    set_optional_property,
    set_parser,
    set_printer,
)
from xdsl_bufferize.dialects.syntax import print_operands, print_types, with_attributes
from xdsl_bufferize.dialects.vector import Punctuation, PunctuationAttr

_NEWLINE = PunctuationAttr(Punctuation.NEWLINE)


def _parse_print(cls: type[vector.PrintOp], parser: Parser) -> vector.PrintOp:
    operands: list[SSAValue] = []
    entries: dict[str, Attribute] = {}
    if operand := parser.parse_optional_unresolved_operand():
        parser.parse_punctuation(":")
        operands.append(parser.resolve_operand(operand, parser.parse_type()))
    for _ in range(2):
        if parser.parse_optional_keyword("str"):
            # xDSL takes a literal with an escape past ASCII for bytes.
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


def _keep_attributes(cls: type[vector.VectorTransferOperation]) -> None:
    """The stock parser drops the attributes that it does not know."""
    parse_known = cls.parse

    def parse(_: object, parser: Parser) -> vector.VectorTransferOperation:
        entries: dict[str, Attribute] = {}

        def record() -> dict[str, Attribute]:
            entries.update(type(parser).parse_optional_attr_dict(parser))
            return entries

        assign(parser, "parse_optional_attr_dict", record)
        try:
            return with_attributes(parse_known(parser), entries)
        finally:
            del vars(parser)["parse_optional_attr_dict"]

    set_parser(cls, parse)


_keep_attributes(vector.TransferReadOp)
_keep_attributes(vector.TransferWriteOp)
