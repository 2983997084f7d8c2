"""The arithmetic of a contraction, on scalars and on vectors, for both its routines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects import arith, ptr, vector
from xdsl.dialects.builtin import IntegerAttr, IntegerType, VectorType, bf16, i16, i32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.analysis.contractions import Contraction, Factor
from xdsl_bufferize.analysis.costs import has_flag
from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.kernels.shuffles import (
    TRANSPOSED_DEPTH,
    from_lanes,
    repeated,
    transposed,
)
from xdsl_bufferize.backend.vectors.lanes import is_vector, lanes_of


class Step(NamedTuple):
    """One op of a factor's prologue, in a hashable form that can key a kernel."""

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
        """Describes how the contraction converts one of its factors."""
        if factor.type == bf16:
            # A bf16 is the upper half of an f32.
            widen = Step(arith.ExtUIOp, i32)
            shift = Step(arith.ShLIOp, i32, IntegerAttr(16, i32))
            as_float = Step(arith.BitcastOp, contraction.sum_type)
            return FactorReader(i16, (widen, shift, as_float))
        steps: list[Step] = []
        if not contraction.has_constant_zero_points:
            # Only a tile of bytes takes such a product, and it runs no prologue.
            return FactorReader(factor.type, ())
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

    def converted(self, builder: KernelBuilder, value: SSAValue) -> SSAValue:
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
                other = builder.value(made)
                if shape:
                    other = builder.value(
                        vector.BroadcastOp(other, VectorType(result, shape))
                    )
                operands.append(other)
            value = builder.value(kind.create(operands=operands, result_types=[type_]))
        return value

    def load_stored(self, builder: KernelBuilder, at: SSAValue, lanes: int) -> SSAValue:
        """Loads neighbouring elements as a vector, and leaves them unconverted."""
        return builder.value(ptr.LoadOp(at, VectorType(self.stored, [lanes])))

    def load(self, builder: KernelBuilder, at: SSAValue, lanes: int) -> SSAValue:
        """Loads neighbouring elements as a vector, and converts them."""
        return self.converted(builder, self.load_stored(builder, at, lanes))

    def broadcast(self, builder: KernelBuilder, at: SSAValue, lanes: int) -> SSAValue:
        """Loads and converts one element, and repeats it in all lanes of a vector."""
        value = self.converted(builder, builder.value(ptr.LoadOp(at, self.stored)))
        return repeated(builder, value, lanes)

    def gather(self, builder: KernelBuilder, addresses: Sequence[SSAValue]) -> SSAValue:
        """Loads one lane from each address, and converts the vector."""
        lanes = [builder.value(ptr.LoadOp(at, self.stored)) for at in addresses]
        return self.converted(builder, from_lanes(builder, lanes))

    def load_transposed(
        self, builder: KernelBuilder, addresses: Sequence[SSAValue]
    ) -> list[SSAValue]:
        """
        Loads four neighbouring elements from each address. Returns four converted
        vectors, each with one lane for each address.
        """
        columns = [self.load_stored(builder, at, TRANSPOSED_DEPTH) for at in addresses]
        return [self.converted(builder, row) for row in transposed(builder, columns)]


@dataclass(frozen=True)
class ProductArithmetic:
    """The step `c + a * b`, where a routine broadcasts `a` and reads vectors of `b`."""

    a: FactorReader
    b: FactorReader
    element: Attribute
    """The type of the sum."""
    fused: bool
    """Whether a multiply and its add may round once."""
    reorders: bool
    """Whether a sum of floats may add its terms in any order."""

    @staticmethod
    def of(contraction: Contraction) -> "ProductArithmetic":
        """Describes a contraction, with the factor that is its earlier input as `a`."""
        factors = sorted(contraction.factors, key=lambda factor: factor.operand)
        a, b = (FactorReader.of(contraction, factor) for factor in factors)
        ops = contraction.multiply, contraction.add
        fused = all(has_flag(op, "contract") for op in ops)
        reorders = has_flag(contraction.add, "reassoc")
        return ProductArithmetic(a, b, contraction.sum_type, fused, reorders)

    def swapped(self) -> "ProductArithmetic":
        return replace(self, a=self.b, b=self.a)

    def without_prologues(self) -> "ProductArithmetic":
        return replace(self, a=replace(self.a, steps=()), b=replace(self.b, steps=()))

    def add_block(
        self,
        builder: KernelBuilder,
        load: Callable[[], Sequence[SSAValue]],
        add_terms: Callable[[Sequence[SSAValue]], Sequence[SSAValue]],
        count: int,
        lanes: int,
    ) -> Sequence[SSAValue]:
        """
        Adds the terms of a block of k to the `count` vectors of C that `load` reads.

        Where the order is free, the block is summed by itself. Its terms then meet a
        small sum instead of the whole one, and far less of them is rounded away.
        """
        if not self.reorders:
            return add_terms(load())
        # Adding -0.0 changes no float, not even a zero.
        zero = repeated(builder, builder.constant(-0.0, self.element), lanes)
        pairs = zip(add_terms([zero] * count), load(), strict=True)
        return [builder.value(arith.AddfOp(old, part)) for part, old in pairs]

    @property
    def items(self) -> tuple[int, int, int]:
        """The bytes of an element of C, of A and of B."""
        return width_of(self.element) // 8, self.a.item, self.b.item

    def multiply_add(
        self, builder: KernelBuilder, total: SSAValue, left: SSAValue, right: SSAValue
    ) -> SSAValue:
        """Emits `total + left * right`."""
        if isinstance(self.element, IntegerType):
            return builder.value(
                arith.AddiOp(total, builder.value(arith.MuliOp(left, right)))
            )
        allowed = [FastMathFlag.ALLOW_CONTRACT] if self.fused else []
        flags = arith.FastMathFlagsAttr(allowed)
        term = builder.value(arith.MulfOp(left, right, flags))
        return builder.value(arith.AddfOp(total, term, flags))


def tile_rows(vector_bits: int) -> int:
    """Returns the rows of a tile of two vectors. Six fill 12 of AVX2's 16 registers."""
    return 8 if vector_bits == 512 else 6
