"""Ops that xDSL's affine dialect lacks."""

from collections.abc import Sequence
from typing import Self, TypeVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    BoolAttr,
    DenseArrayBase,
    IndexType,
    IntegerType,
    MemRefType,
    UnitAttr,
)
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_bufferize.dialects.affine_syntax import (
    input_count,
    parse_map_operands,
    parse_subscripts,
    print_map_operands,
    print_subscripts,
)
from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.memref import Prefetch
from xdsl_bufferize.dialects.syntax import (
    join_indices,
    parse_index_operands,
    parse_indices,
    parse_types,
    print_indices,
    print_types,
    split_indices,
)
from xdsl_bufferize.dialects.verifying import dimensions_of, require
from xdsl_bufferize.value_types.slices import Index

_OpT = TypeVar("_OpT", bound=IRDLOperation)


def parse_application(cls: type[_OpT], parser: Parser) -> _OpT:
    """Parse `#map(dimensions)[symbols]`."""
    position, affine_map = parser.pos, parser.parse_attribute()
    if not isinstance(affine_map, AffineMapAttr):
        parser.raise_error("Expected affine map attr", position)
    return cls.create(
        operands=parse_map_operands(parser),
        result_types=[IndexType()],
        properties={"map": affine_map},
        attributes=parser.parse_optional_attr_dict(),
    )


def print_application(op: IRDLOperation, printer: Printer) -> None:
    affine_map = op.properties["map"]
    assert isinstance(affine_map, AffineMapAttr)
    printer.print_string(" ")
    printer.print_attribute(affine_map)
    printer.print_string(" ")
    print_map_operands(printer, op.operands, affine_map.data.num_dims)
    printer.print_op_attributes(op.attributes)


@irdl_op_definition
class MaxOp(IRDLOperation):
    """Computes the largest result of an affine map."""

    name = "affine.max"

    arguments = var_operand_def(IndexType)
    result = result_def(IndexType)
    map = prop_def(AffineMapAttr)

    traits = traits_def(Pure())

    def __init__(self, arguments: Sequence[SSAValue], affine_map: AffineMapAttr):
        super().__init__(
            operands=[arguments],
            result_types=[IndexType()],
            properties={"map": affine_map},
        )

    def verify_(self) -> None:
        affine_map = self.map.data
        require(
            len(self.arguments) == input_count(affine_map),
            "expected one operand for each dimension and symbol of the map",
        )
        require(affine_map.results, "expected a map with at least one result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_application(cls, parser)

    def print(self, printer: Printer) -> None:
        print_application(self, printer)


class MixedRadix(IRDLOperation):
    """Converts between an index and its digits in a basis."""

    static_basis = prop_def(DenseArrayBase[IntegerType])

    traits = traits_def(Pure())

    def _basis(self, dynamic: Sequence[SSAValue]) -> list[Index]:
        return join_indices(self.static_basis.get_values(), dynamic)

    def _verify_basis(self, dynamic: Sequence[SSAValue], digits: int) -> None:
        sizes = self.static_basis.get_values()
        require(
            sizes.count(DYNAMIC_INDEX) == len(dynamic),
            "expected one operand for each dynamic size of the basis",
        )
        require(
            all(size > 0 or size == DYNAMIC_INDEX for size in sizes),
            "expected a basis of positive sizes",
        )
        require(
            digits and digits - len(sizes) in (0, 1),
            "expected a size for each index; only the first may lack one",
        )


@irdl_op_definition
class DelinearizeIndexOp(MixedRadix):
    """
    Splits an index into its digits. The first digit is unbounded, and may be negative.
    """

    name = "affine.delinearize_index"

    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    multi_index = var_result_def(IndexType)

    @property
    def basis(self) -> list[Index]:
        return self._basis(self.dynamic_basis)

    def verify_(self) -> None:
        self._verify_basis(self.dynamic_basis, len(self.multi_index))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index = parser.parse_operand(IndexType())
        parser.parse_keyword("into")
        static, dynamic = split_indices(parse_indices(parser, parser.Delimiter.PAREN))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.build(
            operands=[index, dynamic],
            result_types=[parse_types(parser)],
            properties={"static_basis": static},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.linear_index)
        printer.print_string(" into ")
        print_indices(printer, self.basis, "()")
        printer.print_op_attributes(self.attributes)
        print_types(printer, self.result_types)


@irdl_op_definition
class LinearizeIndexOp(MixedRadix):
    """
    Joins digits into an index. `disjoint` promises that each digit is less than its
    size.
    """

    name = "affine.linearize_index"

    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    linear_index = result_def(IndexType)
    disjoint = opt_prop_def(UnitAttr | BoolAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def basis(self) -> list[Index]:
        return self._basis(self.dynamic_basis)

    def verify_(self) -> None:
        self._verify_basis(self.dynamic_basis, len(self.multi_index))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        disjoint = UnitAttr() if parser.parse_optional_keyword("disjoint") else None
        digits = parse_index_operands(parser)
        parser.parse_keyword("by")
        static, dynamic = split_indices(parse_indices(parser, parser.Delimiter.PAREN))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.build(
            operands=[digits, dynamic],
            result_types=[parser.parse_type()],
            properties={"static_basis": static, "disjoint": disjoint},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        is_disjoint = self.disjoint not in (None, BoolAttr.from_bool(False))
        printer.print_string(" disjoint " if is_disjoint else " ")
        print_indices(printer, self.multi_index)
        printer.print_string(" by ")
        print_indices(printer, self.basis, "()")
        printer.print_op_attributes(self.attributes)
        print_types(printer, self.result_types)


@irdl_op_definition
class PrefetchOp(Prefetch):
    name = "affine.prefetch"

    map = prop_def(AffineMapAttr)

    @classmethod
    def parse_place(cls, parser: Parser) -> tuple[list[SSAValue], dict[str, Attribute]]:
        subscripts, indices = parse_subscripts(parser)
        return indices, {"map": subscripts}

    def print_place(self, printer: Printer) -> None:
        print_subscripts(printer, self.map.data, self.indices)

    def verify_(self) -> None:
        require(
            len(self.indices) == input_count(self.map.data)
            and len(self.map.data.results) == len(dimensions_of(self.memref.type)),
            "expected a map from the operands to one index for each dimension",
        )


class _Dma(IRDLOperation):
    """
    A DMA op. For each of its maps it takes a memref and its subscripts, and after those
    it takes sizes.
    """

    arguments = var_operand_def()

    traits = traits_def(ReadsMemRefs(), WritesMemRefs())

    @classmethod
    def _map_names(cls) -> list[str]:
        return list(cls.get_irdl_definition().attributes)

    def _split(self) -> tuple[list[Sequence[SSAValue]], Sequence[SSAValue]]:
        places, rest = list[Sequence[SSAValue]](), self.arguments[:]
        for name in self._map_names():
            count = 1 + input_count(getattr(self, name).data)
            places.append(rest[:count])
            rest = rest[count:]
        return places, rest

    def verify_(self) -> None:
        places, sizes = self._split()
        require(
            len(sizes) in (1, len(places))
            and all(isinstance(place[0].type, MemRefType) for place in places),
            "expected a memref and its subscripts for each map, and then the size",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, maps = parser.pos, dict[str, Attribute]()
        names, subscripts = list[UnresolvedOperand](), list[list[SSAValue]]()
        for name in cls._map_names():
            names.append(parser.parse_unresolved_operand())
            maps[name], indices = parse_subscripts(parser)
            subscripts.append(indices)
            parser.parse_punctuation(",")
        sizes = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: parser.parse_operand(IndexType())
        )
        parser.parse_punctuation(":")
        memrefs = parser.resolve_operands(names, parse_types(parser), position)
        pairs = zip(memrefs, subscripts, strict=True)
        places = [value for memref, indices in pairs for value in (memref, *indices)]
        return cls.create(operands=[*places, *sizes], attributes=maps)

    def print(self, printer: Printer) -> None:
        places, sizes = self._split()
        printer.print_string(" ")
        for name, (memref, *indices) in zip(self._map_names(), places, strict=True):
            printer.print_ssa_value(memref)
            print_subscripts(printer, getattr(self, name).data, indices)
            printer.print_string(", ")
        printer.print_list(sizes, printer.print_ssa_value)
        print_types(printer, [place[0].type for place in places])


@irdl_op_definition
class DmaStartOp(_Dma):
    name = "affine.dma_start"

    src_map = attr_def(AffineMapAttr)
    dst_map = attr_def(AffineMapAttr)
    tag_map = attr_def(AffineMapAttr)


@irdl_op_definition
class DmaWaitOp(_Dma):
    name = "affine.dma_wait"

    tag_map = attr_def(AffineMapAttr)


ADDITIONS = Dialect(
    "affine",
    [DelinearizeIndexOp, DmaStartOp, DmaWaitOp, LinearizeIndexOp, MaxOp, PrefetchOp],
)
