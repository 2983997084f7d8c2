"""
Patches that preserve every bit of a dense constant, and that store its data only once.
A splat is stored as a single element.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat
from math import prod
from typing import Any, cast

from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IntegerType,
    Signedness,
)
from xdsl.ir import Attribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

from xdsl_bufferize.compat.patching import assign, wrap
from xdsl_bufferize.dialects.dense import (
    HEX_PIECE,
    dense_from_bytes,
    dense_of,
    from_hex,
    from_mlir,
    held_bytes,
    is_boolean,
    repeated,
    repeats_of,
    to_hex,
    to_mlir,
)

_Dense = DenseIntOrFPElementsAttr[Any]
_Element = AttrParser._TensorLiteralElement  # pyright: ignore[reportPrivateUsage]

_MOST_LISTED = 100
_MOST_LISTED_BOOLEANS = 1 << 16
"""
Up to this many `i1` elements are printed as a list. MLIR 22 and later versions disagree
on the hex form of `i1`, but all of them read a list.
"""
_MOST_SPARSE_BYTES = 1 << 30


class ElidingPrinter(Printer):
    """Prints only the start of each large constant, for output that people read."""


# A splat is stored as one element.


def _spelled_out(data: BytesAttr, name: str) -> bytes:
    if name != "data" or not (repeats := repeats_of(data)):
        raise AttributeError(name)
    return repeats[0] * repeats[1]


def _same_bytes(a: BytesAttr, b: object) -> bool:
    if not isinstance(b, BytesAttr):
        return False
    if (first := repeats_of(a)) and (second := repeats_of(b)):
        if len(first[0]) == len(second[0]):
            return first == second
    return a.data == b.data


def _hash_bytes(data: BytesAttr) -> int:
    return hash(repeats_of(data) or data.data)


assign(BytesAttr, "__getattr__", _spelled_out)
assign(BytesAttr, "__eq__", _same_bytes)
assign(BytesAttr, "__hash__", _hash_bytes)


@wrap(DenseIntOrFPElementsAttr, "verify")
def _verify_and_shrink(stock: Any, dense: _Dense) -> None:
    stock(dense)
    size = dense.get_element_type().compile_time_size
    repeats, data = repeats_of(dense.data), held_bytes(dense)
    if repeats and len(data) != size:
        # The splat was made for elements of another size, so it must be expanded.
        repeats, data = None, dense.data.data
        vars(dense)["data"] = BytesAttr(data)
    if not repeats and _is_splat(dense):
        vars(dense)["data"] = repeated(data[:size], len(data) // size)


def _length(dense: _Dense) -> int:
    element, count = repeats_of(dense.data) or (dense.data.data, 1)
    return len(element) * count // dense.get_element_type().compile_time_size


def _is_splat(dense: _Dense) -> bool:
    """Compare the elements' bytes, since xDSL takes `0.0` and `-0.0` for one value."""
    data, size = held_bytes(dense), dense.get_element_type().compile_time_size
    first = data[:size]
    may_be = data and data[-size:] == first and data[size : 2 * size] in (first, b"")
    return bool(may_be) and data.count(first) * size == len(data)


assign(DenseIntOrFPElementsAttr, "__len__", _length)
assign(DenseIntOrFPElementsAttr, "is_splat", _is_splat)


def _iterate(stock: Any, dense: _Dense) -> Iterator[Any]:
    if not (repeats := repeats_of(dense.data)):
        return stock(dense)
    one = dense_of(dense.get_element_type(), (), repeats[0])
    return repeat(next(stock(one)), repeats[1])


for _name in ("iter_values", "iter_attrs"):
    wrap(DenseIntOrFPElementsAttr, _name)(_iterate)


def _packed(element: Any, values: Sequence[Any]) -> bytes:
    if isinstance(element, IntegerType):
        values = [element.get_normalized_value(value) for value in values]
    return element.pack(values)


def _from_list(type: Any, data: Sequence[Any]) -> _Dense:
    return dense_from_bytes(type, _packed(type.element_type, data))


assign(DenseIntOrFPElementsAttr, "from_list", staticmethod(_from_list))


# The following patches change how constants are parsed.


@wrap(MLIRLexer, "_lex_string_literal")
def _lex_string(stock: Any, lexer: MLIRLexer, start: int) -> MLIRToken:
    """
    Lex a string without xDSL's repeated copies, which are slow for a model's weights.
    """
    text = lexer.input.content
    end = text.find('"', start + 1) + 1
    if end - start < HEX_PIECE or any(text.find(c, start, end) >= 0 for c in "\\\n"):
        return stock(lexer, start)
    lexer.pos = end
    return MLIRToken(MLIRTokenKind.STRING_LIT, Span(start, end, lexer.input))


def _parse_complex(parser: Any) -> tuple[tuple[_Element, ...], Span[str]] | None:
    """
    Parse `(real, imaginary)`. Each part keeps its text, since only that tells whether
    it gives a float's bits or its value.
    """
    opening = parser._parse_optional_token(MLIRTokenKind.L_PAREN)
    if opening is None:
        return None
    real = parser._parse_bool_int_or_float()
    parser.parse_punctuation(",")
    imaginary = parser._parse_bool_int_or_float()
    parts = tuple(_Element(value < 0, value, span) for value, span in (real, imaginary))
    if len({type(part.value) for part in parts}) > 1 and not any(map(_is_hex, parts)):
        parser.raise_error("Complex value must be either (float, float) or (int, int)")
    end = parser._consume_token(MLIRTokenKind.R_PAREN).span.end
    return parts, Span(opening.span.start, end, opening.span.input)


def _is_hex(element: _Element) -> bool:
    return element.span.text.startswith(("0x", "0X"))


@wrap(AttrParser, "_parse_tensor_literal_element")
def _parse_element(stock: Any, parser: AttrParser) -> _Element:
    found: Any = _parse_complex(parser)
    return _Element(False, *found) if found else stock(parser)


def _value(parser: AttrParser, element: _Element, type_: Any) -> Any:
    given: Any = element.value
    if isinstance(type_, ComplexType):
        if not isinstance(given, tuple):
            parser.raise_error("expected a complex number", element.span)
        part = cast(Any, type_).element_type
        pair = [_value(parser, each, part) for each in cast(Any, given)]
        return part.unpack(_packed(part, pair), 2)
    if given is True and type_ == IntegerType(1, Signedness.SIGNED):
        return -1
    if not isinstance(type_, AnyFloat):
        return element.to_type(parser, type_)
    if not _is_hex(element):
        return type_.round(element.to_float(parser))
    if given >> type_.bitwidth:
        parser.raise_error(f"too many bits for {type_}", element.span)
    return type_.unpack(given.to_bytes(type_.compile_time_size, "little"), 1)[0]


def _parse_contents(parser: Any) -> bytes | tuple[list[_Element], list[int]]:
    """
    Parse either hex data, or a list of elements and its shape. The shape of a splat is
    empty.
    """
    token = parser._parse_optional_token(MLIRTokenKind.STRING_LIT)
    if token is None:
        return parser._parse_tensor_literal()
    span = token.span
    try:
        return from_hex(span.input.content, span.start + len('"0x'), span.end - 1)
    except ValueError:
        parser.raise_error("Hex string in denseAttr is invalid", span.start)
        raise


def _parse_type(parser: Any, type_: Any) -> Any:
    if type_ is not None:
        return type_
    parser.parse_punctuation(":", " in dense attribute")
    return parser._parse_dense_literal_type()


def _data(
    parser: AttrParser,
    contents: bytes | tuple[list[_Element], list[int]],
    element: Any,
    shape: list[int],
) -> bytes:
    mismatch, count = "Shape mismatch in dense literal. Expected", prod(shape)
    if isinstance(contents, bytes):
        if (data := from_mlir(contents, element, count)) is None:
            found = len(contents) // element.compile_time_size
            parser.raise_error(
                f"{mismatch} {count} elements from the type, but got {found} elements."
            )
        return data
    elements, given = contents
    values = [_value(parser, each, element) for each in elements]
    if given and given != shape:
        parser.raise_error(
            f"{mismatch} {shape} shape from the type, but got {given} shape."
        )
    return _packed(element, values)


def _parse_dense(parser: AttrParser, type: Any) -> _Dense:
    parser.parse_punctuation("<", " in dense attribute")
    if parser.parse_optional_punctuation(">"):
        if (type := _parse_type(parser, type)).element_count():
            parser.raise_error(
                "Expected at least one element in the dense literal, but got None"
            )
        return dense_from_bytes(type, b"")
    contents = _parse_contents(parser)
    parser.parse_punctuation(">", " in dense attribute")
    type = _parse_type(parser, type)
    data = _data(parser, contents, type.element_type, list(type.get_shape()))
    return dense_from_bytes(type, data)


assign(AttrParser, "parse_dense_int_or_fp_elements_attr", _parse_dense)


def parse_sparse(parser: AttrParser, type_: Any = None) -> _Dense:
    """
    Parse a sparse constant, `<positions, values>`, into a dense one that is zero at all
    other positions.
    """
    start = parser.pos
    parser.parse_punctuation("<")
    if parser.parse_optional_punctuation(">"):
        type_ = _parse_type(parser, type_)
        return dense_from_bytes(type_, bytes(type_.element_type.compile_time_size))
    positions = _parse_contents(parser)
    parser.parse_punctuation(",")
    values = _parse_contents(parser)
    parser.parse_punctuation(">")
    type_ = _parse_type(parser, type_)
    shape, size = type_.get_shape(), type_.element_type.compile_time_size
    if isinstance(positions, bytes):
        parser.raise_error("expected a list of positions", start)
    if prod(shape) * size > _MOST_SPARSE_BYTES:
        parser.raise_error("a sparse constant is limited to 1 GiB when dense", start)
    flat = [each.to_int(parser) for each in positions[0]]
    count = positions[1][0] if positions[1] else 1
    flat *= 1 if positions[1] else len(shape)
    if len(flat) != count * len(shape):
        parser.raise_error("expected one index for each dimension", start)
    given = _data(parser, values, type_.element_type, [count])
    data, indices = bytearray(prod(shape) * size), iter(flat)
    points = [[next(indices) for _ in shape] for _ in range(count)]
    # If a position is given twice, its first value counts.
    for number, point in reversed(list(enumerate(points))):
        offset, source = 0, number * size % len(given)
        for index, extent in zip(point, shape, strict=True):
            if not 0 <= index < extent:
                parser.raise_error(f"the position {point} is outside {type_}", start)
            offset = offset * extent + index
        data[offset * size : (offset + 1) * size] = given[source : source + size]
    return dense_from_bytes(type_, bytes(data))


@wrap(AttrParser, "_parse_optional_builtin_parametrized_attr")
def _parse_sparse_too(stock: Any, parser: AttrParser) -> Attribute | None:
    is_sparse = parser.parse_optional_keyword("sparse")
    return parse_sparse(parser) if is_sparse else stock(parser)


# The following patches change how constants are printed.


def _print_dense(dense: Any, printer: Printer) -> None:
    element, data, count = dense.get_element_type(), held_bytes(dense), len(dense)
    elides = isinstance(printer, ElidingPrinter)
    lists = is_boolean(element) and not elides
    with printer.delimited("dense<", ">"):
        if dense.is_splat():
            dense._print_one_elem(next(dense.iter_values()), printer)
        elif count > (_MOST_LISTED_BOOLEANS if lists else _MOST_LISTED):
            with printer.delimited('"0x', '..."' if elides else '"'):
                shown = data[: 8 * element.compile_time_size] if elides else data
                for piece in to_hex(to_mlir(shown, element)):
                    printer.print_string(piece)
        elif count:
            shape = dense.get_shape() if dense.shape_is_complete else (count,)
            dense._print_dense_list(dense.get_values(), shape, printer)


assign(DenseIntOrFPElementsAttr, "print_without_type", _print_dense)
