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
from xdsl_bufferize.ir.queries import constant_of, terminator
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
_EXTENSIONS = (arith.ExtSIOp, arith.ExtUIOp)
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
class Bytes:
    """A factor whose value is `element - zero_point`, for an element of 8 bits."""

    is_signed: bool
    zero_point: int | SSAValue
    """A value is defined outside the op, and is a scalar or has rank 0."""
    has_unsigned_zero_point: bool = False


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
    def has_constant_zero_points(self) -> bool:
        ops = (op for factor in self.factors for op in factor.prologue)
        return all(self.zero_point(op) for op in ops if isinstance(op, arith.SubiOp))

    def bytes_of(self, factor: Factor) -> Bytes | None:
        """Describes a factor that is exactly an 8-bit integer less one zero point."""
        if factor.type != i8 or not factor.prologue:
            return None
        first, *rest = factor.prologue
        subtractions = [op for op in rest if not isinstance(op, arith.ExtSIOp)]
        if not isinstance(first, _EXTENSIONS) or first.result.type not in (
            i16,
            i32,
            i64,
        ):
            return None
        is_signed = isinstance(first, arith.ExtSIOp)
        if not subtractions:
            return Bytes(is_signed, 0)
        subtraction = subtractions[0]
        if len(subtractions) > 1 or not isinstance(subtraction, arith.SubiOp):
            return None
        # A zero point within the range of bytes makes nothing wrap, in any type.
        if constant := self.zero_point(subtraction):
            number = constant_of(constant.result)
            is_small = number is not None and -128 <= number < 256
            return Bytes(is_signed, number or 0) if is_small else None
        value, conversions = conversions_of(subtraction.rhs, self.view)
        if not all(isinstance(op, _EXTENSIONS) for op in conversions):
            return None
        # Any other zero point is right only if all wraps at 32 bits, as the tile does.
        is_byte = value.type == i8 and len(conversions) == 1
        if not is_byte and not self.sum_type == value.type == i32:
            return None
        if isinstance(value, BlockArgument) and value.block is self.view.body:
            if self.view.indexing_maps[value.index].results:
                return None
            value = self.view.inputs[value.index]
        elif self.view.body.is_ancestor(value.owner):
            return None
        is_unsigned = any(isinstance(op, arith.ExtUIOp) for op in conversions)
        return Bytes(is_signed, value, is_unsigned)

    @property
    def multiplies_bytes(self) -> bool:
        """Whether the LLVM back end can add four of its terms in one step."""
        return (
            self.sum_type in (i32, i64)
            and self.multiply.results[0] in self.add.operands
            and all(map(self.bytes_of, self.factors))
        )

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


def conversions_of(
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
    multiply = conversions_of(terms[0], view)[0].owner
    if not isinstance(multiply, Operation):
        return None
    if _SUM_OF_PRODUCT.get(multiply.name) != add.name:
        return None
    factors: list[Factor] = []
    for value in multiply.operands:
        element, prologue = conversions_of(value, view)
        if not _is_shaped_input(element, view):
            return None
        assert isinstance(element, BlockArgument)
        factors.append(Factor(element.index, element.type, prologue))
    left, right = factors
    # Any other input that the body reads must be one number, as a zero point is.
    reads_more = any(
        arg.first_use and _is_shaped_input(arg, view) and map_.results
        for arg, map_ in zip(body.args, view.indexing_maps, strict=False)
        if arg.index not in (left.operand, right.operand)
    )
    allowed = (*_CONVERSIONS, arith.SubiOp, arith.ConstantOp)
    others = [op for op in body.ops if not isinstance(op, allowed)]
    if reads_more or left.operand == right.operand or not old_sum.has_one_use():
        return None
    if others != [multiply, add, terminator(body)]:
        return None
    return Contraction(view, (left, right), multiply, add)
