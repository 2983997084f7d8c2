"""`simplify-sizes` on the forms that torch-mlir and TOSA give to open sizes."""

import numpy as np
import pytest
from outcomes import parse, transform

from xdsl_bufferize import jit
from xdsl_bufferize.interpreter import Fault, interpret

T, FLAT = "tensor<?x?x4xi32>", "tensor<?x2x2xi32>"
RESHAPE = f"""func.func @f(%x: {T}) -> {FLAT} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %two = arith.constant 2 : i64
  %y = arith.addi %x, %x : {T}
  %a = tensor.dim %y, %c0 : {T}
  %b = tensor.dim %y, %c1 : {T}
  %count = arith.muli %a, %b : index
  %wide = arith.index_cast %count : index to i64
  %negative = arith.cmpi slt, %wide, %zero : i64
  %natural = arith.cmpi sge, %wide, %zero : i64
  cf.assert %natural, "a negative size"
  %size = arith.select %negative, %two, %wide : i64
  %shape = tensor.from_elements %size, %two, %two : tensor<3xi64>
  %r = tensor.reshape %y(%shape) : ({T}, tensor<3xi64>) -> {FLAT}
  return %r : {FLAT}
}}"""
V, GENERIC = "tensor<?xi32>", 'iterator_types = ["parallel"]'
BROADCASTS = f"""func.func @f(%x: {V}, %y: {V}) -> {V} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : {V}
  %m = tensor.dim %SECOND, %c0 : {V}
  %most = arith.maxui %n, %m : index
  %is_one = arith.cmpi eq, %n, %c1 : index
  %e = tensor.empty(%most) : {V}
  %a = scf.if %is_one -> {V} {{
    %all = linalg.generic {{indexing_maps = [affine_map<(i) -> (0)>, affine_map<(i) -> (i)>], {GENERIC}}} ins(%x : {V}) outs(%e : {V}) {{
    ^bb0(%v: i32, %out: i32):
      linalg.yield %v : i32
    }} -> {V}
    scf.yield %all : {V}
  }} else {{
    scf.yield %x : {V}
  }}
  %b = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], {GENERIC}}} outs(%e : {V}) {{
  ^bb0(%out: i32):
    %i = linalg.index 0 : index
    %j = arith.select %is_one, %c0, %i : index
    %v = tensor.extract %x[%j] : {V}
    linalg.yield %v : i32
  }} -> {V}
  %r = arith.muli %a, %b : {V}
  return %r : {V}
}}"""
PIPELINE = "convert-elementwise-to-linalg,simplify-sizes"


def same_results(text, *shapes):
    arguments = [np.arange(np.prod(s), dtype=np.int32).reshape(s) + 2 for s in shapes]
    module = transform(text, PIPELINE)
    wanted, got = (interpret(each, "f", arguments) for each in (parse(text), module))
    np.testing.assert_array_equal(
        got.results[0].data, wanted.results[0].data, strict=True
    )
    return {op.name for op in module.walk()}


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 1, 4), (0, 3, 4)])
def test_a_reshape_becomes_a_regrouping_and_its_tests_go(shape):
    names = same_results(RESHAPE, shape)
    assert names.isdisjoint({"tensor.reshape", "cf.assert", "arith.select"})


@pytest.mark.parametrize("size", [0, 1, 5])
def test_a_broadcast_to_the_same_size_goes(size):
    names = same_results(BROADCASTS.replace("SECOND", "x"), (size,), (3,))
    assert names.isdisjoint({"scf.if", "tensor.extract"})


@pytest.mark.parametrize("sizes", [(1, 5), (5, 5), (5, 1)])
def test_a_broadcast_to_another_size_stays(sizes):
    names = same_results(BROADCASTS.replace("SECOND", "y"), *((n,) for n in sizes))
    assert "scf.if" in names


def test_an_assertion_does_not_move_above_a_print():
    text = f"""func.func @f(%x: {V}) -> {V} {{
      %c0 = arith.constant 0 : index
      %y = arith.addi %x, %x : {V}
      %n = tensor.dim %y, %c0 : {V}
      vector.print %n : index
      %is_empty = arith.cmpi eq, %n, %c0 : index
      cf.assert %is_empty, "not empty"
      return %y : {V}
    }}"""
    printed = []
    with pytest.raises(Fault, match="not empty"):
        interpret(
            transform(text, PIPELINE), "f", [np.ones(3, np.int32)], write=printed.append
        )
    assert "".join(printed) == "3\n"


def test_a_comparison_that_may_wrap_around_stays():
    text = f"""func.func @f(%x: {V}, %k: i64) -> ({V}, i1) {{
      %one = arith.constant 1 : i64
      %next = arith.addi %k, %one : i64
      %grows = arith.cmpi sgt, %next, %k : i64
      %y = arith.addi %x, %x : {V}
      return %y, %grows : {V}, i1
    }}"""
    assert not jit(text).f(np.ones(1, np.int32), 2**63 - 1)[1]
