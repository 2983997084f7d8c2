"""Reading MLIR text, with each op's place in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache, cached_property
from inspect import getattr_static

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    MemRefType,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import AttributeInvT, Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import ForwardDeclaredValue, Parser, UnresolvedOperand
from xdsl.utils.exceptions import MultipleSpansParseError, ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.ir.read.lowering_hints import lowering_of
from xdsl_bufferize.ir.read.validation import (
    MAX_NESTING,
    SPARSE,
    TOO_DEEP,
    allow_nesting,
    validate,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError, file_location
from xdsl_bufferize.utils.progress import doing
from xdsl_bufferize.value_types.shaped import BufferType

RENAMED_OPS = {
    "bufferization.to_memref": "bufferization.to_buffer",
    "linalg.batch_matmul_transpose_a": "linalg.batch_matmul with indexing_maps",
    "linalg.batch_matmul_transpose_b": "linalg.batch_matmul with indexing_maps",
    "linalg.elemwise_binary": "linalg.elementwise",
    "linalg.elemwise_unary": "linalg.elementwise",
    "linalg.init_tensor": "tensor.empty",
    "linalg.matmul_transpose_a": "linalg.matmul with indexing_maps",
    "linalg.matmul_transpose_b": "linalg.matmul with indexing_maps",
    "linalg.pad_tensor": "tensor.pad",
    "memref.buffer_cast": "bufferization.to_buffer",
    "memref.clone": "bufferization.clone",
    "memref.tensor_load": "bufferization.to_tensor",
    "memref.tensor_store": "bufferization.materialize_in_destination",
    "scf.foreach_thread": "scf.forall",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
    "vector.extractelement": "vector.extract",
    "vector.insertelement": "vector.insert",
    "vector.splat": "vector.broadcast",
}

_GENERIC_FORM = "the generic form, which `mlir-opt --mlir-print-op-generic` prints"
_PLAIN_TYPE = re.compile(r"(?:tensor|memref|vector)<[\w?]+>|[fi]\d+(?![\w$.])")
_LOCATION_ALIAS = re.compile(r"\n[ \t]*(#[\w$.]+) *= *loc\(")
_BYTECODE_MAGIC = b"ML\xefR"

_int_attr = cache(IntAttr[int])
"""Making an attribute is slow, and each op has a line and a column."""


@cache
def _has_custom_form(op_type: type[Operation]) -> bool:
    return getattr_static(op_type, "parse") is not getattr_static(Operation, "parse")


class SourceParser(Parser):
    """A parser that gives every op its position, and every error its place."""

    def __init__(self, ctx: Context, text: str, name: str, first_line: int = 1):
        self._text = text
        self._name = StringAttr(name)
        self._first_line = first_line
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._op_names: list[Span[str]] = []
        self._early_uses: dict[str, Span[str]] = {}
        self._depth = 0
        self._types: dict[str, TypeAttribute | None] = {}
        self._later_locations: dict[str, LocationAttr] = {}
        try:
            super().__init__(ctx, text, name)
        except ParseError as error:
            raise self._located(error) from None

    def read(self, *, implicit_module: bool = True) -> ModuleOp:
        allow_nesting()
        try:
            if self._current_token.kind is MLIRTokenKind.EOF and implicit_module:
                module = ModuleOp([])
            else:
                with doing(f"reading {self._name.data}"):
                    module = self.parse_module(implicit_module)
        except ParseError as error:
            raise self._located(error) from None
        except RecursionError:
            message = "a type or an attribute is nested too deeply"
            raise BufferizationError(self._location(self.pos), message) from None
        except Exception as error:
            # xDSL's parsers also refuse input through assertions, and so do the
            # constructors of attributes.
            start = self._op_names[-1].start if self._op_names else self.pos
            message = str(error) or "this op is malformed"
            raise BufferizationError(self._location(start), message) from error
        if file_location(module.location) is None:
            module.location = self._location(0)
        return module

    def _location(self, position: int) -> FileLineColLoc:
        row = bisect_right(self._line_starts, position) - 1
        column = position - self._line_starts[row] + 1
        return FileLineColLoc(
            self._name, _int_attr(row + self._first_line), _int_attr(column)
        )

    def _located(self, error: ParseError) -> BufferizationError:
        position, message = error.span.start, error.msg
        if message.startswith("values used but not defined"):
            name = next(iter(self.forward_ssa_references))
            position = self._early_uses[name].start
            message = f"%{name} is not defined"
        elif isinstance(error, MultipleSpansParseError) and "missing" in message:
            position = error.refs[0][0].start
        elif "'sparse_tensor.encoding' is not registered" in message:
            message = SPARSE
        elif message.startswith("Unexpected character"):
            # The character is escaped, since it may be invisible or control the
            # terminal.
            message = f"unexpected character {self._text[position]!a}"
        elif position >= (end := len(self._text.rstrip())):
            position, message = end, f"unexpected end of file: {message}"
        return BufferizationError(self._location(position), message)

    def _parse_op_result_list(self) -> list[tuple[Span[str], int]]:
        results = super()._parse_op_result_list()
        self._op_names.append(self._current_token.span)
        return results

    def parse_operation(self) -> Operation:
        op = super().parse_operation()
        name = self._op_names.pop()
        if file_location(op.location) is None:
            position = self._location(name.start)
            # A front end may know an op's layer, though it knows no line.
            if isinstance(op.location, NameLoc):
                op.location = NameLoc(op.location.desc, position)
            else:
                op.location = position
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        stack, span = self._parser_state.dialect_stack, self._op_names[-1]
        op_type = self.ctx.get_optional_op(name, dialect_stack=stack)
        if op_type is not None and not issubclass(op_type, UnregisteredOp):
            if span.text.startswith('"') or _has_custom_form(op_type):
                return op_type
            self.raise_error(f"{name} is read only in {_GENERIC_FORM}", span)
        if name in RENAMED_OPS:
            self.raise_error(f"{name} is now {RENAMED_OPS[name]}", span)
        if op_type is not None and span.text.startswith('"'):
            return op_type
        if way_out := lowering_of(name):
            self.raise_error(f"unknown op {name}; {way_out}", span)
        known = [op.name for op in self.ctx.loaded_ops]
        if close := get_close_matches(name, known, n=1, cutoff=0.85):
            self.raise_error(f"unknown op {name}; did you mean {close[0]}?", span)
        needs = _GENERIC_FORM
        if not self.ctx.allow_unregistered:
            needs += ", and, in xdsl-opt, --allow-unregistered-dialect"
        self.raise_error(
            f"unknown op {name}; an op of another dialect needs {needs}", span
        )

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        value = super().resolve_operand(operand, type)
        if isinstance(value, ForwardDeclaredValue) and not value.first_use:
            self._early_uses[operand.operand_name] = operand.span
            if value.is_valid_name(operand.operand_name):
                value.name_hint = operand.operand_name
        return value

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self.raise_error(TOO_DEEP, self._op_names[-1])
        region = super().parse_optional_region(arguments)
        self._depth -= 1
        return region

    def parse_optional_type(self) -> TypeAttribute | None:
        """
        Parse a type through a cache, since a model mentions a few dozen types thousands
        of times.
        """
        found = _PLAIN_TYPE.match(self._text, self.pos)
        if found is None:
            return super().parse_optional_type()
        if found[0] in self._types:
            self._resume_from(found.end())
        else:
            self._types[found[0]] = super().parse_optional_type()
        return self._types[found[0]]

    def _parse_memref_attrs(self) -> BufferType:
        position, parsed = self.pos, super()._parse_memref_attrs()
        if isinstance(parsed, MemRefType) and isinstance(
            parsed.layout, StridedLayoutAttr
        ):
            if len(parsed.layout.strides) != len(parsed.shape):
                self.raise_error("expected one stride for each dimension", position)
        return parsed

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        """Map each location alias to the position at which its location starts."""
        return {each[1]: each.end() for each in _LOCATION_ALIAS.finditer(self._text)}

    def _later_location(self, alias: str) -> LocationAttr:
        """
        Read ahead to an alias's location, since MLIR defines most of them at the end of
        the file. An alias that is never defined, as in an excerpt, is unknown.
        """
        if alias not in self._later_locations:
            # The entry also ends a definition that mentions itself.
            self._later_locations[alias] = UNKNOWN_LOC
            if (start := self._location_aliases.get(alias)) is not None:
                position = self.pos
                self._resume_from(start)
                self._later_locations[alias] = self._parse_location()
                self._resume_from(position)
        return self._later_locations[alias]

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind is MLIRTokenKind.HASH_IDENT:
            if token.text not in self.attribute_aliases:
                self._consume_token()
                return self._later_location(token.text)
        elif self.parse_optional_keyword("fused"):
            metadata = NoneAttr()
            if self.parse_optional_punctuation("<"):
                metadata = self.parse_attribute()
                self.parse_punctuation(">")
            square = self.Delimiter.SQUARE
            parts = self.parse_comma_separated_list(square, self._parse_location)
            return FusedLoc(tuple(parts), metadata)
        location = super()._parse_location()
        if isinstance(location, FileLineColLoc) and self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location


def parse_module(
    text: str | bytes, /, *, name: str = "<input>", ctx: Context | None = None
) -> ModuleOp:
    """Parse and verify a program. Bad input raises a `BufferizationError`."""
    module = SourceParser(ctx or new_context(), decoded(text, name), name).read()
    validate(module)
    return module


def decoded(text: str | bytes, name: str, first_line: int = 1) -> str:
    """Return the text without a byte order mark, and with one kind of line ending."""
    if isinstance(text, bytes) and text.startswith(_BYTECODE_MAGIC):
        where = FileLineColLoc(StringAttr(name), IntAttr(first_line), IntAttr(1))
        message = "the file is MLIR bytecode; `mlir-opt FILE` prints it as text"
        raise BufferizationError(where, message)
    try:
        text = text if isinstance(text, str) else text.decode()
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        line = before.count(b"\n") + first_line
        column = len(before) - before.rfind(b"\n")
        where = FileLineColLoc(StringAttr(name), IntAttr(line), IntAttr(column))
        raise BufferizationError(where, "the file is not UTF-8 text") from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\N{BYTE ORDER MARK}")
