"""Each op of arith, math, index and complex on each type: LLVM against the interpreter."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from xdsl_bufferize import jit, parse_module
from xdsl_bufferize.interpreter import interpret

pytest.importorskip("llvmlite")

FLOATS = {
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}
DTYPES = {
    **FLOATS,
    **{f"i{n}": f"int{n}" for n in (8, 16, 32, 64)},
    "i1": bool,
    "index": np.int64,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
}
ORDERS = ["lt", "le", "gt", "ge"]
CMPI = ["eq", "ne", *(sign + order for sign in "su" for order in ORDERS)]
CMPF = ["false", "true", "ord", "uno"]
CMPF += [nan + order for nan in "ou" for order in ("eq", "ne", *ORDERS)]


def each(form, names, result="T"):
    return [(form.format(name), result) for name in names.split()]


def compare(type_, cases, values, ulps=0, keep=lambda a, b: True):
    """A case is some ops on `%a` and `%b`, which `;` parts, and the last one's type."""
    pairs = [pair for pair in itertools.product(values, values) if keep(*pair)]
    with np.errstate(all="ignore"):
        arrays = [
            np.array(side).astype(DTYPES[type_]) for side in zip(*pairs, strict=True)
        ]
    types = [result.replace("T", type_) for _, result in cases]
    tensors = [f"tensor<{len(pairs)}x{each}>" for each in (type_, *types)]
    lines = []
    for n, (ops, _) in enumerate(cases):
        *before, last = ops.replace("%%", f"%own{n}").replace("T", type_).split(";")
        lines += [*before, f"%r{n} = {last}"]

    def listed(form):
        return ", ".join(form.format(n=n, t=t) for n, t in enumerate(types))

    outs = ", ".join(tensors[1:])
    module = parse_module(f"""
    func.func @f(%x: {tensors[0]}, %y: {tensors[0]}) -> ({outs}) {{
      {" ".join(f"%e{n} = tensor.empty() : {t}" for n, t in enumerate(tensors[1:]))}
      %all:{len(cases)} = linalg.generic {{iterator_types = ["parallel"],
        indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * (2 + len(cases)))}]}}
        ins(%x, %y : {tensors[0]}, {tensors[0]}) outs({listed("%e{n}")} : {outs}) {{
      ^bb0(%a: {type_}, %b: {type_}, {listed("%o{n}: {t}")}):
        {chr(10).join(lines)}
        linalg.yield {listed("%r{n}")} : {listed("{t}")}
      }} -> ({outs})
      return {listed("%all#{n}")} : {outs}
    }}""")
    wanted, wrong = interpret(module, "f", arrays).results, []
    for (op, _), got, want in zip(cases, jit(module).f(*arrays), wanted, strict=True):
        want = want.data
        same = got == want
        if got.dtype.kind not in "ib":
            close = ulps * float(ml_dtypes.finfo(got.dtype).eps)
            least = float(ml_dtypes.finfo(got.dtype).smallest_subnormal) * bool(ulps)
            with np.errstate(all="ignore"):
                got, want = got.astype(complex), want.astype(complex)
                same = np.isclose(got, want, close, least, equal_nan=True)
        wrong += [(op, pairs[n], got[n], want[n]) for n in np.flatnonzero(~same)[:1]]
    assert not wrong


REALS = [
    0.0,
    -0.0,
    0.3,
    -0.5,
    1.0,
    -1.0,
    1.5,
    -2.5,
    7.0,
    200.0,
    1e-6,
    1e-40,
    -3e9,
    1e30,
]
REALS += [np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("type_", FLOATS)
def test_exact_float_ops(type_):
    bits = 8 * np.dtype(FLOATS[type_]).itemsize
    cases = [
        *each("arith.{}f %a, %b : T", "add sub mul div rem minimum maximum minnum maxnum"),
        *each("math.{} %a : T", "absf sqrt floor ceil trunc round roundeven"),
        *each("math.{} %a : T", "isnan isinf isfinite isnormal", "i1"),
        *each("arith.cmpf {}, %a, %b : T", " ".join(CMPF), "i1"),
        ("arith.negf %a : T", "T"),
        ("math.fma %a, %b, %a : T", "T"),
        ("math.clampf %a to [%b, %b] : T", "T"),
        ("%%x = arith.cmpf uno, %b, %b : T;%%y = arith.select %%x, %a, %b : T;math.copysign %a, %%y : T", "T"),
        (f"arith.bitcast %a : T to i{bits}", f"i{bits}"),
    ]  # fmt: skip
    for to in ("i8", "i16", "i32", "i64"):
        cases += each(f"arith.{{}} %a : T to {to}", "fptosi fptoui", to)
    for to, dtype in FLOATS.items():
        if (other := 8 * np.dtype(dtype).itemsize) > bits:
            cases.append((f"arith.extf %a : T to {to}", to))
        elif other < bits:
            modes = "to_nearest_even downward upward toward_zero to_nearest_away"
            cases.append((f"arith.truncf %a : T to {to}", to))
            cases += each(f"arith.truncf %a {{}} : T to {to}", modes * (bits == 32), to)
    compare(type_, cases, REALS)


@pytest.mark.parametrize("type_", FLOATS)
def test_float_functions(type_):
    names = "rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan"
    cases = [
        *each("math.{} %a : T", f"{names} sinh cosh tanh asinh acosh atanh erf erfc"),
        *each("math.{} %a, %b : T", "powf atan2"),
        ("%%n = arith.fptosi %b : T to i32;math.fpowi %a, %%n : T, i32", "T"),
        ("%%s, %%c = math.sincos %a : T;arith.divf %%s, %%c : T", "T"),
    ]
    compare(type_, cases, REALS, ulps=4 if type_ in ("f32", "f64") else 1)


def integers(bits):
    return [0, 1, -1, 2, -7, 6, bits - 1, bits, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))]


@pytest.mark.parametrize("bits", [1, 5, 8, 16, 24, 32, 64])
def test_integer_ops(bits):
    """Widths that NumPy lacks are cut from an i64, and extended again."""
    own = f"i{bits}"
    given = "%%a = arith.trunci %a : T to W;%%b = arith.trunci %b : T to W;"
    cases = [
        *each("arith.{} %%a, %%b : W", "addi subi muli andi ori xori shli shrsi shrui", "W"),
        *each("arith.{} %%a, %%b : W", "minsi maxsi minui maxui", "W"),
        *each("math.{} %%a : W", "absi ctlz cttz ctpop", "W"),
        *each("arith.cmpi {}, %%a, %%b : W", " ".join(CMPI), "i1"),
        *each("%%l, %%h = arith.{}_extended %%a, %%b : W;arith.xori %%l, %%h : W", "mulsi mului", "W"),
        ("%%l, %%h = arith.addui_extended %%a, %%b : W, i1;arith.ori %%h, %%h : i1", "i1"),
        *each("arith.{} %%a : W to index", "index_cast index_castui", "index"),
        *(case for to in FLOATS for case in each(f"arith.{{}}itofp %%a : W to {to}", "s u", to)),
    ]  # fmt: skip
    if bits > 1:
        cases.append(("math.ipowi %%a, %%b : W", "W"))
    divisions = each("arith.{}i %%a, %%b : W", "divu remu ceildivu", "W")
    if bits > 1:
        divisions += each("arith.{}i %%a, %%b : W", "divs rems ceildivs floordivs", "W")

    def widened(ops, result):
        if bits == 64:
            return ops.replace("%%a", "%a").replace("%%b", "%b").replace(
                "W", own
            ), result.replace("W", own)
        if result == "W":
            *before, last = ops.split(";")
            ops = ";".join([*before, f"%%w = {last}", "arith.extsi %%w : W to T"])
        return (given + ops).replace("W", own), result.replace("W", "T")

    def divides(a, b):
        return b % 2**bits and (bits == 1 or (a, b) != (-(2 ** (bits - 1)), -1))

    compare("i64", [widened(*case) for case in cases], integers(bits))
    compare("i64", [widened(*case) for case in divisions], integers(bits), keep=divides)


def test_index_ops():
    cases = [
        *each("index.{} %a, %b", "add sub mul and or xor shl shrs shru mins maxs minu maxu"),
        *each("index.{} %a, %b", "divs divu rems remu ceildivs ceildivu floordivs"),
        *each("index.cmp {}(%a, %b)", " ".join(CMPI), "i1"),
        *each("index.{} %a : index to i8", "casts castu", "i8"),
        *each("%%n = index.casts %a : index to i8;index.{} %%n : i8 to index", "casts castu"),
        ("index.sizeof", "T"),
    ]  # fmt: skip
    compare(
        "index", cases, integers(64), keep=lambda a, b: b and (a, b) != (-(2**63), -1)
    )


@pytest.mark.parametrize("part", ["f32", "f64"])
def test_complex_ops(part):
    cases = [
        *each("complex.{} %a, %b : T", "add sub mul div pow"),
        *each("complex.{} %a : T", "neg conj sign exp expm1 log log1p sqrt rsqrt sin cos tan tanh"),
        *each("complex.{} %a : T", "abs angle re im", part),
        *each("complex.{} %a, %b : T", "eq neq", "i1"),
        ("%%r = complex.re %a : T;%%i = complex.im %b : T;complex.create %%r, %%i : T", "T"),
        ("%%n = arith.constant -3 : i32;complex.powi %a, %%n : T, i32", "T"),
        (f"complex.constant [1.5 : {part}, -2.0 : {part}] : T", "T"),
    ]  # fmt: skip
    values = [0, 1, -4, 0.25j, 1e-5 + 1e-6j, 0.6 - 0.8j, -2.5 + 3j, 20 - 1j]
    compare(f"complex<{part}>", cases, values, ulps=4 if part == "f32" else 200)
