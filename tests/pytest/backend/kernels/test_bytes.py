"""Products of 8-bit integers, with and without the target's dot products."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from backend.kernels.test_kernels import in_order
from backend.kernels.test_workspace import bufferized
from xdsl_bufferize import jit
from xdsl_bufferize.backend.llvm import native

pytest.importorskip("llvmlite")


@pytest.fixture(params=["this machine", "portable"])
def target(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(native, "has_vnni", lambda: False)
        monkeypatch.setattr(native, "vector_bits", lambda: 256)


def product(maps, shapes, signs, zero_points, wide="i32"):
    """A zero point of None is the function's argument `%given`."""
    maps = maps.split()
    loops = list(dict.fromkeys(c for c in maps[-1] + "".join(maps) if c.isalpha()))
    a, b, c = (
        f"tensor<{'x'.join(map(str, shape))}x{element}>"
        for shape, element in zip(shapes, ("i8", "i8", wide), strict=True)
    )
    kinds = [f'"{"parallel" if loop in maps[-1] else "reduction"}"' for loop in loops]
    za, zb = ("%given" if z is None else f"%z{n}" for n, z in enumerate(zero_points))
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}, %given: {wide}) -> {c} {{
      %z0 = arith.constant {zero_points[0] or 0} : {wide}
      %z1 = arith.constant {zero_points[1] or 0} : {wide}
      %r = linalg.generic {{iterator_types = [{", ".join(kinds)}], indexing_maps = [
        {", ".join(f"affine_map<({', '.join(loops)}) -> ({m})>" for m in maps)}]}}
        ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
      ^bb0(%p: i8, %q: i8, %old: {wide}):
        %wp = arith.ext{signs[0]}i %p : i8 to {wide}
        %wq = arith.ext{signs[1]}i %q : i8 to {wide}
        %x = arith.subi %wp, {za} : {wide}
        %y = arith.subi %wq, {zb} : {wide}
        %term = arith.muli %x, %y : {wide}
        %new = arith.addi %old, %term : {wide}
        linalg.yield %new : {wide}
      }} -> {c}
      return %r : {c}
    }}"""


def check(compiled, maps, shapes, signs, zero_points, wide=np.int32, given=123456789):
    numbers = np.random.default_rng(0)
    a, b, c = (numbers.integers(-128, 128, shape, np.int8) for shape in shapes)
    factors = [
        (x if sign == "s" else x.view(np.uint8)).astype(wide)
        - wide(given if zero is None else zero)
        for x, sign, zero in zip((a, b), signs, zero_points, strict=True)
    ]
    wanted = in_order(maps, [*factors, c.astype(wide)])
    assert_array_equal(compiled(a, b, c.astype(wide), given), wanted)


CASES = {
    "linear": ("i,k j,k i,j", [(13, 1100), (40, 1100), (13, 40)], "ss", (-128, 0)),
    "matmul": ("i,k k,j i,j", [(101, 39), (39, 21), (101, 21)], "uu", (3, 200)),
    "one row": ("k j,k j", [(64,), (10, 64), (10,)], "su", (5, -7)),
    "transposed": ("i,k j,k j,i", [(20, 9), (5, 9), (5, 20)], "us", (None, 1)),
    "nhwc": ("2*y+p,x+q,c f,p,q,c y,x,f", [(7, 7, 3), (8, 3, 3, 3), (3, 5, 8)], "ss", (83, None)),
    "short rows": ("c,2*y,x f,c f,y,x", [(12, 9, 7), (6, 12), (6, 5, 7)], "ss", (1, 0)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_layouts_signs_and_zero_points(name, target):
    text = product(*CASES[name])
    assert "vpdpbusd" in bufferized(text, "bufferize,outline-kernels{vnni}")
    check(jit(text, threads=3).f, *CASES[name])


@pytest.mark.parametrize("maps", ["i,k j,k i,j", "i,k k,j i,j"])
def test_every_edge_of_a_tile(maps, target):
    compiled = jit(product(maps, [("?", "?")] * 3, "su", (9, 4))).f
    for n in range(1, 40):
        sizes = {"i": 1 + n % 11, "j": 12 + n, "k": n if n < 37 else 988 + n}
        shapes = [[sizes[c] for c in each.split(",")] for each in maps.split()]
        check(compiled, maps, shapes, "su", (9, 4))


def test_a_sum_of_64_bits_does_not_wrap_at_32():
    shapes = [(2, 70000), (4, 70000), (2, 4)]
    text = product("i,k j,k i,j", shapes, "uu", (0, 0), "i64")
    assert "vpdpbusd" in bufferized(text, "bufferize,outline-kernels{vnni}")
    a, b = (np.full(shape, -1, np.int8) for shape in shapes[:2])
    got = jit(text).f(a, b, np.zeros(shapes[2], np.int64), 0)
    assert_array_equal(got, 70000 * 255 * 255)


def test_a_large_zero_point_of_a_sum_of_64_bits():
    case = "i,k j,k i,j", [(9, 40), (16, 40), (9, 16)], "ss", (None, 2)
    check(jit(product(*case, "i64")).f, *case, np.int64, 1 << 40)


def widened(name, shape, extend):
    """Subtracts a zero point from `%name` as ONNX's `MatMulInteger` does."""
    same, one = "affine_map<(i, j) -> (i, j)>", "affine_map<(i, j) -> ()>"
    wide, loops = f"tensor<{shape}xi32>", 'iterator_types = ["parallel", "parallel"]'
    return f"""%e{name} = tensor.empty() : {wide}
      %w{name} = linalg.generic {{indexing_maps = [{same}, {same}], {loops}}}
          ins(%{name} : tensor<{shape}xi8>) outs(%e{name} : {wide}) {{
      ^bb0(%in: i8, %out: i32):
        %v = arith.{extend} %in : i8 to i32
        linalg.yield %v : i32
      }} -> {wide}
      %c{name} = linalg.generic {{indexing_maps = [{same}, {one}, {same}], {loops}}}
          ins(%w{name}, %z{name} : {wide}, tensor<i8>) outs(%e{name} : {wide}) {{
      ^bb0(%in: i32, %zero: i8, %out: i32):
        %z = arith.{extend} %zero : i8 to i32
        %v = arith.subi %in, %z : i32
        linalg.yield %v : i32
      }} -> {wide}"""


def test_widened_integers_are_multiplied_as_bytes():
    text = f"""func.func @f(%x: tensor<20x50xi8>, %y: tensor<50x33xi8>, %zx: tensor<i8>,
        %sums: tensor<20x33xi64>) -> tensor<20x33xi64> {{
      %zy = arith.constant dense<-3> : tensor<i8>
      {widened("x", "20x50", "extui")}
      {widened("y", "50x33", "extsi")}
      %r = linalg.matmul ins(%cx, %cy : tensor<20x50xi32>, tensor<50x33xi32>)
        outs(%sums : tensor<20x33xi64>) -> tensor<20x33xi64>
      return %r : tensor<20x33xi64>
    }}"""
    lowered = bufferized(text, "bufferize{fuse},outline-kernels{vnni}")
    assert "vpdpbusd" in lowered
    assert "memref<50x33xi32>" not in lowered
    numbers = np.random.default_rng(0)
    x, y = (numbers.integers(-128, 128, s, np.int8) for s in ((20, 50), (50, 33)))
    got = jit(text).f(x, y, np.array(-56, np.int8), np.zeros((20, 33), np.int64))
    assert_array_equal(got, (np.int64(x.view(np.uint8)) - 200) @ (np.int64(y) + 3))
