"""Ops that move data to and from a tiled layout."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.syntax import (
    join_indices,
    next_token,
    parse_indices,
    parse_named_integers,
    parse_operand_group,
    print_indices,
    print_operand_group,
    print_types,
    split_indices,
)
from xdsl_bufferize.dialects.verifying import (
    compatible_shapes,
    dimensions_of,
    require,
    tensor_types,
    verify_results,
)
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index


class Relayout(IRDLOperation):
    """
    Moves data between a plain and a packed layout.

    The packed side first has the plain side's dimensions, counted in tiles and permuted
    by `outer_dims_perm`. Then it has one dimension for each entry of `inner_dims_pos`.
    For example, 6x8 with tiles of 2x4 is packed as 3x2x2x4.
    """

    result = var_result_def(TensorType)
    outer_dims_perm = opt_prop_def(DenseArrayBase.constr(i64))
    inner_dims_pos = prop_def(DenseArrayBase.constr(i64))
    static_inner_tiles = prop_def(DenseArrayBase.constr(i64))

    traits = traits_def(ReadsMemRefs(), WritesMemRefs())

    @property
    def tiles(self) -> list[Index]:
        static = self.static_inner_tiles.get_values()
        first = len(self.operands) - static.count(DYNAMIC_INDEX)
        return join_indices(static, self.operands[first:])

    @property
    def outer_permutation(self) -> tuple[int, ...]:
        given = self.outer_dims_perm
        if given is not None and len(given):
            return given.get_values()
        return tuple(range(min(len(dimensions_of(t)) for t in self.operand_types[:2])))

    def verify_layout(
        self, plain: Attribute, packed: Attribute, dynamic_tiles: Sequence[SSAValue]
    ) -> None:
        outer, order = list(dimensions_of(plain)), self.outer_permutation
        positions = self.inner_dims_pos.get_values()
        tiles = self.static_inner_tiles.get_values()
        require(element_of(plain) == element_of(packed), "expected one element type")
        require(sorted(order) == list(range(len(outer))), "expected a permutation")
        require(
            len(set(positions) & set(order)) == len(positions) == len(tiles)
            and tiles.count(DYNAMIC_INDEX) == len(dynamic_tiles)
            and all(tile > 0 or tile == DYNAMIC_INDEX for tile in tiles),
            "expected distinct dimensions, each with a positive tile size",
        )
        for position, tile in zip(positions, tiles, strict=True):
            known = DYNAMIC_INDEX not in (tile, outer[position])
            outer[position] = -(-outer[position] // tile) if known else DYNAMIC_INDEX
        require(
            compatible_shapes(
                [*(outer[i] for i in order), *tiles], dimensions_of(packed)
            ),
            f"{packed} is not the tiled form of {plain}",
        )
        verify_results(self, self.operands[1:2])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        padding = (
            [parse_operand_group(parser, "padding_value")] if cls is PackOp else []
        )
        properties: dict[str, Attribute] = {}
        if next_token(parser).text == "outer_dims_perm":
            properties["outer_dims_perm"] = parse_named_integers(
                parser, "outer_dims_perm"
            )
        properties["inner_dims_pos"] = parse_named_integers(parser, "inner_dims_pos")
        parser.parse_keyword("inner_tiles")
        parser.parse_punctuation("=")
        properties["static_inner_tiles"], tiles = split_indices(parse_indices(parser))
        parser.parse_keyword("into")
        dest = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(source, parser.parse_type())
        parser.parse_punctuation("->")
        dest = parser.resolve_operand(dest, parser.parse_type())
        return cls.build(
            operands=[source, dest, *padding, tiles],
            result_types=[tensor_types([dest])],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        source, dest = self.operands[:2]
        printer.print_string(" ")
        printer.print_ssa_value(source)
        if isinstance(self, PackOp) and self.padding_value is not None:
            print_operand_group(printer, "padding_value", [self.padding_value])
        if self.outer_dims_perm:
            printer.print_string(" outer_dims_perm = ")
            print_indices(printer, self.outer_dims_perm.get_values())
        printer.print_string(" inner_dims_pos = ")
        print_indices(printer, self.inner_dims_pos.get_values())
        printer.print_string(" inner_tiles = ")
        print_indices(printer, self.tiles)
        printer.print_string(" into ")
        printer.print_ssa_value(dest)
        printer.print_op_attributes(self.attributes)
        print_types(printer, [source.type, dest.type], " -> ")


@irdl_op_definition
class PackOp(Relayout):
    """Cuts `source` into tiles, and pads those that are not full."""

    name = "linalg.pack"

    source = operand_def(TensorType | MemRefType)
    dest = operand_def(TensorType | MemRefType)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_(self) -> None:
        self.verify_layout(self.source.type, self.dest.type, self.inner_tiles)
        if self.padding_value is not None:
            require(
                self.padding_value.type == element_of(self.source.type),
                "expected a padding value of the element type",
            )
            return
        shape = dimensions_of(self.source.type)
        for i, tile in zip(self.inner_dims_pos.get_values(), self.tiles, strict=True):
            if isinstance(tile, int) and shape[i] != DYNAMIC_INDEX:
                require(shape[i] % tile == 0, "a partial tile needs a padding value")


@irdl_op_definition
class UnPackOp(Relayout):
    """Joins the tiles of `source`, and drops their padding."""

    name = "linalg.unpack"

    source = operand_def(TensorType | MemRefType)
    dest = operand_def(TensorType | MemRefType)
    inner_tiles = var_operand_def(IndexType)

    def verify_(self) -> None:
        self.verify_layout(self.dest.type, self.source.type, self.inner_tiles)
