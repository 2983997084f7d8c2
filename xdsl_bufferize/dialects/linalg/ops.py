"""The linalg ops that xDSL lacks and that the table of named ops cannot describe."""

from collections.abc import Callable, Sequence
from typing import Self

from xdsl.dialects.builtin import IntegerAttr, MemRefType, TensorType, i64
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import RecursiveMemoryEffect

from xdsl_bufferize.dialects.memory_traits import ReadsMemRefs, WritesMemRefs
from xdsl_bufferize.dialects.syntax import (
    parse_operand_group,
    parse_result_types,
    print_operand_group,
    print_result_types,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import (
    compatible_shapes,
    dimensions_of,
    require,
    tensor_types,
    verify_results,
)
from xdsl_bufferize.value_types.shaped import element_of, is_buffer, is_tensor

Payload = Callable[[Block, Sequence[SSAValue]], None]
"""
A payload fills a body with one op on the given operands, and a yield of its result.
"""


def element_types(operands: Sequence[SSAValue]) -> list[Attribute]:
    """
    Return the types of a body's arguments: the element type of each tensor or memref,
    and the type itself of any other operand.
    """
    types = (operand.type for operand in operands)
    return [element_of(t) if is_tensor(t) or is_buffer(t) else t for t in types]


def parse_one_operand(parser: Parser, keyword: str) -> SSAValue:
    position, operands = parser.pos, parse_operand_group(parser, keyword)
    if len(operands) != 1:
        parser.raise_error(f"expected {keyword}(...) with one operand", position)
    return operands[0]


def parse_payload(parser: Parser) -> Payload | None:
    """Parse the short form of a body, such as `{ arith.addf }`, if there is one."""
    if not parser.parse_optional_punctuation("{"):
        return None
    position, name = parser.pos, parser.parse_identifier()
    op_type = parser.ctx.get_optional_op(name)
    if op_type is None:
        parser.raise_error(f"unknown op {name}", position)
    entries = parser.parse_optional_attr_dict()
    parser.parse_punctuation("}")

    def fill(block: Block, operands: Sequence[SSAValue]) -> None:
        op = op_type.create(operands=operands, result_types=block.arg_types[-1:])
        if isinstance(op, IRDLOperation):
            with_attributes(op, entries)
        else:
            op.attributes.update(entries)
        block.add_ops([op, YieldOp(*op.results)])

    return fill


def parse_body(parser: Parser) -> Region:
    """Parse a body that is written `(%a: type, ...) { ... }`."""

    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_region(
        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
    )


def print_body(printer: Printer, body: Region) -> None:
    printer.print_string(" ")
    with printer.in_parens():
        printer.print_list(body.block.args, printer.print_block_argument)
    printer.print_string(" ")
    printer.print_region(body, print_entry_block_args=False)


def verify_body(
    body: Region, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
) -> None:
    elements = tuple(element_types([*inputs, *outputs]))
    require(
        body.block.arg_types == elements,
        "expected the body to take an element of each input and output",
    )
    last = body.block.last_op
    require(
        isinstance(last, YieldOp) and last.operand_types == elements[len(inputs) :],
        "expected the body to yield an element of each output",
    )


@irdl_op_definition
class MapOp(IRDLOperation):
    """Computes each element of `init` from the same element of each operand."""

    name = "linalg.map"

    inputs = var_operand_def(TensorType | MemRefType)
    init = operand_def(TensorType | MemRefType)
    result = var_result_def(TensorType)
    mapper = region_def("single_block")

    traits = traits_def(ReadsMemRefs(), WritesMemRefs(), RecursiveMemoryEffect())

    def __init__(self, inputs: Sequence[SSAValue], init: SSAValue, mapper: Region):
        super().__init__(
            operands=[inputs, init],
            result_types=[tensor_types([init])],
            regions=[mapper],
        )

    def verify_(self) -> None:
        shape = dimensions_of(self.init.type)
        require(
            all(
                compatible_shapes(dimensions_of(each.type), shape)
                for each in self.inputs
            ),
            "expected the inputs to have the output's shape",
        )
        verify_body(self.mapper, self.inputs, [self.init])
        verify_results(self, [self.init])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        payload = parse_payload(parser)
        inputs = parse_operand_group(parser, "ins")
        init = parse_one_operand(parser, "outs")
        attributes = parser.parse_optional_attr_dict()
        if payload is None:
            body = parse_body(parser)
            # Before MLIR 22 the body took no element of the output.
            if len(body.block.args) == len(inputs):
                body.block.insert_arg(element_types([init])[0], len(inputs))
        else:
            block = Block(arg_types=element_types([*inputs, init]))
            payload(block, block.args[:-1])
            body = Region(block)
        return with_attributes(cls(inputs, init, body), attributes)

    def print(self, printer: Printer) -> None:
        print_operand_group(printer, "ins", self.inputs)
        print_operand_group(printer, "outs", [self.init])
        printer.print_op_attributes(self.attributes)
        print_body(printer, self.mapper)


@irdl_op_definition
class SoftmaxOp(IRDLOperation):
    """Computes exponentials, and normalizes them to sum to one along `dimension`."""

    name = "linalg.softmax"

    input = operand_def(TensorType | MemRefType)
    output = operand_def(TensorType | MemRefType)
    result = var_result_def(TensorType)
    dimension = prop_def(IntegerAttr)

    traits = traits_def(ReadsMemRefs(), WritesMemRefs())

    def __init__(self, input: SSAValue, output: SSAValue, dimension: int):
        super().__init__(
            operands=[input, output],
            result_types=[tensor_types([output])],
            properties={"dimension": IntegerAttr(dimension, i64)},
        )

    def verify_(self) -> None:
        shape = dimensions_of(self.input.type)
        require(
            compatible_shapes(shape, dimensions_of(self.output.type)),
            "expected the input to have the output's shape",
        )
        require(0 <= self.dimension.value.data < len(shape), "no such dimension")
        verify_results(self, [self.output])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        parser.parse_keyword("dimension")
        with parser.in_parens():
            dimension = parser.parse_integer()
        operands = [parse_one_operand(parser, "ins"), parse_one_operand(parser, "outs")]
        return cls.create(
            operands=operands,
            result_types=parse_result_types(parser),
            properties={"dimension": IntegerAttr(dimension, i64)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" dimension({self.dimension.value.data})")
        print_operand_group(printer, "ins", [self.input])
        print_operand_group(printer, "outs", [self.output])
        print_result_types(printer, self.result_types)
