"""
Recognizes a size that is scaled in floats, as front ends write it for an upsampling.

    %float = arith.sitofp %height : i64 to f32
    %scaled = arith.mulf %float, %two : f32
    %whole = math.floor %scaled : f32
    %size = arith.fptosi %whole : f32 to i64

None of these steps ever lowers its result for a greater operand. So the bounds of
`%height` give those of `%size`.
"""

import struct
from typing import NamedTuple

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, f32, f64, i64
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.intervals import WORD, Interval


class ScaledSize(NamedTuple):
    """The integer `source`, times a positive `factor` in floats, and rounded down."""

    source: SSAValue
    factor: float
    is_single: bool
    """Whether the floats are `f32`. Otherwise they are `f64`."""

    def interval(self, source: Interval) -> Interval:
        """Returns the values that the result may have, given those of the source."""
        if source.low < 0 or source.high * self.factor >= WORD.high // 2:
            return WORD
        ends = (self._rounded(self._rounded(end) * self.factor) for end in source)
        return Interval(*map(int, ends))

    def _rounded(self, number: float) -> float:
        code = "f" if self.is_single else "d"
        return struct.unpack(code, struct.pack(code, number))[0]


def scaled_size(op: Operation) -> ScaledSize | None:
    """Describes the op, if it is the `arith.fptosi` that ends such a computation."""
    if type(op) is not arith.FPToSIOp or op.result.type != i64:
        return None
    product = op.input.owner
    if type(product) is math.FloorOp:
        product = product.operand.owner
    if type(product) is not arith.MulfOp or product.result.type not in (f32, f64):
        return None
    is_single = product.result.type == f32
    for size, factor in product.operands, product.operands[::-1]:
        conversion, constant = size.owner, factor.owner
        if type(conversion) is arith.SIToFPOp and type(constant) is arith.ConstantOp:
            number = constant.value
            if not isinstance(number, FloatAttr) or conversion.input.type != i64:
                return None
            if 0 < number.value.data < WORD.high:
                return ScaledSize(conversion.input, number.value.data, is_single)
    return None
