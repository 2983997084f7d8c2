"""Code for 32-bit cores, linked with a C caller and run on the example's board."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from xdsl_bufferize import jit
from xdsl_bufferize.cli import main

pytest.importorskip("llvmlite")
pytest.importorskip("ziglang")
unicorn = pytest.importorskip("unicorn")

EXAMPLE = Path(__file__).parents[3] / "examples" / "firmware"
sys.path.append(str(EXAMPLE))
import board  # noqa: E402

STATIC = ["-p", "bufferize{fuse static-memory}"]
each_core = pytest.mark.parametrize("core", board.CORES.values(), ids=board.CORES)


def compile_text(folder, text, output, *options):
    (source := folder / "in.mlir").write_text(text)
    return main(["compile", str(source), *options, "-o", str(folder / output)])


def built(folder, core, text, name, *options):
    options = *core.options.split(), *STATIC, "--name", name, *options
    for suffix in (".h", core.suffix):
        assert compile_text(folder, text, name + suffix, *options) == 0
    return folder / (name + core.suffix)


def run_caller(folder, core, objects, body):
    includes = ["board", *(each.stem for each in objects)]
    (caller := folder / "caller.c").write_text(
        "".join(f'#include "{name}.h"\n' for name in includes)
        + f"int main(void) {{\n{body}\nreturn 0;\n}}\n"
    )
    return board.run(core, board.link(core, [caller, *objects], folder))


def symbols(path, option):
    if not shutil.which("nm"):
        pytest.skip("needs nm")
    listed = subprocess.check_output(["nm", "-g", option, path], text=True)
    return {line.split()[-1] for line in listed.splitlines()}


@pytest.mark.parametrize("core", board.CORES)
def test_the_example_runs(core):
    printed = subprocess.check_output(
        [sys.executable, EXAMPLE / "run.py", core], text=True
    )
    rows = re.findall(r"(\w+): (.*) -> (\w+)", printed)
    model, (y, x) = jit((EXAMPLE / "model.mlir").read_text()), np.indices((24, 24))
    for (drawn, scores, seen), phase in zip(rows, (y, x, y - x, y + x), strict=True):
        picture = np.where(phase % 4 == 0, 100, -100).astype(np.int8)
        wanted = model.main(picture.reshape(1, 24, 24, 1))
        assert list(map(int, scores.split())) == wanted[0].tolist()
        assert seen == drawn
    assert 0 < int(re.search(r"and (\d+) of stack", printed)[1]) <= 2048


LOOK_UP = """
memref.global @calls : memref<i32> = dense<0>
func.func @main(%i: index, %t: tensor<?xi16>) -> i8 {
  %table = arith.constant dense<[NUMBER, 2, 3]> : tensor<3xindex>
  %at = tensor.extract %table[%i] : tensor<3xindex>
  %x = tensor.extract %t[%at] : tensor<?xi16>
  %zero = arith.constant 0 : i16
  %fine = arith.cmpi ne, %x, %zero : i16
  cf.assert %fine, "a zero"
  %r = arith.trunci %x : i16 to i8
  return %r : i8
}"""
NUMBERS = "static const int16_t numbers[] = {507, 11, 0, 13};"


@each_core
def test_two_models_link_beside_the_firmwares_main(core, tmp_path):
    objects = [
        built(tmp_path, core, LOOK_UP.replace("NUMBER", number), name)
        for name, number in (("first", "0"), ("second", "1"))
    ]
    calls = (f"print_number({o.stem}_main(0, numbers, 4));" for o in objects)
    outcome = run_caller(tmp_path, core, objects, NUMBERS + 'print(" ");'.join(calls))
    assert (outcome.status, outcome.printed) == (0, "-5 11")


@each_core
def test_a_failed_check_calls_the_hook(core, tmp_path):
    code = built(tmp_path, core, LOOK_UP.replace("NUMBER", "4"), "m", "--checks")
    outcome = run_caller(tmp_path, core, [code], NUMBERS + "m_main(0, numbers, 4);")
    assert outcome.status == 103
    assert re.search(r"in\.mlir:6:\d+: error: .*out of bounds", outcome.printed)


@each_core
def test_without_checks_an_assertion_traps_and_needs_no_hook(core, tmp_path):
    code = built(tmp_path, core, LOOK_UP.replace("NUMBER", "0"), "m")
    assert b"__xb_fail" not in code.read_bytes()
    with pytest.raises(unicorn.UcError, match=r"INSN_INVALID|EXCEPTION"):
        run_caller(tmp_path, core, [code], NUMBERS + "m_main(1, numbers, 4);")


def test_an_open_result_comes_with_its_sizes(tmp_path):
    text = """func.func @main(%t: tensor<?xi16>) -> tensor<?xi16> {
      %r = arith.addi %t, %t : tensor<?xi16>
      return %r : tensor<?xi16>
    }"""
    core = board.CORES["cortex-m4"]
    code = built(tmp_path, core, text, "m", "--bound", "0:4")
    body = """int16_t doubled[M_MAIN_RESULT0_COUNT];
      intptr_t sizes[M_MAIN_RESULT0_SIZES_COUNT];
      m_main(numbers, 2, doubled, sizes);
      print_number(doubled[sizes[0] - 1]);"""
    assert run_caller(tmp_path, core, [code], NUMBERS + body).printed == "22"


FLOAT_LAYER = """
func.func @main(%x: tensor<3x20xf32>, %w: tensor<20x7xf32>) -> tensor<3x7xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<3x7xf32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<3x7xf32>) -> tensor<3x7xf32>
  %p = linalg.matmul ins(%x, %w : tensor<3x20xf32>, tensor<20x7xf32>)
                     outs(%z : tensor<3x7xf32>) -> tensor<3x7xf32>
  %relu = linalg.map ins(%p : tensor<3x7xf32>) outs(%e : tensor<3x7xf32>)
    (%a: f32, %unused: f32) {
      %three = arith.constant 3.0 : f32
      %above = arith.maximumf %a, %zero : f32
      %below = arith.minnumf %above, %three : f32
      linalg.yield %below : f32
    }
  %s = linalg.softmax dimension(1) ins(%relu : tensor<3x7xf32>)
                                   outs(%e : tensor<3x7xf32>) -> tensor<3x7xf32>
  return %s : tensor<3x7xf32>
}"""


@pytest.mark.parametrize("core", ["cortex-m4", "rv32im"])
def test_floats_with_and_without_an_fpu(core, tmp_path):
    core, numbers = board.CORES[core], np.random.default_rng(0)
    x, w = (numbers.integers(-4, 5, shape) / 4 for shape in ((3, 20), (20, 7)))
    arrays = (",".join(map(str, array.ravel())) for array in (x, w))
    body = "static const float x[] = {{{}}}, w[] = {{{}}};".format(*arrays)
    body += """
      static float y[M_MAIN_RESULT0_COUNT];
      #ifdef M_MAIN_SCRATCH_BYTES
      static _Alignas(M_MAIN_SCRATCH_ALIGNMENT) char scratch[M_MAIN_SCRATCH_BYTES];
      m_main(x, w, y, scratch);
      #else
      m_main(x, w, y);
      #endif
      for (int n = 0; n < 21; n++) { print_number(y[n] * 1e8f); print(" "); }"""
    outcome = run_caller(
        tmp_path, core, [built(tmp_path, core, FLOAT_LAYER, "m")], body
    )
    powers = np.exp(np.clip(x @ w, 0, 3))
    wanted = powers / powers.sum(axis=1, keepdims=True)
    got = np.array(outcome.printed.split(), float).reshape(3, 7) / 1e8
    assert_allclose(got, wanted, rtol=1e-5)


EDGES = np.array([0.0, -0.0, 2.5, -1.5, np.inf, -np.inf, np.nan], np.float32)
EXTREMES = ["minimumf", "maximumf", "minnumf", "maxnumf"]


@pytest.mark.parametrize("core", ["cortex-m4", "rv32im"])
def test_float_arguments_and_their_extremes_are_as_on_this_machine(core, tmp_path):
    text = "".join(
        f"""func.func @{name}(%a: f32, %b: f32) -> f32 {{
          %r = arith.{name} %a, %b : f32
          return %r : f32
        }}"""
        for name in EXTREMES
    )
    body = f"""
      static const union {{ int bits; float number; }} edges[] = {{
        {", ".join(f"{{{bits}}}" for bits in EDGES.view(np.int32))} }};
      float (*functions[])(float, float) = {{m_{", m_".join(EXTREMES)}}};
      for (int f = 0; f < 4; f++) for (int a = 0; a < 7; a++) for (int b = 0; b < 7; b++) {{
        union {{ float number; int bits; }} r = {{functions[f](edges[a].number, edges[b].number)}};
        print_number(r.bits); print(" ");
      }}"""
    core, here = board.CORES[core], jit(text)
    outcome = run_caller(tmp_path, core, [built(tmp_path, core, text, "m")], body)
    got = np.array(outcome.printed.split(), np.int32).view(np.float32)
    wanted = [here[name](a, b) for name in EXTREMES for a in EDGES for b in EDGES]
    assert list(map(str, got)) == list(map(str, wanted))


@pytest.mark.parametrize(
    "target",
    [
        "thumbv6m-none-eabi",
        "thumbv7em-none-eabihf",
        "riscv32-unknown-elf --features=-m",
        "riscv32-unknown-elf --features=+f,+c --abi ilp32",
    ],
)
def test_an_object_needs_only_memory_routines_and_the_compilers_helpers(
    target, tmp_path
):
    options = *STATIC, "--name", "m", "--triple", *target.split()
    for text in (FLOAT_LAYER, (EXAMPLE / "model.mlir").read_text()):
        assert compile_text(tmp_path, text, "m.o", *options) == 0
        assert symbols(tmp_path / "m.o", "--defined-only") == {"m_main"}
        allowed = r"mem(cpy|set|move)|__aeabi_\w+|__[a-z]+[sd][fi]\d?"
        needed = symbols(tmp_path / "m.o", "-u")
        assert not [name for name in needed if not re.fullmatch(allowed, name)]


def test_doubles_on_cortex_m4_call_arms_own_helpers(tmp_path):
    text = """func.func @f(%x: f32, %n: i64, %y: f64) -> f64 {
      %wide = arith.extf %x : f32 to f64
      %count = arith.sitofp %n : i64 to f64
      %product = arith.mulf %wide, %count : f64
      %r = arith.divf %product, %y : f64
      return %r : f64
    }"""
    core, body = board.CORES["cortex-m4"], "print_number(m_f(1.5f, 1000, 0.25));"
    code = built(tmp_path, core, text, "m")
    assert run_caller(tmp_path, core, [code], body).printed == "6000"


def test_mlirs_descriptors_have_32_bit_fields(tmp_path):
    text = """func.func @last(%m: memref<?x?xindex, strided<[?, ?], offset: ?>>) -> index {
      %c1 = arith.constant 1 : index
      %rows = memref.dim %m, %c1 : memref<?x?xindex, strided<[?, ?], offset: ?>>
      %x = memref.load %m[%c1, %c1] : memref<?x?xindex, strided<[?, ?], offset: ?>>
      %r = arith.muli %x, %rows : index
      return %r : index
    }"""
    core = board.CORES["cortex-m4"]
    assert compile_text(tmp_path, text, "m.o", *core.options.split()) == 0
    (tmp_path / "m.h").write_text("int _mlir_ciface_last(void *);")
    body = """static int data[] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
      struct { int *allocated, *aligned, offset, sizes[2], strides[2]; }
        m = {data, data, 1, {2, 2}, {4, 2}};
      print_number(_mlir_ciface_last(&m));"""
    assert run_caller(tmp_path, core, [tmp_path / "m.o"], body).printed == "14"


def test_a_header_serves_this_machine_too(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    for output in ("m.h", "m.o"):
        text = LOOK_UP.replace("NUMBER", "0")
        assert compile_text(tmp_path, text, output, "--name", "m") == 0
    caller = (
        f'#include "m.h"\n{NUMBERS} int main(void) {{ return m_main(2, numbers, 4); }}'
    )
    (tmp_path / "main.c").write_text(caller)
    subprocess.run(["cc", "-Werror", "main.c", "m.o"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 13


ARM = "--triple thumbv7em-none-eabihf"
TAKES = "func.func @f(%a: {}) {{ return }}".format
REFUSED = [
    (TAKES("memref<1073741824xf32>"), ARM, "4294967296 does not fit a 32-bit index"),
    (TAKES("memref<2147483648xi8>"), f"{ARM} --name m --emit header", "does not fit"),
    (TAKES("memref<2xi8, strided<[4294967296]>>"), ARM, "does not fit"),
    (TAKES("i8"), f"{ARM} --cpu cortex-m44", "'cortex-m44' is not a recognized"),
    (TAKES("i8"), f"{ARM} --features=+wings", "'+wings' is not a recognized"),
    (TAKES("i8"), "--triple riscv32-unknown-elf --cpu sifive-u74", "cannot compile for"),
    (TAKES("i8"), "--triple riscv32-unknown-elf --abi ilp32d", "cannot compile for"),
    (TAKES("i8"), "--cpu cortex-m4", "need --triple"),
    (TAKES("i8"), "--emit header", "needs --name"),
    (TAKES("i7"), "--name m", "C has no type for i7"),
    (TAKES("memref<2xi8, strided<[2]>>"), "--name m", "is not a plain array"),
    (FLOAT_LAYER, "--name m", "returns a buffer"),
    (TAKES("i8") + TAKES("i8").replace("@f", "@m_f"), "--name m", "is taken"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "options", "message"), REFUSED, ids=range(len(REFUSED))
)
def test_a_refusal_writes_nothing(text, options, message, tmp_path, capfd):
    assert compile_text(tmp_path, text, "out.o", *options.split()) == 1
    assert message in capfd.readouterr().err
    assert not (tmp_path / "out.o").exists()
