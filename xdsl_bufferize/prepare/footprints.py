"""How much memory a tensor keeps alive, as far as can be told before planning."""

from xdsl.dialects import arith, tensor
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.size_guesses import guessed_elements
from xdsl_bufferize.ir.queries import defining_op
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, shape_of

VIEWS = (
    tensor.CastOp,
    tensor.CollapseShapeOp,
    tensor.ExpandShapeOp,
    tensor.ExtractSliceOp,
    tensor.ReshapeOp,
)


def nominal_bytes(value: SSAValue) -> int:
    count = guessed_elements(shape_of(value.type) if is_ranked(value.type) else [None])
    return count * (element_bytes(element_of(value.type)) or 8)


def is_always_there(value: SSAValue) -> bool:
    """Whether a function has this tensor's memory, however long it is used."""
    return type(defining_op(value)) in (arith.ConstantOp, FuncOp)
