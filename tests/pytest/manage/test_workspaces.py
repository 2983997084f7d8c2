"""A limit counts all that a function needs, and static memory needs no allocator."""

import re
import subprocess

import numpy as np
import pytest
from outcomes import executed, parse, transform

from xdsl_bufferize import jit
from xdsl_bufferize.cli import main
from xdsl_bufferize.manage.planning.limits import MemoryLimitError, read_limits
from xdsl_bufferize.utils.options import OptionError

ADD = """func.func @f(%a: tensor<8xf32>) -> tensor<8xf32> {
  %r = arith.addf %a, %a : tensor<8xf32>
  return %r : tensor<8xf32>
}"""
BIG_FRAME = """func.func @f(%i: index, %x: i8) -> i8 {
  %m = memref.alloca() : memref<200000xi8>
  linalg.fill ins(%x : i8) outs(%m : memref<200000xi8>)
  %y = memref.load %m[%i] : memref<200000xi8>
  return %y : i8
}"""
DONATED = """func.func @f(%a: tensor<8xf32> {iree.abi.output = 0 : index},
                          %b: tensor<8xf32>) -> tensor<8xf32> {
  %r = arith.addf %a, %b : tensor<8xf32>
  return %r : tensor<8xf32>
}"""
SORT = """func.func @f(%a: tensor<2x24xf32>) -> tensor<2x24xf32> {
  %r = tm_tensor.sort dimension(1) outs(%a : tensor<2x24xf32>) {
  ^bb0(%x: f32, %y: f32):
    %less = arith.cmpf ole, %x, %y : f32
    tm_tensor.yield %less : i1
  } -> tensor<2x24xf32>
  return %r : tensor<2x24xf32>
}"""
FORALL = """func.func @f(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %r = scf.forall (%i) in (4) shared_outs(%o = %a) -> (tensor<4x4xf32>) {
    %row = tensor.extract_slice %o[%i, 0][1, 4][1, 1] : tensor<4x4xf32> to tensor<4xf32>
    %square = arith.mulf %row, %row : tensor<4xf32>
    %sum = arith.addf %square, %row : tensor<4xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %sum into %o[%i, 0][1, 4][1, 1] : tensor<4xf32> into tensor<4x4xf32>
    }
  }
  return %r : tensor<4x4xf32>
}"""
CALLS = """func.func private @g(%i: index, %x: i8) -> i8 {
  %m = memref.alloc() : memref<64xi8>
  memref.store %x, %m[%i] : memref<64xi8>
  %y = memref.load %m[%i] : memref<64xi8>
  return %y : i8
}
func.func @f(%i: index, %x: i8) -> i8 {
  %m = memref.alloc() : memref<128xi8>
  memref.store %x, %m[%i] : memref<128xi8>
  %z = func.call @g(%i, %x) : (index, i8) -> i8
  %y = memref.load %m[%i] : memref<128xi8>
  return %y : i8
}"""


def attention(length, depth=2):
    t = f"tensor<2x{length}x{depth}xf32>"
    return f"""func.func @f(%q: {t}, %k: {t}, %v: {t}, %o: {t}) -> {t} {{
      %r = tm_tensor.attention ins(%q, %k, %v : {t}, {t}, {t}) outs(%o : {t}) -> {t}
      return %r : {t}
    }}"""


def refusal(text, options):
    with pytest.raises(MemoryLimitError) as caught:
        transform(text, f"bufferize{{{options}}}")
    return caught.value


@pytest.mark.parametrize("static", ["", "static-memory"])
@pytest.mark.parametrize("text", [SORT, attention(5), FORALL, CALLS])
def test_the_size_that_the_error_names_fits(text, static):
    error = refusal(text, f"{static} memory-limit=0")
    assert (error.function_name, error.space, error.limit) == ("f", "", 0)
    transform(text, f"bufferize{{{static} memory-limit={error.needed}}}")
    lower = refusal(text, f"{static} memory-limit={error.needed - 1}")
    assert lower.needed == error.needed


@pytest.mark.parametrize("text", [SORT, attention(5)])
@pytest.mark.parametrize("option", ["static-memory", "memory-limit=1KiB"])
def test_an_op_works_in_its_planned_workspace(text, option):
    outcome = executed(text, f"bufferize{{{option}}}")
    assert "workspace(" in outcome
    assert str(parse(str(outcome.module))) == str(outcome.module)


def test_attention_needs_memory_linear_in_its_length():
    short, long = (
        refusal(attention(n), "static-memory memory-limit=0").needed
        for n in (1024, 4096)
    )
    assert 1024 * 4 < short < long <= 4 * short


@pytest.mark.parametrize(
    ("written", "options"),
    [(256, ""), (301, ""), ("?", ""), (301, "static-memory")],
)
def test_attention_in_blocks_is_right(written, options):
    pytest.importorskip("llvmlite")
    module = attention(written, 8)
    if options:
        module = transform(module, f"bufferize{{{options}}}")
    shape = 4, 2, 301 if written == "?" else written, 8
    q, k, v, out = np.random.default_rng(0).standard_normal(shape, np.float32)
    powers = np.exp(q @ k.mT / np.sqrt(8))
    expected = powers / powers.sum(-1, keepdims=True) @ v
    np.testing.assert_allclose(jit(module).f(q, k, v, out), expected, atol=1e-5)


@pytest.mark.parametrize("checks", [[], ["--checks"]])
@pytest.mark.parametrize("target", ["llvm", "riscv"])
@pytest.mark.parametrize("text", [ADD, BIG_FRAME, DONATED, SORT, attention(5), FORALL])
def test_static_memory_imports_no_allocator(text, target, checks, tmp_path):
    (source := tmp_path / "in.mlir").write_text(text)
    out = tmp_path / ("f.o" if target == "llvm" else "f.s")
    pipeline = "bufferize{fuse static-memory}"
    options = ["-p", pipeline, "--target", target, "-o", str(out), *checks]
    if target == "llvm":
        pytest.importorskip("llvmlite")
    assert main(["compile", str(source), *options]) == 0
    if target == "llvm":
        names = subprocess.check_output(["nm", out], text=True)
    else:
        names = out.read_text()
    assert re.search(r"\bf\b", names)
    assert not re.search(r"alloc\b|free\b", names)


def test_a_limit_may_have_a_unit():
    assert read_limits(("24MB", "L1:256KiB")) == {"": 24_000_000, "L1": 262_144}
    assert refusal(attention(64), "memory-limit=1KiB").limit == 1024
    with pytest.raises(OptionError, match="not '1kib'"):
        read_limits("1kib")
