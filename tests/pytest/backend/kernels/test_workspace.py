"""Products and softmax where they may not allocate, and products of narrow types."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from backend.kernels.test_kernels import (
    NOT_PACKED,
    PRODUCTS,
    generic,
    in_order,
    random,
    random_op,
)
from backend.llvm.test_llvm_programs import force_kernels
from xdsl_bufferize import apply_passes, jit, parse_module
from xdsl_bufferize.backend.kernels import contraction
from xdsl_bufferize.backend.llvm import native

pytest.importorskip("llvmlite")

LIMITED = "bufferize{memory-limit=100000000}"
SOFTMAX = """func.func @f(%x: T, %y: T) {
  linalg.softmax dimension(AXIS) ins(%x : T) outs(%y : T)
  return
}"""


def bufferized(text, pipeline=LIMITED):
    """The IR as text, as it would go through a pipe."""
    apply_passes(module := parse_module(text), pipeline)
    return str(module)


def kernels(text):
    return bufferized(text, "decompose-softmax,outline-kernels")


def without_workspace(text):
    return f"module attributes {{bufferize.no_workspace}} {{ {text} }}"


@pytest.mark.parametrize("pipeline", [LIMITED, "bufferize{static-memory}"])
def test_the_mark_survives_printing(pipeline):
    maps, shapes = PRODUCTS["odd"]
    product = generic(maps, random(shapes))
    softmax = SOFTMAX.replace("T", "memref<99x9xf32>").replace("AXIS", "1")
    for text, allocation in ((product, "__xb_alloc"), (softmax, "memref.alloc(")):
        assert allocation in kernels(bufferized(text, "bufferize"))
        assert allocation not in kernels(bufferized(text, pipeline))


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_keep_their_bits(name, monkeypatch):
    bits = [512, 256, 128][list(PRODUCTS).index(name) % 3]
    monkeypatch.setattr(native, "vector_bits", lambda: bits)
    maps, shapes = PRODUCTS[name]
    text = without_workspace(generic(maps, arrays := random(shapes)))
    lowered = kernels(bufferized(text, "bufferize"))
    assert "vector.broadcast" in lowered
    assert "__xb_alloc" not in lowered
    assert_array_equal(jit(text, threads=3).f(*arrays), in_order(maps, arrays))


def test_one_row_is_transposed_in_registers():
    maps, shapes = NOT_PACKED["dots"]
    text = without_workspace(generic(maps, arrays := random(shapes)))
    assert "vector.shuffle" in kernels(bufferized(text, "bufferize"))
    assert_array_equal(jit(text).f(*arrays), in_order(maps, arrays))


@pytest.mark.parametrize("maps", ["i,k k,j i,j", "i,k j,k i,j"])
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_every_edge_of_a_tile(maps, kind):
    text = generic(maps, random([(1, 1)] * 3), dynamic=True, kind=kind)
    compiled = jit(without_workspace(text), threads=2).f
    for j in range(1, 70):
        sizes = {"i": 1 + j % 19, "j": j, "k": 30 + j % 7}
        arrays = random([[sizes[c] for c in m.split(",")] for m in maps.split()])
        wanted, got = in_order(maps, arrays), compiled(*arrays)
        assert_array_equal(arrays[2] if kind == "memref" else got, wanted)


@pytest.mark.parametrize("seed", range(10))
def test_random_maps(seed, monkeypatch):
    force_kernels(monkeypatch)
    monkeypatch.setattr(contraction, "_MIN_DIRECT_TERMS", 1)
    maps, arrays = random_op(np.random.default_rng(seed))
    text = without_workspace(generic(maps, arrays, dynamic=seed % 4 == 0))
    assert_array_equal(jit(text, threads=3).f(*arrays), in_order(maps, arrays), maps)


def test_a_small_product_in_a_loop_allocates_nothing():
    text = """func.func @f(%a: memref<4x64xf32>, %b: memref<64x512xf32>, %c: memref<4x512xf32>) {
      affine.for %i = 0 to 3 {
        linalg.matmul ins(%a, %b : memref<4x64xf32>, memref<64x512xf32>) outs(%c : memref<4x512xf32>)
      }
      return
    }"""
    assert "__xb_alloc" not in kernels(text)
    a, b, c = random([(4, 64), (64, 512), (4, 512)])
    wanted = c
    for _ in range(3):
        wanted = in_order("i,k k,j i,j", [a, b, wanted])
    jit(text).f(a, b, c)
    assert_array_equal(c, wanted)


NARROW = {
    "f16": (np.float16, "f32", np.float32, "arith.extf"),
    "bf16": (ml_dtypes.bfloat16, "f32", np.float32, "arith.extf"),
    "i8": (np.int8, "i32", np.int32, "arith.extsi"),
    "i16": (np.uint16, "f32", np.float32, "arith.uitofp"),
}


@pytest.mark.parametrize("may_pack", [True, False])
@pytest.mark.parametrize("narrow", NARROW)
def test_factors_are_converted_as_they_are_read(narrow, may_pack):
    dtype, wide, wide_dtype, convert = NARROW[narrow]
    zero_point, suffix = (3, "i") if wide == "i32" else (0, "f")
    a, c = f"tensor<11x37x{narrow}>", f"tensor<11x45x{wide}>"

    def function(name, b, b_map):
        return f"""func.func @{name}(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
          %zero = arith.constant {zero_point} : i32
          %r = linalg.generic {{iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
              affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> ({b_map})>, affine_map<(i, j, k) -> (i, j)>]}}
              ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
          ^bb0(%p: {narrow}, %q: {narrow}, %old: {wide}):
            %x = {convert} %p : {narrow} to {wide}
            %y = {convert} %q : {narrow} to {wide}
            {"%z = arith.subi %y, %zero : i32" if zero_point else ""}
            %term = arith.mul{suffix} {"%z" if zero_point else "%y"}, %x : {wide}
            %new = arith.add{suffix} %old, %term : {wide}
            linalg.yield %new : {wide}
          }} -> {c}
          return %r : {c}
        }}"""

    text = function("plain", f"tensor<37x45x{narrow}>", "k, j")
    text += function("turned", f"tensor<45x37x{narrow}>", "j, k")
    text = text if may_pack else without_workspace(text)
    assert "vector.broadcast" in kernels(bufferized(text, "bufferize"))
    x, w, old = random([(11, 37), (37, 45), (11, 45)], wide_dtype)
    x, w = (
        np.int32(v).astype(dtype) if narrow[0] == "i" else v.astype(dtype)
        for v in (x, w)
    )
    widened = [x.astype(wide_dtype), w.astype(wide_dtype) - zero_point, old]
    wanted, compiled = in_order("i,k k,j i,j", widened), jit(text)
    if narrow == "i16":
        x, w = x.view(np.int16), w.view(np.int16)
    assert_array_equal(compiled.plain(x, w, old), wanted)
    assert_array_equal(compiled.turned(x, w.T.copy(), old), wanted)


@pytest.mark.parametrize(
    ("type", "shape", "axis"),
    [("?x3x?", (41, 3, 70), 0), ("41x3x70", (41, 3, 70), 2), ("70", (70,), 0)],
)
def test_softmax_in_blocks_keeps_its_bits(type, shape, axis):
    text = SOFTMAX.replace("T", f"memref<{type}xf32>").replace("AXIS", str(axis))
    x, wanted, got = random([shape] * 3)
    jit(text).f(x, wanted)
    jit(without_workspace(text)).f(x, got)
    assert_array_equal(got, wanted)


def test_a_parallel_loop_that_allocates_keeps_to_one_thread_under_a_limit():
    text = """func.func @f(%out: memref<64xf32>) {
      scf.forall (%i) in (64) {
        %own = memref.alloc() : memref<90000xf32>
        %one = arith.constant 1.0 : f32
        linalg.fill ins(%one : f32) outs(%own : memref<90000xf32>)
        %x = memref.load %own[%i] : memref<90000xf32>
        memref.store %x, %out[%i] : memref<64xf32>
      }
      return
    }"""
    limited = bufferized(text, "bufferize{memory-limit=400000}")
    assert "scf.forall" in bufferized(limited, "outline-parallel-loops")
    free = bufferized(text, "bufferize")
    assert "scf.forall" not in bufferized(free, "outline-parallel-loops")
    jit(limited, threads=2).f(out := np.zeros(64, np.float32))
    assert_array_equal(out, 1)


@pytest.mark.parametrize(
    ("maps", "shapes"),
    [
        ("c,y+p,x+q f,c,p,q f,y,x", [(4, 9, 9), (10, 4, 3, 3), (10, 7, 7)]),
        ("c,2*y+p,2*x+q f,c,p,q f,y,x", [(4, 7, 27), (3, 4, 3, 3), (3, 3, 13)]),
        ("y+p,x+q,c f,p,q,c y,x,f", [(23, 7, 4), (16, 3, 3, 4), (21, 5, 16)]),
    ],
)
def test_a_tile_spans_several_short_rows(maps, shapes):
    text = without_workspace(generic(maps, arrays := random(shapes)))
    assert_array_equal(jit(text, threads=3).f(*arrays), in_order(maps, arrays))


def test_a_product_in_a_small_tile_has_one_kernel_and_no_threads():
    text = """func.func @f(%a: memref<10x64xf32>, %b: memref<64x32xf32>, %c: memref<10x32xf32>) {
      %zero = arith.constant 0 : index
      %four = arith.constant 4 : index
      %ten = arith.constant 10 : index
      scf.for %i = %zero to %ten step %four {
        %left = arith.subi %ten, %i : index
        %n = arith.minsi %left, %four : index
        %x = memref.subview %a[%i, 0] [%n, 64] [1, 1] : memref<10x64xf32> to memref<?x64xf32, strided<[64, 1], offset: ?>>
        %y = memref.subview %c[%i, 0] [%n, 32] [1, 1] : memref<10x32xf32> to memref<?x32xf32, strided<[32, 1], offset: ?>>
        linalg.matmul ins(%x, %b : memref<?x64xf32, strided<[64, 1], offset: ?>>, memref<64x32xf32>) outs(%y : memref<?x32xf32, strided<[32, 1], offset: ?>>)
      }
      return
    }"""
    lowered = kernels(text)
    assert lowered.count("func.func private @__kernel") == 1
    assert "{parallel}" not in lowered
    a, b, c = random([(10, 64), (64, 32), (10, 32)])
    wanted = in_order("i,k k,j i,j", [a, b, c])
    jit(text).f(a, b, c)
    assert_array_equal(c, wanted)


@pytest.mark.parametrize("narrow", ["f16", "bf16"])
def test_narrow_weights_get_no_widened_copy(narrow):
    text = f"""func.func @f(%x: tensor<9x70xf32>, %w: tensor<70x40x{narrow}>, %c: tensor<9x40xf32>) -> tensor<9x40xf32> {{
      %room = tensor.empty() : tensor<70x40xf32>
      %wide = linalg.map ins(%w : tensor<70x40x{narrow}>) outs(%room : tensor<70x40xf32>) (%q: {narrow}, %old: f32) {{
        %v = arith.extf %q : {narrow} to f32
        linalg.yield %v : f32
      }}
      %r = linalg.matmul ins(%x, %wide : tensor<9x70xf32>, tensor<70x40xf32>) outs(%c : tensor<9x40xf32>) -> tensor<9x40xf32>
      return %r : tensor<9x40xf32>
    }}"""
    fused = bufferized(text, "bufferize{fuse}")
    assert "70x40xf32" not in fused
    assert "vector.broadcast" in kernels(fused)
    x, w, c = random([(9, 70), (70, 40), (9, 40)])
    w = w.astype(NARROW[narrow][0])
    wanted = in_order("i,k k,j i,j", [x, w.astype(np.float32), c])
    assert_array_equal(jit(text).f(x, w, c), wanted)


def test_one_row_scales_its_weights_as_it_reads_them():
    text = """func.func @f(%x: tensor<70xf32>, %w: tensor<40x70xi8>, %scales: tensor<40xf32>, %c: tensor<40xf32>) -> tensor<40xf32> {
      %room = tensor.empty() : tensor<40x70xf32>
      %wide = linalg.map ins(%w : tensor<40x70xi8>) outs(%room : tensor<40x70xf32>) (%q: i8, %old: f32) {
        %v = arith.sitofp %q : i8 to f32
        linalg.yield %v : f32
      }
      %each = linalg.broadcast ins(%scales : tensor<40xf32>) outs(%room : tensor<40x70xf32>) dimensions = [1]
      %scaled = linalg.mul ins(%wide, %each : tensor<40x70xf32>, tensor<40x70xf32>) outs(%room : tensor<40x70xf32>) -> tensor<40x70xf32>
      %r = linalg.matvec ins(%scaled, %x : tensor<40x70xf32>, tensor<70xf32>) outs(%c : tensor<40xf32>) -> tensor<40xf32>
      return %r : tensor<40xf32>
    }"""
    assert "x70xf32" not in bufferized(text, "bufferize{fuse}")
    x, w, scales, c = random([(70,), (40, 70), (40,), (40,)])
    w = w.astype(np.int8)
    wanted = in_order("j,k k j", [w.astype(np.float32) * scales[:, None], x, c])
    assert_array_equal(jit(text).f(x, w, scales, c), wanted)
