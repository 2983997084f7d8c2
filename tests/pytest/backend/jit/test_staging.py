"""Which arrays compiled code gets as they are, and which as a copy."""

import platform
import random
import tracemalloc

import numpy as np
import pytest

from xdsl_bufferize import jit
from xdsl_bufferize.backend.jit.staging import _near_another

pytest.importorskip("llvmlite")

PRODUCT = """
func.func @f(%x: tensor<?x512xf32>, %w: tensor<512x512xf32>, %y: tensor<?x512xf32>)
    -> tensor<?x512xf32> {
  %r = linalg.matmul ins(%x, %w : tensor<?x512xf32>, tensor<512x512xf32>)
      outs(%y : tensor<?x512xf32>) -> tensor<?x512xf32>
  return %r : tensor<?x512xf32>
}
"""


@pytest.mark.skipif(platform.machine() == "riscv64", reason="it needs aligned loads")
def test_weights_at_an_odd_address_are_read_where_they_lie():
    weights = np.zeros(4 * 512 * 512 + 1, np.uint8)[1:].view("f4").reshape(512, 512)
    assert not weights.flags.aligned
    weights[...] = np.random.default_rng(0).integers(-3, 4, weights.shape)
    f = jit(PRODUCT, fastmath=True).f
    for rows in 1, 9:
        x = weights[:rows].copy()
        tracemalloc.start()
        result = f(x, weights, np.zeros_like(x))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < weights.nbytes / 4
        np.testing.assert_array_equal(result, x @ weights)


def test_sorting_finds_the_same_overlaps_as_comparing_all_pairs():
    generator, memory = random.Random(0), np.zeros((40, 4), "f4")

    def view():
        start = generator.randrange(40)
        rows = memory[start : start + generator.randint(1, 9)]
        return rows[:: generator.choice([1, -1, 2]), :: generator.choice([1, -2])]

    for _ in range(300):
        arrays = {n: view() for n in range(6)}
        wanted = {
            n
            for n in arrays
            if any(np.may_share_memory(arrays[n], arrays[k]) for k in arrays if k != n)
        }
        assert _near_another(arrays) == wanted
