"""Patches to xDSL's linalg dialect."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseIntElementsAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    TensorType,
    i1,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import (
    ConvOperation,
    NamedOperation,
    PoolingOperation,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import SameVariadicOperandSize, VarOperandDef, base
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, Pure
from xdsl.utils.hints import isa

from xdsl_bufferize.compat.asking import is_asked
from xdsl_bufferize.compat.patching import (
    accept_also,
    assign,
    has_attributes,
    set_operands,
    set_optional_property,
    set_parser,
    set_printer,
    set_traits,
)
from xdsl_bufferize.dialects.linalg import NAMED_OPS, MapOp, TypeFnAttr
from xdsl_bufferize.dialects.linalg.named import (
    TableOperation,
    has_own_maps,
    named_body,
    parse_named,
    print_named,
)
from xdsl_bufferize.dialects.linalg.ops import (
    element_types,
    parse_body,
    parse_one_operand,
    parse_payload,
    print_body,
    verify_body,
)
from xdsl_bufferize.dialects.syntax import (
    parse_named_integers,
    parse_operand_group,
    parse_result_types,
    print_indices,
    print_operand_group,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import (
    compatible_shapes,
    dimensions_of,
    require,
    tensor_types,
)

# The stock function asserts that the elements are floats or integers.
assign(NamedOperation, "body_arg_types", staticmethod(element_types))


def _patch_named(cls: type[NamedOperation]) -> None:
    stock_body = cls.get_hidden_region

    def keeps_stock_body(operands: Sequence[SSAValue]) -> bool:
        """
        Return whether a named op on these operands keeps the body that xDSL builds.
        Those bodies lack most casts, but xDSL's tests expect them wherever no cast is
        needed.
        """
        type, *others = element_types(operands)
        return (
            not is_asked()
            and isinstance(type, AnyFloat | IntegerType)
            and type != i1
            and all(other == type for other in others)
            and cls is not linalg.QuantizedMatmulOp
        )

    def body(inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        if keeps_stock_body([*inputs, *outputs]):
            return stock_body(inputs, outputs)
        return named_body(cls.name, inputs, outputs, {})

    def is_misprinted(op: NamedOperation) -> bool:
        return has_own_maps(op) or (has_attributes(op) and not cls.PRINT_ATTRS_IN_FRONT)

    assign(cls, "get_hidden_region", staticmethod(body))
    set_parser(cls, parse_named)
    set_printer(cls, print_named, needed=is_misprinted)
    if issubclass(cls, ConvOperation | PoolingOperation):
        ones = DenseIntOrFPElementsAttr.from_list(TensorType(i64, [2]), [1, 1])
        for name in ("strides", "dilations"):
            set_optional_property(cls, name, DenseIntElementsAttr, ones)


for _op in NAMED_OPS.values():
    if not issubclass(_op, TableOperation):
        _patch_named(_op)
for _op in (linalg.CopyOp, linalg.MatmulOp):
    set_optional_property(_op, "cast", TypeFnAttr)

# A fill's value may also be an index, a complex number or a vector.
accept_also(
    linalg.FillOp,
    lambda op: require(
        op.inputs.types == tuple(element_types(op.outputs)),
        "expected a value of the output's element type",
    ),
)

# If the terminator had unknown effects, so would every op that it ends.
set_traits(linalg.YieldOp, Pure())


class _InsideLoops(HasParent):
    """
    Allows `linalg.index` in a map, a reduction or a named op, as well as in a generic.
    """

    def verify(self, op: Operation) -> None:
        if not isinstance(op.parent_op(), MapOp | linalg.ReduceOp | TableOperation):
            super().verify(op)


set_traits(linalg.IndexOp, _InsideLoops(linalg.GenericOp), without=HasParent)


def _parse_generic(cls: type[linalg.GenericOp], parser: Parser) -> linalg.GenericOp:
    """
    Parse a generic. Unlike xDSL, accept an alias for its attribute dictionary, and
    result types in parentheses.
    """
    position, traits = parser.pos, parser.parse_optional_attribute()
    entries = dict(traits.data) if isinstance(traits, DictionaryAttr) else {}
    for name in ("indexing_maps", "iterator_types"):
        if name not in entries:
            parser.raise_error(f"Expected {name} for linalg.generic", position)

    def iterator(entry: Attribute) -> Attribute:
        if isinstance(entry, IteratorTypeAttr):
            return entry
        if not isinstance(entry, StringAttr) or entry.data not in list(IteratorType):
            parser.raise_error(f"Unknown iterator type {entry}", position)
        return IteratorTypeAttr(IteratorType(entry.data))

    if isa(iterators := entries["iterator_types"], ArrayAttr):
        entries["iterator_types"] = ArrayAttr(map(iterator, iterators))
    operands = [parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")]
    if parser.parse_optional_keyword("attrs"):
        parser.parse_punctuation("=")
        entries |= parser.parse_optional_attr_dict()
    body = parser.parse_region()
    op = cls.build(
        operands=operands, regions=[body], result_types=[parse_result_types(parser)]
    )
    sizes = op.properties.pop("operandSegmentSizes")
    return with_attributes(op, {**entries, "operandSegmentSizes": sizes})


set_parser(linalg.GenericOp, _parse_generic)

_Rearranging = TypeVar("_Rearranging", linalg.TransposeOp, linalg.BroadcastOp)


def _list_name(op_type: type[Operation]) -> str:
    return "permutation" if op_type is linalg.TransposeOp else "dimensions"


def _parse_rearranging(cls: type[_Rearranging], parser: Parser) -> _Rearranging:
    input, init = parse_one_operand(parser, "ins"), parse_one_operand(parser, "outs")
    op = cls(input, init, parse_named_integers(parser, _list_name(cls)))
    return with_attributes(op, parser.parse_optional_attr_dict())


def _print_with_list(
    op: linalg.TransposeOp | linalg.BroadcastOp | linalg.ReduceOp, printer: Printer
) -> None:
    half, name = len(op.operands) // 2, _list_name(type(op))
    print_operand_group(printer, "ins", op.operands[:half])
    print_operand_group(printer, "outs", op.operands[half:])
    printer.print_string(f" {name} = ")
    print_indices(printer, getattr(op, name).get_values())
    printer.print_op_attributes(op.attributes)
    if isinstance(op, linalg.ReduceOp):
        print_body(printer, op.region)


# The stock syntax drops the attributes.
set_parser(linalg.TransposeOp, _parse_rearranging)
set_printer(linalg.TransposeOp, _print_with_list, needed=has_attributes)
set_parser(linalg.BroadcastOp, _parse_rearranging)
set_printer(linalg.BroadcastOp, _print_with_list, needed=has_attributes)


def _parse_reduce(cls: type[linalg.ReduceOp], parser: Parser) -> linalg.ReduceOp:
    payload = parse_payload(parser)
    inputs = parse_operand_group(parser, "ins")
    inits = parse_operand_group(parser, "outs")
    dimensions = parse_named_integers(parser, "dimensions")
    attributes = parser.parse_optional_attr_dict()
    if payload is None:
        body = parse_body(parser)
    else:
        block = Block(arg_types=element_types([*inputs, *inits]))
        payload(block, block.args[-1:] + block.args[:-1])
        body = Region(block)
    return cls.create(
        operands=[*inputs, *inits],
        result_types=tensor_types(inits),
        properties={"dimensions": dimensions},
        attributes=attributes,
        regions=[body],
    )


def verify_reduce(op: linalg.ReduceOp) -> None:
    half, reduced = len(op.operands) // 2, op.dimensions.get_values()
    require(half, "expected an input and an output")
    shape = dimensions_of(op.operands[0].type)
    kept = [size for i, size in enumerate(shape) if i not in reduced]
    require(len(kept) + len(reduced) == len(shape), "expected distinct dimensions")
    for position, operand in enumerate(op.operands):
        require(
            compatible_shapes(
                dimensions_of(operand.type), shape if position < half else kept
            ),
            "expected the outputs to have the inputs' shape, less the dimensions",
        )
    verify_body(op.region, op.operands[:half], op.operands[half:])


# The stock op takes one input, of the output's element type, and has no short form.
# Its accessors `input` and `init` remain right for one input only.
linalg.ReduceOp.get_irdl_definition().options.append(SameVariadicOperandSize())
set_operands(
    linalg.ReduceOp,
    inputs=VarOperandDef(base(MemRefType) | base(TensorType)),
    inits=VarOperandDef(base(MemRefType) | base(TensorType)),
)
accept_also(linalg.ReduceOp, verify_reduce)
set_parser(linalg.ReduceOp, _parse_reduce)
set_printer(
    linalg.ReduceOp,
    _print_with_list,
    needed=lambda op: has_attributes(op) or len(op.operands) > 2,
)
