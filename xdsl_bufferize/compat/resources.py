"""Patches that hold a parsed resource once, as bytes, and free it with its module."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any, cast
from weakref import WeakValueDictionary

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.parser import AttrParser, Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_bufferize.compat.patching import assign, wrap
from xdsl_bufferize.dialects.dense import to_hex
from xdsl_bufferize.dialects.resources import RESOURCES, Resource
from xdsl_bufferize.dialects.syntax import next_token

_parsed = WeakValueDictionary[str, Resource]()


class _AsHex(Mapping[str, str]):
    """
    Presents the parsed resources as hex strings, which is how xDSL's table holds them.
    """

    def __getitem__(self, name: str) -> str:
        found = _parsed[name]
        if not found.alignment:
            return ""
        return "".join(["0x", *to_hex(found.alignment), *to_hex(found.data)])

    def __contains__(self, name: object) -> bool:
        return name in _parsed

    def __iter__(self) -> Iterator[str]:
        return iter(list(_parsed))

    def __len__(self) -> int:
        return len(_parsed)


_table = ChainMap[str, str](vars(RESOURCES)["_blob_storage"], cast(Any, _AsHex()))
assign(RESOURCES, "_blob_storage", _table)


def parse_resource(parser: AttrParser) -> Resource:
    """
    Parse a resource's name, and give all mentions of it in one text the same resource.
    If an earlier text used the name, xDSL would rename it anew at each mention.
    """
    name = written = parser.parse_identifier(context_msg=" for resource handle")
    known: dict[str, Resource] = vars(parser).setdefault("_resources", {})
    if written not in known:
        suffixes = count()
        while name in _table:
            name = f"{written}_{next(suffixes)}"
        known[written] = _parsed[name] = Resource(name)
    return known[written]


@wrap(AttrParser, "_parse_dialect_resource_handle")
def _parse_handle(
    stock: Any, parser: AttrParser, dialect: str, interface: OpAsmDialectInterface
) -> str:
    is_builtin = interface is RESOURCES
    return parse_resource(parser) if is_builtin else stock(parser, dialect, interface)


@wrap(Parser, "_parse_resource")
def _parse_blob(
    stock: Any, parser: Parser, dialect: str, interface: OpAsmDialectInterface
) -> None:
    if interface is not RESOURCES:
        return stock(parser, dialect, interface)
    resource = parse_resource(parser)
    parser.parse_punctuation(":")
    token = next_token(parser)
    text, start, end = token.span.input.content, token.span.start, token.span.end
    problem = "got an error when parsing a resource: Blob must be a hex string"
    if token.kind is not MLIRTokenKind.STRING_LIT or not text.startswith('"0x', start):
        parser.raise_error(f"{problem}, got: {parser.parse_str_literal()[:40]}")
    try:
        resource.filled(text, start + len('"0x'), end - 1)
    except ValueError:
        parser.raise_error(problem)
    parser._consume_token()  # pyright: ignore[reportPrivateUsage]


def _for_printing(names: Iterable[str]) -> dict[str, str]:
    """
    Return the data of these resources as hex. xDSL's method would convert each twice.
    """
    return {name: text for name in names if (text := _table.get(name))}


assign(RESOURCES, "build_resources", _for_printing)
