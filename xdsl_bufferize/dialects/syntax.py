"""Pieces of syntax that several ops share."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TypeVar, get_args

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerType,
    i64,
)
from xdsl.dialects.utils import get_dynamic_index_list, split_dynamic_index_list
from xdsl.ir import Attribute, Block, Data, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.mlir_lexer import MLIRToken

from xdsl_bufferize.value_types.slices import Index

_OpT = TypeVar("_OpT", bound=IRDLOperation)
_EnumT = TypeVar("_EnumT", bound=StrEnum)


class BracketedEnum(Data[_EnumT]):
    """An enum attribute that is written `#dialect.name<case>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _EnumT:
        (cases,) = get_args(vars(cls)["__orig_bases__"][0])
        with parser.in_angle_brackets():
            return parser.parse_str_enum(cases)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.value}>")


class BracketedKeyword(Data[str]):
    """An attribute that is written `#dialect.name<keyword>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def int_array(values: Sequence[int]) -> DenseArrayBase[IntegerType]:
    return DenseArrayBase.from_list(i64, values)


def split_indices(
    indices: Sequence[Index],
) -> tuple[DenseArrayBase[IntegerType], list[SSAValue]]:
    static, dynamic = split_dynamic_index_list(indices, DYNAMIC_INDEX)
    return int_array(static), dynamic


def join_indices(static: Sequence[int], dynamic: Sequence[SSAValue]) -> list[Index]:
    return get_dynamic_index_list(static, dynamic, DYNAMIC_INDEX)


def with_attributes(op: _OpT, attributes: Mapping[str, Attribute]) -> _OpT:
    """
    Give an op the entries of its attribute dictionary. Those that the op declares as
    properties become properties.
    """
    properties = op.get_irdl_definition().properties
    for name, value in attributes.items():
        (op.properties if name in properties else op.attributes)[name] = value
    return op


def print_attributes(printer: Printer, op: Operation, *elided: str) -> None:
    """Print properties and attributes as one dictionary."""
    printer.print_op_attributes(
        op.properties | op.attributes,
        reserved_attr_names=("operandSegmentSizes", *elided),
    )


def _parse_index(parser: Parser) -> Index:
    value = parser.parse_optional_operand(IndexType())
    return parser.parse_integer(allow_boolean=False) if value is None else value


def parse_indices(
    parser: Parser, delimiter: Parser.Delimiter = Parser.Delimiter.SQUARE
) -> list[Index]:
    return parser.parse_comma_separated_list(delimiter, lambda: _parse_index(parser))


def parse_index_operands(parser: Parser) -> list[SSAValue]:
    """Parse `[%i, %j]`."""
    return parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType())
    )


def print_indices(
    printer: Printer, indices: Sequence[Index], brackets: str = "[]"
) -> None:
    def print_index(index: Index) -> None:
        if isinstance(index, int):
            printer.print_int(index)
        else:
            printer.print_ssa_value(index)

    with printer.delimited(brackets[0], brackets[1]):
        printer.print_list(indices, print_index)


def parse_named_integers(parser: Parser, name: str) -> DenseArrayBase[IntegerType]:
    """Parse `name = [1, 2]`."""
    parser.parse_keyword(name)
    parser.parse_punctuation("=")
    square = parser.Delimiter.SQUARE
    return int_array(parser.parse_comma_separated_list(square, parser.parse_integer))


def parse_operand_names(parser: Parser) -> list[UnresolvedOperand]:
    """Parse `%a, %b`."""
    bare = parser.Delimiter.NONE
    return parser.parse_comma_separated_list(bare, parser.parse_unresolved_operand)


def parse_types(parser: Parser) -> list[Attribute]:
    """Parse `type, type`."""
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def print_operands(printer: Printer, op: Operation) -> None:
    printer.print_string(" ")
    printer.print_list(op.operands, printer.print_ssa_value)


def print_types(
    printer: Printer, types: Sequence[Attribute], separator: str = ", "
) -> None:
    """Print ` : type, type`."""
    printer.print_string(" : ")
    printer.print_list(types, printer.print_attribute, separator)


def parse_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """Parse `(%a, %b : type, type)`."""
    parser.parse_punctuation("(")
    if parser.parse_optional_punctuation(")"):
        return ()
    position, operands = parser.pos, parse_operand_names(parser)
    parser.parse_punctuation(":")
    types = parse_types(parser)
    parser.parse_punctuation(")")
    return parser.resolve_operands(operands, types, position)


def parse_operand_group(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """Parse `keyword(%a, %b : type, type)`, or nothing."""
    found = parser.parse_optional_keyword(keyword)
    return parse_typed_operands(parser) if found else ()


def print_operand_group(
    printer: Printer, keyword: str, values: Sequence[SSAValue]
) -> None:
    if not values:
        return
    printer.print_string(f" {keyword}(")
    printer.print_list(values, printer.print_ssa_value)
    print_types(printer, [value.type for value in values])
    printer.print_string(")")


def parse_result_types(parser: Parser) -> Sequence[Attribute]:
    """Parse `-> type`, `-> type, type`, `-> (type, type)`, or nothing."""
    if not parser.parse_optional_punctuation("->"):
        return ()
    types = parser.parse_optional_comma_separated_list(
        parser.Delimiter.PAREN, parser.parse_type
    )
    return parse_types(parser) if types is None else types


def print_result_types(
    printer: Printer, types: Sequence[Attribute], *, parentheses: bool = False
) -> None:
    if not types:
        return
    parentheses = parentheses or len(types) > 1
    printer.print_string(" -> (" if parentheses else " -> ")
    printer.print_list(types, printer.print_attribute)
    if parentheses:
        printer.print_string(")")


def parse_assignments(
    parser: Parser,
) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """Parse `(%argument = %init, ...) -> types`."""
    position = parser.pos

    def parse_pair() -> tuple[Parser.UnresolvedArgument, UnresolvedOperand]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        return argument, parser.parse_unresolved_operand()

    pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_pair)
    types = parse_result_types(parser)
    inits = parser.resolve_operands([init for _, init in pairs], types, position)
    arguments = [name.resolve(t) for (name, _), t in zip(pairs, types, strict=True)]
    return arguments, inits


def parse_induction_variables(parser: Parser) -> list[Parser.Argument]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def open_block(region: Region) -> Block | None:
    """Return the region's block if its terminator was left out, and otherwise None."""
    if region.last_block is None:
        region.add_block(Block())
    block = region.blocks[-1]
    last = block.last_op
    if last is not None and last.has_trait(IsTerminator, value_if_unregistered=False):
        return None
    return block


def next_token(parser: Parser) -> MLIRToken:
    """Return the token that the parser will read next."""
    return parser._current_token  # pyright: ignore[reportPrivateUsage]
