"""`xdsl_bufferize.jit`: values in and out, ownership, and failures."""

import gc
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import xdsl_bufferize
from xdsl_bufferize import parse_module
from xdsl_bufferize.utils.diagnostics import BufferizationError

pytest.importorskip("llvmlite")

PROGRAM = """
func.func @steps(%a: tensor<?xf32>, %b: tensor<?xf32>, %n: index) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> (tensor<?xf32>, tensor<?xf32>) {
    %z = linalg.add ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
    scf.yield %y, %z : tensor<?xf32>, tensor<?xf32>
  }
  return %r#0, %r#1 : tensor<?xf32>, tensor<?xf32>
}
func.func @twice(%a: tensor<2x?xi32>) -> (tensor<2x?xi32>, tensor<2x?xi32>) {
  return %a, %a : tensor<2x?xi32>, tensor<2x?xi32>
}
func.func @pick(%a: tensor<?xf32>, %i: index) -> f32 {
  %x = tensor.extract %a[%i] : tensor<?xf32>
  return %x : f32
}
func.func @cut(%a: tensor<?xf32>, %at: index, %n: index, %by: index) -> tensor<?xf32> {
  %r = tensor.extract_slice %a[%at] [%n] [%by] : tensor<?xf32> to tensor<?xf32>
  return %r : tensor<?xf32>
}
func.func @four(%a: tensor<?xf32>) -> tensor<4xf32> {
  %r = tensor.cast %a : tensor<?xf32> to tensor<4xf32>
  return %r : tensor<4xf32>
}
func.func @ones(%n: index, %m: index) -> tensor<?x?xi8> {
  %one = arith.constant 1 : i8
  %e = tensor.empty(%n, %m) : tensor<?x?xi8>
  %r = linalg.fill ins(%one : i8) outs(%e : tensor<?x?xi8>) -> tensor<?x?xi8>
  return %r : tensor<?x?xi8>
}
func.func @divide(%a: i32, %b: i32) -> i32 {
  %r = arith.divsi %a, %b : i32
  return %r : i32
}
func.func @nest(%n: i64) -> f64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %sane = arith.cmpi sge, %n, %zero : i64
  cf.assert %sane, "n is negative"
  %end = arith.cmpi eq, %n, %zero : i64
  %r = scf.if %end -> f64 {
    %two = arith.constant 2.0 : f64
    scf.yield %two : f64
  } else {
    %less = arith.subi %n, %one : i64
    %inner = func.call @nest(%less) : (i64) -> f64
    %root = math.sqrt %inner : f64
    scf.yield %root : f64
  }
  return %r : f64
}
func.func @kinds(%f: tensor<?xi1>, %h: tensor<?xf16>, %i: tensor<index>, %u: tensor<?xui8>, %flag: i1, %d: f64) -> (tensor<?xi1>, tensor<?xf16>, tensor<index>, tensor<?xui8>, i1, f16) {
  %half = arith.truncf %d : f64 to f16
  return %f, %h, %i, %u, %flag, %half : tensor<?xi1>, tensor<?xf16>, tensor<index>, tensor<?xui8>, i1, f16
}
func.func @free(%m: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%m : memref<?xf32>)
  return
}
func.func @drop(%m: memref<?xf32>) {
  memref.dealloc %m : memref<?xf32>
  return
}
func.func @lanes(%v: vector<2xf32>) {
  return
}
func.func private @cbrtf(f32) -> f32
func.func @root(%x: f32) -> f32 {
  %r = func.call @cbrtf(%x) : (f32) -> f32
  vector.print %r : f32
  return %r : f32
}
"""


@pytest.fixture(scope="module")
def plain():
    return xdsl_bufferize.jit(PROGRAM)


@pytest.fixture(scope="module")
def donating():
    return xdsl_bufferize.jit(PROGRAM, donate_argnums={"steps": (0, 1), "free": 0})


def floats(count):
    return np.arange(1, count + 1, dtype=np.float32)


def stepped(a, b, count):
    a, b = a.copy(), b.copy()
    for _ in range(count):
        a, b = b, a + b
    return a, b


def read_only(array):
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(bytearray(b"." + array.tobytes()), array.dtype, offset=1)


PAIRS = {
    "plain": lambda: (floats(40), floats(40) * 2),
    "strided": lambda: (floats(80)[::2], floats(40)[::-1]),
    "read-only": lambda: (read_only(floats(40)), np.broadcast_to(np.float32(3), 40)),
    "misaligned": lambda: (misaligned(floats(40)), floats(40).astype(">f4")),
    "same": lambda: (floats(40),) * 2,
    "overlapping": lambda: ((whole := floats(41))[1:], whole[:-1]),
    "empty": lambda: (floats(0), floats(0)),
}


@pytest.mark.parametrize("count", [0, 1, 4])
@pytest.mark.parametrize("pair", PAIRS)
def test_inputs_stay_unless_donated(plain, donating, pair, count):
    a, b = PAIRS[pair]()
    wanted = stepped(a, b, count)
    results = plain.steps(a, b, count)
    assert_array_equal(results, wanted)
    assert_array_equal((a, b), PAIRS[pair]())
    assert not any(np.shares_memory(r, given) for r in results for given in (a, b))
    assert_array_equal(donating.steps(a, b, count), wanted)
    if pair == "read-only":
        assert_array_equal(a, floats(40))


def test_donated_array_is_worked_on(donating):
    a, b = PAIRS["plain"]()
    donating.steps(a, b, 3)
    assert not np.array_equal((a, b), PAIRS["plain"]())


def test_writes_reach_a_memref_argument(plain):
    whole = floats(4)
    assert plain.free(whole[::2]) is None
    assert_array_equal(whole, [0, 2, 0, 4])
    plain.free(whole)
    assert_array_equal(whole, [0, 0, 0, 0])
    with pytest.raises(ValueError, match="is written, but its array is read-only"):
        plain.free(read_only(floats(4)))


def test_memrefs_may_be_one_array_and_a_tensor_keeps_its_value():
    module = xdsl_bufferize.jit("""
    func.func @f(%a: memref<?xf32>, %b: memref<?xf32>, %t: tensor<?xf32>) -> (f32, f32) {
      %c0 = arith.constant 0 : index
      %seven = arith.constant 7.0 : f32
      memref.store %seven, %a[%c0] : memref<?xf32>
      %x = memref.load %b[%c0] : memref<?xf32>
      %y = tensor.extract %t[%c0] : tensor<?xf32>
      return %x, %y : f32, f32
    }""")
    for array in (floats(4), floats(8)[::2]):
        assert module.f(array, array, array) == (7, 1)
        assert array[0] == 7


@pytest.mark.parametrize(
    ("type_", "array"),
    [
        ("2xbf16", np.array([1.5, -2], ml_dtypes.bfloat16)),
        ("2xf8E4M3FN", np.array([1.5, -2], ml_dtypes.float8_e4m3fn)),
        ("2xcomplex<f32>", np.complex64([1 + 2j, -3j])),
        ("complex<f64>", np.array(1 + 2j)),
        ("*xf32", floats(6).reshape(2, 1, 3)),
        ("*xf32", np.array(2, np.float32)),
    ],
)
def test_more_types_go_in_and_out(type_, array):
    text = "func.func @f(%t: T) -> T { return %t : T }".replace("T", f"tensor<{type_}>")
    assert_array_equal(xdsl_bufferize.jit(text).f(array), array, strict=True)


def test_a_signless_argument_takes_an_unsigned_array(plain):
    given = np.full((2, 1), 2**32 - 1, np.uint32)
    assert_array_equal(plain.twice(given)[0], [[-1], [-1]])


BY_HAND = """
memref.global "private" constant @fixed : memref<2xf32> = dense<1.0>
func.func @clear(%m: memref<2xf32>) attributes {no_inline} {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%m : memref<2xf32>)
  return
}
func.func @spoil(%by_call: i1, %x: f32, %i: index) {
  %m = memref.get_global @fixed : memref<2xf32>
  scf.if %by_call {
    func.call @clear(%m) : (memref<2xf32>) -> ()
  } else {
    %view = memref.cast %m : memref<2xf32> to memref<?xf32>
    memref.store %x, %view[%i] : memref<?xf32>
  }
  return
}
func.func @flat(%m: memref<?x?xf32, strided<[?, ?]>>, %i: index) -> f32 {
  %row = memref.collapse_shape %m [[0, 1]] : memref<?x?xf32, strided<[?, ?]>> into memref<?xf32, strided<[?]>>
  %x = memref.load %row[%i] : memref<?xf32, strided<[?]>>
  return %x : f32
}
"""


def test_mistakes_in_memref_code_do_not_end_python():
    module, table = xdsl_bufferize.jit(BY_HAND), floats(12).reshape(3, 4)
    with pytest.raises(
        AssertionError, match="14:5: error: a constant global is written"
    ):
        module.spoil(False, 2.0, 0)
    assert module.spoil(True, 2.0, 0) is None
    assert (module.flat(table[:, ::2], 2), module.flat(table[:, :1], 2)) == (5, 9)
    with pytest.raises(ValueError, match="not contiguous"):
        module.flat(table[:, :3], 3)


WEIGHTS = """func.func @f(%i: index) -> f32 {
  %c = arith.constant dense_resource<w> : tensor<1048576xf32>
  %x = tensor.extract %c[%i] : tensor<1048576xf32>
  return %x : f32
}
{-# dialect_resources: { builtin: { w: "0x04000000DATA" } } #-}"""


def test_a_dropped_module_gives_its_weights_back():
    tracemalloc.start()
    try:
        for n in range(4):
            module = xdsl_bufferize.jit(WEIGHTS.replace("DATA", f"0000{n}040" * 2**20))
            assert module.f(5) == 2 + n / 4
        del module
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 3 << 20
    finally:
        tracemalloc.stop()


FAR_APART = """
import mmap, xdsl_bufferize
xdsl_bufferize.jit("func.func @f() { return }")
room = lambda size: mmap.mmap(-1, size, prot=mmap.PROT_READ, flags=mmap.MAP_PRIVATE)
small = [room(1 << 16) for _ in range(4000)]
wall = room(3 << 30)
del small[::2]
print(xdsl_bufferize.jit('''func.func @f(%i: index) -> f32 {
  %w = arith.constant dense<1.5> : tensor<4194304xf32>
  %v = tensor.extract %w[%i] : tensor<4194304xf32>
  return %v : f32
}''').f(3))
"""


def test_code_and_data_may_lie_far_apart():
    printed = subprocess.check_output([sys.executable, "-c", FAR_APART], text=True)
    assert printed == "1.5\n"


def test_results_outlive_the_module_and_the_source_is_kept():
    source = parse_module("func.func @twice" + PROGRAM.split("func.func")[2][7:])
    before = str(source)
    given = np.arange(6, dtype=np.int32).reshape(3, 2).T
    first, second = xdsl_bufferize.jit(source).twice(given)
    gc.collect()
    first += 1
    assert_array_equal(first, given + 1)
    assert_array_equal(second, given)
    assert str(source) == before


def test_dtypes(plain):
    arrays = [np.array([True, False]), np.float16([1.5]), np.array(-4), np.uint8([200])]
    results = plain.kinds(*arrays, True, 0.1)
    for got, wanted in zip(results, [*arrays, np.True_, np.float16(0.1)], strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_large_constant():
    table = np.random.default_rng(0).random(5000, np.float32)
    text = f"""func.func @table() -> tensor<5000xf32> {{
      %t = arith.constant dense<"0x{table.tobytes().hex()}"> : tensor<5000xf32>
      return %t : tensor<5000xf32>
    }}"""
    assert_array_equal(xdsl_bufferize.jit(text).table(), table)


def test_library_call_and_print(plain, capsys):
    assert plain["root"](8) == 2
    assert capsys.readouterr().out == "2\n"


FAILURES = [
    ("steps", (floats(3), np.ones(3), 1), TypeError, r"argument 1 \(%b\) of @steps must have dtype float32, not float64"),
    ("steps", (floats(4).reshape(2, 2), floats(3), 1), ValueError, "argument 0 .* rank 1, not 2"),
    ("steps", (None, floats(3), 1), TypeError, "argument 0 .* must be an array"),
    ("steps", (floats(3), floats(3), 1.5), TypeError, r"argument 2 \(%n\)"),
    ("steps", (floats(3),), TypeError, "takes 3 arguments, not 1"),
    ("steps", (floats(3), floats(4), 1), ValueError, r"linalg.add.*argument 1 \(%b\) of shape \(4,\)"),
    ("twice", (np.ones((3, 1), np.int32),), ValueError, r"argument 0 .* shape \(2, \?\), not \(3, 1\)"),
    ("four", (floats(3),), ValueError, r"disagree.*argument 0 \(%a\)"),
    ("pick", (floats(3), 3), IndexError, r"<input>:\d+:\d+: error: an index is out of bounds"),
    ("pick", (floats(3), -1), IndexError, "out of bounds"),
    ("cut", (floats(3), 2, 2, 1), IndexError, "out of bounds"),
    ("cut", (floats(3), 0, -1, 1), IndexError, "out of bounds"),
    ("cut", (floats(3), 0, 3, -(2**63)), IndexError, "out of bounds"),
    ("ones", (-1, 1), ValueError, "negative"),
    ("ones", (2**32, 2**32), MemoryError, "too large"),
    ("ones", (2**29, 2**29), MemoryError, "out of memory"),
    ("divide", (1, 0), ZeroDivisionError, "division by zero"),
    ("divide", (-(2**31), -1), ZeroDivisionError, "overflows"),
    ("divide", (2**31, 1), ValueError, "argument 0 .* out of its range"),
    ("nest", (-1,), AssertionError, "n is negative"),
    ("nest", (2**40,), RecursionError, "stack"),
    ("drop", (floats(2),), AssertionError, "does not own"),
    ("lanes", (floats(2),), TypeError, "vector<2xf32>"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "arguments", "error", "message"), FAILURES)
def test_failure_raises_and_the_module_still_works(
    plain, name, arguments, error, message
):
    with pytest.raises(error, match=message):
        plain[name](*arguments)
    assert plain.nest(1) == np.sqrt(2)
    assert_array_equal(plain.cut(floats(5), 4, 3, -2), [5, 3, 1])


def test_threads_with_small_stacks(plain):
    def work(count):
        with pytest.raises(RecursionError):
            plain.nest(2**40)
        return plain.steps(floats(1000), floats(1000), count)

    before = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(3) as pool:
            for count, got in enumerate(pool.map(work, range(12))):
                assert_array_equal(got, stepped(floats(1000), floats(1000), count))
    finally:
        threading.stack_size(before)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_neither_results_nor_failures_leak(plain):
    def megabytes():
        with open("/proc/self/statm") as status:
            return int(status.read().split()[0]) / 256

    a, start = floats(1 << 20), None
    for _ in range(40):
        plain.steps(a, a, 1)
        with pytest.raises(ValueError, match="do not fit"):
            plain.steps(a, a[1:], 1)
        start = start or megabytes()
    assert megabytes() - start < 60


def test_bad_requests(plain):
    with pytest.raises(AttributeError, match=r"@step.*steps"):
        plain.step  # noqa: B018
    with pytest.raises(ValueError, match="@pick has no argument 2"):
        xdsl_bufferize.jit(PROGRAM, donate_argnums={"pick": 2})
    with pytest.raises(BufferizationError, match="unresolved symbol @no_such_root"):
        xdsl_bufferize.jit(PROGRAM.replace("cbrtf", "no_such_root"))
