"""Each scalar op on RISC-V, on all pairs of edge values, against the interpreter."""

import re

import numpy as np
import pytest

from backend.riscv.riscv_runs import assert_like_interpreter, emulated, main_of

pytest.importorskip("unicorn")
pytest.importorskip("ziglang")

WIDTHS = [1, 8, 16, 24, 32, 40, 64]
ORDERS = ["lt", "le", "gt", "ge"]
CMPI = ["eq", "ne", *(sign + order for sign in "su" for order in ORDERS)]
CMPF = ["false", "true", "ord", "uno"]
CMPF += [nan + order for nan in "ou" for order in ("eq", "ne", *ORDERS)]
FLOATS = [0.0, -0.0, 1.0, -1.5, 2.5, 0.1, 1e30, np.inf, -np.inf, np.nan]


def edges(bits):
    half = 1 << bits - 1
    numbers = [0, 1, -1, 3, -7, half - 1, -half, bits - 1, bits, 0x1_8765_4321]
    return list(dict.fromkeys((n + half) % (2 * half) - half for n in numbers))


def literal(number, type):
    if type == "i1":
        return str(number & 1)
    if type[0] == "i":
        return str(number)
    stored = np.array(number, f"f{int(type[1:]) // 8}")
    return f"0x{int(stored.view(f'u{stored.itemsize}')):0{2 * stored.itemsize}X}"


def shown(cases):
    """Each case is an op and its result's type. `%%` names an op's own value."""
    lines = []
    for n, (op, type) in enumerate(cases):
        *before, op = op.replace("%%", f"%own{n}_").split(";")
        lines += [*before, f"%r{n} = {op}", f"vector.print %r{n} : {type}"]
    return lines


def bits_of(op, type):
    """A float as its bits, which tell -0 from 0. NaNs all become one number."""
    integer = "i" + type[1:]
    steps = [
        f"%%x = {op}",
        f"%%b = arith.bitcast %%x : {type} to {integer}",
        f"%%n = arith.cmpf uno, %%x, %%x : {type}",
        f"%%z = arith.constant 77 : {integer}",
        f"arith.select %%n, %%z, %%b : {integer}",
    ]
    return ";".join(steps), integer


def on_all(type, numbers, lines, names="ab"):
    """Runs the lines with each of the numbers in each of the named values."""
    buffer = f"memref<{len(numbers)}x{type}>"
    start = [f"%m = memref.alloca() : {buffer}"]
    for n in range(len(numbers) + 1):
        start.append(f"%c{n} = arith.constant {n} : index")
    for n, number in enumerate(numbers):
        start.append(f"%k{n} = arith.constant {literal(number, type)} : {type}")
        start.append(f"memref.store %k{n}, %m[%c{n}] : {buffer}")
    for name in names:
        start.append(f"scf.for %i{name} = %c0 to %c{len(numbers)} step %c1 {{")
        start.append(f"%{name} = memref.load %m[%i{name}] : {buffer}")
    return main_of(*start, *lines, "}" * len(names))


def integer_cases(type, b):
    names = ["addi", "subi", "muli", "andi", "ori", "xori", "shli", "shrsi", "shrui"]
    names += ["minsi", "maxsi", "minui", "maxui"]
    cases = [(f"arith.{name} %a, {b} : {type}", type) for name in names]
    return cases + [(f"arith.cmpi {p}, %a, {b} : {type}", "i1") for p in CMPI]


@pytest.mark.parametrize("bits", WIDTHS)
def test_integer_ops(bits):
    type = f"i{bits}"
    cases = integer_cases(type, "%b")
    for name in ("absi", "ctlz", "cttz", "ctpop"):
        cases.append((f"math.{name} %a : {type}", type))
    safe = f"%%z = arith.cmpi eq, %b, %k0 : {type};"
    safe += f"%%d = arith.select %%z, %k1, %b : {type};"
    safe += f"%%least = arith.constant {literal(-(1 << bits - 1), type)} : {type};"
    safe += f"%%all = arith.constant {literal(-1, type)} : {type};"
    safe += f"%%p = arith.cmpi eq, %a, %%least : {type};"
    safe += f"%%q = arith.cmpi eq, %%d, %%all : {type};"
    safe += "%%overflows = arith.andi %%p, %%q : i1;"
    safe += f"%%n = arith.select %%overflows, %k0, %a : {type};"
    for name in ("divsi", "divui", "remsi", "remui"):
        cases.append((f"{safe}arith.{name} %%n, %%d : {type}", type))
    for sign in "su" if bits <= 32 else "":
        both = f"%%l, %%h = arith.mul{sign}i_extended %a, %b : {type};"
        cases += [(f"{both}arith.ori %%{h}, %k0 : {type}", type) for h in "lh"]
    assert_like_interpreter(on_all(type, edges(bits), shown(cases)))


@pytest.mark.parametrize("bits", [32, 64])
def test_integer_ops_with_a_constant(bits):
    type, numbers = f"i{bits}", [*edges(bits), 2047, 2048, -2049]
    constants = [f"%k{n}" for n in range(len(numbers)) if n not in (1, 4, 5)]
    cases = [case for b in constants for case in integer_cases(type, b)]
    assert_like_interpreter(on_all(type, numbers, shown(cases), "a"))


@pytest.mark.parametrize("bits", WIDTHS)
def test_conversions_from_integers(bits):
    type, cases = f"i{bits}", []
    for other in WIDTHS:
        names = ["trunci"] if other < bits else ["extsi", "extui"] * (other > bits)
        cases += [(f"arith.{n} %a : {type} to i{other}", f"i{other}") for n in names]
    for float_ in ("f32", "f64"):
        for sign in "su":
            cases.append(bits_of(f"arith.{sign}itofp %a : {type} to {float_}", float_))
    if bits <= 32:
        there = f"%%i = arith.index_cast %a : {type} to index;"
        cases.append((f"{there}arith.index_cast %%i : index to i64", "i64"))
    # Rounding this twice, by way of f64, gives another f32.
    numbers = edges(bits) + [(1 << 60) + (1 << 36) + 1] * (bits == 64)
    assert_like_interpreter(on_all(type, numbers, shown(cases), "a"))


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_float_ops(type):
    cases = [(f"arith.cmpf {p}, %a, %b : {type}", "i1") for p in CMPF]
    binary = ["addf", "subf", "mulf", "divf", "remf", "minimumf", "maximumf"]
    exact = [f"arith.{name} %a, %b" for name in binary]
    exact += ["arith.negf %a", "math.copysign %a, %b", "math.fma %a, %k5, %b"]
    unary = ["absf", "sqrt", "floor", "ceil", "trunc", "round", "roundeven"]
    exact += [f"math.{name} %a" for name in unary]
    cases += [bits_of(f"{op} : {type}", type) for op in exact]
    # Of two zeros these may give either, so the sign is taken off.
    close = [
        f"%%x = arith.{m}numf %a, %b : {type};arith.addf %%x, %k0"
        for m in ("min", "max")
    ]
    close += ["math.powf %a, %b"]
    close += ["math.atan2 %a, %b", "math.exp %a", "math.tanh %a", "math.erf %a"]
    close += ["math.log %a", "math.asinh %a", "math.rsqrt %a"]
    cases += [(f"{op} : {type}", type) for op in close]
    name, other = ("extf", "f64") if type == "f32" else ("truncf", "f32")
    cases.append(bits_of(f"arith.{name} %a : {type} to {other}", other))
    assert_like_interpreter(on_all(type, FLOATS, shown(cases)))


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize(
    ("name", "targets", "numbers"),
    [
        ("fptosi", [8, 32, 64], [0.5, 1.5, 2.7, -0.5, -2.7, 127.9, -128.9]),
        ("fptoui", [8, 32, 64], [0.5, 1.5, 2.7, 255.9]),
        ("fptoui", [32, 40, 64], [2.0**31, 4e9]),
        ("fptosi", [64], [-1e18, 5e9]),
    ],
)
def test_floats_become_integers_by_truncation(type, name, targets, numbers):
    cases = [(f"arith.{name} %a : {type} to i{n}", f"i{n}") for n in targets]
    got = assert_like_interpreter(on_all(type, numbers, shown(cases), "a"))
    wanted = [int(np.array(n, f"f{int(type[1:]) // 8}")) for n in numbers]
    assert list(map(int, got[len(targets) - 1 :: len(targets)])) == wanted


def test_sle_sgt_and_ult():
    cases = [(f"arith.cmpi {p}, %a, %b : i32", "i1") for p in ("sle", "sgt", "ult")]
    printed = emulated(on_all("i32", [-1, 2], shown(cases)))
    assert re.findall("...", printed.replace("\n", "")) == ["100", "100", "011", "100"]
