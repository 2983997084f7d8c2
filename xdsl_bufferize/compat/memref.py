"""Patches to xDSL's memref dialect."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyDenseElement,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import base
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from xdsl_bufferize.compat.dense import parse_sparse
from xdsl_bufferize.compat.patching import (
    accept_also,
    always,
    set_format,
    set_optional_property,
    set_parser,
    set_printer,
    set_type,
)
from xdsl_bufferize.compat.properties import read_spelled_properties
from xdsl_bufferize.compat.resources import parse_resource
from xdsl_bufferize.dialects.memref import ATOMIC_KINDS, ReallocOp
from xdsl_bufferize.dialects.syntax import (
    parse_index_operands,
    parse_types,
    print_attributes,
    print_types,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import (
    ANY_MEMREF,
    compatible_shapes,
    dimensions_of,
    require,
    verify_compatible,
)

# MLIR accepts unranked memrefs for these operands.
for _op, _name in (
    (memref.CopyOp, "source"),
    (memref.CopyOp, "destination"),
    (memref.RankOp, "source"),
    (memref.ReinterpretCastOp, "source"),
    (memref.ExtractAlignedPointerAsIndexOp, "source"),
):
    set_type(_op, _name, ANY_MEMREF)

# xDSL has no custom syntax for the following ops.
set_format(
    memref.CopyOp,
    "$source `,` $destination attr-dict `:` type($source) `to` type($destination)",
)
for _op in (memref.CastOp, memref.MemorySpaceCastOp):
    set_format(_op, "$source attr-dict `:` type($source) `to` type($dest)")
set_type(memref.RankOp, "rank", IndexType())
set_format(memref.RankOp, "$source attr-dict `:` type($source)")
set_format(
    memref.ExtractAlignedPointerAsIndexOp,
    "$source `:` type($source) `->` type($aligned_pointer) attr-dict",
)

# MLIR's generic form may give an access an alignment.
for _op in (memref.LoadOp, memref.StoreOp):
    set_optional_property(_op, "alignment", IntegerAttr)
set_optional_property(memref.LoadOp, "invariant", BoolAttr)
set_format(
    memref.LoadOp, "$memref `[` $indices `]` attr-dict `:` type($memref)", needed=always
)
set_format(
    memref.StoreOp,
    "$value `,` $memref `[` $indices `]` attr-dict `:` type($memref)",
    needed=always,
)


def _verify_reinterpret_cast(op: memref.ReinterpretCastOp) -> None:
    sizes = op.static_sizes.get_values()
    require(
        compatible_shapes(sizes, dimensions_of(op.result.type))
        and len(op.static_strides) == len(sizes)
        and sizes.count(DYNAMIC_INDEX) == len(op.sizes)
        and op.static_strides.get_values().count(DYNAMIC_INDEX) == len(op.strides)
        and op.static_offsets.get_values().count(DYNAMIC_INDEX) == len(op.offsets)
        and (
            isinstance(op.source.type, UnrankedMemRefType)
            or DYNAMIC_INDEX in dimensions_of(op.result.type)
        ),
        "the sizes and strides do not match the result's type",
    )


# The stock verifiers want equal shapes, where MLIR wants shapes that may be equal.
accept_also(memref.CopyOp, verify_compatible)
accept_also(memref.MemorySpaceCastOp, verify_compatible)
accept_also(memref.ReinterpretCastOp, _verify_reinterpret_cast)


def _parse_dim(cls: type[memref.DimOp], parser: Parser) -> memref.DimOp:
    """
    Parse the attributes both before the operands, as MLIR has them, and after, as xDSL
    does.
    """
    attributes = parser.parse_optional_attr_dict()
    source = parser.parse_unresolved_operand()
    parser.parse_punctuation(",")
    index = parser.parse_operand(IndexType())
    attributes |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return cls(parser.resolve_operand(source, parser.parse_type()), index, attributes)


set_format(memref.DimOp, "attr-dict $source `,` $index `:` type($source)")
set_parser(memref.DimOp, _parse_dim)


def _parse_global(cls: type[memref.GlobalOp], parser: Parser) -> memref.GlobalOp:
    entries: dict[str, Attribute] = {}
    if (visibility := parser.parse_optional_str_literal()) is not None:
        entries["sym_visibility"] = StringAttr(visibility)
    if parser.parse_optional_keyword("constant"):
        entries["constant"] = UnitAttr()
    entries["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    position, type = parser.pos, parser.parse_type()
    if not isa(type, MemRefType) or DYNAMIC_INDEX in type.get_shape():
        parser.raise_error("expected a memref type with a static shape", position)
    entries["type"] = type
    if parser.parse_optional_punctuation("="):
        entries["initial_value"] = _parse_initial_value(parser, type)
    return with_attributes(cls.create(), entries | parser.parse_optional_attr_dict())


def _parse_initial_value(parser: Parser, type: MemRefType) -> Attribute:
    if parser.parse_optional_keyword("uninitialized"):
        return UnitAttr()
    tensor = TensorType(type.element_type, type.shape)
    if parser.parse_optional_keyword("dense_resource"):
        with parser.in_angle_brackets():
            return DenseResourceAttr.from_params(parse_resource(parser), tensor)
    if parser.parse_optional_keyword("sparse"):
        return parse_sparse(parser, tensor)
    parser.parse_keyword("dense")
    if not isa(tensor, TensorType[AnyDenseElement]):
        parser.raise_error("expected a memref of numbers")
    return parser.parse_dense_int_or_fp_elements_attr(tensor)


def _print_global(op: memref.GlobalOp, printer: Printer) -> None:
    if visibility := op.properties.get("sym_visibility"):
        printer.print_string(" ")
        printer.print_attribute(visibility)
    printer.print_string(" constant " if op.constant else " ")
    printer.print_symbol_name(op.sym_name)
    print_types(printer, [op.type])
    value = op.properties.get("initial_value")
    if isinstance(value, UnitAttr):
        printer.print_string(" = uninitialized")
    elif isinstance(value, DenseResourceAttr):
        printer.print_string(" = dense_resource")
        with printer.in_angle_brackets():
            printer.print_resource_handle("builtin", value.resource_handle.data)
    elif isinstance(value, DenseIntOrFPElementsAttr):
        printer.print_string(" = ")
        value.print_without_type(printer)
    elided = "sym_visibility", "constant", "sym_name", "type", "initial_value"
    print_attributes(printer, op, *elided)


# A public global may omit its visibility, and an external one its initial value.
set_optional_property(memref.GlobalOp, "sym_visibility", StringAttr)
set_optional_property(
    memref.GlobalOp,
    "initial_value",
    base(UnitAttr) | base(DenseIntOrFPElementsAttr) | base(DenseResourceAttr),
)
set_parser(memref.GlobalOp, _parse_global)
set_printer(memref.GlobalOp, _print_global)

read_spelled_properties(
    *(memref.AllocOp, memref.AllocaOp, ReallocOp, memref.GlobalOp),
    *(memref.LoadOp, memref.StoreOp),
)


def _parse_atomic(cls: type[memref.AtomicRMWOp], parser: Parser) -> memref.AtomicRMWOp:
    position, kind = parser.pos, parser.parse_optional_identifier_or_str_literal()
    if kind is None or kind not in ATOMIC_KINDS:
        parser.raise_error(f"expected one of {', '.join(ATOMIC_KINDS)}", position)
    value = parser.parse_unresolved_operand()
    parser.parse_punctuation(",")
    names = value, parser.parse_unresolved_operand()
    indices, attributes = (
        parse_index_operands(parser),
        parser.parse_optional_attr_dict(),
    )
    parser.parse_punctuation(":")
    type = parser.parse_function_type()
    return cls.create(
        operands=[
            *parser.resolve_operands(names, type.inputs.data, position),
            *indices,
        ],
        result_types=type.outputs.data,
        properties={"kind": IntegerAttr(ATOMIC_KINDS.index(kind), i64)},
        attributes=attributes,
    )


def _parse_dma(cls: type[memref.DmaStartOp], parser: Parser) -> memref.DmaStartOp:
    position, source = parser.pos, parser.parse_unresolved_operand()
    start = parse_index_operands(parser)
    parser.parse_punctuation(",")
    target, end = parser.parse_unresolved_operand(), parse_index_operands(parser)
    parser.parse_punctuation(",")
    count = parser.parse_operand(IndexType())
    parser.parse_punctuation(",")
    tag, at = parser.parse_unresolved_operand(), parse_index_operands(parser)
    if parser.parse_optional_punctuation(","):
        parser.raise_error("xDSL's memref.dma_start has no stride", position)
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    a, b, c = parser.resolve_operands(
        [source, target, tag], parse_types(parser), position
    )
    return with_attributes(cls.get(a, start, b, end, count, c, at), attributes)


# xDSL has no custom syntax for the following ops. MLIR reads their generic form too, so
# that is what we print.
set_parser(memref.AtomicRMWOp, _parse_atomic)
set_parser(memref.DmaStartOp, _parse_dma)
