"""Estimates, before any plan exists, how much memory a tensor keeps alive."""

from xdsl.dialects import arith
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.size_guesses import guessed_elements
from xdsl_bufferize.ir.queries import defining_op
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, shape_of


def nominal_bytes(value: SSAValue) -> int:
    """Estimates a tensor's bytes, with a guess for each dynamic size."""
    count = guessed_elements(shape_of(value.type) if is_ranked(value.type) else [None])
    return count * (element_bytes(element_of(value.type)) or 8)


def is_always_there(value: SSAValue) -> bool:
    """Whether the tensor is an argument or a constant, whose memory exists anyway."""
    return type(defining_op(value)) in (arith.ConstantOp, FuncOp)
