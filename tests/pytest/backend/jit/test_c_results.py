"""Memrefs that C functions return to `jit`'s code."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from xdsl_bufferize import jit

pytest.importorskip("llvmlite")

LIBRARY = """
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
typedef struct { float *allocated, *aligned; int64_t offset, size, stride; } row;
void _mlir_ciface_c_new(row *result, row *given) {
  float *block = malloc(given->size * sizeof(float));
  block[0] = 7;
  *result = (row){block, block, 0, given->size, 1};
}
void _mlir_ciface_c_same(row *result, row *given) { *result = *given; }
void _mlir_ciface_c_kept(row *result, row *given) {
  static float kept[1] = {9};
  *result = (row){NULL, kept, 0, 1, 1};
}
size_t bytes_in_use(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }
"""
PROGRAM = """
func.func private @NAME(tensor<?xf32>) -> tensor<?xf32> attributes {llvm.emit_c_interface}
func.func @first(%t: tensor<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %r = func.call @NAME(%t) : (tensor<?xf32>) -> tensor<?xf32>
  %x = tensor.extract %r[%c0] : tensor<?xf32>
  return %x : f32
}
func.func @whole(%t: tensor<?xf32>) -> tensor<?xf32> {
  %r = func.call @NAME(%t) : (tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    cc, folder = shutil.which("cc") or pytest.skip("needs cc"), tmp_path_factory.mktemp("c")  # fmt: skip
    (folder / "rows.c").write_text(LIBRARY)
    command = [cc, "-shared", "-fPIC", "rows.c", "-o", "rows.so"]
    subprocess.run(command, cwd=folder, check=True)
    loaded = ctypes.CDLL(folder / "rows.so", ctypes.RTLD_GLOBAL)
    loaded.bytes_in_use.restype = ctypes.c_size_t
    return loaded


@pytest.mark.parametrize("donated", [(), 0])
@pytest.mark.parametrize(("name", "first"), [("new", 7), ("same", 1), ("kept", 9)])
def test_it_is_read_and_freed(library, name, first, donated):
    module = jit(PROGRAM.replace("NAME", f"c_{name}"), donate_argnums=donated)
    ones = np.ones(1 << 20, np.float32)
    before = library.bytes_in_use()
    for _ in range(10):
        assert module.first(ones) == module.whole(ones)[0] == first
    assert library.bytes_in_use() < before + ones.nbytes
