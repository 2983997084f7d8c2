"""`xdsl-bufferize run` and `compile`, by executing what they make."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from generator import RUNNABLE, fusion_program, program

from xdsl_bufferize import parse_module
from xdsl_bufferize.cli import main
from xdsl_bufferize.interpreter import interpret

pytest.importorskip("llvmlite")

EXAMPLES = sorted((Path(__file__).parents[4] / "examples/programs").glob("*/*.mlir"))
LOWERINGS = sorted((Path(__file__).parent / "lowerings").glob("*.mlir"))


def numbers(text):
    return [float(word) for word in re.sub("[(),]", " ", text).split()]


def assert_prints_like_interpreter(capsys, path, *options):
    wanted = interpret(parse_module(path.read_text())).output
    assert main(["run", *options, str(path)]) == 0
    got = capsys.readouterr().out
    assert wanted
    for mine, theirs in zip(got.splitlines(), wanted.splitlines(), strict=True):
        assert re.sub(r"[^(),]", "", mine) == re.sub(r"[^(),]", "", theirs)
        if re.search("[.en]", theirs):
            np.testing.assert_allclose(numbers(mine), numbers(theirs), rtol=1e-5)
        else:
            assert mine == theirs


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_prints_its_numbers(path, capsys):
    wanted = numbers(" ".join(re.findall("// EXPECT:(.*)", path.read_text())))
    assert main(["run", str(path)]) == 0
    got = numbers(capsys.readouterr().out)
    assert len(got) == len(wanted) > 0
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_generated_program(seed, tmp_path, capsys):
    (path := tmp_path / "program.mlir").write_text(program(seed, RUNNABLE))
    assert_prints_like_interpreter(capsys, path)


def force_kernels(monkeypatch):
    """However small an op or a loop is, it gets a kernel, in blocks, on threads."""
    from xdsl_bufferize.backend.kernels import contraction, outline_kernels, schedule
    from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder

    for module, name, value in (
        (outline_kernels, "_SMALL", -1),
        (outline_kernels, "_SMALL_IN_LOOP", -1),
        (contraction, "_MIN_SIDE", 1),
        (contraction, "_MIN_TERMS", 1),
        (schedule, "_LONG_BLOCK", 3),
        (schedule, "_TRANSPOSING_BLOCK", 2),
        (schedule, "_SHORT", 2),
    ):
        monkeypatch.setattr(module, name, value)
    call = KernelBuilder.invoke_on_range
    monkeypatch.setattr(
        KernelBuilder,
        "invoke_on_range",
        lambda code, name, count, _, rest: call(code, name, count, 1 << 30, rest),
    )


@pytest.mark.parametrize("seed", range(100, 112))
def test_generated_program_in_kernels(seed, tmp_path, capsys, monkeypatch):
    force_kernels(monkeypatch)
    (path := tmp_path / "program.mlir").write_text(program(seed, RUNNABLE))
    assert_prints_like_interpreter(capsys, path, "--threads", "3")


@pytest.mark.parametrize("seed", range(6))
def test_generated_fusions(seed, tmp_path, capsys):
    (path := tmp_path / "program.mlir").write_text(fusion_program(seed))
    assert_prints_like_interpreter(capsys, path)


@pytest.mark.parametrize("path", LOWERINGS, ids=lambda path: path.stem)
def test_lowering(path, capsys):
    assert_prints_like_interpreter(capsys, path, "-p", "")


PRINTS = """
func.func @main() {
  %a = arith.constant dense<[[1.0, 0.1], [1.0e10, 0xFF800000]]> : vector<2x2xf32>
  %b = arith.constant -1 : index
  %c = arith.constant true
  %d = arith.constant -3 : i8
  vector.print %a : vector<2x2xf32>
  vector.print %b : index
  vector.print %c : i1 punctuation <comma>
  vector.print %d : i8
  vector.print str "100%d \\C3\\A9"
  return
}"""
PRINTED = "( ( 1, 0.1 ), ( 1e+10, -inf ) )\n18446744073709551615\n1, -3\n100%d é"


def test_prints_as_mlir_does(tmp_path, capsys):
    (path := tmp_path / "print.mlir").write_text(PRINTS)
    assert main(["run", str(path)]) == 0
    assert capsys.readouterr() == (PRINTED, "")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('%f = arith.constant false\ncf.assert %f, "no luck"', "in.mlir:3:1: error: no luck"),
        ("%x = arith.constant 1.0 : f80\nvector.print %x : f80", "error: cannot compile vector.print of f80"),
        ("func.call @nowhere() : () -> ()", "in.mlir:2:1: error: unresolved symbol @nowhere"),
        ("func.call @main() : () -> ()\nvector.print str \"x\"", "the stack is exhausted"),
    ],
)  # fmt: skip
def test_failure_is_one_clean_message(body, message, tmp_path, capsys):
    text = f"func.func @main() {{\n{body}\nreturn\n}}\nfunc.func private @nowhere()"
    (path := tmp_path / "in.mlir").write_text(text)
    assert main(["run", str(path)]) == 1
    assert message in capsys.readouterr().err


def test_missing_extra_is_named():
    script = (
        "import sys; sys.modules['llvmlite'] = None;"
        "from xdsl_bufferize.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "run", str(EXAMPLES[-1])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("pip install 'xdsl-bufferize[llvm]'\n")
    assert "Traceback" not in done.stderr


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def compiled(tmp_path, text, *options):
    (source := tmp_path / "kernel.mlir").write_text(text)
    assert (
        main(["compile", str(source), "-o", str(tmp_path / "kernel.o"), *options]) == 0
    )
    return tmp_path / "kernel.o"


KERNELS = """
func.func private @observe(memref<?xf32>) -> i64 attributes {llvm.emit_c_interface}
func.func @scale(%a: tensor<?x3xf32> {bufferization.writable = false}, %by: f32) -> (tensor<?x3xf32>, index) {
  %c0 = arith.constant 0 : index
  %r = linalg.map ins(%a : tensor<?x3xf32>) outs(%a : tensor<?x3xf32>) (%x: f32, %old: f32) {
    %y = arith.mulf %x, %by : f32
    linalg.yield %y : f32
  }
  %n = tensor.dim %a, %c0 : tensor<?x3xf32>
  return %r, %n : tensor<?x3xf32>, index
}
func.func @pick(%m: memref<?xf32, strided<[?], offset: ?>>, %i: index) -> f32 {
  %x = memref.load %m[%i] : memref<?xf32, strided<[?], offset: ?>>
  return %x : f32
}
func.func @relay(%m: memref<?xf32>) -> i64 {
  %n = func.call @observe(%m) : (memref<?xf32>) -> i64
  return %n : i64
}
"""
CALLER = """
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
typedef struct { float *allocated, *aligned; int64_t offset, sizes[2], strides[2]; } matrix;
typedef struct { float *allocated, *aligned; int64_t offset, size, stride; } row;
typedef struct { matrix scaled; int64_t rows; } results;
void _mlir_ciface_scale(results *, matrix *, float);
int64_t _mlir_ciface_relay(row *);
float pick(float *, float *, int64_t, int64_t, int64_t, int64_t);
void show(void);
int64_t _mlir_ciface_observe(row *r) { return r->size * 10 + r->stride; }
int main(void) {
  float data[6] = {1, 2, 3, 4, 5, 6};
  matrix a = {data, data, 0, {2, 3}, {3, 1}};
  row flat = {data, data, 0, 6, 1};
  results r;
  _mlir_ciface_scale(&r, &a, 0.5f);
  printf("%g %g %d %d %d\\n", r.scaled.aligned[5], data[5], (int)r.rows,
         (int)r.scaled.strides[0], (int)((uintptr_t)r.scaled.aligned % 64));
  free(r.scaled.allocated);
  printf("%g %d\\n", pick(data, data, 1, 3, 2, 1), (int)_mlir_ciface_relay(&flat));
  show();
  return pick(data, data, 1, 3, 2, 3) > 0;
}
"""


def test_host_object_called_from_c(tmp_path):
    cc = tool("cc")
    kernel = compiled(tmp_path, KERNELS + PRINTS.replace("@main", "@show"), "--checks")
    (caller := tmp_path / "caller.c").write_text(CALLER)
    subprocess.run([cc, caller, kernel, "-o", tmp_path / "caller"], check=True)
    done = subprocess.run(tmp_path / "caller", capture_output=True, encoding="utf-8")
    assert done.stdout == "3 6 2 3 0\n4 61\n" + PRINTED
    assert "kernel.mlir:13:" in done.stderr
    assert "an index is out of bounds" in done.stderr
    assert done.returncode < 0


OVERWRITES = """
func.func private @widen(i8 {llvm.signext}) -> i32
func.func @low(%x: i32) -> i32 {
  %b = arith.trunci %x : i32 to i8
  %r = func.call @widen(%b) : (i8) -> i32
  return %r : i32
}
func.func @f(%a: tensor<2xi32>, %b: tensor<2xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %twice = linalg.add ins(%a, %a : tensor<2xi32>, tensor<2xi32>) outs(%a : tensor<2xi32>) -> tensor<2xi32>
  %sum = linalg.add ins(%twice, %b : tensor<2xi32>, tensor<2xi32>) outs(%twice : tensor<2xi32>) -> tensor<2xi32>
  %r = tensor.extract %sum[%c0] : tensor<2xi32>
  return %r : i32
}
"""
SAME_ARRAY_TWICE = """
#include <stdio.h>
int f(int *, int *, long, long, long, int *, int *, long, long, long), low(int);
int widen(int whole_register) { return whole_register; }
int main(void) {
  int a[2] = {1, 1}, b[2] = {1, 1}, c[2] = {1, 1};
  int same = f(c, c, 0, 2, 1, c, c, 0, 2, 1), apart = f(a, a, 0, 2, 1, b, b, 0, 2, 1);
  printf("%d %d %d %d %d", same, apart, a[0] == 1, b[0], low(0x12ff));
}
"""


@pytest.mark.parametrize("donate", [[], ["--donate", "f:0"]])
def test_an_object_changes_only_donated_tensors(tmp_path, donate):
    cc, kernel = tool("cc"), compiled(tmp_path, OVERWRITES, *donate)
    (caller := tmp_path / "caller.c").write_text(SAME_ARRAY_TWICE)
    subprocess.run([cc, caller, kernel, "-o", tmp_path / "caller"], check=True)
    printed = subprocess.check_output(tmp_path / "caller", text=True)
    assert printed == f"3 3 {int(not donate)} 1 -1"


# A start, and the few C functions that the object needs, without a C library.
FREESTANDING = """
  .globl _start, aligned_alloc, free, fflush, strlen, write, abort, _mlir_ciface_observe
_start:
  la a0, results
  la a1, matrix
  flw fa0, half, t0
  call _mlir_ciface_scale
  ld a1, results + 8
  li a0, 1
  li a2, 24
  call write
  ld a0, results + 56
abort:
  li a7, 93
  ecall
write:
  li a7, 64
  ecall
  ret
aligned_alloc:
  la a0, heap
free:
fflush:
strlen:
_mlir_ciface_observe:
  ret
  .data
  .balign 64
heap: .zero 64
results: .zero 64
matrix: .quad data, data, 0, 2, 3, 3, 1
data: .float 1, 2, 3, 4, 5, 6
half: .float 0.5
"""


@pytest.mark.skipif(platform.system() != "Linux", reason="qemu-user needs Linux")
def test_riscv64_object_under_qemu(tmp_path):
    qemu, prefix = tool("qemu-riscv64"), "riscv64-linux-gnu"
    assembler, linker = tool(f"{prefix}-as"), tool(f"{prefix}-ld")
    kernel = compiled(tmp_path, KERNELS, "--triple", "riscv64-unknown-linux-gnu")
    start, image = tmp_path / "start.o", tmp_path / "image"
    subprocess.run([assembler, "-o", start], input=FREESTANDING.encode(), check=True)
    subprocess.run([linker, "--no-relax", start, kernel, "-o", image], check=True)
    done = subprocess.run([qemu, image], capture_output=True)
    assert np.frombuffer(done.stdout, "<f4").tolist() == [0.5, 1, 1.5, 2, 2.5, 3]
    assert done.returncode == 2


def test_bad_triple_writes_nothing(tmp_path, capsys):
    triple, output = "nonsense", tmp_path / "out.o"
    assert (
        main(["compile", str(EXAMPLES[0]), "--triple", triple, "-o", str(output)]) == 1
    )
    assert "knows no target" in capsys.readouterr().err
    assert not output.exists()


def test_rotating_stencil_vectorizes_without_overlap_tests(tmp_path):
    (heat,) = (path for path in EXAMPLES if path.stem == "heat-jacobi-fused")
    text = heat.read_text().split("func.func private @noise")[0] + "}"
    text = re.sub(
        r"\b3([02])(?=[x,\]])|(?<=x)3([02])", lambda m: f"100{m[1] or m[2]}", text
    )
    options = ["--emit", "llvm", "--triple", "x86_64-unknown-linux-gnu"]
    code = compiled(tmp_path, text, *options).read_text()
    assert "fadd <4 x float>" in code
    assert "memcheck" not in code


def test_stock_emitter_takes_the_named_pipeline():
    from llvmlite import binding

    opt = Path(sys.executable).with_name("xdsl-opt")
    command = [opt, "-p", "bufferize,lower-to-llvm", "-t", "llvm"]
    done = subprocess.run(command, input=KERNELS, capture_output=True, text=True)
    assert done.stderr == ""
    module = binding.parse_assembly(done.stdout)
    module.verify()
    assert not module.get_function("_mlir_ciface_scale").is_declaration
