"""
Recognizes a sum of products of two operands, such as a matmul or a convolution.

The body of a quantized matmul is

    %c + (extsi(%a) - %a_zero) * (extsi(%b) - %b_zero)

Each of its factors has the stored type `i8` and the prologue `extsi, subi`, and its sum
has the type `i32`.
"""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import bf16, f16, f32, f64, i8, i16, i32, i64
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from xdsl_bufferize.dialects.linalg import Structured
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

_SUM_OF_PRODUCT = {
    "arith.mulf": "arith.addf",
    "arith.muli": "arith.addi",
    "complex.mul": "complex.add",
}
_CONVERSIONS = (
    *(arith.ExtFOp, arith.ExtSIOp, arith.ExtUIOp, arith.SIToFPOp),
    *(arith.TruncFOp, arith.TruncIOp, arith.UIToFPOp),
)
_TILED_SUMS = (f32, f64, i32, i64)
_TILED_FACTORS = (*_TILED_SUMS, f16, i8, i16)


@dataclass(frozen=True)
class Factor:
    operand: int
    """The number of the input that it is read from."""
    type: Attribute
    """The type of that input's elements."""
    prologue: tuple[Operation, ...]
    """
    The conversions, and subtractions of a zero point, that an element goes through
    before it is multiplied. Each takes the result of the last as its first operand.
    """


@dataclass(frozen=True)
class Contraction:
    view: Structured
    factors: tuple[Factor, Factor]
    multiply: Operation
    add: Operation

    @property
    def sum_type(self) -> Attribute:
        return self.add.result_types[0]

    def zero_point(self, subtraction: Operation) -> arith.ConstantOp | None:
        """The constant that an op of a prologue subtracts, if it is a constant."""
        value = subtraction.operands[1]
        if isinstance(value, BlockArgument) and value.block is self.view.body:
            value = self.view.inputs[value.index]
        is_scalar = value.type == subtraction.result_types[0]
        if is_scalar and isinstance(value.owner, arith.ConstantOp):
            return value.owner
        return None

    @property
    def has_tiled_kernel(self) -> bool:
        """
        Whether the LLVM back end keeps a tile of its sums in vector registers. Its
        speed then depends little on the order of its operands' dimensions.
        """
        return (
            self.sum_type in _TILED_SUMS
            and self.multiply.results[0] in self.add.operands
            and all(self._works_on_vectors(factor) for factor in self.factors)
        )

    def _works_on_vectors(self, factor: Factor) -> bool:
        if factor.type == bf16:
            return [op.result_types[0] for op in factor.prologue] == [f32]
        return factor.type in _TILED_FACTORS and all(
            op.result_types[0] in _TILED_FACTORS
            and (len(op.operands) == 1 or self.zero_point(op) is not None)
            for op in factor.prologue
        )


def _is_shaped_input(value: SSAValue, view: Structured) -> bool:
    """Whether the value is the element of an input that is a tensor or a memref."""
    if not isinstance(value, BlockArgument) or value.block is not view.body:
        return False
    if value.index >= len(view.inputs):
        return False
    type_ = view.inputs[value.index].type
    return is_tensor(type_) or is_buffer(type_)


def _before_conversions(
    value: SSAValue, view: Structured
) -> tuple[SSAValue, tuple[Operation, ...]]:
    """Follows a value back through a prologue, and returns its start and its ops."""
    ops: list[Operation] = []
    while isinstance(value, OpResult) and value.op.parent is view.body:
        if not isinstance(value.op, (*_CONVERSIONS, arith.SubiOp)):
            break
        ops.append(value.op)
        value = value.op.operands[0]
    return value, tuple(reversed(ops))


def contraction_of(view: Structured) -> Contraction | None:
    """The parts of a structured op that is a sum of products, or None for any other."""
    body = view.body
    if len(view.outputs) != 1 or IteratorType.REDUCTION not in view.iterator_types:
        return None
    add, old_sum = terminator(body).operands[0].owner, body.args[-1]
    if not isinstance(add, Operation) or len(add.operands) != 2:
        return None
    terms = [value for value in add.operands if value is not old_sum]
    if len(terms) != 1:
        return None
    multiply = _before_conversions(terms[0], view)[0].owner
    if not isinstance(multiply, Operation):
        return None
    if _SUM_OF_PRODUCT.get(multiply.name) != add.name:
        return None
    factors: list[Factor] = []
    for value in multiply.operands:
        element, prologue = _before_conversions(value, view)
        if not _is_shaped_input(element, view):
            return None
        assert isinstance(element, BlockArgument)
        factors.append(Factor(element.index, element.type, prologue))
    left, right = factors
    read = {
        arg.index for arg in body.args if arg.first_use and _is_shaped_input(arg, view)
    }
    allowed = (*_CONVERSIONS, arith.SubiOp, arith.ConstantOp)
    others = [op for op in body.ops if not isinstance(op, allowed)]
    if len(read) != 2 or left.operand == right.operand or not old_sum.has_one_use():
        return None
    if others != [multiply, add, terminator(body)]:
        return None
    return Contraction(view, (left, right), multiply, add)
