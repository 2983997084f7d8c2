"""Where arguments go, and the functions that compiled code expects to find."""

from collections.abc import Iterable

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, f32, f64, i32, i64
from xdsl.dialects.ptr import PtrType
from xdsl.dialects.riscv import Registers, RISCVRegisterType
from xdsl.ir import Attribute, Operation

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.translation import unsupported

MATH = {
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "erf", "erfc"), 1),
    **dict.fromkeys(("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "cbrt"), 1),
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"), 1),
    **dict.fromkeys(("floor", "ceil", "trunc", "round", "rint"), 1),
    **dict.fromkeys(("pow", "atan2", "fmod"), 2),
}
"""Functions of C's libm, with their numbers of arguments."""

STACK_FUNCTIONS = (runtime.SAVE_STACK, runtime.RESTORE_STACK, runtime.CHECK_STACK)
"""The functions of the runtime that need no call."""

Signature = tuple[tuple[Attribute, ...], tuple[Attribute, ...]]

LIBRARY: dict[str, Signature] = {
    **{
        name: (type_.inputs.data, type_.outputs.data)
        for name, type_ in runtime.SIGNATURES.items()
        if name not in (*STACK_FUNCTIONS, runtime.TEXT)
    },
    **{name: ((f64,) * count, (f64,)) for name, count in MATH.items()},
    **{f"{name}f": ((f32,) * count, (f32,)) for name, count in MATH.items()},
    # The rest are those of libgcc and compiler-rt.
    **{f"__{n}di3": ((i64, i64), (i64,)) for n in ("div", "udiv", "mod", "umod")},
    **{f"__{n}di3": ((i64, i32), (i64,)) for n in ("ashl", "ashr", "lshr")},
    **{f"__{n}sfdi": ((f32,), (i64,)) for n in ("fix", "fixuns")},
    **{f"__{n}dfdi": ((f64,), (i64,)) for n in ("fix", "fixuns")},
    **{f"__{n}disf": ((i64,), (f32,)) for n in ("float", "floatun")},
    **{f"__{n}didf": ((i64,), (f64,)) for n in ("float", "floatun")},
}


def bits_of(type_: Attribute) -> int:
    return type_.bitwidth if isinstance(type_, IntegerType | AnyFloat) else 32


def check_type(op: Operation, type_: Attribute) -> None:
    fits = 0 < bits_of(type_) <= 64
    is_integer = isinstance(type_, IntegerType | IndexType | PtrType)
    if not (is_integer and fits) and type_ not in (f32, f64):
        raise unsupported(op, f"with {type_} for RISC-V")


def parts_of(types: Iterable[Attribute]) -> list[Attribute]:
    """What each register holds: a float, or one word of an integer, low word first."""
    parts: list[Attribute] = []
    for type_ in types:
        words = [i32] * (1 if bits_of(type_) <= 32 else 2)
        parts += [type_] if isinstance(type_, AnyFloat) else words
    return parts


def places(parts: Iterable[Attribute]) -> tuple[list[RISCVRegisterType | int], int]:
    """A register or an offset from `sp` for each part, and the bytes of stack used."""
    words, floats = iter(Registers.A), iter(Registers.FA)
    found: list[RISCVRegisterType | int] = []
    end = 0
    for part in parts:
        place = next(words if part == i32 else floats, None)
        if place is None:
            size = bits_of(part) // 8
            place = end + -end % size
            end = place + size
        found.append(place)
    return found, end + -end % 16
