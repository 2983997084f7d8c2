"""The kernels for cores without vectors, run on this machine beside NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from backend.kernels.test_kernels import generic, in_order, random, random_op
from xdsl_bufferize import jit
from xdsl_bufferize.backend.kernels.outline_scalar_kernels import (
    OutlineScalarKernelsPass,
)
from xdsl_bufferize.backend.llvm import lower_to_llvm

pytest.importorskip("llvmlite")


@pytest.fixture(autouse=True)
def scalar_kernels(monkeypatch):
    monkeypatch.setattr(
        lower_to_llvm, "OutlineKernelsPass", lambda **_: OutlineScalarKernelsPass()
    )


@pytest.mark.parametrize("columns", [1, 2, 5, 8, 9, 10, 11])
def test_a_tile_and_its_remainder_round_as_plain_loops_do(columns):
    maps, arrays = "i,k k,j i,j", random([(3, 12), (12, columns), (3, columns)])
    assert_array_equal(jit(generic(maps, arrays)).f(*arrays), in_order(maps, arrays))


@pytest.mark.parametrize("seed", range(24))
def test_random_maps(seed):
    maps, arrays = random_op(np.random.default_rng(seed))
    text = generic(maps, arrays, dynamic=seed % 4 == 0)
    assert_array_equal(jit(text).f(*arrays), in_order(maps, arrays), maps)


@pytest.mark.parametrize(("rows", "terms"), [(0, 3), (3, 0), (4, 7)])
def test_open_sizes_and_reversed_strides(rows, terms):
    maps, arrays = "i,k k,j i,j", random([(rows, terms), (terms, 6), (rows, 6)])
    a, b, c = arrays[0][::-1], arrays[1][:, ::-1], arrays[2]
    wanted = in_order(maps, [a, b, c.copy()])
    jit(generic(maps, arrays, dynamic=True, kind="memref")).f(a, b, c)
    assert_array_equal(c, wanted)


def test_each_copy_of_a_body_sees_its_own_indices():
    maps, arrays = "i,k i", random([(7, 6), (7,)], np.int32)
    body = """%i = linalg.index 0 : index
    %k = linalg.index 1 : index
    %below = arith.cmpi ult, %k, %i : index
    %term = scf.if %below -> T {
      %weight = arith.index_cast %k : index to T
      %weighted = arith.muli %a, %weight : T
      scf.yield %weighted : T
    } else {
      scf.yield %a : T
    }
    %r = arith.addi %c, %term : T"""
    i, k = np.indices((7, 6))
    wanted = arrays[1] + (arrays[0] * np.where(k < i, k, 1)).sum(axis=1)
    assert_array_equal(jit(generic(maps, arrays, body)).f(*arrays), wanted)


def test_ops_that_differ_only_in_a_scalar_keep_their_own():
    fills = [("i32", 1), ("i32", 2), ("f32", 0.0), ("f32", -0.0)]
    text = "\n".join(
        f"""func.func @f{n}(%m: memref<40x{type}>) {{
          %x = arith.constant {number} : {type}
          linalg.fill ins(%x : {type}) outs(%m : memref<40x{type}>)
          return
        }}"""
        for n, (type, number) in enumerate(fills)
    )
    module = jit(text)
    for n, (type, number) in enumerate(fills):
        module[f"f{n}"](array := np.full(40, 7, f"{type[0]}4"))
        assert array.tobytes() == np.full_like(array, number).tobytes()
