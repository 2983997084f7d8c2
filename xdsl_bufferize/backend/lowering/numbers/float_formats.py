"""
The bit layouts of float types, and conversions for the types that processors lack.
"""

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
    """Whether this is a float type that we keep in an integer, such as `bf16`."""
    return isinstance(type_, BFloat16Type | ReducedPrecisionFloatType)


def carrier_of(type_: Attribute) -> Attribute:
    """Return the integer type that holds an emulated float. Other types stay."""
    if is_emulated(type_) and (size := element_bytes(type_)):
        return IntegerType(8 * size)
    return type_


@dataclass(frozen=True)
class Format:
    """
    The bit layout of one float type, with conversions to and from f64.

    A *magnitude* is a float's bits without the sign, read as an integer. A larger float
    has a larger magnitude, and the infinity and the NaNs follow the finite ones.
    """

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
        """The magnitude of the largest finite number."""
        if self.has_infinity:
            return self.sign_bit - 2 - self.fields.max_mantissa
        if self.fields.nan_encoding is FloatNanEncoding.ALL_ONES:
            return self.sign_bit - 2
        return self.sign_bit - 1

    @property
    def largest(self) -> float:
        """The largest finite number."""
        unit = 1 << self.fields.mantissa_bits
        exponent, fraction = divmod(self.largest_magnitude, unit)
        return (1 + fraction / unit) * 2.0 ** (exponent - self.fields.exponent_bias)

    @property
    def smallest_normal(self) -> float:
        """The smallest positive number that is not subnormal."""
        # Where there is a zero, the exponent field 0 is kept for it and the subnormals.
        exponent_field = 1 if self.fields.has_zero else 0
        return 2.0 ** (exponent_field - self.fields.exponent_bias)

    @property
    def _subnormal_step(self) -> float:
        """The distance between two neighbouring subnormal numbers."""
        return self.smallest_normal / (1 << self.fields.mantissa_bits)

    @property
    def _shift(self) -> int:
        """The number of mantissa bits that an f64 has beyond this format's."""
        return _F64.mantissa_bits - self.fields.mantissa_bits

    @property
    def _rebias(self) -> int:
        """
        The number to add to a magnitude so that its exponent has the bias of an f64.
        """
        bias = _F64.exponent_bias - self.fields.exponent_bias
        return bias << self.fields.mantissa_bits

    def decode(self, builder: ScalarBuilder, bits: SSAValue) -> Real:
        """
        Convert this format's bits, held in an i64, to the f64 of the same value.

        A normal number only needs its exponent rebiased and its bits shifted.
        Subnormals, NaNs and infinities are then corrected one kind at a time.
        """
        magnitude = builder.apply(arith.AndIOp, bits, self.sign_bit - 1)
        rebiased = builder.apply(arith.AddiOp, magnitude, self._rebias)
        x = Real.from_bits(
            builder, builder.apply(arith.ShLIOp, rebiased, self._shift), f64
        )
        if self.fields.has_zero:
            steps = Real(builder, builder.convert(arith.SIToFPOp, magnitude, f64))
            x = x.where(x < self.smallest_normal, steps * self._subnormal_step)
        x = x.where(builder.compare("ugt", magnitude, self.largest_magnitude), nan)
        if self.has_infinity:
            x = x.where(
                builder.compare("eq", magnitude, self.largest_magnitude + 1), inf
            )
        if not self.fields.has_sign:
            return x
        sign = builder.apply(arith.AndIOp, bits, self.sign_bit)
        negative = builder.compare("ne", sign, 0)
        x = x.where(negative, -x)
        if not self.has_negative_zero:
            x = x.where(builder.both(negative, x.equals(0)), nan)
        return x

    def encode(self, x: Real) -> SSAValue:
        """
        Round an f64 to this format, and return the bits in an i64.

        A number that is too large becomes infinity. If the format has none it becomes a
        NaN, and if it has no NaN either it becomes the largest finite number.
        """
        builder, size, largest = x.builder, abs(x), self.largest_magnitude
        rebiased_bits = builder.apply(
            arith.SubiOp, size.bits(), self._rebias << self._shift
        )
        if self.fields.has_zero:
            steps = (size / self._subnormal_step).apply(math.RoundEvenOp)
            subnormal = builder.convert(arith.FPToSIOp, steps.value, i64)
            normal = _shift_to_nearest(builder, rebiased_bits, self._shift)
            magnitude = builder.select(size < self.smallest_normal, subnormal, normal)
        else:
            # This format has no mantissa bits, so every number counts as odd and a tie
            # goes up.
            up = builder.apply(arith.AddiOp, rebiased_bits, 1 << self._shift - 1)
            shifted = builder.apply(arith.ShRSIOp, up, self._shift)
            magnitude = builder.apply(arith.MaxSIOp, shifted, 0)
        saturates = self.fields.nonfinite is FloatNonfiniteBehavior.FINITE_ONLY
        overflow = largest if saturates else largest + 1
        magnitude = builder.apply(arith.MinUIOp, magnitude, overflow)
        if not self.fields.has_sign:
            return builder.select(x > 0, magnitude, largest + 1)
        if self.has_infinity:
            quiet = largest + 1 + (1 << self.fields.mantissa_bits - 1)
            magnitude = builder.select(x.is_nan(), quiet, magnitude)
        signed = builder.compare("slt", x.bits(), 0)
        if not self.has_negative_zero:
            signed = builder.both(signed, builder.compare("ne", magnitude, 0))
        negated = builder.apply(arith.OrIOp, magnitude, self.sign_bit)
        return builder.select(signed, negated, magnitude)


def _shift_to_nearest(builder: ScalarBuilder, bits: SSAValue, by: int) -> SSAValue:
    """Shift right, rounding to nearest. A tie goes to the even result."""
    odd = builder.apply(arith.AndIOp, builder.apply(arith.ShRUIOp, bits, by), 1)
    bias = builder.apply(arith.AddiOp, odd, (1 << by - 1) - 1)
    return builder.apply(arith.ShRUIOp, builder.apply(arith.AddiOp, bits, bias), by)


def decode(builder: ScalarBuilder, carrier: SSAValue, type_: Attribute) -> Real:
    """Convert an emulated float to an f32, which holds any of them exactly."""
    if type_ == bf16:
        high = builder.apply(
            arith.ShLIOp, builder.resize(carrier, i32, signed=False), 16
        )
        return Real.from_bits(builder, high, f32)
    format_ = Format.of(type_)
    assert format_ is not None
    return format_.decode(builder, builder.resize(carrier, i64, signed=False)).to(f32)


def encode(x: Real, type_: Attribute) -> SSAValue:
    """Round to the nearest float of an emulated type, and return its carrier."""
    builder = x.builder
    if type_ == bf16 and x.value.type == f32:
        bits = x.bits()
        quiet = builder.apply(arith.OrIOp, builder.apply(arith.ShRUIOp, bits, 16), 0x40)
        high = builder.select(x.is_nan(), quiet, _shift_to_nearest(builder, bits, 16))
        return builder.resize(high, i16, signed=False)
    format_ = Format.of(type_)
    assert format_ is not None
    return builder.resize(format_.encode(x.to(f64)), carrier_of(type_), signed=False)
