"""Fusion changes no bit, keeps costly work on vectors, and takes linear time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outcomes import Outcome, transform

from prepare.fusion.test_fusion import FUSED, computing, padded, program
from xdsl_bufferize import jit
from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.interpreter import interpret

pytest.importorskip("llvmlite")


def tensor(*shape, element="f32"):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def fused_ops(text):
    return computing(Outcome(transform(text, "fuse-tensor-ops")))


def same_bits(text, *shapes):
    numbers = np.random.default_rng(0)
    arrays = [numbers.uniform(0.1, 2, shape).astype(np.float32) for shape in shapes]
    fused = jit(text, threads=2).f(*arrays)
    assert_array_equal(fused, jit(text, fuse=False).f(*arrays))
    return fused, arrays


@pytest.mark.parametrize("fma", [False, True])
@pytest.mark.parametrize("name", ["tanh", "exp", "log", "erf"])
def test_a_function_of_a_constant_has_the_bits_of_one_of_a_variable(
    name, fma, monkeypatch
):
    monkeypatch.setattr(native, "has_fma", lambda: fma)
    inputs = np.float32(
        [0.1079416498541832, *np.random.default_rng(0).uniform(0, 3, 40)]
    )
    T = tensor(len(inputs))
    lines = (f"%c{n} = arith.constant {float(x)!r} : f32\n%y{n} = math.{name} %c{n} : f32\n" for n, x in enumerate(inputs))  # fmt: skip
    results = ", ".join(f"%y{n}" for n in range(len(inputs)))
    compiled = jit(f"""func.func @f(%x: {T}) -> ({T}, {T}) {{ {"".join(lines)}
      %folded = tensor.from_elements {results} : {T}
      %computed = math.{name} %x : {T}
      return %folded, %computed : {T}, {T} }}""")
    assert_array_equal(*compiled.f(inputs))


@pytest.mark.parametrize(
    ("shape", "axis"), [((1000,), 0), ((7, 301), 1), ((9, 301), 0), ((3, 5, 130), 2)]
)
def test_stages_keep_the_order_of_a_sum(shape, axis):
    X, R = tensor(*shape), tensor(*np.delete(shape, axis))
    text = program(
        f"%x: {X}", R, f"t = tanh %x : {X}", f"%s = math.sin %t : {X}",
        f"e = exp %s : {X}", f"m = mul %e, %t : {X}",
        f"r = sum %m : {X} -> {R} dimensions = [{axis}]",
    )  # fmt: skip
    assert "memref.alloca" in str(transform(text, f"{FUSED},outline-kernels"))
    got, [x] = same_bits(text, shape)
    assert_allclose(got, (np.exp(np.sin(np.tanh(x))) * np.tanh(x)).sum(axis), 1e-4)


def test_a_stage_does_not_divide_before_its_check():
    T, N = tensor(500), tensor(500, element="i32")
    compiled = jit(f"""func.func @f(%x: {T}, %n: {N}) -> {N} {{
      %e = math.exp %x : {T}
      %i = arith.fptosi %e : {T} to {N}
      %r = arith.divsi %i, %n : {N}
      return %r : {N} }}""").f
    x, n = np.full(500, 3, np.float32), np.full(500, 6, np.int32)
    assert_array_equal(compiled(x, n), 3)
    n[333] = 0
    with pytest.raises(ZeroDivisionError):
        compiled(x, n)


@pytest.mark.parametrize(("width", "count"), [(3, 2), (20, 2), (64, 1)])
def test_costly_work_stays_out_of_short_rows(width, count):
    X, R = tensor(2000, width), tensor(width)
    text = program(f"%x: {X}", R, f"e = exp %x : {X}", f"r = sum %e : {X} -> {R} dimensions = [0]")  # fmt: skip
    assert len(fused_ops(text)) == count
    assert len(fused_ops(text.replace("linalg.exp", "linalg.abs"))) == 1
    same_bits(text, (2000, width))


def test_a_short_broadcast_is_folded_although_its_reader_is_not_fused():
    X, B = tensor(2000, 7), tensor(7)
    text = program(
        f"%x: {X}, %b: {B}", X, f"w = broadcast %b : {B} -> {X} dimensions = [0]",
        f"s = add %x, %w : {X}", f"r = tanh %s : {X}",
    )  # fmt: skip
    assert fused_ops(text) == [["addf"], ["tanh"]]


@pytest.mark.parametrize(("op", "count"), [("exp", 2), ("abs", 1)])
def test_costly_work_stays_out_of_a_transpose(op, count):
    X = tensor(80, 80)
    text = program(f"%x: {X}", X, f"t = transpose %x : {X} -> {X} permutation = [1, 0]", f"r = {op} %t : {X}")  # fmt: skip
    assert len(fused_ops(text)) == count


@pytest.mark.parametrize(("width", "is_read_through"), [(6, False), (64, True)])
def test_a_pad_of_short_rows_is_copied(width, is_read_through):
    X, P = tensor(900, width), tensor(900, width + 2)
    text = program(f"%x: {X}", P, padded("p", "%x", [0, 1], [0, 1], X, P), f"r = tanh %p : {P}")  # fmt: skip
    assert ("tensor.pad" in str(transform(text, "fuse-tensor-ops"))) != is_read_through
    same_bits(text, (900, width))


@pytest.mark.parametrize(
    ("narrow", "wide", "is_folded"),
    [("f16", "f32", True), ("f16", "f16", False), ("i16", "i16", True)],
)
def test_a_transpose_is_folded_into_a_product_that_stays_fast(narrow, wide, is_folded):
    N, W = tensor(64, 64, element=narrow), tensor(64, 64, element=wide)
    text = program(
        f"%x: {N}, %w: {N}, %c: {W}", W, f"t = transpose %w : {N} -> {N} permutation = [1, 0]",
        f"%r = linalg.matmul ins(%x, %t : {N}, {N}) outs(%c : {W}) -> {W}",
    )  # fmt: skip
    assert (len(fused_ops(text)) == 1) == is_folded


def test_a_reader_holds_only_a_few_links_of_a_chain_of_views():
    """Otherwise a chain overflows the stack, or takes quadratic time."""
    T, links = tensor(2, 2), 101
    text = program(
        f"%x0: {T}", T,
        *(f"x{n + 1} = transpose %x{n} : {T} -> {T} permutation = [1, 0]" for n in range(links)),
        f"r = abs %x{links} : {T}",
    )  # fmt: skip
    assert links // 10 <= len(fused_ops(text)) <= links // 7
    (result,) = interpret(transform(text, FUSED), "f", [[[1, 2], [3, -4]]]).results
    assert result.data.tolist() == [[1, 3], [2, 4]]


def test_an_unused_branch_may_measure_a_fill():
    text = """func.func @f(%flag: i1, %n: index, %t: tensor<?xi32>) -> index {
      %c0 = arith.constant 0 : index
      %unused = scf.if %flag -> tensor<?xi32> {
        scf.yield %t : tensor<?xi32>
      } else {
        %k = arith.constant 7 : i32
        %e = tensor.empty(%n) : tensor<?xi32>
        %filled = linalg.fill ins(%k : i32) outs(%e : tensor<?xi32>) -> tensor<?xi32>
        %size = tensor.dim %filled, %c0 : tensor<?xi32>
        scf.yield %t : tensor<?xi32>
      }
      return %n : index
    }"""
    assert jit(text).f(False, 3, np.zeros(2, np.int32)) == 3
