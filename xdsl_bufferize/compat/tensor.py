"""Patches to xDSL's tensor dialect."""

from dataclasses import dataclass
from typing import Self

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    TensorType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute
from xdsl.irdl import AttrConstraint, VerificationContext, base
from xdsl.parser import Parser
from xdsl.traits import Pure, RecursivelySpeculatable, RecursiveMemoryEffect

from xdsl_bufferize.compat.asking import is_asked
from xdsl_bufferize.compat.patching import (
    accept_also,
    has_attributes,
    set_format,
    set_parser,
    set_traits,
    set_type,
)
from xdsl_bufferize.dialects.memref import verify_reshape
from xdsl_bufferize.dialects.tensor import verify_element_region
from xdsl_bufferize.dialects.verifying import dimensions_of, require

# The stock syntax drops the attributes.
set_type(tensor.EmptyOp, "dynamic_sizes", IndexType())
set_format(
    tensor.EmptyOp,
    "`(` $dynamic_sizes `)` attr-dict `:` type($tensor)",
    needed=has_attributes,
)

# If the terminator had unknown effects, so would every op that it ends.
set_traits(tensor.YieldOp, Pure())


def _parse_reshape(cls: type[tensor.ReshapeOp], parser: Parser) -> tensor.ReshapeOp:
    """
    Parse the attributes both after the operands, as MLIR has them, and before, as xDSL
    does.
    """
    attributes = parser.parse_optional_attr_dict()
    position, source = parser.pos, parser.parse_unresolved_operand()
    with parser.in_parens():
        shape = parser.parse_unresolved_operand()
    attributes |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    type = parser.parse_function_type()
    return cls.create(
        operands=parser.resolve_operands([source, shape], type.inputs.data, position),
        result_types=type.outputs.data,
        attributes=attributes,
    )


@dataclass(frozen=True)
class _AnyTensor(AttrConstraint):
    """
    Accepts a ranked or an unranked tensor, and refuses other types with xDSL's own
    message.
    """

    def verify(self, attr: Attribute, constraint_context: VerificationContext) -> None:
        if not isinstance(attr, UnrankedTensorType):
            base(TensorType).verify(attr, constraint_context)

    def mapping_type_vars(self, type_var_mapping: object) -> Self:
        return self


# The stock reshape takes neither unranked tensors nor dynamic sizes.
for _name in ("source", "result"):
    set_type(tensor.ReshapeOp, _name, _AnyTensor())
set_format(
    tensor.ReshapeOp,
    "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)",
    needed=has_attributes,
)
set_parser(tensor.ReshapeOp, _parse_reshape)
accept_also(
    tensor.ReshapeOp,
    lambda op: verify_reshape(op.source.type, op.shape.type, op.result.type),
)


def _verify_expansion_of_scalar(op: tensor.ExpandShapeOp) -> None:
    shape = dimensions_of(op.result.type)
    require(
        not dimensions_of(op.src.type)
        and not op.reassociation
        and op.static_output_shape.get_values() == shape == (1,) * len(shape),
        "a tensor of rank 0 expands only to dimensions of size 1",
    )


accept_also(tensor.ExpandShapeOp, _verify_expansion_of_scalar)


def verify_pad(op: tensor.PadOp) -> None:
    source, result = dimensions_of(op.source.type), dimensions_of(op.result.type)
    low, high = op.static_low.get_values(), op.static_high.get_values()
    require(
        len(source) == len(low) == len(high) == len(result)
        and low.count(DYNAMIC_INDEX) == len(op.low)
        and high.count(DYNAMIC_INDEX) == len(op.high),
        "expected a low and a high padding for each dimension",
    )
    require(
        all(size >= 0 or size == DYNAMIC_INDEX for size in (*low, *high)),
        "a padding is negative; to cut a tensor, use tensor.extract_slice",
    )
    for size, *parts in zip(result, source, low, high, strict=True):
        require(
            DYNAMIC_INDEX in parts or size == sum(parts),
            "the result's shape is not the padded shape",
        )
    verify_element_region(op.region, op.result.type)


def _verify_pad_to_static_size(op: tensor.PadOp) -> None:
    verify_pad(op)
    # xDSL's tests expect a refusal when the source is static too.
    require(
        is_asked() or DYNAMIC_INDEX in dimensions_of(op.source.type),
        "expected a dynamic result",
    )


# A result may be static although the padding is dynamic.
accept_also(tensor.PadOp, _verify_pad_to_static_size)

# The body of a pad may load from memory, so `cse` must not merge two pads that have a
# store between them.
set_traits(
    tensor.PadOp, RecursiveMemoryEffect(), RecursivelySpeculatable(), without=Pure
)
