"""Replaces each complex number by its real and imaginary parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, complex, ptr, ub
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    f32,
    f64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.core.translation import (
    OneToMany,
    rebuild_functions_with,
)
from xdsl_bufferize.backend.lowering.numbers import complex_functions as functions
from xdsl_bufferize.backend.lowering.numbers.complex_functions import Complex
from xdsl_bufferize.backend.lowering.numbers.reals import Real
from xdsl_bufferize.dialects.complex import PowiOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import is_complex

Formulas = dict[type[Operation], Callable[..., Complex | Real]]

_IN_OWN_TYPE: Formulas = {
    complex.AddOp: functions.add,
    complex.SubOp: functions.subtract,
    complex.MulOp: functions.multiply,
    complex.NegOp: functions.negate,
    complex.ConjOp: functions.conjugate,
}
"""These ops compute in the type of their parts, or in f32 if that is narrower."""
_IN_F64: Formulas = {
    complex.AbsOp: functions.absolute,
    complex.AngleOp: functions.angle,
    complex.Atan2Op: functions.atan2,
    complex.CosOp: functions.cos,
    complex.DivOp: functions.divide,
    complex.ExpOp: functions.exp,
    complex.Expm1Op: functions.expm1,
    complex.LogOp: functions.log,
    complex.Log1pOp: functions.log1p,
    complex.PowOp: functions.power,
    PowiOp: functions.power,
    complex.RsqrtOp: functions.rsqrt,
    complex.SignOp: functions.sign,
    complex.SinOp: functions.sin,
    complex.SqrtOp: functions.sqrt,
    complex.TanOp: functions.tan,
    complex.TanhOp: functions.tanh,
}
"""These ops compute in f64, and round their results once at the end."""


class _Parts(OneToMany):
    """Translates one function, with two floats in place of each complex number."""

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return [type_.element_type] * 2 if is_complex(type_) else [type_]

    def number(self, old: SSAValue, type_: Attribute) -> Complex:
        """
        Convert an old complex number or integer to a `Complex` of this float type.
        """
        builder, parts = self.builder, self.values[old]
        if is_complex(old.type):
            return Complex(*(Real(builder, part).to(type_) for part in parts))
        real = Real(builder, builder.convert(arith.SIToFPOp, parts[0], type_))
        return Complex(real, real.like(0))

    def computed(self, op: Operation) -> list[SSAValue]:
        """Emit the op's formula, and return the parts of its result."""
        own, _ = self.types(op.operands[0].type)
        if formula := _IN_OWN_TYPE.get(type(op)):
            wide = f32 if width_of(own) < 32 else own
        else:
            formula, wide = _IN_F64[type(op)], f64
        result = formula(*(self.number(operand, wide) for operand in op.operands))
        parts = result if isinstance(result, Complex) else [result]
        return [part.to(own).value for part in parts]

    def addresses(self, address: SSAValue, type_: Attribute) -> list[SSAValue]:
        """
        Return the addresses of the real and the imaginary part of a stored number.
        """
        (start,), size = self.values[address], element_bytes(self.types(type_)[0])
        assert size is not None
        return [
            start,
            self.builder.value(ptr.PtrAddOp(start, self.builder.index(size))),
        ]

    def bitcast(self, op: complex.BitcastOp) -> list[SSAValue]:
        """
        Emit a bitcast from or to a complex number, whose real part has the low bits.
        """
        builder, parts = self.builder, self.values[op.operand]
        whole = IntegerType(sum(width_of(part.type) for part in parts))
        bits = builder.constant(0, whole)
        for position, part in enumerate(parts):
            piece = (
                Real(builder, part).bits() if isinstance(part.type, AnyFloat) else part
            )
            piece = builder.resize(piece, whole, signed=False)
            shifted = builder.apply(arith.ShLIOp, piece, position * width_of(part.type))
            bits = builder.apply(arith.OrIOp, bits, shifted)
        results: list[SSAValue] = []
        for position, type_ in enumerate(self.types(op.result.type)):
            piece = builder.apply(arith.ShRUIOp, bits, position * width_of(type_))
            piece = builder.resize(piece, IntegerType(width_of(type_)), signed=False)
            results.append(builder.convert(arith.BitcastOp, piece, type_))
        return results

    def results(self, op: Operation) -> Sequence[SSAValue] | None:
        builder = self.builder
        if type(op) in _IN_OWN_TYPE or type(op) in _IN_F64:
            return self.computed(op)
        match op:
            case complex.ConstantOp():
                literals = cast(Sequence[FloatAttr | IntegerAttr], op.value.data)
                return list(map(builder.constant_op, literals))
            case complex.CreateOp():
                return self.send_all(op.operands)
            case complex.ReOp():
                return [self.values[op.complex][0]]
            case complex.ImOp():
                return [self.values[op.complex][1]]
            case complex.EqualOp() | complex.NotEqualOp():
                pairs = zip(self.values[op.lhs], self.values[op.rhs], strict=True)
                same = builder.all(
                    builder.value(arith.CmpfOp(*p, "oeq")) for p in pairs
                )
                wanted = (
                    same if isinstance(op, complex.EqualOp) else builder.negate(same)
                )
                return [builder.flag(wanted)]
            case complex.BitcastOp():
                return self.bitcast(op)
            case ptr.LoadOp() if is_complex(type_ := op.res.type):
                places = self.addresses(op.addr, type_)
                return [
                    builder.value(ptr.LoadOp(at, type_.element_type)) for at in places
                ]
            case ptr.StoreOp() if is_complex(op.value.type):
                places = self.addresses(op.addr, op.value.type)
                for at, part in zip(places, self.values[op.value], strict=True):
                    builder.insert(ptr.StoreOp(at, part))
                return ()
            case ub.PoisonOp():
                return [builder.constant(0, t) for t in self.all_types(op.result_types)]
            case _:
                return None


@dataclass(frozen=True, kw_only=True)
class LowerComplexToRealsPass(CheckedPass):
    """
    Takes each complex number apart into its real and its imaginary part. It takes the
    output of `lower-memrefs-to-pointers`.

        %r = complex.add %a, %b : complex<f32>

    becomes

        %r_re = arith.addf %a_re, %b_re : f32
        %r_im = arith.addf %a_im, %b_im : f32
    """

    name = "lower-complex-to-reals"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rebuild_functions_with(module, is_complex, _Parts)
