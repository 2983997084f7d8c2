"""Rewrites the scalar ops that no target has in terms of plain arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan

from xdsl.context import Context
from xdsl.dialects import affine, arith, math, scf, ub, vector
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerType,
    ModuleOp,
    StringAttr,
    UnrealizedConversionCastOp,
    f32,
    f64,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.core.scalar_builder import (
    ScalarBuilder,
    is_unsigned,
    known,
    width_of,
)
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.numbers.float_expansions import expand_float_op
from xdsl_bufferize.backend.lowering.numbers.reals import Real
from xdsl_bufferize.dialects import index
from xdsl_bufferize.dialects.affine import MaxOp
from xdsl_bufferize.dialects.vector import Punctuation, PunctuationAttr
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.value_types.shaped import is_number

_PUNCTUATION = {
    Punctuation.NO_PUNCTUATION: "",
    Punctuation.NEWLINE: "\n",
    Punctuation.COMMA: ", ",
    Punctuation.OPEN: "( ",
    Punctuation.CLOSE: " )",
}


def _print_number(builder: ScalarBuilder, op: Operation, value: SSAValue) -> None:
    """Call the runtime's printing function for the value's type."""
    type_ = value.type
    if isinstance(type_, IndexType):
        builder.call(runtime.PRINT_UNSIGNED, builder.resize(value, i64, signed=False))
    elif isinstance(type_, IntegerType) and (width := type_.bitwidth) <= 64:
        unsigned = width == 1 or is_unsigned(value.type)
        value = builder.convert(UnrealizedConversionCastOp, value, IntegerType(width))
        value = builder.resize(value, i64, signed=not unsigned)
        builder.call(
            runtime.PRINT_UNSIGNED if unsigned else runtime.PRINT_SIGNED, value
        )
    elif isinstance(type_, AnyFloat) and type_.bitwidth <= 64:
        x = Real(builder, value).to(f64 if type_ == f64 else f32)
        # Processors disagree on the sign of a NaN that they compute, so it is dropped.
        value = x.where(x.is_nan(), abs(x)).value
        builder.call(runtime.PRINT_F64 if type_ == f64 else runtime.PRINT_F32, value)
    else:
        raise unsupported(op, f"of {type_}")


def _print(builder: ScalarBuilder, op: vector.PrintOp) -> None:
    """Print the op's number and its punctuation, or its string."""
    literal, mark = op.properties.get("stringLiteral"), op.properties.get("punctuation")
    text = _PUNCTUATION[mark.data] if isinstance(mark, PunctuationAttr) else "\n"
    if op.operands:
        _print_number(builder, op, op.operands[0])
    elif isinstance(literal, StringAttr):
        text = literal.data
    for byte in text.encode():
        builder.call(runtime.PRINT_BYTE, builder.constant(byte, i32))


def _integer_power(builder: ScalarBuilder, base: SSAValue, power: SSAValue) -> SSAValue:
    """
    Raise an integer to a power, by repeated squaring.

    The loop takes one bit of the power at a time: `x^5` is `x * x^4`. A negative power
    gives 0 unless the base is 1 or -1. For those only the power's parity matters, so
    the loop may read it as unsigned.
    """
    types = [base.type] * 3
    test, iteration = Block(arg_types=types), Block(arg_types=types)
    with builder.at(InsertPoint.at_end(test)):
        more = builder.flag(builder.compare("ne", test.args[2], 0))
        builder.insert(scf.ConditionOp(more, *test.args))
    with builder.at(InsertPoint.at_end(iteration)):
        total, square, rest = iteration.args
        odd = builder.compare("ne", builder.apply(arith.AndIOp, rest, 1), 0)
        total = builder.select(odd, builder.apply(arith.MuliOp, total, square), total)
        square = builder.apply(arith.MuliOp, square, square)
        builder.insert(
            scf.YieldOp(total, square, builder.apply(arith.ShRUIOp, rest, 1))
        )
    start = [builder.constant(1, base.type), base, power]
    total = builder.value(scf.WhileOp(start, types, Region(test), Region(iteration)))
    whole = [builder.compare("sge", power, 0)]
    whole += [builder.compare("eq", base, unit) for unit in (1, -1)]
    return builder.select(builder.any(whole), total, 0)


Shift = arith.ShLIOp | arith.ShRUIOp | arith.ShRSIOp


def _shift(builder: ScalarBuilder, op: Shift, bits: int) -> SSAValue:
    """
    Emit a shift that moves all bits out if the distance is at least the width. MLIR's
    own shifts give poison there.
    """
    shifted = builder.apply(
        type(op), op.lhs, builder.apply(arith.MinUIOp, op.rhs, bits - 1)
    )
    if isinstance(op, arith.ShRSIOp):
        return shifted
    return builder.select(builder.compare("ule", op.rhs, bits - 1), shifted, 0)


def _nan_from_bits(builder: ScalarBuilder, literal: FloatAttr) -> list[SSAValue] | None:
    """
    Build a NaN constant from its bits, or return None for any other number. The
    targets' own float constants would lose a NaN's payload.
    """
    number, type_ = literal.value.data, literal.type
    if not isnan(number):
        return None
    bits = int.from_bytes(type_.pack([number]), "little")
    integer = builder.constant(bits, IntegerType(type_.bitwidth))
    return [builder.value(arith.BitcastOp(integer, type_))]


def _expand(
    builder: ScalarBuilder, op: Operation, index_bits: int
) -> Sequence[SSAValue] | None:
    """Emit an op in plain arithmetic and return its results, or None if it may stay."""
    match op:
        case arith.ShLIOp() | arith.ShRUIOp() | arith.ShRSIOp():
            bits = width_of(op.result.type, index_bits)
            return None if known(op.rhs) in range(bits) else [_shift(builder, op, bits)]
        case arith.MulSIExtendedOp() | arith.MulUIExtendedOp():
            bits = width_of(op.lhs.type, index_bits)
            wide, signed = IntegerType(2 * bits), isinstance(op, arith.MulSIExtendedOp)
            a, b = (builder.resize(each, wide, signed) for each in (op.lhs, op.rhs))
            low = builder.apply(arith.MuliOp, a, b)
            halves = low, builder.apply(arith.ShRUIOp, low, bits)
            return [builder.resize(half, op.lhs.type, signed) for half in halves]
        case affine.ApplyOp() | affine.MinOp() | MaxOp():
            kind = arith.MaxSIOp if isinstance(op, MaxOp) else arith.MinSIOp
            return [
                builder.extreme(kind, builder.evaluate_map(op.map.data, op.operands))
            ]
        case affine.LoadOp():
            return [
                builder.load(op.memref, builder.evaluate_map(op.map.data, op.indices))
            ]
        case affine.StoreOp():
            builder.store(
                op.value, op.memref, builder.evaluate_map(op.map.data, op.indices)
            )
            return ()
        case arith.FloorDivSIOp() | arith.CeilDivSIOp():
            up = isinstance(op, arith.CeilDivSIOp)
            return [builder.rounded_quotient(op.lhs, op.rhs, up)]
        case arith.ConstantOp() if isa(literal := op.value, FloatAttr):
            return _nan_from_bits(builder, literal)
        case arith.CeilDivUIOp():
            quotient = builder.apply(arith.DivUIOp, op.lhs, op.rhs)
            exact = builder.compare(
                "eq", builder.apply(arith.RemUIOp, op.lhs, op.rhs), 0
            )
            return [
                builder.select(
                    exact, quotient, builder.apply(arith.AddiOp, quotient, 1)
                )
            ]
        case arith.AddUIExtendedOp():
            total = builder.apply(arith.AddiOp, op.lhs, op.rhs)
            return [total, builder.flag(builder.compare("ult", total, op.lhs))]
        case math.IPowIOp():
            return [_integer_power(builder, op.lhs, op.rhs)]
        case ub.PoisonOp() if is_number(op.result_types[0]):
            return [builder.constant(0, op.results[0].type)]
        case vector.PrintOp():
            _print(builder, op)
            return ()
        case _:
            return expand_float_op(builder, op)


def _signless(type_: Attribute) -> Attribute:
    return type_ if type_ == INDEX else IntegerType(width_of(type_))


IndexOperation = (
    index.BinaryOperation
    | index.CmpOp
    | index.CastSOp
    | index.CastUOp
    | index.ConstantOp
    | index.BoolConstantOp
    | index.SizeOfOp
)


@dataclass
class ConvertIndexToArith(RewritePattern):
    """Replaces each op of the index dialect by its counterpart in arith."""

    index_bits: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: IndexOperation, rewriter: PatternRewriter, /):
        builder, (type_,) = ScalarBuilder.before(op, rewriter), op.result_types
        match op:
            case index.BinaryOperation():
                result = builder.apply(index.IN_ARITH[type(op)], op.lhs, op.rhs)
            case index.CmpOp():
                result = builder.flag(builder.compare(op.pred.data, op.lhs, op.rhs))
            case index.CastSOp() | index.CastUOp():
                cast = UnrealizedConversionCastOp
                value = builder.convert(cast, op.input, _signless(op.input.type))
                value = builder.resize(
                    value, _signless(type_), isinstance(op, index.CastSOp)
                )
                result = builder.convert(cast, value, type_)
            case index.ConstantOp() | index.BoolConstantOp():
                result = builder.constant_op(op.value)
            case index.SizeOfOp():
                result = builder.index(self.index_bits)
        rewriter.replace(op, (), [result])


@dataclass
class ExpandScalarOps(RewritePattern):
    index_bits: int

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        builder = ScalarBuilder.before(op, rewriter)
        if (results := _expand(builder, op, self.index_bits)) is not None:
            rewriter.replace(op, (), results)


@dataclass(frozen=True, kw_only=True)
class ExpandScalarOpsPass(SizedPass):
    """
    Spells out in plain arithmetic the scalar ops that no target has: affine and index
    ops, rounding divisions, integer powers, rounding modes and the like. It gives
    poison the same value on every target, and turns `vector.print` of a scalar into
    calls of the runtime.

        %r = math.rsqrt %x : f32

    becomes

        %root = math.sqrt %x : f32
        %r = arith.divf %one, %root : f32
    """

    name = "expand-scalar-ops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, ConvertIndexToArith(self.index_bits))
        rewrite_once(module, ExpandScalarOps(self.index_bits))
        runtime.declare_runtime(module)
