"""The bits of float types, and code that converts those which processors lack."""

from dataclasses import dataclass
from math import inf, nan

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import (
    BFloat16Type,
    Float8E8M0FNUType,
    FloatNanEncoding,
    FloatNonfiniteBehavior,
    FloatSemantics,
    IntegerType,
    ReducedPrecisionFloatType,
    bf16,
    f16,
    f32,
    f64,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.numbers.reals import Real
from xdsl_bufferize.value_types.element_sizes import element_bytes

EXPONENT_ONLY = Float8E8M0FNUType()
_STANDARD: dict[Attribute, FloatSemantics] = {
    bf16: FloatSemantics(8, 7, 127),
    f16: FloatSemantics(5, 10, 15),
    f32: FloatSemantics(8, 23, 127),
    f64: FloatSemantics(11, 52, 1023),
}
_F64 = _STANDARD[f64]


def is_emulated(type_: Attribute) -> bool:
    return isinstance(type_, BFloat16Type | ReducedPrecisionFloatType)


def carrier_of(type_: Attribute) -> Attribute:
    """The integer that holds an emulated float, in a register and in memory."""
    size = is_emulated(type_) and element_bytes(type_)
    return IntegerType(8 * size) if size else type_


@dataclass(frozen=True)
class Format:
    """A magnitude is the bits of a float without its sign."""

    fields: FloatSemantics

    @staticmethod
    def of(type_: Attribute) -> "Format | None":
        if isinstance(type_, ReducedPrecisionFloatType):
            return Format(type_.SEMANTICS)
        return Format(_STANDARD[type_]) if type_ in _STANDARD else None

    @property
    def sign_bit(self) -> int:
        return 1 << self.fields.sign_shift

    @property
    def has_negative_zero(self) -> bool:
        return self.fields.nan_encoding is not FloatNanEncoding.NEGATIVE_ZERO

    @property
    def has_infinity(self) -> bool:
        return self.fields.nonfinite is FloatNonfiniteBehavior.IEEE

    @property
    def largest_magnitude(self) -> int:
        """That of the largest finite number."""
        if self.has_infinity:
            return self.sign_bit - 2 - self.fields.max_mantissa
        return (
            self.sign_bit - 1 - (self.fields.nan_encoding is FloatNanEncoding.ALL_ONES)
        )

    @property
    def largest(self) -> float:
        unit = 1 << self.fields.mantissa_bits
        exponent, fraction = divmod(self.largest_magnitude, unit)
        return (1 + fraction / unit) * 2.0 ** (exponent - self.fields.exponent_bias)

    @property
    def least_normal(self) -> float:
        return 2.0 ** (self.fields.has_zero - self.fields.exponent_bias)

    @property
    def _subnormal_step(self) -> float:
        return self.least_normal / (1 << self.fields.mantissa_bits)

    @property
    def _shift(self) -> int:
        return _F64.mantissa_bits - self.fields.mantissa_bits

    @property
    def _rebias(self) -> int:
        """What a normal number's magnitude gains from having the exponent of an f64."""
        bias = _F64.exponent_bias - self.fields.exponent_bias
        return bias << self.fields.mantissa_bits

    def decode(self, code: ScalarBuilder, bits: SSAValue) -> Real:
        """From an i64 to an f64."""
        magnitude = code.apply(arith.AndIOp, bits, self.sign_bit - 1)
        moved = code.apply(arith.AddiOp, magnitude, self._rebias)
        x = Real.from_bits(code, code.apply(arith.ShLIOp, moved, self._shift), f64)
        if self.fields.has_zero:
            steps = Real(code, code.convert(arith.SIToFPOp, magnitude, f64))
            x = x.where(x < self.least_normal, steps * self._subnormal_step)
        x = x.where(code.compare("ugt", magnitude, self.largest_magnitude), nan)
        if self.has_infinity:
            x = x.where(code.compare("eq", magnitude, self.largest_magnitude + 1), inf)
        if not self.fields.has_sign:
            return x
        sign = code.apply(arith.AndIOp, bits, self.sign_bit)
        negative = code.compare("ne", sign, 0)
        x = x.where(negative, -x)
        if not self.has_negative_zero:
            x = x.where(code.both(negative, x.equals(0)), nan)
        return x

    def encode(self, x: Real) -> SSAValue:
        """From an f64 to an i64. Without an infinity, too large is NaN or saturates."""
        code, size, largest = x.code, abs(x), self.largest_magnitude
        ours = code.apply(arith.SubiOp, size.bits(), self._rebias << self._shift)
        if self.fields.has_zero:
            steps = (size / self._subnormal_step).apply(math.RoundEvenOp)
            subnormal = code.convert(arith.FPToSIOp, steps.value, i64)
            normal = _shift_to_nearest(code, ours, self._shift)
            magnitude = code.select(size < self.least_normal, subnormal, normal)
        else:
            # The one digit is always odd, so a tie goes up.
            up = code.apply(arith.AddiOp, ours, 1 << self._shift - 1)
            shifted = code.apply(arith.ShRSIOp, up, self._shift)
            magnitude = code.apply(arith.MaxSIOp, shifted, 0)
        saturates = self.fields.nonfinite is FloatNonfiniteBehavior.FINITE_ONLY
        magnitude = code.apply(arith.MinUIOp, magnitude, largest + (not saturates))
        if not self.fields.has_sign:
            return code.select(x > 0, magnitude, largest + 1)
        if self.has_infinity:
            quiet = largest + 1 + (1 << self.fields.mantissa_bits - 1)
            magnitude = code.select(x.is_nan(), quiet, magnitude)
        signed = code.compare("slt", x.bits(), 0)
        if not self.has_negative_zero:
            signed = code.both(signed, code.compare("ne", magnitude, 0))
        negated = code.apply(arith.OrIOp, magnitude, self.sign_bit)
        return code.select(signed, negated, magnitude)


def _shift_to_nearest(code: ScalarBuilder, bits: SSAValue, by: int) -> SSAValue:
    """A tie goes to the even result."""
    odd = code.apply(arith.AndIOp, code.apply(arith.ShRUIOp, bits, by), 1)
    bias = code.apply(arith.AddiOp, odd, (1 << by - 1) - 1)
    return code.apply(arith.ShRUIOp, code.apply(arith.AddiOp, bits, bias), by)


def decode(code: ScalarBuilder, carrier: SSAValue, type_: Attribute) -> Real:
    """An emulated float as an f32, which holds any of them exactly."""
    if type_ == bf16:
        high = code.apply(arith.ShLIOp, code.resize(carrier, i32, signed=False), 16)
        return Real.from_bits(code, high, f32)
    format_ = Format.of(type_)
    assert format_ is not None
    return format_.decode(code, code.resize(carrier, i64, signed=False)).to(f32)


def encode(x: Real, type_: Attribute) -> SSAValue:
    """The carrier of the nearest float of an emulated type."""
    code = x.code
    if type_ == bf16 and x.value.type == f32:
        bits = x.bits()
        quiet = code.apply(arith.OrIOp, code.apply(arith.ShRUIOp, bits, 16), 0x40)
        high = code.select(x.is_nan(), quiet, _shift_to_nearest(code, bits, 16))
        return code.resize(high, i16, signed=False)
    format_ = Format.of(type_)
    assert format_ is not None
    return code.resize(format_.encode(x.to(f64)), carrier_of(type_), signed=False)
