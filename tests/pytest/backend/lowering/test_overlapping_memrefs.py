"""A linalg op behaves as its loops do in order, also when its operands overlap."""

import numpy as np
import pytest
from outcomes import transform

from xdsl_bufferize import jit
from xdsl_bufferize.interpreter import interpret

pytest.importorskip("llvmlite")

ROW = "memref<?xi32, strided<[?], offset: ?>>"
ADD = f"""func.func @f(%a: {ROW}, %b: {ROW}) {{
  linalg.add ins(%a, %b : {ROW}, {ROW}) outs(%b : {ROW})
  return
}}"""


@pytest.fixture(scope="module")
def add():
    return jit(ADD.replace("strided<[?]", "strided<[1]")).f


@pytest.mark.parametrize("shift", [-999, -1, 0, 1, 3, 999, 1000])
def test_arguments_may_overlap(add, shift):
    memory = np.arange(3000, dtype=np.int32)
    expected = memory.tolist()
    for i in range(1000, 2000):
        expected[i + shift] += expected[i]
    add(memory[1000:2000], memory[1000 + shift : 2000 + shift])
    assert memory.tolist() == expected


M = "memref<24x24xf32>"
PART = "memref<24x12xf32, strided<[24, 1], offset: ?>>"
OPS = {
    "a product into its factor": f"linalg.matmul ins(%m, %m : {M}, {M}) outs(%m : {M})",
    "a transpose in place": f"linalg.transpose ins(%m : {M}) outs(%m : {M}) permutation = [1, 0]",
    "columns": f"""
      %c0 = arith.constant 0 : index
      %a = memref.subview %m[0, %c0][24, 12][1, 1] : {M} to {PART}
      %b = memref.subview %m[0, %at][24, 12][1, 1] : {M} to {PART}
      linalg.add ins(%a, %b : {PART}, {PART}) outs(%b : {PART})""",
    "a load in the body": f"""
      linalg.map outs(%m : {M}) (%old: f32) {{
        %x = memref.load %m[%at, %at] : {M}
        %y = arith.addf %x, %old : f32
        linalg.yield %y : f32
      }}""",
}


@pytest.mark.parametrize("name", OPS)
def test_operands_of_one_buffer_give_the_interpreters_result(name):
    text = f"""
    func.func private @inner(%m: {M}, %at: index) {{
      {OPS[name]}
      return
    }}
    func.func @f(%t: {M}, %at: index) -> {M} {{
      %m = memref.alloc() : {M}
      memref.copy %t, %m : {M} to {M}
      func.call @inner(%m, %at) : ({M}, index) -> ()
      return %m : {M}
    }}"""
    data = np.random.default_rng(0).random((24, 24), np.float32) / 50
    compiled = jit(text).f
    for at in (1, 12):
        (expected,) = interpret(transform(text, ""), "f", [data, at]).results
        np.testing.assert_array_equal(compiled(data, at), expected.read().data)


def test_only_proven_loops_are_marked_independent():
    assert "independent" not in str(transform(ADD, "lower-linalg-to-loops"))
    in_place = ADD.replace("ins(%a,", "ins(%b,")
    assert "independent" in str(transform(in_place, "lower-linalg-to-loops"))


def test_our_own_buffers_need_no_test():
    t = "tensor<999xf32>"
    text = f"""func.func @f(%x: {t} {{bufferization.writable = false}}) -> {t} {{
      %a = math.exp %x : {t}
      %b = arith.mulf %a, %x : {t}
      %c = arith.addf %a, %b : {t}
      %d = arith.divf %c, %b : {t}
      %e = arith.subf %d, %a : {t}
      return %e : {t}
    }}"""
    for pipeline in ("bufferize", "bufferize{static-memory}"):
        guarded = transform(text, f"{pipeline},guard-overlapping-ops")
        assert str(guarded) == str(transform(text, pipeline))
