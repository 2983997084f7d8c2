"""The arithmetic of a contraction, on scalars and on vectors, for both its routines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, ptr, vector
from xdsl.dialects.builtin import IntegerAttr, IntegerType, VectorType, bf16, i16, i32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.analysis.contractions import Contraction, Factor
from xdsl_bufferize.analysis.costs import has_flag
from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.vectors.lanes import is_vector, lanes_of


class Step(NamedTuple):
    """An op of a prologue, in a form by which equal kernels can be told."""

    kind: type[Operation]
    result: Attribute
    constant: Attribute | None = None
    """The second operand, if the op has two."""


@dataclass(frozen=True)
class FactorReader:
    """Loads the elements of a factor, and converts them to the type of the sum."""

    stored: Attribute
    steps: tuple[Step, ...]

    @staticmethod
    def of(contraction: Contraction, factor: Factor) -> "FactorReader":
        if factor.type == bf16:
            # A bf16 is the upper half of an f32.
            widen = Step(arith.ExtUIOp, i32)
            shift = Step(arith.ShLIOp, i32, IntegerAttr(16, i32))
            as_float = Step(arith.BitcastOp, contraction.sum_type)
            return FactorReader(i16, (widen, shift, as_float))
        steps: list[Step] = []
        for op in factor.prologue:
            (result,) = op.result_types
            if isinstance(op, arith.UIToFPOp):
                # xDSL's llvm dialect converts only signed integers.
                wider = IntegerType(2 * width_of(op.input.type))
                steps += [Step(arith.ExtUIOp, wider), Step(arith.SIToFPOp, result)]
            elif isinstance(op, arith.SubiOp):
                zero_point = contraction.zero_point(op)
                assert zero_point is not None
                steps.append(Step(arith.SubiOp, result, zero_point.value))
            else:
                steps.append(Step(type(op), result))
        return FactorReader(factor.type, tuple(steps))

    @property
    def item(self) -> int:
        """The bytes of a stored element."""
        return width_of(self.stored) // 8

    def converted(self, code: KernelBuilder, value: SSAValue) -> SSAValue:
        """Applies the prologue to a stored element, or to a vector of them."""
        shape = lanes_of(value) if is_vector(value.type) else None
        for kind, result, constant in self.steps:
            type_ = VectorType(result, shape) if shape else result
            operands = [value]
            if constant is not None:
                properties = {"value": constant}
                made = arith.ConstantOp.create(
                    result_types=[result], properties=properties
                )
                other = code.value(made)
                if shape:
                    other = code.value(
                        vector.BroadcastOp(other, VectorType(result, shape))
                    )
                operands.append(other)
            value = code.value(kind.create(operands=operands, result_types=[type_]))
        return value

    def load_stored(self, code: KernelBuilder, at: SSAValue, lanes: int) -> SSAValue:
        """Loads neighbouring elements as a vector, and leaves them unconverted."""
        return code.value(ptr.LoadOp(at, VectorType(self.stored, [lanes])))

    def load(self, code: KernelBuilder, at: SSAValue, lanes: int) -> SSAValue:
        return self.converted(code, self.load_stored(code, at, lanes))

    def broadcast(self, code: KernelBuilder, at: SSAValue, lanes: int) -> SSAValue:
        """A vector that has one element in all its lanes."""
        value = self.converted(code, code.value(ptr.LoadOp(at, self.stored)))
        return code.value(vector.BroadcastOp(value, VectorType(value.type, [lanes])))

    def gather(self, code: KernelBuilder, addresses: Sequence[SSAValue]) -> SSAValue:
        """A vector that has the element at each address."""
        first, *rest = (code.value(ptr.LoadOp(at, self.stored)) for at in addresses)
        type_ = VectorType(self.stored, [len(addresses)])
        made = code.value(vector.BroadcastOp(first, type_))
        for lane, value in enumerate(rest, 1):
            made = code.value(vector.InsertOp(value, made, [lane]))
        return self.converted(code, made)


@dataclass(frozen=True)
class ProductArithmetic:
    """`c + a * b`, where a routine broadcasts `a` and reads vectors of `b`."""

    a: FactorReader
    b: FactorReader
    element: Attribute
    """The type of the sum."""
    fused: bool
    """Whether a multiply and its add may round once."""

    @staticmethod
    def of(contraction: Contraction) -> "ProductArithmetic":
        """`a` is the factor that comes first among the op's inputs."""
        factors = sorted(contraction.factors, key=lambda factor: factor.operand)
        a, b = (FactorReader.of(contraction, factor) for factor in factors)
        ops = contraction.multiply, contraction.add
        fused = all(has_flag(op, "contract") for op in ops)
        return ProductArithmetic(a, b, contraction.sum_type, fused)

    def swapped(self) -> "ProductArithmetic":
        return ProductArithmetic(self.b, self.a, self.element, self.fused)

    @property
    def items(self) -> tuple[int, int, int]:
        """The bytes of an element of C, of A and of B."""
        return width_of(self.element) // 8, self.a.item, self.b.item

    def multiply_add(
        self, code: KernelBuilder, total: SSAValue, left: SSAValue, right: SSAValue
    ) -> SSAValue:
        if isinstance(self.element, IntegerType):
            return code.value(
                arith.AddiOp(total, code.value(arith.MuliOp(left, right)))
            )
        allowed = [FastMathFlag.ALLOW_CONTRACT] if self.fused else []
        flags = arith.FastMathFlagsAttr(allowed)
        term = code.value(arith.MulfOp(left, right, flags))
        return code.value(arith.AddfOp(total, term, flags))


def tile_rows(vector_bits: int) -> int:
    """The rows of a tile of two vectors. With AVX2, it fills 12 of 16 registers."""
    return 8 if vector_bits == 512 else 6
