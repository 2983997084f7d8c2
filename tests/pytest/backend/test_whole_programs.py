"""What `run` and `compile` take, and what they refuse."""

import numpy as np
import pytest
from outcomes import transform

from xdsl_bufferize import jit
from xdsl_bufferize.cli import main

pytest.importorskip("llvmlite")

FUNCTION_VALUES = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.yield
  }
}
func.func private @twice(%a: i32) -> i32 {
  %r = arith.addi %a, %a : i32
  return %r : i32
}
func.func private @square(%a: i32) -> i32 {
  %r = arith.muli %a, %a : i32
  return %r : i32
}
func.func private @same(%a: i32) -> i32 {
  return %a : i32
}
func.func private @show(%f: (i32) -> i32) {
  %x = arith.constant 5 : i32
  %y = func.call_indirect %f(%x) : (i32) -> i32
  vector.print %y : i32
  return
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %f = func.constant @twice : (i32) -> i32
  %g = func.constant @square : (i32) -> i32
  %h = func.constant @same : (i32) -> i32
  %r:3 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %f, %b = %g, %c = %h)
      -> ((i32) -> i32, (i32) -> i32, (i32) -> i32) {
    func.call @show(%a) : ((i32) -> i32) -> ()
    scf.yield %b, %c, %a : (i32) -> i32, (i32) -> i32, (i32) -> i32
  }
  return
}"""


@pytest.fixture
def command(tmp_path):
    def run(name, text, *options):
        (source := tmp_path / "in.mlir").write_text(text)
        return main([name, str(source), *map(str, options)])

    return run


@pytest.mark.parametrize("target", ["llvm", "riscv"])
def test_function_values_run_beside_a_schedule(target, command, capfd):
    if target == "riscv":
        pytest.importorskip("unicorn")
    assert command("run", FUNCTION_VALUES, "--target", target) == 0
    assert capfd.readouterr().out.split() == ["10", "25", "5"]


def test_a_function_value_cannot_come_from_outside(command, capfd):
    assert command("compile", FUNCTION_VALUES.replace("private @show", "@show")) == 1
    assert "passes a function to or from other code" in capfd.readouterr().err


@pytest.mark.parametrize("options", ["-O 3", "--fastmath", "--emit llvm", "-o {}/f.o"])
def test_riscv_refuses_what_it_would_ignore(options, command, capfd, tmp_path):
    options = options.format(tmp_path).split()
    assert command("compile", FUNCTION_VALUES, "--target", "riscv", *options) == 1
    assert "--target" in capfd.readouterr().err


def test_a_huge_splat_is_never_spelled_out(command, capfd):
    m = "memref<400000000xf32>"
    text = f"""memref.global "private" @g : {m} = dense<2.0>
    func.func @f() -> {m} {{
      %g = memref.get_global @g : {m}
      return %g : {m}
    }}"""
    assert command("compile", text, "-p", "") == 1
    assert "in.mlir:1:1: error: a splat of 1600000000 bytes" in capfd.readouterr().err
    assert command("compile", text.replace("2.0", "0.0"), "-p", "") == 0
    assert "zeroinitializer" in capfd.readouterr().out


def test_a_large_transpose_takes_few_shuffles():
    text = """func.func @f(%a: memref<128x16xf32>, %b: memref<16x128xf32>, %p: f32) {
      %n = arith.constant 0 : index
      %v = vector.transfer_read %a[%n, %n], %p : memref<128x16xf32>, vector<128x16xf32>
      %r = vector.transpose %v, [1, 0] : vector<128x16xf32> to vector<16x128xf32>
      vector.transfer_write %r, %b[%n, %n] : vector<16x128xf32>, memref<16x128xf32>
      return
    }"""
    assert str(transform(text, "lower-vectors-to-rows")).count("vector.shuffle") < 200
    a = np.arange(2048, dtype=np.float32).reshape(128, 16)
    jit(text).f(a, b := np.zeros((16, 128), np.float32), 0)
    assert (b == a.T).all()


M = "memref<2x2xi32>"


@pytest.mark.parametrize(
    ("view", "type_", "at"),
    [
        (f"transpose %g (i, j) -> (j, i) : {M} to $V", "2x2xi32, strided<[1, 2]>", 2),
        (f"memory_space_cast %g : {M} to $V", "2x2xi32, 1", 2),
        ("assume_alignment %g, 4 : $V", "2x2xi32", 2),
        (f"extract_strided_metadata %g : {M} -> $V{', index' * 5}", "i32", 0),
    ],
)
def test_a_write_to_a_constant_is_caught_through_any_view(view, type_, at):
    results = "%v:6" if "metadata" in view else "%v:1"
    text = f"""memref.global "private" constant @g : {M} = dense<[[1, 2], [3, 4]]>
    func.func @f(%k: i32, %i: index) {{
      %g = memref.get_global @g : {M}
      {results} = memref.{view}
      memref.store %k, %v#0[{", ".join(["%i"] * at)}] : $V
      return
    }}""".replace("$V", f"memref<{type_}>")
    with pytest.raises(AssertionError, match="a constant global is written"):
        jit(text).f(77, 0)


@pytest.mark.parametrize(
    "write",
    [
        "vector.store %v, %m[%i] : memref<2xi32>, vector<2xi32>",
        "vector.transfer_write %v, %m[%i] : vector<2xi32>, memref<2xi32>",
        "%r = memref.atomic_rmw addi %x, %m[%i] : (i32, memref<2xi32>) -> i32",
        """%r = memref.generic_atomic_rmw %m[%i] : memref<2xi32> {
          ^bb0(%old: i32):
            memref.atomic_yield %x : i32
        }""",
    ],
)
def test_vectors_and_atomics_cannot_write_a_constant(write):
    pytest.importorskip("llvmlite")
    module = jit(f"""
    memref.global "private" constant @fixed : memref<2xi32> = dense<[1, 2]>
    func.func @f(%x: i32, %i: index) {{
      %m = memref.get_global @fixed : memref<2xi32>
      %v = vector.broadcast %x : i32 to vector<2xi32>
      {write}
      return
    }}""")
    with pytest.raises(AssertionError, match="a constant global is written"):
        module.f(77, 0)
