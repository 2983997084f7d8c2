"""What the front ends mean by their attributes, their indices and their barrier."""

import pickle

import numpy as np
import pytest
from outcomes import executed, parse

from xdsl_bufferize import bufferize, jit
from xdsl_bufferize.cli import main
from xdsl_bufferize.interpreter import interpret

pytest.importorskip("llvmlite")


def test_an_unsigned_result_comes_back_unsigned():
    module = jit("""
    func.func @main(%x: tensor<1xi8> {iree.abi.encoding = tensor<1xui8>}, %n: i32)
        -> (tensor<1xi8> {iree.abi.encoding = tensor<1xui8>}, tensor<1xi8>,
            i32 {iree.abi.encoding = ui32}) {
      %r = arith.addi %x, %x : tensor<1xi8>
      return %r, %r, %n : tensor<1xi8>, tensor<1xi8>, i32
    }""")
    for each in (module, pickle.loads(pickle.dumps(module))):
        results = each.main(np.uint8([100]), -1)
        assert [r.tolist() for r in results] == [[200], [-56], 2**32 - 1]


@pytest.mark.parametrize("donation", ["", ", iree.abi.output = 0 : index"])
def test_an_unsigned_result_stays_so_under_static_memory(donation, tmp_path):
    text = f"""
    func.func @main(%x: tensor<1xi8> {{iree.abi.encoding = tensor<1xui8>{donation}}})
        -> (tensor<1xi8> {{iree.abi.encoding = tensor<1xui8>}}, tensor<1xi8>) {{
      %r = arith.addi %x, %x : tensor<1xi8>
      return %r, %r : tensor<1xi8>, tensor<1xi8>
    }}"""
    bufferize(module := parse(text), static_memory=True)
    results = jit(module).main(np.int8([100]))
    assert [r.tolist() for r in results] == [[200], [-56]]
    (path := tmp_path / "in.mlir").write_text(text)
    command = ["compile", str(path), "-p", "bufferize{static-memory}", "--name", "m"]
    assert not main([*command, "-o", str(tmp_path / "m.h")])
    header = (tmp_path / "m.h").read_text()
    assert f"uint8_t *{'arg0' if donation else 'result0'}, int8_t *result1" in header


def test_irees_name_for_a_donation_is_honoured():
    cache = np.zeros(3, np.float32)
    result = jit("""
    func.func @main(%c: tensor<3xf32> {iree.abi.output = 0 : index}, %v: f32) -> tensor<3xf32> {
      %i = arith.constant 1 : index
      %r = tensor.insert %v into %c[%i] : tensor<3xf32>
      return %r : tensor<3xf32>
    }""").main(cache, 1.0)
    assert np.shares_memory(result, cache)
    assert cache.tolist() == [0, 1, 0]


def test_a_negative_index_of_pytorchs_scatter_counts_from_the_end():
    text = """func.func @f(%i: tensor<2x1xi64>) -> tensor<4xf32> {
      %t = arith.constant dense<0.0> : tensor<4xf32>
      %v = arith.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
      %r = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true)
          ins(%v, %i : tensor<2x1xf32>, tensor<2x1xi64>) outs(%t : tensor<4xf32>) {
      ^bb0(%new: f32, %old: f32):
        tm_tensor.yield %new : f32
      } -> tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    indices, compiled = np.int64([[-1], [-4]]), jit(text).f
    assert compiled(indices).tolist() == [2, 0, 0, 1]
    assert interpret(parse(text), "f", [indices]).results[0].data.tolist() == [
        2,
        0,
        0,
        1,
    ]
    with pytest.raises(IndexError):
        compiled(indices - 1)


T = "tensor<64xf32>"
CHECKPOINT = f"""func.func @f(%x: {T} {{bufferization.writable = false}}, %s: f32) -> {T} {{
  %a = math.exp %x : {T}
  %first:2 = util.optimization_barrier %x, %s : {T}, f32
  %second:2 = util.optimization_barrier %x, %s : {T}, f32
  %b = math.exp %first#0 : {T}
  %c = math.exp %second#0 : {T}
  %sum = arith.addf %a, %b : {T}
  %kept = util.optimization_barrier %sum : {T}
  %product = arith.mulf %kept, %c : {T}
  %c0 = arith.constant 0 : index
  %r = tensor.insert %first#1 into %product[%c0] : {T}
  return %r : {T}
}}"""


@pytest.mark.parametrize("options", ["", "{fuse}", "{fuse static-memory}"])
def test_a_barrier_keeps_work_apart_and_costs_no_copy(options):
    outcome = executed(CHECKPOINT, f"cse,canonicalize,cse,bufferize{options}")
    assert str(outcome.module).count("math.exp") == 3
    assert outcome.cost()[1] == 0
    for op in outcome.module.walk():
        if op.name == "linalg.generic":
            assert not {"arith.addf", "arith.mulf"} <= {each.name for each in op.walk()}


def test_a_barrier_is_the_identity():
    x = np.linspace(0, 1, 64, dtype=np.float32)
    expected = [5, *(2 * np.exp(x) ** 2)[1:]]
    np.testing.assert_allclose(jit(CHECKPOINT).f(x, 5), expected, rtol=1e-6)
