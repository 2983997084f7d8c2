"""The ops that `expand-composite-ops` spells out, executed on every target."""

import pytest

from backend.lowering.test_edge_values import printing, run, target
from backend.riscv.riscv_runs import main_of

__all__ = ["run", "target"]

INDICES = [f"%c{n} = arith.constant {n} : index" for n in range(8)]


def program(*lines):
    return main_of(*INDICES, *printing(*lines))


def numbers(run, *lines):
    words = (word.strip("(),") for word in run(program(*lines)))
    return " ".join(f"{float(word):g}" for word in words if word)


def test_affine_ops(run):
    found = numbers(
        run,
        "%m = memref.alloca() : memref<3x4xindex>",
        """affine.parallel (%i, %j) = (0, 0) to (3, min(symbol(%c4), 9)) {
          %n = affine.linearize_index disjoint [%i, %j] by (3, %c4) : index
          affine.store %n, %m[%i, symbol(%c3) - %j] : memref<3x4xindex>
          affine.prefetch %m[%i + 9, 0], read, locality<3>, data : memref<3x4xindex>
        }""",
        "%v = affine.vector_load %m[symbol(%c1), %c2] : memref<3x4xindex>, vector<2xindex>",
        "affine.vector_store %v, %m[0, 1] : memref<3x4xindex>, vector<2xindex>",
        "affine.vector_load %m[0, 0] : memref<3x4xindex>, vector<4xindex> => vector<4xindex>",
        """%t:3 = affine.parallel (%i) = (max(0, 1)) to (6) step (2) reduce ("addi", "muli", "mins") -> (index, index, index) {
          affine.yield %i, %i, %i : index, index, index
        }""",
        *(f"vector.print %t#{n} : index" for n in range(3)),
        "%minus = arith.constant -7 : index",
        "%d:3 = affine.delinearize_index %minus into (%c2, 3) : index, index, index",
        *(f"arith.index_cast %d#{n} : index to i32 => i32" for n in range(3)),
    )
    assert found == "3 5 4 0 9 15 1 -2 1 2"


def test_memref_ops(run):
    found = numbers(
        run,
        "%m = memref.alloca() : memref<2x3xi32>",
        "%k = arith.constant 5 : i32",
        "linalg.fill ins(%k : i32) outs(%m : memref<2x3xi32>)",
        "%t = memref.transpose %m (i, j) -> (j, i) : memref<2x3xi32> to memref<3x2xi32, strided<[1, 3]>>",
        "%same = memref.distinct_objects %m : memref<2x3xi32>",
        "memref.prefetch %m[%c7, %c7], write, locality<0>, data : memref<2x3xi32>",
        "memref.atomic_rmw muli %k, %t[%c2, %c0] : (i32, memref<3x2xi32, strided<[1, 3]>>) -> i32 => i32",
        """memref.generic_atomic_rmw %same[%c0, %c2] : memref<2x3xi32> {
        ^bb0(%old: i32):
          %new = arith.subi %old, %k : i32
          memref.atomic_yield %new : i32
        } => i32""",
        "memref.atomic_rmw assign %k, %same[%c0, %c2] : (i32, memref<2x3xi32>) -> i32 => i32",
        "memref.load %same[%c0, %c2] : memref<2x3xi32> => i32",
    )
    assert found == "5 25 20 5"


def test_parallel_iterations_lose_no_atomic_update(run, target):
    count = 900_000 if target == "llvm" else 100
    found = numbers(
        run,
        "%m = memref.alloca() : memref<i32>",
        "%one = arith.constant 1 : i32",
        "memref.store %one, %m[] : memref<i32>",
        f"""scf.forall (%i) in ({count}) {{
          %old = memref.atomic_rmw addi %one, %m[] : (i32, memref<i32>) -> i32
        }}""",
        "memref.load %m[] : memref<i32> => i32",
    )
    assert found == str(count + 1)


def test_vector_ops(run):
    found = numbers(
        run,
        "%a = arith.constant dense<[[1, 2], [3, 4]]> : vector<2x2xi32>",
        "%b = arith.constant dense<[[5, 6], [7, 8]]> : vector<2x2xi32>",
        "%w = vector.interleave %a, %b : vector<2x2xi32> -> vector<2x4xi32>",
        "vector.print %w : vector<2x4xi32>",
        "%h:2 = vector.deinterleave %w : vector<2x4xi32> -> vector<2x2xi32>",
        "%e:4 = vector.to_elements %h#1 : vector<2x2xi32>",
        "vector.print %e#2 : i32",
        "%start = arith.constant dense<[10, 20]> : vector<2xi32>",
        "%s:2 = vector.scan <add>, %w, %start {inclusive = false, reduction_dim = 1 : i64} : vector<2x4xi32>, vector<2xi32>",
        "vector.print %s#0 : vector<2x4xi32>",
        "%p:2 = vector.scan <mul>, %a, %start reduction_dim = 0, inclusive = true : vector<2x2xi32>, vector<2xi32>",
        "vector.print %p#1 : vector<2xi32>",
    )
    assert found == "1 5 2 6 3 7 4 8 7 10 11 16 18 20 23 30 34 3 8"


def test_packed_accesses(run):
    types = "memref<4xi32>, vector<4xi1>, vector<4xi32>"
    found = numbers(
        run,
        "%m = memref.alloca() : memref<4xi32>",
        "%v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>",
        "%odd = arith.constant dense<[false, true, false, true]> : vector<4xi1>",
        "%most = arith.constant dense<[true, false, true, true]> : vector<4xi1>",
        "vector.store %v, %m[%c0] : memref<4xi32>, vector<4xi32>",
        f"vector.compressstore %m[%c2], %odd, %v : {types}",
        f"vector.expandload %m[%c1], %most, %v : {types} into vector<4xi32> => vector<4xi32>",
    )
    assert found == "2 2 2 4"


@pytest.mark.parametrize("target", ["interpreter"])
def test_scalable_vectors(run):
    found = numbers(
        run,
        "%v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>",
        "%nine = arith.constant 9 : i32",
        "%s = vector.broadcast %nine : i32 to vector<[8]xi32>",
        "%t = vector.scalable.insert %v, %s[4] : vector<4xi32> into vector<[8]xi32>",
        "vector.scalable.extract %t[6] : vector<2xi32> from vector<[8]xi32> => vector<2xi32>",
        "vector.vscale => index",
    )
    assert found == "3 4 1"


# Between 2**24 and 2**25, the f32s are the even numbers. These are offsets from 2**24.
OFFSETS = [0.5, 1, 1.5, 2, 3]


@pytest.mark.parametrize(
    ("mode", "positive", "negative"),
    [
        ("to_nearest_even", "0 0 2 2 4", "0 0 2 2 4"),
        ("to_nearest_away", "0 2 2 2 4", "0 2 2 2 4"),
        ("toward_zero", "0 0 0 2 2", "0 0 0 2 2"),
        ("upward", "2 2 2 2 4", "0 0 0 2 2"),
        ("downward", "0 0 0 2 2", "2 2 2 2 4"),
    ],
)
def test_rounding_modes(run, mode, positive, negative):
    values = [sign * (2.0**24 + offset) for sign in (1, -1) for offset in OFFSETS]
    found = numbers(
        run,
        f"%x = arith.constant dense<{values}> : vector<10xf64>",
        f"%y = arith.truncf %x {mode} : vector<10xf64> to vector<10xf32>",
        "%size = math.absf %y : vector<10xf32>",
        "%base = arith.constant dense<16777216.0> : vector<10xf32>",
        "arith.subf %size, %base : vector<10xf32> => vector<10xf32>",
    )
    assert found == f"{positive} {negative}"


def test_rounding_at_the_ends_of_the_range(run):
    found = run(
        program(
            "%huge = arith.constant 1.0e300 : f64",
            "%tiny = arith.constant 1.0e-300 : f64",
            "%a = arith.truncf %huge toward_zero : f64 to f32",
            "arith.bitcast %a : f32 to i32 => i32",
            "%b = arith.truncf %tiny upward : f64 to f32",
            "arith.bitcast %b : f32 to i32 => i32",
            "%c = arith.flush_denormals %b : f32",
            "arith.bitcast %c : f32 to i32 => i32",
            "%d = arith.flush_denormals %a : f32",
            "arith.bitcast %d : f32 to i32 => i32",
        )
    )
    assert list(map(int, found)) == [0x7F7FFFFF, 1, 0, 0x7F7FFFFF]


def test_arith_of_newer_mlir(run):
    found = numbers(
        run,
        "%nan = arith.constant 0x7FC00000 : f32",
        "%zero = arith.constant 0.0 : f32",
        "%minus = arith.constant -0.0 : f32",
        "arith.maximumnumf %nan, %minus : f32 => f32",
        "arith.minimumnumf %zero, %nan : f32 => f32",
        "arith.minimumnumf %zero, %minus : f32 => f32",
        "%two = arith.constant 2 : i32",
        "%six = arith.constant 6 : i32",
        "%d:2 = arith.subui_extended %two, %six : i32, i1",
        "arith.divsi %d#0, %two exact : i32 => i32",
        "arith.extui %d#1 : i1 to i32 => i32",
        "arith.uitofp %six nneg : i32 to f32 => f32",
    )
    assert found == "-0 0 -0 -2 1 6"


@pytest.mark.parametrize("target", ["interpreter", "llvm"])
def test_conversion_between_floats_of_one_width(run):
    found = numbers(
        run,
        "%half = arith.constant 1.0009765625 : f16",
        "%up = arith.convertf %half upward : f16 to bf16",
        "arith.extf %up : bf16 to f32 => f32",
    )
    assert found == "1.00781"


def test_dead_ops_stop_nothing(run):
    found = numbers(
        run,
        "%shape = tosa.const_shape {values = dense<4> : tensor<1xindex>} : () -> !tosa.shape<1>",
        '%zero_point = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>',
        "vector.print %c7 : index",
    )
    assert found == "7"
