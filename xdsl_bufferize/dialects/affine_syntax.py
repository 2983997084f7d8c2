"""Affine expressions that are written on SSA values, as in `[%i + symbol(%n), 0]`."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.parser import Parser
from xdsl.parser.affine_parser import AffineParser
from xdsl.printer import Printer

from xdsl_bufferize.dialects.syntax import print_indices


def input_count(affine_map: AffineMap) -> int:
    return affine_map.num_dims + affine_map.num_symbols


def parse_map_operands(parser: Parser) -> list[SSAValue]:
    """Parse `(dimensions)[symbols]`."""
    operands: list[SSAValue] = []
    for delimiter in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE):
        operands += (
            parser.parse_optional_comma_separated_list(
                delimiter, lambda: parser.parse_operand(IndexType())
            )
            or ()
        )
    return operands


def print_map_operands(
    printer: Printer, operands: Sequence[SSAValue], dimensions: int
) -> None:
    print_indices(printer, operands[:dimensions], "()")
    if operands[dimensions:]:
        print_indices(printer, operands[dimensions:])


class ExpressionReader:
    """Reads the results of one map. Each value that they name becomes an input."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._dimensions: dict[SSAValue, int] = {}
        self._symbols: dict[SSAValue, int] = {}
        self._results: list[AffineExpr] = []

    def read(self) -> None:
        stock: Any = AffineParser(self._parser._parser_state)  # pyright: ignore[reportPrivateUsage]
        self._results.append(stock._parse_affine_expr(self._read_input))

    def _read_input(self) -> AffineExpr | None:
        parser = self._parser
        if parser.parse_optional_keyword("symbol"):
            with parser.in_parens():
                value = parser.parse_operand(IndexType())
            return AffineSymExpr(self._symbols.setdefault(value, len(self._symbols)))
        if (name := parser.parse_optional_unresolved_operand()) is None:
            return None
        value = parser.resolve_operand(name, IndexType())
        return AffineDimExpr(self._dimensions.setdefault(value, len(self._dimensions)))

    def finish(self) -> tuple[AffineMapAttr, list[SSAValue]]:
        made = AffineMap(len(self._dimensions), len(self._symbols), (*self._results,))
        return AffineMapAttr(made), [*self._dimensions, *self._symbols]


def parse_subscripts(parser: Parser) -> tuple[AffineMapAttr, list[SSAValue]]:
    """Parse `[expression, expression]`."""
    reader = ExpressionReader(parser)
    parser.parse_comma_separated_list(parser.Delimiter.SQUARE, reader.read)
    return reader.finish()


def print_expression(
    printer: Printer, expr: AffineExpr, operands: Sequence[SSAValue], dimensions: int
) -> None:
    def print_term(term: AffineExpr, parenthesized: bool) -> None:
        match term:
            case AffineDimExpr(position):
                printer.print_ssa_value(operands[position])
            case AffineSymExpr(position):
                with printer.delimited("symbol(", ")"):
                    printer.print_ssa_value(operands[dimensions + position])
            case AffineBinaryOpExpr(kind, left, right):
                binds_tightly = kind is not AffineBinaryOpKind.Add
                brackets = ("(", ")") if parenthesized else ("", "")
                with printer.delimited(*brackets):
                    print_term(left, binds_tightly)
                    printer.print_string(f" {kind.get_token()} ")
                    print_term(right, binds_tightly)
            case _:
                printer.print_string(str(term))

    print_term(expr, False)


def print_subscripts(
    printer: Printer, affine_map: AffineMap, operands: Sequence[SSAValue]
) -> None:
    with printer.in_square_brackets():
        printer.print_list(
            affine_map.results,
            lambda expr: print_expression(printer, expr, operands, affine_map.num_dims),
        )
