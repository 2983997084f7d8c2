"""Vector ops that compute on values alone."""

from collections.abc import Sequence
from enum import StrEnum, auto
from math import prod
from typing import ClassVar, Self

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.syntax import (
    BracketedEnum,
    int_array,
    parse_operand_names,
    print_attributes,
    print_operands,
    print_types,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import dimensions_of, require, scalar_of

_ADD = CombiningKindAttr(CombiningKindFlag.ADD)


class IteratorType(StrEnum):
    PARALLEL = auto()
    REDUCTION = auto()


@irdl_attr_definition
class IteratorTypeAttr(BracketedEnum[IteratorType]):
    name = "vector.iterator_type"


class PureOperation(IRDLOperation):
    traits = traits_def(Pure())


def _parse_pair_of_types(parser: Parser) -> tuple[Attribute, Attribute]:
    parser.parse_punctuation(":")
    first = parser.parse_type()
    parser.parse_punctuation(",")
    return first, parser.parse_type()


@irdl_op_definition
class ContractionOp(PureOperation):
    """Combines products of `lhs` and `rhs` into `acc`, along the reduction loops."""

    name = "vector.contract"

    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def()
    result = result_def()
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    kind = prop_def(CombiningKindAttr, default_value=_ADD)
    fastmath = opt_prop_def(FastMathFlagsAttr)

    def verify_(self) -> None:
        require(self.acc.type == self.result.type, "expected the accumulator's type")
        require(len(self.indexing_maps) == 3, "expected three indexing maps")
        sizes: dict[int, int] = {}
        for operand, attr in zip(self.operands, self.indexing_maps, strict=True):
            shape, results = dimensions_of(operand.type), attr.data.results
            require(
                attr.data.num_dims == len(self.iterator_types)
                and len(results) == len(shape),
                f"the map {attr} does not fit the loops and {operand.type}",
            )
            for index, size in zip(results, shape, strict=True):
                require(
                    isinstance(index, AffineDimExpr)
                    and sizes.setdefault(index.position, size) == size,
                    f"the operands disagree on the size of {index}",
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        attributes = parser.parse_attribute()
        if not isinstance(attributes, DictionaryAttr):
            parser.raise_error("expected a dictionary of attributes", position)
        entries = dict(attributes.data)
        if isa(names := entries.get("iterator_types"), ArrayAttr[StringAttr]):
            entries["iterator_types"] = ArrayAttr(
                IteratorTypeAttr(IteratorType(name.data)) for name in names
            )
        operands = parse_operand_names(parser)
        entries |= parser.parse_optional_attr_dict()
        lhs, rhs = _parse_pair_of_types(parser)
        parser.parse_keyword("into")
        result = parser.parse_type()
        op = cls.create(
            operands=parser.resolve_operands(operands, [lhs, rhs, result], position),
            result_types=[result],
        )
        return with_attributes(op, entries)

    def print(self, printer: Printer) -> None:
        names = ArrayAttr(StringAttr(each.data.value) for each in self.iterator_types)
        flags = self.fastmath
        printer.print_op_attributes(
            {
                "indexing_maps": self.indexing_maps,
                "iterator_types": names,
                "kind": self.kind,
                **({"fastmath": flags} if flags and flags.data else {}),
            }
        )
        print_operands(printer, self)
        printer.print_op_attributes(self.attributes)
        print_types(printer, self.operand_types[:2])
        printer.print_string(" into ")
        printer.print_attribute(self.result.type)


@irdl_op_definition
class MultiDimReductionOp(PureOperation):
    """Combines `source` into `acc` along some dimensions."""

    name = "vector.multi_reduction"

    T: ClassVar = VarConstraint("T", AnyAttr())

    source = operand_def(VectorType)
    acc = operand_def(T)
    dest = result_def(T)
    kind = prop_def(CombiningKindAttr)
    reduction_dims = prop_def(DenseArrayBase.constr(i64))
    fastmath = opt_prop_def(FastMathFlagsAttr)

    irdl_options = (ParsePropInAttrDict(),)

    assembly_format = (
        "$kind `,` $source `,` $acc attr-dict ` ` $reduction_dims "
        "`:` type($source) `to` type($dest)"
    )

    def __init__(
        self,
        kind: CombiningKindAttr,
        source: SSAValue,
        acc: SSAValue,
        dimensions: Sequence[int],
    ):
        super().__init__(
            operands=[source, acc],
            result_types=[acc.type],
            properties={"kind": kind, "reduction_dims": int_array(dimensions)},
        )

    def verify_(self) -> None:
        shape, reduced = (
            dimensions_of(self.source.type),
            self.reduction_dims.get_values(),
        )
        kept = tuple(size for i, size in enumerate(shape) if i not in reduced)
        require(
            len(kept) + len(reduced) == len(shape)
            and kept == dimensions_of(self.dest.type)
            and scalar_of(self.source.type) == scalar_of(self.dest.type),
            "expected the source's type without the reduced dimensions",
        )


@irdl_op_definition
class OuterProductOp(PureOperation):
    """
    Multiplies each element of `lhs` by `rhs`, and combines the products into `acc` if
    there is one.
    """

    name = "vector.outerproduct"

    lhs = operand_def(VectorType)
    rhs = operand_def()
    acc = opt_operand_def(VectorType)
    result = result_def(VectorType)
    kind = prop_def(CombiningKindAttr, default_value=_ADD)

    def verify_(self) -> None:
        require(
            dimensions_of(self.result.type)
            == dimensions_of(self.lhs.type) + dimensions_of(self.rhs.type),
            "expected the result to have the dimensions of both operands",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        operands = parse_operand_names(parser)
        attributes = parser.parse_optional_attr_dict()
        lhs, rhs = _parse_pair_of_types(parser)
        vectors = [each for each in (lhs, rhs) if isa(each, VectorType)]
        result = VectorType(
            scalar_of(lhs),
            dimensions_of(lhs) + dimensions_of(rhs),
            ArrayAttr(flag for each in vectors for flag in each.scalable_dims),
        )
        types = [lhs, rhs, result][: max(len(operands), 2)]
        op = cls.create(
            operands=parser.resolve_operands(operands, types, position),
            result_types=[result],
        )
        return with_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        print_attributes(printer, self)
        print_types(printer, self.operand_types[:2])


@irdl_op_definition
class ConstantMaskOp(PureOperation):
    """A mask that holds for the leading `mask_dim_sizes` lanes of each dimension."""

    name = "vector.constant_mask"

    result = result_def(VectorType.constr(i1))
    mask_dim_sizes = prop_def(DenseArrayBase.constr(i64))

    assembly_format = "` ` $mask_dim_sizes attr-dict `:` type($result)"

    def verify_(self) -> None:
        sizes = self.mask_dim_sizes.get_values()
        shape = dimensions_of(self.result.type) or (1,)
        require(len(sizes) == len(shape), "expected one size for each dimension")
        require(
            all(0 <= size <= most for size, most in zip(sizes, shape, strict=True)),
            "expected sizes within the vector's shape",
        )


@irdl_op_definition
class TransposeOp(PureOperation):
    name = "vector.transpose"

    vector = operand_def(VectorType)
    result = result_def(VectorType)
    permutation = prop_def(DenseArrayBase.constr(i64))

    assembly_format = (
        "$vector `,` ` ` $permutation attr-dict `:` type($vector) `to` type($result)"
    )

    def verify_(self) -> None:
        shape, order = dimensions_of(self.vector.type), self.permutation.get_values()
        require(sorted(order) == list(range(len(shape))), "expected a permutation")
        require(
            dimensions_of(self.result.type) == tuple(shape[i] for i in order),
            "expected the permuted shape",
        )


@irdl_op_definition
class ShapeCastOp(PureOperation):
    """Gives the same elements, in row-major order, with another shape."""

    name = "vector.shape_cast"

    source = operand_def(VectorType)
    result = result_def(VectorType)

    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        require(
            prod(dimensions_of(source)) == prod(dimensions_of(result))
            and scalar_of(source) == scalar_of(result),
            "expected as many elements, of the same type",
        )


@irdl_op_definition
class StepOp(PureOperation):
    """Gives the vector 0, 1, 2, and so on."""

    name = "vector.step"

    result = result_def(VectorType.constr(IndexType()))

    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class FromElementsOp(PureOperation):
    name = "vector.from_elements"

    T: ClassVar = VarConstraint("T", AnyAttr())

    elements = var_operand_def(T)
    dest = result_def(VectorType.constr(T))

    assembly_format = "$elements attr-dict `:` type($dest)"

    def verify_(self) -> None:
        require(
            len(self.elements) == prod(dimensions_of(self.dest.type)),
            "expected one operand for each element",
        )


def _verify_part(
    op: "ExtractStridedSliceOp | InsertStridedSliceOp",
    whole: Attribute,
    part: Attribute,
) -> None:
    require(scalar_of(whole) == scalar_of(part), "expected one element type")
    require(all(each.value.data == 1 for each in op.strides), "expected strides of 1")
    shape, sizes = dimensions_of(whole), dimensions_of(part)
    sizes = (1,) * (len(shape) - len(sizes)) + sizes
    require(
        len(op.offsets) <= len(sizes) == len(shape)
        and all(
            0 <= offset.value.data <= most - size
            for offset, size, most in zip(op.offsets, sizes, shape, strict=False)
        ),
        f"{part} does not fit into {whole} at those offsets",
    )


@irdl_op_definition
class ExtractStridedSliceOp(PureOperation):
    name = "vector.extract_strided_slice"

    source = operand_def(VectorType)
    result = result_def(VectorType)
    offsets = prop_def(ArrayAttr[IntegerAttr])
    sizes = prop_def(ArrayAttr[IntegerAttr])
    strides = prop_def(ArrayAttr[IntegerAttr])

    irdl_options = (ParsePropInAttrDict(),)

    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        sizes = tuple(size.value.data for size in self.sizes)
        require(
            len(self.offsets) == len(sizes) == len(self.strides)
            and dimensions_of(self.result.type)
            == sizes + dimensions_of(self.source.type)[len(sizes) :],
            "expected offsets, sizes and strides that give the result's shape",
        )
        _verify_part(self, self.source.type, self.result.type)


@irdl_op_definition
class InsertStridedSliceOp(PureOperation):
    name = "vector.insert_strided_slice"

    T: ClassVar = VarConstraint("T", VectorType.constr())

    value_to_store = operand_def(VectorType)
    dest = operand_def(T)
    result = result_def(T)
    offsets = prop_def(ArrayAttr[IntegerAttr])
    strides = prop_def(ArrayAttr[IntegerAttr])

    irdl_options = (ParsePropInAttrDict(),)

    assembly_format = (
        "$value_to_store `,` $dest attr-dict "
        "`:` type($value_to_store) `into` type($dest)"
    )

    def verify_(self) -> None:
        require(
            len(self.offsets) == len(dimensions_of(self.dest.type))
            and len(self.strides) == len(dimensions_of(self.value_to_store.type)),
            "expected an offset for each dimension of the destination, "
            "and a stride for each of the value",
        )
        _verify_part(self, self.dest.type, self.value_to_store.type)
