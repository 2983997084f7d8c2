"""The fast kernels of the LLVM target, against NumPy and against plain loops."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from backend.llvm.test_llvm_programs import force_kernels
from xdsl_bufferize import apply_passes, jit, parse_module
from xdsl_bufferize.backend.llvm import native

pytest.importorskip("llvmlite")

TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "float16": "f16"}
MULTIPLY_ADD = "%p = arith.mulf %a, %b : T\n%r = arith.addf %c, %p : T"


def generic(maps, arrays, body=MULTIPLY_ADD, dynamic=False, kind="tensor"):
    """`maps` is as in einsum, with commas between subscripts: `i,k k,j i,j`."""
    maps = [each.strip("-") for each in maps.split()]
    loops = list(dict.fromkeys(c for c in maps[-1] + "".join(maps) if c.isalpha()))
    listed, element = ", ".join(loops), TYPES[arrays[0].dtype.name]
    layout = ", strided<[{}], offset: ?>" * (kind == "memref")
    types = [
        f"{kind}<"
        + "x".join([*("?" if dynamic else str(n) for n in a.shape), element])
        + layout.format(", ".join("?" * a.ndim))
        + ">"
        for a in arrays
    ]
    names = [*"ab"[: len(arrays) - 1], "c"]
    result = f"-> {types[-1]}" * (kind == "tensor")
    iterators = [f'"{"parallel" if c in maps[-1] else "reduction"}"' for c in loops]
    return f"""
    func.func @f({", ".join(f"%t{n}: {t}" for n, t in zip(names, types, strict=True))}) {result} {{
      {result and "%all ="} linalg.generic {{iterator_types = [{", ".join(iterators)}], indexing_maps = [
        {", ".join(f"affine_map<({listed}) -> ({each})>" for each in maps)}]}}
        ins({", ".join(f"%t{n}" for n in names[:-1])} : {", ".join(types[:-1])}) outs(%tc : {types[-1]}) {{
      ^bb0({", ".join(f"%{n}: {element}" for n in names)}):
        {body.replace("T", element)}
        linalg.yield %r : {element}
      }} {result}
      return {result and f"%all : {types[-1]}"}
    }}"""


def in_order(maps, arrays, combine=lambda a, b, c: c + a * b):
    """The op's value, rounded as its own loops would."""
    maps, sizes = [each.strip("-") for each in maps.split()], {}
    for subscripts, array in zip(maps, arrays, strict=True):
        sizes.update(zip(subscripts.split(","), array.shape, strict=False))
    free = [c for c in maps[-1] if c.isalpha()]
    reduced = [c for c in dict.fromkeys("".join(maps)) if c.isalpha() and c not in free]
    grid = dict(zip(free, np.indices(arrays[-1].shape, sparse=True), strict=True))
    total = arrays[-1]
    for point in itertools.product(*(range(sizes[c]) for c in reduced)):
        at = grid | dict(zip(reduced, point, strict=True))
        inputs = [
            a[eval(f"({m})", at)] for m, a in zip(maps, arrays[:-1], strict=False)
        ]
        total = np.broadcast_to(combine(*inputs, total), total.shape)
    return total


def random(shapes, dtype=np.float32):
    numbers = np.random.default_rng(0)
    return [
        np.asarray(numbers.standard_normal(shape) * 4).astype(dtype) for shape in shapes
    ]


PRODUCTS = {
    "odd": ("i,k k,j i,j", [(37, 29), (29, 43), (37, 43)]),
    "many blocks": ("i,k k,j i,j", [(391, 530), (530, 270), (391, 270)]),
    "wide": ("i,k k,j i,j", [(7, 5), (5, 2100), (7, 2100)]),
    "linear layer": ("i,k j,k i,j", [(20, 70), (300, 70), (20, 300)]),
    "all transposed": ("k,i j,k j,i", [(33, 31), (35, 33), (35, 31)]),
    "batch": ("b,i,k b,k,j b,i,j", [(5, 19, 64), (5, 64, 50), (5, 19, 50)]),
    "shared weights": ("b,i,k j,k i,b,j", [(9, 3, 40), (21, 40), (3, 9, 21)]),
    "nchw": ("n,c,2*y+p,x+2*q f,c,p,q n,f,y,x", [(2, 5, 21, 23), (13, 5, 3, 3), (2, 13, 10, 19)]),
    "nhwc": ("n,y+p,3*x+q,c p,q,c,f n,y,x,f", [(1, 12, 20, 6), (2, 3, 6, 24), (1, 11, 6, 24)]),
    "groups": ("g,c,x+p g,f,c,p g,f,x", [(3, 8, 70), (3, 9, 8, 5), (3, 9, 66)]),
    "flipped": ("c,x-p+4 f,c,p f,x", [(8, 70), (9, 8, 5), (9, 66)]),
}  # fmt: skip
NOT_PACKED = {
    "one row": ("i,k k,j i,j", [(1, 70), (70, 3000), (1, 3000)]),
    "dots": ("i,k k i", [(203, 70), (70,), (203,)]),
    "dot": ("k k -", [(5000,), (5000,), ()]),
    "depthwise": ("c,2*y+p,x+q c,p,q c,y,x", [(6, 21, 42), (6, 3, 3), (6, 10, 40)]),
    "large window": ("y+p,x+q p,q y,x", [(30, 40), (11, 11), (20, 30)]),
    "outer": ("i j i,j", [(70,), (90,), (70, 90)]),
}


def is_packed(text):
    module = parse_module(text)
    apply_passes(module, "bufferize,outline-kernels")
    return any(op.name == "vector.broadcast" for op in module.walk())


@pytest.mark.parametrize("name", [*PRODUCTS, *NOT_PACKED])
def test_products_round_as_plain_loops_do(name):
    maps, shapes = (PRODUCTS | NOT_PACKED)[name]
    text = generic(maps, arrays := random(shapes))
    assert is_packed(text) == (name in PRODUCTS)
    assert_array_equal(jit(text, threads=3).f(*arrays), in_order(maps, arrays))


@pytest.mark.parametrize(
    ("name", "dtype", "bits"),
    [
        ("many blocks", np.float64, 256),
        ("nchw", np.float32, 512),
        ("linear layer", np.float64, 128),
        ("dots", np.float32, 256),
        ("odd", np.float16, 256),
    ],
)
def test_fastmath_on_other_types_and_vectors(name, dtype, bits, monkeypatch):
    monkeypatch.setattr(native, "vector_bits", lambda: bits)
    maps, shapes = (PRODUCTS | NOT_PACKED)[name]
    text = generic(maps, arrays := random(shapes, dtype))
    got = jit(text, fastmath=True, threads=1).f(*arrays)
    wanted = in_order(maps, [array.astype(np.float64) for array in arrays])
    assert_allclose(got, wanted, atol=8 * np.finfo(dtype).eps * abs(wanted).max())
    assert_array_equal(jit(text, fastmath=True, threads=4).f(*arrays), got)


def test_any_sizes_and_strides_at_run_time():
    maps, shapes = PRODUCTS["batch"]
    compiled = jit(generic(maps, random(shapes), dynamic=True, kind="memref")).f

    @settings(max_examples=60)
    @given(
        st.tuples(st.integers(0, 3), *[st.sampled_from([0, 1, 2, 7, 16, 49, 130])] * 3),
        st.tuples(*[st.sampled_from([1, 2, -1])] * 3),
    )
    def check(sizes, steps):
        b, i, j, k = sizes
        roomy = random([(b, i, 2 * k), (b, k, 2 * j), (b, i, 2 * j)])
        arrays = [
            a[..., ::s][..., :n]
            for a, s, n in zip(roomy, steps, (k, j, j), strict=True)
        ]
        wanted = roomy[2].copy()
        wanted[..., :: steps[2]][..., :j] = in_order(maps, arrays)
        compiled(*arrays)
        assert_array_equal(roomy[2], wanted)

    check()


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("maps", "shapes"),
    [
        ("i,j i,j", [(3, 5001), (3, 5001)]),
        ("j,i i,j", [(70, 45), (45, 70)]),
        ("k,i,j i,j,k", [(35, 3, 40), (3, 40, 35)]),
        ("i,0 i,j,k", [(90, 1), (90, 7, 9)]),
        ("i,k i", [(7, 301), (7,)]),
        ("k,i i", [(9, 4100), (4100,)]),
        ("k,i,l i", [(5, 6, 70), (6,)]),
        ("i,k -", [(30, 31), ()]),
    ],
)
def test_loops_keep_the_order_of_each_output(maps, shapes, dynamic):
    arrays = random(shapes)
    text = generic(maps, arrays, "%r = arith.subf %a, %c : T", dynamic)
    wanted = in_order(maps, arrays, lambda a, c: a - c)
    assert_array_equal(jit(text).f(*arrays), wanted)


def random_op(numbers):
    """Some loops, each in any of the operands, in any order; two may share a subscript."""
    sizes = {
        c: int(numbers.choice([1, 2, 3, 8, 9, 17]))
        for c in "ijklm"[: numbers.integers(2, 6)]
    }
    own = [
        [c for c in numbers.permutation(list(sizes)) if numbers.random() < 0.6]
        for _ in "abc"
    ]
    own[numbers.integers(2)] += [c for c in sizes if not any(c in each for each in own)]
    shapes = [[sizes[c] for c in each] for each in own]
    shared = [c for c in own[0] if c in own[1] + own[2]][:2]
    if len(shared) == 2 and numbers.random() < 0.5:
        (first, second), step = shared, int(numbers.integers(1, 3))
        rest = [c for c in own[0] if c not in shared]
        own[0] = [*rest, f"{step}*{first}+{second}"]
        shapes[0] = [
            *(sizes[c] for c in rest),
            step * (sizes[first] - 1) + sizes[second],
        ]
    return " ".join(",".join(each) or "-" for each in own), random(shapes)


@pytest.mark.parametrize("seed", range(16))
def test_random_maps(seed, monkeypatch):
    force_kernels(monkeypatch)
    maps, arrays = random_op(np.random.default_rng(seed))
    text = generic(maps, arrays, dynamic=seed % 4 == 0)
    assert_array_equal(jit(text, threads=3).f(*arrays), in_order(maps, arrays), maps)


def test_bodies_see_their_indices():
    arrays = random([(50, 70), (70, 50)], np.int32)
    body = """%i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %d = arith.subi %i, %j : index
    %e = arith.index_cast %d : index to T
    %r = arith.muli %a, %e : T"""
    i, j = np.indices((70, 50))
    assert_array_equal(
        jit(generic("j,i i,j", arrays, body)).f(*arrays), arrays[0].T * (i - j)
    )


@pytest.mark.parametrize("axis", [0, 2])
def test_softmax(axis):
    text = f"""func.func @f(%x: T) -> T {{
      %y = linalg.softmax dimension({axis}) ins(%x : T) outs(%x : T) -> T
      return %y : T
    }}""".replace("T", "tensor<?x3x70xf32>")
    (x,) = random([(41, 3, 70)])
    x[1, 1, 1] = -np.inf
    powers = np.exp(x - x.max(axis, keepdims=True))
    assert_allclose(jit(text).f(x), powers / powers.sum(axis, keepdims=True), 2e-6)


LAYER = """
  %xN = linalg.map ins(%tN : tensor<SIZExf32>) outs(%tN : tensor<SIZExf32>) (%a: f32, %b: f32) {
    %k = arith.constant FACTOR : f32
    %fine = arith.cmpf ord, %a, %a : f32
    cf.assert %fine, "no number"
    %r = arith.mulf %a, %k : f32
    linalg.yield %r : f32
  }"""


def test_layers_share_a_kernel_but_not_their_places_or_constants():
    layers = [(100, "0.0"), (200, "0.0"), (100, "-0.0")]
    types = [f"tensor<{size}xf32>" for size, _ in layers]
    body = "".join(
        LAYER.replace("N", str(n)).replace("SIZE", str(size)).replace("FACTOR", factor)
        for n, (size, factor) in enumerate(layers)
    )
    text = f"""func.func @f({", ".join(f"%t{n}: {t}" for n, t in enumerate(types))}) -> ({", ".join(types)}) {{{body}
      return %x0, %x1, %x2 : {", ".join(types)} }}"""
    apply_passes(module := parse_module(text), "bufferize,outline-kernels")
    assert str(module).count("func.func private @__kernel") == 2
    compiled, arrays = jit(text).f, [np.ones(size, np.float32) for size, _ in layers]
    assert [np.signbit(each).all() for each in compiled(*arrays)] == [
        False,
        False,
        True,
    ]
    arrays[1][150] = np.nan
    with pytest.raises(AssertionError, match="<input>:12:5: error: no number"):
        compiled(*arrays)


def test_only_fastmath_reorders_a_sum():
    arrays = [np.float32([2**24, *[1] * 4095]), np.zeros((), np.float32)]
    text = generic("k -", arrays, "%r = arith.addf %a, %c : T")
    assert jit(text).f(*arrays) == 2**24
    fast = jit(text, fastmath=True).f
    assert fast(*arrays) > 2**24 + 2000
    arrays[0][7] = np.inf
    assert fast(*arrays) == np.inf
    arrays[0][4000] = np.nan
    assert np.isnan(fast(*arrays))


FUNCTIONS = {
    "exp": (np.exp, 1.5),
    "log": (np.log, 1.5),
    "tanh": (np.tanh, 3),
    "erf": (np.vectorize(math.erf, otypes=[np.longdouble]), 2),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_inline_math_stays_within_its_bound(name, dtype):
    (exact, ulps), info = FUNCTIONS[name], np.finfo(dtype)
    numbers = np.random.default_rng(0)
    edges = [0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    edges += [
        np.log(each) * (1 + n * info.eps) for each in edges[4:] for n in range(-3, 4)
    ]
    x = np.concatenate(
        [
            np.frombuffer(numbers.bytes(80000), dtype),
            *(numbers.uniform(0, end, 20000).astype(dtype) for end in (2, 7, 750)),
            dtype(edges),
        ]
    )
    x = np.concatenate([x, -x])
    got = jit(generic("i i", [x, x], f"%r = math.{name} %a : T")).f(x, x)
    with np.errstate(all="ignore"):
        wanted = exact(x.astype(np.longdouble))
        rounded = wanted.astype(dtype)
        error = abs(got - wanted) / np.spacing(abs(rounded))
    special = ~np.isfinite(rounded)
    assert_array_equal(got[special], rounded[special])
    assert error[~special].max() <= ulps
    assert_array_equal(np.signbit(got[~special]), np.signbit(rounded[~special]))
