"""Patches to xDSL's func dialect."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, UnitAttr
from xdsl.dialects.utils import print_func_op_like
from xdsl.ir import Attribute, Region
from xdsl.irdl import ParsePropInAttrDict
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_bufferize.compat.patching import (
    always,
    set_format,
    set_optional_property,
    set_parser,
    set_printer,
)
from xdsl_bufferize.compat.properties import read_spelled_properties
from xdsl_bufferize.dialects.syntax import next_token, with_attributes

_Entries = dict[str, Attribute]
_IN_SIGNATURE = "sym_name", "function_type", "sym_visibility"


def _dictionaries(entries: Sequence[_Entries]) -> ArrayAttr[DictionaryAttr] | None:
    return ArrayAttr(map(DictionaryAttr, entries)) if any(entries) else None


def _parse_function(cls: type[func.FuncOp], parser: Parser) -> func.FuncOp:
    """
    Parse a function, and keep the argument attributes of a declaration, which xDSL
    drops.
    """
    visibility = parser.parse_optional_visibility_keyword()
    name = parser.parse_symbol_name().data
    named: list[Parser.Argument] = []

    def parse_input() -> tuple[Attribute, _Entries]:
        argument = parser.parse_optional_argument()
        type = argument.type if argument else parser.parse_optional_type()
        if type is None:
            parser.raise_error("Expected argument or type")
        entries = parser.parse_optional_attr_dict()
        location = parser.parse_optional_location()
        if location and next_token(parser).text == "{":
            parser.raise_error("Expected function argument attributes before location.")
        if argument:
            argument.location = location
            named.append(argument)
        return type, entries

    inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_input)
    if named and len(named) != len(inputs):
        parser.raise_error(
            "Expected all arguments to be named or all arguments to be unnamed."
        )
    outputs: list[tuple[Attribute, _Entries]] | None = []
    if parser.parse_optional_punctuation("->"):
        outputs = parser.parse_optional_comma_separated_list(
            parser.Delimiter.PAREN,
            lambda: (parser.parse_type(), parser.parse_optional_attr_dict()),
        )
    if outputs is None:
        outputs = [(parser.parse_type(), {})]
    attributes = parser.parse_optional_attr_dict_with_keyword(_IN_SIGNATURE)
    op = cls(
        name,
        ([type for type, _ in inputs], [type for type, _ in outputs]),
        parser.parse_optional_region(named or None) or Region(),
        visibility,
        arg_attrs=_dictionaries([entries for _, entries in inputs]),
        res_attrs=_dictionaries([entries for _, entries in outputs]),
    )
    return with_attributes(op, attributes.data if attributes else {})


def _print_types(
    printer: Printer,
    types: Sequence[Attribute],
    attributes: ArrayAttr[DictionaryAttr] | None,
) -> None:
    def print_one(position: int) -> None:
        printer.print_attribute(types[position])
        if attributes is not None:
            printer.print_op_attributes(attributes.data[position].data)

    with printer.in_parens():
        printer.print_list(range(len(types)), print_one)


def _is_annotated_declaration(op: func.FuncOp) -> bool:
    return op.is_declaration and bool(op.arg_attrs or op.res_attrs)


def _steers_bufferization(op: func.FuncOp) -> bool:
    """
    Return whether the function has attributes that bufferization reads. xDSL's tests
    expect a declaration to lose all other argument attributes when it is printed.
    """
    return "no_inline" in op.properties or any(
        name.startswith("bufferization.")
        for entries in (*(op.arg_attrs or ()), *(op.res_attrs or ()))
        for name in entries.data
    )


def _print_function(op: func.FuncOp, printer: Printer) -> None:
    if op.sym_visibility:
        printer.print_string(f" {op.sym_visibility.data}")
    attributes = op.properties | op.attributes
    elided = (*_IN_SIGNATURE, "arg_attrs", "res_attrs")
    if not _is_annotated_declaration(op):
        print_func_op_like(
            printer,
            op.sym_name,
            op.function_type,
            op.body,
            attributes,
            arg_attrs=op.arg_attrs,
            res_attrs=op.res_attrs,
            reserved_attr_names=elided,
        )
        return
    printer.print_string(" ")
    printer.print_symbol_name(op.sym_name)
    _print_types(printer, op.function_type.inputs.data, op.arg_attrs)
    printer.print_string(" -> ")
    _print_types(printer, op.function_type.outputs.data, op.res_attrs)
    printer.print_op_attributes(
        attributes, reserved_attr_names=elided, print_keyword=True
    )


set_optional_property(func.FuncOp, "no_inline", UnitAttr)
set_parser(func.FuncOp, _parse_function)
set_printer(func.FuncOp, _print_function, needed=_steers_bufferization)

# MLIR's generic form has these as properties of a call.
set_optional_property(func.CallOp, "no_inline", UnitAttr)
set_optional_property(func.CallOp, "arg_attrs", ArrayAttr[DictionaryAttr])
set_optional_property(func.CallOp, "res_attrs", ArrayAttr[DictionaryAttr])
func.CallOp.get_irdl_definition().options.append(ParsePropInAttrDict())
set_format(
    func.CallOp,
    "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $res)",
    needed=always,
)
read_spelled_properties(func.CallOp)
