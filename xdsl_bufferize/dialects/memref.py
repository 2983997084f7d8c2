"""Ops that xDSL's memref dialect lacks."""

from math import prod
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    i32,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsTerminator,
    MemoryAllocEffect,
    MemoryFreeEffect,
    MemoryReadEffect,
    NoMemoryEffect,
    Pure,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.syntax import (
    parse_index_operands,
    parse_operand_names,
    parse_types,
    print_indices,
    print_operands,
    print_types,
)
from xdsl_bufferize.dialects.verifying import ANY_MEMREF, dimensions_of, require
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, is_static


def verify_reshape(source: Attribute, shape: Attribute, result: Attribute) -> None:
    require(element_of(source) == element_of(result), "expected one element type")
    require(len(dimensions_of(shape)) == 1, "expected a shape operand of rank 1")
    if not is_ranked(result):
        return
    require(
        dimensions_of(shape) == (len(dimensions_of(result)),),
        "expected the shape operand's length to be the result's rank",
    )
    if is_static(source) and is_static(result):
        require(
            prod(dimensions_of(source)) == prod(dimensions_of(result)),
            "expected the source and the result to have as many elements",
        )


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    """A view of a contiguous memref, with a shape that is read from memory."""

    name = "memref.reshape"

    source = operand_def(ANY_MEMREF)
    shape = operand_def(MemRefType)
    result = result_def(ANY_MEMREF)

    traits = traits_def(MemoryReadEffect())

    assembly_format = (
        "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"
    )

    def __init__(self, source: SSAValue, shape: SSAValue, result_type: Attribute):
        super().__init__(operands=[source, shape], result_types=[result_type])

    def verify_(self) -> None:
        verify_reshape(self.source.type, self.shape.type, self.result.type)


@irdl_op_definition
class ReallocOp(IRDLOperation):
    """Resizes a memref of rank 1, keeping its contents. It frees the source."""

    name = "memref.realloc"

    source = operand_def(MemRefType)
    dynamic_result_size = opt_operand_def(IndexType)
    result = result_def(MemRefType)
    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(MemoryAllocEffect(), MemoryFreeEffect(), MemoryReadEffect())

    assembly_format = (
        "$source (`(` $dynamic_result_size^ `)`)? attr-dict "
        "`:` type($source) `to` type($result)"
    )

    def __init__(
        self, source: SSAValue, result_type: Attribute, size: SSAValue | None = None
    ):
        super().__init__(operands=[source, size], result_types=[result_type])

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        assert isa(source, MemRefType)
        require(
            len(source.shape) == len(result.shape) == 1, "expected memrefs of rank 1"
        )
        require(
            source.element_type == result.element_type
            and source.memory_space == result.memory_space,
            "expected one element type and one memory space",
        )
        require(
            (self.dynamic_result_size is None) != (DYNAMIC_INDEX in result.get_shape()),
            "expected a size operand exactly when the result's size is dynamic",
        )


@irdl_op_definition
class TransposeOp(IRDLOperation):
    """A view whose dimension `i` is dimension `permutation[i]` of the source."""

    name = "memref.transpose"

    source = operand_def(MemRefType)
    result = result_def(MemRefType)
    permutation = prop_def(AffineMapAttr)

    traits = traits_def(Pure())

    @property
    def order(self) -> list[int]:
        results = self.permutation.data.results
        return [each.position for each in results if isinstance(each, AffineDimExpr)]

    def verify_(self) -> None:
        sizes = dimensions_of(self.source.type)
        require(
            sorted(self.order) == list(range(len(sizes)))
            and len(self.permutation.data.results) == len(sizes),
            "expected a permutation of the source's dimensions",
        )
        require(
            self.result.type.get_shape() == tuple(sizes[i] for i in self.order)
            and self.result.type.element_type == element_of(self.source.type),
            "expected the source's sizes, permuted, and its element type",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        permutation = AffineMapAttr(parser.parse_affine_map())
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        value = parser.resolve_operand(source, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(
            operands=[value],
            result_types=[parser.parse_type()],
            properties={"permutation": permutation},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        printer.print_string(f" {self.permutation.data}")
        printer.print_op_attributes(self.attributes)
        print_types(printer, [self.source.type, self.result.type], " to ")


@irdl_op_definition
class DistinctObjectsOp(IRDLOperation):
    """Gives its operands back, with the promise that they share no memory."""

    name = "memref.distinct_objects"

    sources = var_operand_def(MemRefType)
    distinct = var_result_def(MemRefType)

    traits = traits_def(NoMemoryEffect())

    def verify_(self) -> None:
        require(
            self.sources and self.operand_types == self.result_types,
            "expected one result for each operand, of the same type",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, names = parser.pos, parse_operand_names(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parse_types(parser)
        operands = parser.resolve_operands(names, types, position)
        return cls.create(operands=operands, result_types=types, attributes=attributes)

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        printer.print_op_attributes(self.attributes)
        print_types(printer, self.operand_types)


def _parse_choice(parser: Parser, no: str, yes: str) -> BoolAttr:
    parser.parse_punctuation(",")
    return BoolAttr.from_bool(parser.parse_keyword_in((no, yes)) == yes)


class Prefetch(IRDLOperation):
    """A hint that an element will soon be used. It may be out of bounds."""

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    is_write = prop_def(BoolAttr, prop_name="isWrite")
    locality = prop_def(IntegerAttr, prop_name="localityHint")
    is_data = prop_def(BoolAttr, prop_name="isDataCache")

    traits = traits_def(ReadsMemRefs())

    @classmethod
    def parse_place(cls, parser: Parser) -> tuple[list[SSAValue], dict[str, Attribute]]:
        return parse_index_operands(parser), {}

    def print_place(self, printer: Printer) -> None:
        print_indices(printer, self.indices)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        memref = parser.parse_unresolved_operand()
        indices, properties = cls.parse_place(parser)
        properties["isWrite"] = _parse_choice(parser, "read", "write")
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            properties["localityHint"] = IntegerAttr(parser.parse_integer(), i32)
        properties["isDataCache"] = _parse_choice(parser, "instr", "data")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(memref, parser.parse_type()), *indices]
        return cls.create(
            operands=operands, properties=properties, attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.memref)
        self.print_place(printer)
        access = "write" if self.is_write.value.data else "read"
        cache = "data" if self.is_data.value.data else "instr"
        locality = self.locality.value.data
        printer.print_string(f", {access}, locality<{locality}>, {cache}")
        printer.print_op_attributes(self.attributes)
        print_types(printer, [self.memref.type])


@irdl_op_definition
class PrefetchOp(Prefetch):
    name = "memref.prefetch"


@irdl_op_definition
class GenericAtomicRMWOp(IRDLOperation):
    """Replaces an element by what the body makes of it, and gives the old one."""

    name = "memref.generic_atomic_rmw"

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def()
    body = region_def("single_block")

    traits = traits_def(ReadsMemRefs(), WritesMemRefs())

    def verify_(self) -> None:
        element, block = (element_of(self.memref.type),), self.body.block
        require(
            len(self.indices) == len(dimensions_of(self.memref.type)),
            "expected one index for each dimension",
        )
        require(
            isinstance(block.last_op, AtomicYieldOp)
            and element == self.result_types == block.arg_types
            and element == block.last_op.operand_types,
            "expected a body from one element to one element, and that as the result",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        memref, indices = (
            parser.parse_unresolved_operand(),
            parse_index_operands(parser),
        )
        parser.parse_punctuation(":")
        value = parser.resolve_operand(memref, parser.parse_type())
        return cls.create(
            operands=[value, *indices],
            result_types=[element_of(value.type)],
            regions=[parser.parse_region()],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.memref)
        print_indices(printer, self.indices)
        print_types(printer, [self.memref.type])
        printer.print_string(" ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class AtomicYieldOp(AbstractYieldOperation[Attribute]):
    name = "memref.atomic_yield"

    traits = traits_def(IsTerminator(), Pure(), HasParent(GenericAtomicRMWOp))


ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""
These are the ways in which `memref.atomic_rmw` and `affine.parallel` combine values, in
the order of MLIR's numbers for them.
"""


def combining_op(kind: int) -> str | None:
    """
    Return the name of the op that combines values in this way, or None for `assign`.
    """
    name = ATOMIC_KINDS[kind]
    if name == "assign":
        return None
    # The kinds `maxs` and `minu`, for example, are the ops `maxsi` and `minui`.
    return f"arith.{name}i" if name.endswith(("s", "u")) else f"arith.{name}"


ADDITIONS = Dialect(
    "memref",
    [
        AtomicYieldOp,
        DistinctObjectsOp,
        GenericAtomicRMWOp,
        PrefetchOp,
        ReallocOp,
        ReshapeOp,
        TransposeOp,
    ],
)
