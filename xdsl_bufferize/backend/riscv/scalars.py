"""Selects RISC-V instructions for arith and math ops."""

import struct
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr, f32, f64
from xdsl.dialects.riscv import Registers
from xdsl.ir import Attribute, Operation

from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.abi import bits_of
from xdsl_bufferize.backend.riscv.instructions import FLOAT, Instructions, Word
from xdsl_bufferize.backend.riscv.integers import Integers, Words

_FLOAT = {
    "addf": "fadd",
    "subf": "fsub",
    "mulf": "fmul",
    "divf": "fdiv",
    "minnumf": "fmin",
    "maxnumf": "fmax",
    "negf": "fneg",
    "absf": "fabs",
    "sqrt": "fsqrt",
    "copysign": "fsgnj",
    "fma": "fmadd",
}
_C_NAMES = {"powf": "pow", "remf": "fmod", "roundeven": "rint"}
_RESIZES = ("extsi", "index_cast", "extui", "index_castui", "trunci")
_OPPOSITES = {
    "true": "false",
    "ueq": "one",
    "ugt": "ole",
    "uge": "olt",
    "ult": "oge",
    "ule": "ogt",
    "une": "oeq",
    "uno": "ord",
}
"""Maps each predicate of `arith.cmpf` that holds for a NaN to its negation."""


def _suffix(type_: Attribute) -> str:
    """Return the letter by which instructions name a float type."""
    return "s" if type_ == f32 else "d"


def constant(builder: Instructions, op: arith.ConstantOp) -> Words:
    """Return the words of a constant. An f64 is loaded from read-only data."""
    literal: Attribute = op.properties["value"]
    type_ = op.result.type
    if isinstance(literal, IntegerAttr):
        return Integers(builder, bits_of(type_)).constant(literal.value.data)
    if not isinstance(literal, FloatAttr):
        raise unsupported(op)
    if type_ == f32:
        (word,) = struct.unpack("<i", struct.pack("<f", literal.value.data))
        return [builder.plain("fmv.w.x", word, into=FLOAT)]
    label = builder.labels.of(struct.pack("<d", literal.value.data))
    return [builder.load("fld", builder.address_of(label))]


def _compare(
    builder: Instructions, predicate: str, suffix: str, a: Word, b: Word
) -> Word:
    """Emit a predicate of `arith.cmpf` with `feq`, `flt` and `fle`."""
    if predicate in _OPPOSITES:
        return builder.op(
            "xor", _compare(builder, _OPPOSITES[predicate], suffix, a, b), 1
        )
    if predicate == "false":
        return 0
    if predicate == "ord":
        return builder.op(
            "and", *(builder.plain(f"feq.{suffix}", x, x) for x in (a, b))
        )
    if predicate == "one":
        return builder.op(
            "or", *(_compare(builder, p, suffix, a, b) for p in ("olt", "ogt"))
        )
    if predicate in ("ogt", "oge"):
        a, b = b, a
    return builder.plain(f"f{predicate[1:].replace('g', 'l')}.{suffix}", a, b)


def _bitcast(builder: Instructions, x: Words, old: Attribute, new: Attribute) -> Words:
    """Move bits between the integer and the float registers, if the types need that."""
    if isinstance(old, AnyFloat) == isinstance(new, AnyFloat):
        return x
    if f64 not in (old, new):
        if old == f32:
            return [builder.plain("fmv.x.w", x[0])]
        return [builder.plain("fmv.w.x", x[0], into=FLOAT)]
    # RV32 has no instruction that moves 64 bits between the two kinds of register, so
    # they go through the stack.
    with builder.stack_space(16):
        stack = builder.fixed(Registers.SP)
        for n, (part, word) in enumerate(zip(abi.parts_of([old]), x, strict=True)):
            builder.store_part(part, word, stack, 4 * n)
        parts = enumerate(abi.parts_of([new]))
        return [builder.load_part(part, stack, 4 * n) for n, part in parts]


def _to_float(
    builder: Instructions, x: Words, old: Attribute, new: Attribute, is_signed: bool
) -> Words:
    """Convert an integer to a float. One of two words calls libgcc."""
    x, suffix = Integers(builder, bits_of(old)).filled(x, is_signed), _suffix(new)
    if len(x) == 2:
        return builder.call(f"__float{'' if is_signed else 'un'}di{suffix}f", x)
    return [
        builder.plain(f"fcvt.{suffix}.{'w' if is_signed else 'wu'}", x[0], into=FLOAT)
    ]


def _to_integer(
    builder: Instructions, x: Words, old: Attribute, new: Attribute, is_signed: bool
) -> Words:
    """Convert a float to an integer. The result saturates, and a NaN gives zero."""
    suffix = _suffix(old)
    if bits_of(new) > 32:
        whole = builder.call(f"__fix{'' if is_signed else 'uns'}{suffix}fdi", x)
    else:
        # Unless it is told otherwise, the instruction rounds to the nearest.
        name = f"fcvt.{'w' if is_signed else 'wu'}.{suffix}"
        whole = [builder.spelled(f"{name} $0, $1, rtz", x[0])]
    is_number = builder.plain(f"feq.{suffix}", x[0], x[0])
    return builder.choose(is_number, whole, [0] * len(whole))


def _on_floats(
    builder: Instructions, op: Operation, name: str, x: Words
) -> Words | None:
    """Emit an op whose operands are the floats `x`, or return None if it is unknown."""
    old, new = op.operand_types[0], op.result_types[0]
    suffix = _suffix(old)
    if name in _FLOAT:
        return [builder.plain(f"{_FLOAT[name]}.{suffix}", *x, into=FLOAT)]
    if isinstance(op, arith.CmpfOp):
        predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
        return [_compare(builder, predicate, suffix, *x)]
    if name in ("minimumf", "maximumf"):
        # `fmin` and `fmax` ignore a NaN, but this op must return it. The sum does, so
        # it is taken if either operand is a NaN.
        extreme = builder.plain(f"f{name[:3]}.{suffix}", *x, into=FLOAT)
        total = builder.plain(f"fadd.{suffix}", *x, into=FLOAT)
        return builder.choose(_compare(builder, "ord", suffix, *x), [extreme], [total])
    if name in ("extf", "truncf"):
        return [builder.plain(f"fcvt.{_suffix(new)}.{suffix}", *x, into=FLOAT)]
    if name in ("fptosi", "fptoui"):
        return _to_integer(builder, x, old, new, name == "fptosi")
    if (function := _C_NAMES.get(name, name)) in abi.MATH:
        return builder.call(function + ("f" if old == f32 else ""), x)
    return None


def _on_integers(
    builder: Instructions, op: Operation, name: str, x: Sequence[Words]
) -> Words | None:
    """
    Emit an op whose operands are the integers `x`, or return None if it is unknown.
    """
    old, new = op.operand_types[0], op.result_types[0]
    integers = Integers(builder, bits_of(old))
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        return [integers.compare(predicate, *x)]
    if name in _RESIZES:
        return integers.resized(x[0], bits_of(new), not name.endswith("ui"))
    if name in ("sitofp", "uitofp"):
        return _to_float(builder, x[0], old, new, name == "sitofp")
    if name in ("ctlz", "cttz", "ctpop"):
        return integers.count_bits(name, x[0])
    if name == "absi":
        return integers.absolute(x[0])
    return integers.binary(name, *x) if len(x) == 2 else None


def lower_scalar(builder: Instructions, op: Operation, x: Sequence[Words]) -> Words:
    """
    Emit an op other than a constant. `x` has the words of each operand, and the words
    of the result are returned.
    """
    name = op.name.partition(".")[2]
    if name == "select":
        return builder.choose(x[0][0], x[1], x[2])
    if name == "bitcast":
        return _bitcast(builder, x[0], op.operand_types[0], op.result_types[0])
    if isinstance(op.operand_types[0], AnyFloat):
        results = _on_floats(builder, op, name, [words[0] for words in x])
    else:
        results = _on_integers(builder, op, name, x)
    if results is None:
        raise unsupported(op, f"on {op.operand_types[0]} for RISC-V")
    return results
