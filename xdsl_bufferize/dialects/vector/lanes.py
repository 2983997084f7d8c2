"""Vector ops that interleave, pack or scan lanes."""

from math import prod
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I64,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    VectorType,
    i1,
)
from xdsl.dialects.vector import CombiningKindAttr
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.syntax import print_operands, print_types
from xdsl_bufferize.dialects.vector.compute import PureOperation
from xdsl_bufferize.dialects.verifying import dimensions_of, require, scalar_of
from xdsl_bufferize.value_types.shaped import element_of

_T = VarConstraint("T", base(VectorType))
_U = VarConstraint("U", base(VectorType))


def _verify_halves(half: VectorType, whole: VectorType) -> None:
    *leading, last = half.get_shape() or (1,)
    require(
        whole.get_shape() == (*leading, 2 * last)
        and whole.element_type == half.element_type,
        f"expected {whole} to be {half} with twice as many lanes in each row",
    )


@irdl_op_definition
class InterleaveOp(PureOperation):
    """Takes lanes from each operand in turn, along the last dimension."""

    name = "vector.interleave"

    lhs = operand_def(_T)
    rhs = operand_def(_T)
    result = result_def(VectorType)

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"

    def verify_(self) -> None:
        half = self.lhs.type
        assert isinstance(half, VectorType)
        _verify_halves(half, self.result.type)  # pyright: ignore[reportUnknownArgumentType]


@irdl_op_definition
class DeinterleaveOp(PureOperation):
    """Splits the last dimension into its even lanes and its odd lanes."""

    name = "vector.deinterleave"

    source = operand_def(VectorType)
    even = result_def(_T)
    odd = result_def(_T)

    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"

    def verify_(self) -> None:
        whole = self.source.type
        assert isinstance(whole, VectorType)
        _verify_halves(self.even.type, whole)  # pyright: ignore[reportUnknownArgumentType]


@irdl_op_definition
class ToElementsOp(PureOperation):
    """Gives every lane as a scalar, in row-major order."""

    name = "vector.to_elements"

    source = operand_def(VectorType)
    elements = var_result_def()

    def verify_(self) -> None:
        type_ = self.source.type
        require(
            self.result_types == (scalar_of(type_),) * prod(dimensions_of(type_)),
            "expected one result for each lane",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(name, parser.parse_type())
        types = [scalar_of(source.type)] * prod(dimensions_of(source.type))
        return cls.create(operands=[source], result_types=types, attributes=attributes)

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        printer.print_op_attributes(self.attributes)
        print_types(printer, self.operand_types)


@irdl_op_definition
class ScanOp(PureOperation):
    """
    Computes the running totals along a dimension, and the last of them. An exclusive
    scan starts from `initial_value`, and an inclusive one ignores it.
    """

    name = "vector.scan"

    source = operand_def(_T)
    initial_value = operand_def(_U)
    dest = result_def(_T)
    accumulated_value = result_def(_U)
    kind = prop_def(CombiningKindAttr)
    reduction_dim = prop_def(IntegerAttr[I64])
    inclusive = prop_def(BoolAttr)

    irdl_options = (ParsePropInAttrDict(),)

    assembly_format = (
        "$kind `,` $source `,` $initial_value attr-dict "
        "`:` type($source) `,` type($initial_value)"
    )

    def verify_(self) -> None:
        source, initial = self.operand_types
        shape, dim = dimensions_of(source), self.reduction_dim.value.data
        require(
            0 <= dim < len(shape)
            and dimensions_of(initial) == shape[:dim] + shape[dim + 1 :]
            and scalar_of(source) == scalar_of(initial),
            "expected an initial value of the source's type without that dimension",
        )


class PackedAccess(IRDLOperation):
    """The lanes under the mask are consecutive elements, from `base[indices]` on."""

    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    mask = operand_def(VectorType.constr(i1))
    lanes = operand_def(_T)
    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)

    FORMAT: ClassVar = (
        "$base `[` $indices `]` `,` $mask `,` $lanes attr-dict "
        "`:` type($base) `,` type($mask) `,` type($lanes)"
    )

    def verify_(self) -> None:
        require(
            0 < len(self.indices) == len(dimensions_of(self.base.type))
            and element_of(self.base.type) == scalar_of(self.lanes.type)
            and dimensions_of(self.mask.type) == dimensions_of(self.lanes.type),
            "expected an index for each dimension, and lanes that fit mask and memref",
        )


@irdl_op_definition
class ExpandLoadOp(PackedAccess):
    name = "vector.expandload"

    result = result_def(_T)

    traits = traits_def(ReadsMemRefs())

    assembly_format = f"{PackedAccess.FORMAT} `into` type($result)"


@irdl_op_definition
class CompressStoreOp(PackedAccess):
    name = "vector.compressstore"

    traits = traits_def(WritesMemRefs())

    assembly_format = PackedAccess.FORMAT


@irdl_op_definition
class TypeCastOp(PureOperation):
    """A view of a whole memref as one vector."""

    name = "vector.type_cast"

    memref = operand_def(MemRefType)
    result = result_def(MemRefType)

    assembly_format = "$memref attr-dict `:` type($memref) `to` type($result)"


@irdl_op_definition
class VscaleOp(PureOperation):
    """
    Gives the factor by which the target multiplies a scalable size. It is 1 on our back
    ends.
    """

    name = "vector.vscale"

    result = result_def(IndexType)

    assembly_format = "attr-dict"


@irdl_op_definition
class ScalableExtractOp(PureOperation):
    name = "vector.scalable.extract"

    source = operand_def(VectorType)
    result = result_def(VectorType)
    pos = prop_def(IntegerAttr[I64])

    assembly_format = (
        "$source `[` $pos `]` attr-dict `:` type($result) `from` type($source)"
    )


@irdl_op_definition
class ScalableInsertOp(PureOperation):
    name = "vector.scalable.insert"

    part = operand_def(VectorType)
    dest = operand_def(_T)
    result = result_def(_T)
    pos = prop_def(IntegerAttr[I64])

    assembly_format = (
        "$part `,` $dest `[` $pos `]` attr-dict `:` type($part) `into` type($dest)"
    )


OPERATIONS = (
    *(CompressStoreOp, DeinterleaveOp, ExpandLoadOp, InterleaveOp, ScalableExtractOp),
    *(ScalableInsertOp, ScanOp, ToElementsOp, TypeCastOp, VscaleOp),
)
