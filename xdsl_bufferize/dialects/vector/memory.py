"""Vector ops that touch tensors or memory, or mask those that do."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Self

from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    VectorType,
    i1,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsTerminator,
    Pure,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)

from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.syntax import (
    BracketedEnum,
    open_block,
    parse_result_types,
    print_operands,
    print_result_types,
    print_types,
)
from xdsl_bufferize.dialects.verifying import (
    dimensions_of,
    require,
    scalar_of,
    tensor_types,
    verify_results,
)
from xdsl_bufferize.value_types.shaped import element_of


class Punctuation(StrEnum):
    NO_PUNCTUATION = auto()
    NEWLINE = auto()
    COMMA = auto()
    OPEN = auto()
    CLOSE = auto()


@irdl_attr_definition
class PunctuationAttr(BracketedEnum[Punctuation]):
    """Says what `vector.print` prints after its value."""

    name = "vector.punctuation"


class IndexedAccess(IRDLOperation):
    """Touches the elements that lie `indices` past `base[offsets]`, under a mask."""

    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)

    def verify_access(self) -> None:
        base, *offsets, indices, mask, data = self.operand_types
        rank = len(dimensions_of(base))
        require(len(offsets) == rank, f"expected {rank} offsets")
        require(element_of(base) == scalar_of(data), "expected one element type")
        require(
            dimensions_of(indices) == dimensions_of(mask) == dimensions_of(data),
            "expected the indices, the mask and the values to have one shape",
        )


@irdl_op_definition
class GatherOp(IndexedAccess):
    """Reads the elements, and takes `pass_thru` where the mask does not hold."""

    name = "vector.gather"

    base = operand_def(TensorType | MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType.constr(i1))
    pass_thru = operand_def(VectorType)
    result = result_def(VectorType)

    traits = traits_def(ReadsMemRefs())

    assembly_format = (
        "$base `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $pass_thru "
        "attr-dict `:` type($base) `,` type($indices) `,` type($mask) `,` "
        "type($pass_thru) `into` type($result)"
    )

    def __init__(
        self,
        base: SSAValue,
        offsets: Sequence[SSAValue],
        indices: SSAValue,
        mask: SSAValue,
        pass_thru: SSAValue,
    ):
        super().__init__(
            operands=[base, offsets, indices, mask, pass_thru],
            result_types=[pass_thru.type],
        )

    def verify_(self) -> None:
        self.verify_access()
        require(
            self.result.type == self.pass_thru.type,
            "expected the result to have the type of the pass-through value",
        )


@irdl_op_definition
class ScatterOp(IndexedAccess):
    """Writes the elements where the mask holds."""

    name = "vector.scatter"

    base = operand_def(TensorType | MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType.constr(i1))
    value_to_store = operand_def(VectorType)
    result = opt_result_def(TensorType)

    traits = traits_def(WritesMemRefs())

    assembly_format = (
        "$base `[` $offsets `]` ` ` `[` $indices `]` `,` $mask `,` $value_to_store "
        "attr-dict `:` type($base) `,` type($indices) `,` type($mask) `,` "
        "type($value_to_store) (`->` type($result)^)?"
    )

    def __init__(
        self,
        base: SSAValue,
        offsets: Sequence[SSAValue],
        indices: SSAValue,
        mask: SSAValue,
        value_to_store: SSAValue,
    ):
        super().__init__(
            operands=[base, offsets, indices, mask, value_to_store],
            result_types=[tensor_types([base])],
        )

    def verify_(self) -> None:
        self.verify_access()
        verify_results(self, [self.base])


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "vector.yield"

    traits = traits_def(IsTerminator(), Pure())


@irdl_op_definition
class MaskOp(IRDLOperation):
    """Runs the one op in its region on the lanes where the mask holds."""

    name = "vector.mask"

    mask = operand_def(VectorType.constr(i1))
    passthru = opt_operand_def()
    res = var_result_def()
    mask_region = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), SingleBlockImplicitTerminator(YieldOp))

    def __init__(
        self, mask: SSAValue, masked: Operation, passthru: SSAValue | None = None
    ):
        super().__init__(
            operands=[mask, passthru],
            result_types=[masked.result_types],
            regions=[Region(Block([masked, YieldOp(*masked.results)]))],
        )

    @property
    def masked_op(self) -> Operation | None:
        first = self.mask_region.block.first_op
        return None if isinstance(first, YieldOp) else first

    def verify_(self) -> None:
        *masked, terminator = self.mask_region.ops
        require(len(masked) <= 1, "expected at most one op to mask")
        require(
            terminator.operand_types == self.result_types,
            "expected the region to yield the op's result types",
        )
        require(
            not masked or tuple(terminator.operands) == tuple(masked[0].results),
            "expected the region to yield the masked op's results",
        )
        require(
            self.passthru is None or self.result_types == (self.passthru.type,),
            "expected one result, of the pass-through value's type",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        mask = parser.parse_unresolved_operand()
        passthru = None
        if parser.parse_optional_punctuation(","):
            passthru = parser.parse_unresolved_operand()
        region = parser.parse_region()
        if block := open_block(region):
            block.add_op(YieldOp(*(block.last_op.results if block.last_op else ())))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands: list[SSAValue] = [parser.resolve_operand(mask, parser.parse_type())]
        types = parse_result_types(parser)
        if passthru is not None:
            if not types:
                parser.raise_error("a pass-through value needs a result")
            operands.append(parser.resolve_operand(passthru, types[0]))
        return cls.create(
            operands=operands,
            result_types=types,
            regions=[region],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        printer.print_string(" ")
        printer.print_region(
            self.mask_region, print_block_terminators=self.masked_op is None
        )
        printer.print_op_attributes(self.attributes)
        print_types(printer, [self.mask.type])
        print_result_types(printer, self.result_types)
