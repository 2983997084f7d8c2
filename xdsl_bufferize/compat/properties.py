"""
Properties that MLIR spells out just before an op's attribute dictionary: flags such as
`exact`, and since LLVM 23 also `alignment = 64`, `nontemporal(true)` and `<{...}>`.
"""

from collections.abc import Container
from typing import Any

from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr
from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i64
from xdsl.ir import Attribute
from xdsl.irdl import IRDLAttrConstraint, IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_bufferize.compat.patching import (
    assign,
    set_optional_property,
    set_parser,
    set_printer,
)
from xdsl_bufferize.dialects.syntax import (
    next_token,
    print_operands,
    print_types,
    with_attributes,
)

_UNIT_FLAGS = {"exact": "isExact", "nneg": "nonNeg"}
_FLAG_SETS: dict[str, tuple[str, Any]] = {
    "fastmath": ("fastmath", FastMathFlagsAttr),
    "overflow": ("overflowFlags", IntegerOverflowAttr),
}
_FLAG_TYPES: dict[str, IRDLAttrConstraint] = {
    **dict.fromkeys(_UNIT_FLAGS.values(), UnitAttr),
    **dict(_FLAG_SETS.values()),
}


def _parse_value(parser: Parser) -> Attribute:
    # A number has no type here, so the colon after it is not its own.
    number = parser.parse_optional_integer(allow_boolean=False)
    return parser.parse_attribute() if number is None else IntegerAttr(number, i64)


def _parse_property(parser: Parser, names: Container[str]) -> dict[str, Attribute]:
    word = next_token(parser).text
    name = _UNIT_FLAGS.get(word) or _FLAG_SETS.get(word, [word])[0]
    if name not in names:
        return {}
    parser.parse_keyword(word)
    if word in _FLAG_SETS:
        kind = _FLAG_SETS[word][1]
        return {name: kind(kind.parse_parameter(parser))}
    if parser.parse_optional_punctuation("="):
        return {name: _parse_value(parser)}
    if parser.parse_optional_punctuation("("):
        value = _parse_value(parser)
        parser.parse_punctuation(")")
        return {name: value}
    return {name: UnitAttr()}


def _parse_entries(parser: Parser, names: Container[str]) -> dict[str, Attribute]:
    parse_dictionary = type(parser).parse_optional_attr_dict
    bracketed = parser.parse_optional_punctuation("<")
    entries = parse_dictionary(parser) if bracketed else {}
    while found := _parse_property(parser, names):
        entries |= found
        parser.parse_optional_punctuation(",")
    if bracketed:
        parser.parse_punctuation(">")
    return entries | parse_dictionary(parser)


def read_spelled_properties(*classes: type[IRDLOperation]) -> None:
    """
    Let each op's parser also read these properties, and keep every attribute that it
    reads.
    """

    def extend(cls: type[IRDLOperation]) -> None:
        parse_plain, names = cls.parse, cls.get_irdl_definition().properties

        def parse(_: object, parser: Parser) -> IRDLOperation:
            entries: dict[str, Attribute] = {}

            def record() -> dict[str, Attribute]:
                entries.update(found := _parse_entries(parser, names))
                return found

            assign(parser, "parse_optional_attr_dict", record)
            try:
                op = parse_plain(parser)
            finally:
                del vars(parser)["parse_optional_attr_dict"]
            for name in entries:
                op.attributes.pop(name, None)
            return with_attributes(op, entries)

        set_parser(cls, parse)

    for cls in classes:
        extend(cls)


def _print_with_flags(op: IRDLOperation, printer: Printer) -> None:
    print_operands(printer, op)
    for word, name in _UNIT_FLAGS.items():
        if name in op.properties:
            printer.print_string(f" {word}")
    for word, (name, _) in _FLAG_SETS.items():
        flags: Any = op.properties.get(name)
        if flags is not None and flags.data:
            printer.print_string(f" {word}")
            flags.print_parameter(printer)
    printer.print_op_attributes(op.attributes)
    source = op.operand_types if len(op.operands) == 1 else ()
    print_types(printer, [*source, *op.result_types], " to ")


def add_flags(cls: type[IRDLOperation], *names: str) -> None:
    """Let a cast or a binary op of the arith dialect have these properties."""
    for name in names:
        set_optional_property(cls, name, _FLAG_TYPES[name])
    read_spelled_properties(cls)
    set_printer(cls, _print_with_flags, needed=lambda op: op.properties)
