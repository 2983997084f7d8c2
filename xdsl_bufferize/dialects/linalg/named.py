"""Linalg's named ops, made from the rows of the table."""

from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from functools import cache
from typing import Self, TypeVar, cast

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseIntElementsAttr
from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg.abstract_ops import NamedOperation
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, opt_prop_def, traits_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from xdsl_bufferize.dialects.linalg.ops import element_types
from xdsl_bufferize.dialects.linalg.scalars import Scalars
from xdsl_bufferize.dialects.linalg.table import ARITY, TABLE, Row, elementwise
from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.syntax import (
    BracketedEnum,
    BracketedKeyword,
    parse_operand_group,
    parse_result_types,
    print_attributes,
    print_operand_group,
    print_result_types,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import dimensions_of, require, tensor_types

_OpT = TypeVar("_OpT", bound=NamedOperation)

_MEMOIZED_MAPS = "linalg.memoized_indexing_maps"


class TypeFn(StrEnum):
    CAST_SIGNED = auto()
    CAST_UNSIGNED = auto()


@irdl_attr_definition
class TypeFnAttr(BracketedEnum[TypeFn]):
    """Says how an op converts its inputs to the output's element type."""

    name = "linalg.type_fn"


@irdl_attr_definition
class ElementwiseKindAttr(BracketedKeyword):
    """The function that a `linalg.elementwise` applies."""

    name = "linalg.elementwise_kind"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        position, kind = parser.pos, super().parse_parameter(parser)
        if kind not in ARITY:
            parser.raise_error(f"expected one of {', '.join(ARITY)}", position)
        return kind


_UNSIGNED = TypeFnAttr(TypeFn.CAST_UNSIGNED)
_CONTRACT = Row("*, * -> *", properties=("cast", "indexing_maps"))


def _row_of(name: str, properties: Mapping[str, Attribute]) -> Row:
    if name == "linalg.elementwise":
        if not isinstance(kind := properties.get("kind"), ElementwiseKindAttr):
            raise VerifyException("expected kind=#linalg.elementwise_kind<...>")
        return elementwise(kind.data)
    return TABLE.get(name.removeprefix("linalg."), _CONTRACT)


@cache
def _maps(
    signature: str, rank: int, strides: tuple[int, ...], dilations: tuple[int, ...]
) -> tuple[AffineMap, ...]:
    """Return the indexing maps for a signature, as `table.py` writes them."""
    order, _, operands = signature.rpartition(":")
    operands = operands.replace("*", " ".join(map(str, range(rank))))
    terms = [term.split() for term in operands.replace("->", ",").split(",")]
    mentioned = " ".join(index for term in terms for index in term).replace("+", " ")
    loops = order.split() or list(dict.fromkeys(terms[-1] + mentioned.split()))
    windows = [index for index in terms[0] if "+" in index]

    def expression(index: str) -> AffineExpr:
        if index not in windows:
            return AffineDimExpr(loops.index(index))
        window = windows.index(index)
        position, offset = map(expression, index.split("+"))
        return position * strides[window] + offset * dilations[window]

    return tuple(AffineMap(len(loops), 0, tuple(map(expression, t))) for t in terms)


def _default_maps(op: Operation) -> tuple[AffineMap, ...]:
    signature = _row_of(op.name, op.properties).signature
    windows = signature.count("+")

    def factors(name: str) -> tuple[int, ...]:
        given = cast("DenseIntElementsAttr | None", op.properties.get(name))
        if given is None:
            return (1,) * windows
        require(len(given) == windows, f"expected {windows} {name}")
        return tuple(given.get_values())

    rank = len(dimensions_of(op.operands[-1].type))
    return _maps(signature, rank, factors("strides"), factors("dilations"))


def named_maps(op: Operation) -> tuple[AffineMap, ...]:
    # The verifier has checked the type, and `isa` would be slow.
    given = cast("ArrayAttr[AffineMapAttr] | None", op.properties.get("indexing_maps"))
    if given is not None:
        return tuple(attr.data for attr in given)
    return _default_maps(op)


def iterators_of(output_map: AffineMap) -> tuple[IteratorType, ...]:
    """
    Return the iterator type of each loop. A loop is a reduction if the output's indices
    do not depend on it.
    """
    return tuple(
        IteratorType.PARALLEL if used else IteratorType.REDUCTION
        for used in output_map.used_dims_bit_vector()
    )


def _check_arity(
    name: str,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    properties: Mapping[str, Attribute],
) -> None:
    count = _row_of(name, properties).signature.count(",") + 1
    require(
        (len(inputs), len(outputs)) == (count, 1),
        f"{name} takes {count} input{'s' if count > 1 else ''} and 1 output",
    )


def named_body(
    name: str,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    properties: Mapping[str, Attribute],
) -> Region:
    _check_arity(name, inputs, outputs, properties)
    row = _row_of(name, properties)
    block = Block(arg_types=element_types([*inputs, *outputs]))
    unsigned = properties.get("cast") == _UNSIGNED
    *elements, out = block.args
    result = row.formula(Scalars(block, unsigned=unsigned), elements, out)
    require(result.type == out.type, f"{name} gives {result.type}, not {out.type}")
    block.add_op(YieldOp(result))
    return Region(block)


def parse_named(cls: type[_OpT], parser: Parser) -> _OpT:
    position = parser.pos
    entries: dict[str, Attribute] = {}
    for name in ("kind", "indexing_maps"):
        if parser.parse_optional_keyword(name):
            parser.parse_punctuation("=")
            entries[name] = parser.parse_attribute()
    entries |= parser.parse_optional_attr_dict()
    inputs = parse_operand_group(parser, "ins")
    outputs = parse_operand_group(parser, "outs")
    if parser.parse_optional_keyword("attrs"):
        parser.parse_punctuation("=")
    entries |= parser.parse_optional_attr_dict()
    result_types = parse_result_types(parser)
    try:
        if entries.keys() & {"cast", "kind"}:
            body = named_body(cls.name, inputs, outputs, entries)
        else:
            _check_arity(cls.name, inputs, outputs, entries)
            body = cls.get_hidden_region(inputs, outputs)
    except VerifyException as error:
        parser.raise_error(str(error), position)
    op = cls.build(
        operands=[inputs, outputs], result_types=[result_types], regions=[body]
    )
    # The properties that were written out come first in the generic form, as they do
    # after xDSL's own parser.
    names = op.get_irdl_definition().properties
    op.properties = {k: v for k, v in entries.items() if k in names} | op.properties
    return _completed(op, entries)


def _completed(op: _OpT, entries: Mapping[str, Attribute]) -> _OpT:
    with_attributes(op, entries)
    # MLIR's generic form requires the maps of an op that may have its own.
    if "indexing_maps" in op.get_irdl_definition().properties:
        require(
            op.name != "linalg.contract" or "indexing_maps" in entries,
            "linalg.contract needs indexing_maps",
        )
        if "indexing_maps" not in op.properties:
            maps = ArrayAttr(map(AffineMapAttr, _default_maps(op)))
            op.properties["indexing_maps"] = maps
    return op


def has_own_maps(op: Operation) -> bool:
    return op.name == "linalg.contract" or (
        "indexing_maps" in op.properties and named_maps(op) != _default_maps(op)
    )


def print_named(op: NamedOperation, printer: Printer) -> None:
    if kind := op.properties.get("kind"):
        printer.print_string(" kind=")
        printer.print_attribute(kind)
    if has_own_maps(op):
        printer.print_string(" indexing_maps = ")
        printer.print_attribute(op.properties["indexing_maps"])
    print_attributes(printer, op, "kind", "indexing_maps", _MEMOIZED_MAPS)
    print_operand_group(printer, "ins", op.inputs)
    print_operand_group(printer, "outs", op.outputs)
    print_result_types(printer, op.result_types)


class TableOperation(NamedOperation):
    """A named op that xDSL lacks."""

    traits = traits_def(ReadsMemRefs(), WritesMemRefs(), RecursiveMemoryEffect())

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        attributes: Mapping[str, Attribute] | None = None,
    ):
        """`attributes` may also hold properties, such as `strides`."""
        body = named_body(self.name, inputs, outputs, attributes or {})
        super().__init__(inputs, outputs, tensor_types(outputs), hidden_region=body)
        _completed(self, attributes or {})

    @classmethod
    def get_hidden_region(
        cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
    ) -> Region:
        return named_body(cls.name, inputs, outputs, {})

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        return named_maps(self)

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return ArrayAttr(map(IteratorTypeAttr, iterators_of(named_maps(self)[-1])))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return parse_named(cls, parser)

    def print(self, printer: Printer) -> None:
        print_named(self, printer)


_PROPERTY_TYPES = {
    "cast": TypeFnAttr,
    "dilations": DenseIntElementsAttr,
    "indexing_maps": ArrayAttr[AffineMapAttr],
    "kind": ElementwiseKindAttr,
    "strides": DenseIntElementsAttr,
}


def _define(name: str, properties: Sequence[str]) -> type[NamedOperation]:
    fields = {each: opt_prop_def(_PROPERTY_TYPES[each]) for each in properties}
    class_name = name.title().replace("_", "") + "Op"
    namespace = {"name": f"linalg.{name}", "__module__": __name__, **fields}
    return irdl_op_definition(type(class_name, (TableOperation,), namespace))


def _properties(name: str, row: Row) -> tuple[str, ...]:
    strided = "+" in row.signature and name not in ("conv_1d", "conv_2d", "conv_3d")
    return row.properties + (("strides", "dilations") if strided else ())


def _named_ops() -> dict[str, type[NamedOperation]]:
    stock = {op.name: op for op in Linalg.operations if issubclass(op, NamedOperation)}
    wanted = {name: _properties(name, row) for name, row in TABLE.items()}
    wanted["contract"] = _CONTRACT.properties
    wanted["elementwise"] = ("kind", "indexing_maps")
    return {
        f"linalg.{name}": stock.get(f"linalg.{name}") or _define(name, properties)
        for name, properties in wanted.items()
    }


NAMED_OPS = _named_ops()
"""This maps the full name of each named op to its class, whether xDSL's or ours."""
