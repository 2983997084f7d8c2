"""The calling convention, and the functions that compiled code expects to find."""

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
"""The functions of C's libm that we call, each with its number of arguments."""

STACK_FUNCTIONS = (runtime.SAVE_STACK, runtime.RESTORE_STACK, runtime.CHECK_STACK)
"""These functions of the runtime are emitted inline, or dropped."""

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
"""The argument and result types of each function that compiled code may call."""


def bits_of(type_: Attribute) -> int:
    """Return the width of a scalar. An `index` and a pointer have 32 bits."""
    return type_.bitwidth if isinstance(type_, IntegerType | AnyFloat) else 32


def check_type(op: Operation, type_: Attribute) -> None:
    """Refuse the op unless this target can hold a value of the type."""
    fits = 0 < bits_of(type_) <= 64
    is_integer = isinstance(type_, IntegerType | IndexType | PtrType)
    if not (is_integer and fits) and type_ not in (f32, f64):
        raise unsupported(op, f"with {type_} for RISC-V")


def parts_of(types: Iterable[Attribute]) -> list[Attribute]:
    """
    Split types into parts of one register each: [i64, f32] gives [i32, i32, f32]. The
    low word of an integer comes first.
    """
    parts: list[Attribute] = []
    for type_ in types:
        words = [i32] * (1 if bits_of(type_) <= 32 else 2)
        parts += [type_] if isinstance(type_, AnyFloat) else words
    return parts


def locations(parts: Iterable[Attribute]) -> tuple[list[RISCVRegisterType | int], int]:
    """
    Assign each part a register, or an offset from `sp` once the registers run out. Also
    return the bytes of stack that this takes.
    """
    words, floats = iter(Registers.A), iter(Registers.FA)
    found: list[RISCVRegisterType | int] = []
    end = 0
    for part in parts:
        location = next(words if part == i32 else floats, None)
        if location is None:
            size = bits_of(part) // 8
            location = end + -end % size
            end = location + size
        found.append(location)
    return found, end + -end % 16
