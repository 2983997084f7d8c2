"""Emulates the float types that processors lack, by keeping their bits in integers."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import AnyFloat, FloatAttr, ModuleOp, f32, f64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.translation import OneToOne, rebuild_functions_with
from xdsl_bufferize.backend.lowering.numbers.float_formats import (
    carrier_of,
    decode,
    encode,
    is_emulated,
)
from xdsl_bufferize.backend.lowering.numbers.reals import Real
from xdsl_bufferize.driver.passes import CheckedPass


def _odd_sum(a: Real, b: Real) -> Real:
    """
    Add two floats, and round to odd: an inexact sum gets its last bit set.

    The sum is about to be rounded again, to a narrow type. Rounded to nearest, it could
    land exactly between two narrow floats, and the second rounding would see a false
    tie.
    """
    builder, total = a.builder, a + b
    # Knuth's two-sum finds exactly what the addition has rounded away.
    part = total - a
    lost, bits = (a - (total - part)) + (b - part), total.bits()
    inwards = lost * total.like(1).with_sign_of(total) < 0
    bits = builder.select(inwards, builder.apply(arith.SubiOp, bits, 1), bits)
    odd = Real.from_bits(builder, builder.apply(arith.OrIOp, bits, 1), total.value.type)
    return total.where(abs(lost) > 0, odd)


class _Emulation(OneToOne):
    """Translates one function, with an integer in place of each narrow float."""

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return (carrier_of(type_),)

    def widened(self, old: SSAValue, wide: Attribute) -> SSAValue:
        """
        Return the new form of an old value, as the type `wide` if it was emulated.
        """
        if not is_emulated(old.type):
            return self.values[old]
        return decode(self.builder, self.values[old], old.type).to(wide).value

    def bitcast(self, op: arith.BitcastOp) -> SSAValue:
        """Emit a bitcast from or to an emulated float."""
        builder, value, target = self.builder, self.values[op.input], op.result.type
        if isinstance(value.type, AnyFloat):
            value = Real(builder, value).bits()
        if isinstance(target, AnyFloat) and not is_emulated(target):
            return Real.from_bits(builder, value, target).value
        return builder.resize(value, carrier_of(target), signed=False)

    def computed(self, op: Operation) -> SSAValue:
        """Emit the op on wide floats, and round its result to its own type."""
        # For most ops, an f32 has enough digits that rounding twice does no harm. These
        # need an f64.
        in_f64 = isinstance(op, arith.SIToFPOp | arith.UIToFPOp | math.FmaOp)
        wide, (target,) = f64 if in_f64 else f32, op.result_types
        operands = [self.widened(operand, wide) for operand in op.operands]
        if isinstance(op, arith.ExtFOp | arith.TruncFOp):
            x = Real(self.builder, operands[0])
            return encode(x, target) if is_emulated(target) else x.to(target).value
        if isinstance(op, math.FmaOp):
            a, b, c = (Real(self.builder, operand) for operand in operands)
            return encode(_odd_sum(a * b, c), target)
        made = op.create(
            operands=operands,
            result_types=[wide if is_emulated(target) else target],
            properties=op.properties,
        )
        value = self.builder.value(made)
        return (
            encode(Real(self.builder, value), target) if is_emulated(target) else value
        )

    def translate(self, op: Operation) -> None:
        if (
            op.dialect_name() not in ("arith", "math")
            or isinstance(op, arith.SelectOp)
            or not any(map(is_emulated, (*op.operand_types, *op.result_types)))
        ):
            return self.copy(op)
        if isinstance(op, arith.BitcastOp):
            result = self.bitcast(op)
        elif isinstance(op, arith.ConstantOp):
            assert isa(op.value, FloatAttr)
            data = op.value.type.pack([op.value.value.data])
            carrier = carrier_of(op.result.type)
            result = self.builder.constant(int.from_bytes(data, "little"), carrier)
        else:
            result = self.computed(op)
        self.values[op.results[0]] = result


@dataclass(frozen=True, kw_only=True)
class EmulateNarrowFloatsPass(CheckedPass):
    """
    Keeps `bf16`, `tf32` and floats of up to 8 bits in integers. An op computes on wider
    floats, and rounds its result. It takes the output of `lower-memrefs-to-pointers`.

        %r = arith.extf %x : bf16 to f32

    becomes

        %low = arith.extui %x : i16 to i32
        %high = arith.shli %low, %c16 : i32
        %r = arith.bitcast %high : i32 to f32
    """

    name = "emulate-narrow-floats"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rebuild_functions_with(module, is_emulated, _Emulation)
