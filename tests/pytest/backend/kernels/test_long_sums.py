"""Long sums of `f32` under `fastmath`, against sums in `f64`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from backend.kernels.test_kernels import generic
from backend.kernels.test_workspace import without_workspace
from xdsl_bufferize import jit

pytest.importorskip("llvmlite")

ADD = "%r = arith.addf %a, %c : T"
LONG = 1 << 21


def positive(shapes):
    numbers = np.random.default_rng(0)
    return [np.asarray(numbers.random(shape, np.float32)) for shape in shapes]


def summed(maps, arrays):
    *inputs, output = (each.replace(",", "").strip("-") for each in maps.split())
    wide = (array.astype(np.float64) for array in arrays[:-1])
    return np.einsum(f"{','.join(inputs)}->{output}", *wide) + arrays[-1]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("maps", "shapes"),
    [
        ("k -", [(LONG + 5,), ()]),
        ("k,i i", [(LONG, 3), (3,)]),
        ("k,i i", [(LONG // 8, 20), (20,)]),
        ("k,j,i i,j", [(300, 2, 1100), (1100, 2)]),
        ("k,i,l i", [(LONG // 49, 2, 49), (2,)]),
    ],
)
def test_sums_along_any_dimension(maps, shapes, dynamic):
    arrays = positive(shapes)
    text = generic(maps, arrays, ADD, dynamic)
    compiled = jit(without_workspace(text) if dynamic else text, fastmath=True).f
    assert_allclose(compiled(*arrays), summed(maps, arrays), 5e-6)
    # Equal terms are the worst case, since all their errors have one sign.
    arrays[0][...] = 0.1
    assert_allclose(compiled(*arrays), summed(maps, arrays), 5e-6)


@pytest.mark.parametrize("may_pack", [True, False])
@pytest.mark.parametrize(
    ("maps", "shapes"),
    [
        ("k,i k,j i,j", [(LONG, 3), (LONG, 4), (3, 4)]),
        ("n,i,k n,j,k i,j", [(2, 3, LONG // 2), (2, 4, LONG // 2), (3, 4)]),
        ("i,k k,j i,j", [(9, 3000), (3000, 500), (9, 500)]),
    ],
)
def test_sums_of_products_on_any_number_of_threads(maps, shapes, may_pack):
    text = generic(maps, arrays := positive(shapes))
    text = text if may_pack else without_workspace(text)
    got = jit(text, fastmath=True, threads=1).f(*arrays)
    assert_allclose(got, summed(maps, arrays), 5e-6)
    assert_array_equal(jit(text, fastmath=True, threads=4).f(*arrays), got)
