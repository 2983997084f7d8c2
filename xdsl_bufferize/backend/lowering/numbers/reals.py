"""Float values with Python's operators, for writing formulas that emit ops."""

from dataclasses import dataclass
from math import inf
from typing import TypeAlias

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder, width_of
from xdsl_bufferize.ir.build.folding_builder import Flag

RealLike: TypeAlias = "Real | float"
"""A Python number takes the type of the `Real` beside it."""


@dataclass(frozen=True, eq=False)
class Real:
    """
    A float SSA value whose operators insert ops: `x * x + 1` emits a `mulf` and an
    `addf`. A comparison emits a `cmpf`, and returns its `i1`.
    """

    builder: ScalarBuilder
    value: SSAValue

    def like(self, other: RealLike) -> "Real":
        """Turn a Python number into a constant of this value's type."""
        if isinstance(other, Real):
            return other
        return Real(self.builder, self.builder.constant(other, self.value.type))

    def apply(self, kind: type[Operation], *others: RealLike) -> "Real":
        """Emit an op of this kind on this value and the others."""
        operands = [self.value, *(self.like(other).value for other in others)]
        made = kind.create(operands=operands, result_types=[self.value.type])
        return Real(self.builder, self.builder.value(made))

    def to(self, type_: Attribute) -> "Real":
        """Convert to the nearest number of a wider or a narrower float type."""
        if type_ == self.value.type:
            return self
        wider = width_of(type_) > width_of(self.value.type)
        kind = arith.ExtFOp if wider else arith.TruncFOp
        return Real(self.builder, self.builder.convert(kind, self.value, type_))

    def bits(self) -> SSAValue:
        """Reinterpret the float as an integer of the same width."""
        integer = IntegerType(width_of(self.value.type))
        return self.builder.convert(arith.BitcastOp, self.value, integer)

    @staticmethod
    def from_bits(builder: ScalarBuilder, bits: SSAValue, type_: Attribute) -> "Real":
        return Real(builder, builder.convert(arith.BitcastOp, bits, type_))

    def where(self, flag: Flag, other: RealLike) -> "Real":
        """Return `other` if the flag holds, and otherwise this value."""
        chosen = self.builder.select(flag, self.like(other).value, self.value)
        return Real(self.builder, chosen)

    def compare(self, predicate: str, other: RealLike) -> SSAValue:
        made = arith.CmpfOp(self.value, self.like(other).value, predicate)
        return self.builder.value(made)

    def equals(self, other: RealLike) -> SSAValue:
        return self.compare("oeq", other)

    def is_nan(self) -> SSAValue:
        return self.compare("uno", self)

    def is_inf(self) -> SSAValue:
        return abs(self).equals(inf)

    def is_finite(self) -> SSAValue:
        return abs(self) < inf

    def with_sign_of(self, other: "Real") -> "Real":
        return self.apply(math.CopySignOp, other)

    def __lt__(self, other: RealLike) -> SSAValue:
        return self.compare("olt", other)

    def __gt__(self, other: RealLike) -> SSAValue:
        return self.compare("ogt", other)

    def __ge__(self, other: RealLike) -> SSAValue:
        return self.compare("oge", other)

    def __abs__(self) -> "Real":
        return self.apply(math.AbsFOp)

    def __neg__(self) -> "Real":
        return self.apply(arith.NegfOp)

    def __add__(self, other: RealLike) -> "Real":
        return self.apply(arith.AddfOp, other)

    def __sub__(self, other: RealLike) -> "Real":
        return self.apply(arith.SubfOp, other)

    def __mul__(self, other: RealLike) -> "Real":
        return self.apply(arith.MulfOp, other)

    def __truediv__(self, other: RealLike) -> "Real":
        return self.apply(arith.DivfOp, other)
