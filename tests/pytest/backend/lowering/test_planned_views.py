"""A view of an arena goes unchecked only where the planner's reasoning holds."""

import numpy as np
import pytest

from xdsl_bufferize import jit

pytest.importorskip("llvmlite")


def viewing(rows):
    """The arena has room for 16 rows, and `%n` is asserted to be at most that."""
    return jit(f"""
    func.func @f(%x: memref<?xf32>, %n: index) -> index {{
      %c0 = arith.constant 0 : index
      %c5 = arith.constant 5 : index
      %c16 = arith.constant 16 : index
      %small = arith.cmpi sle, %n, %c16 : index
      cf.assert %small, "too many rows"
      %arena = memref.alloc() {{bufferize.arena}} : memref<64xi8>
      %rows = {rows} %n, %c5 : index
      %view = memref.view %arena[%c0][%rows] : memref<64xi8> to memref<?xf32>
      %size = memref.dim %view, %c0 : memref<?xf32>
      memref.dealloc %arena : memref<64xi8>
      return %size : index
    }}""").f


def test_a_negative_size_is_refused():
    f, x = viewing("arith.minsi"), np.zeros(1, np.float32)
    assert f(x, 3) == 3
    with pytest.raises(ValueError, match="negative"):
        f(x, -1)


def test_a_size_that_wraps_around_is_refused():
    f, x = viewing("arith.subi"), np.zeros(1, np.float32)
    assert f(x, 16) == 11
    with pytest.raises(MemoryError, match="too large"):
        f(x, -(2**63))
