"""Saving, loading and pickling a compiled module."""

import importlib
import pickle
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from xdsl_bufferize import CompiledModule, jit
from xdsl_bufferize.backend.jit import archive
from xdsl_bufferize.backend.jit.archive import Archive

pytest.importorskip("llvmlite")

TABLE = np.random.default_rng(0).random(5000, np.float32)
PROGRAM = f"""
memref.global "private" @calls : memref<i64> = dense<40>
func.func @count() -> i64 {{
  %m = memref.get_global @calls : memref<i64>
  %one = arith.constant 1 : i64
  %old = memref.load %m[] : memref<i64>
  %new = arith.addi %old, %one : i64
  memref.store %new, %m[] : memref<i64>
  return %new : i64
}}
func.func @shift(%x: tensor<?xf32>) -> tensor<5000xf32> {{
  %t = arith.constant dense<"0x{TABLE.tobytes().hex()}"> : tensor<5000xf32>
  %y = tensor.cast %x : tensor<?xf32> to tensor<5000xf32>
  %r = linalg.add ins(%y, %t : tensor<5000xf32>, tensor<5000xf32>) outs(%y : tensor<5000xf32>) -> tensor<5000xf32>
  return %r : tensor<5000xf32>
}}
"""


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("pickled", [False, True])
def test_a_copy_works_as_the_original(pickled, elsewhere, tmp_path, monkeypatch):
    original = jit(PROGRAM)
    assert original.count() == 41
    original.save(tmp_path / "saved")
    data = pickle.dumps(original)
    if elsewhere:
        monkeypatch.setattr(archive, "fingerprint", lambda: "another CPU")
    home, compiles = importlib.import_module(jit.__module__), []
    compile_image = home.compile_image
    monkeypatch.setattr(
        home,
        "compile_image",
        lambda *given: compiles.append(1) or compile_image(*given),
    )
    copy = pickle.loads(data) if pickled else CompiledModule.load(tmp_path / "saved")
    copy = pickle.loads(pickle.dumps(copy))
    assert len(compiles) == elsewhere
    assert (copy.count(), copy.count(), original.count()) == (42, 43, 42)
    assert_array_equal(copy.shift(ones := np.ones(5000, np.float32)), TABLE + 1)
    assert ones.max() == 1
    with pytest.raises(ValueError, match=r"<input>:13:8: error: .*argument 0 \(%x\)"):
        copy.shift(ones[1:])


def test_a_damaged_file_is_refused(tmp_path):
    jit(PROGRAM).save(path := tmp_path / "saved")
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(TABLE.tobytes())] ^= 1
    for data in (b"", whole[:-30], flipped):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="saved is not a saved module"):
            CompiledModule.load(path)


def test_damage_to_the_directory_is_harmless_or_refused(tmp_path):
    jit(PROGRAM).save(path := tmp_path / "saved")
    whole, refused = path.read_bytes(), 0
    for position in range(whole.index(b"PK\x01\x02"), len(whole)):
        for bit in (1, 8, 128):
            damaged = bytearray(whole)
            damaged[position] ^= bit
            with suppress(ValueError):
                refused += 1
                Archive.read(BytesIO(damaged), "saved")
                refused -= 1
    assert refused


def test_a_function_may_have_the_name_of_a_method(tmp_path):
    module = jit(PROGRAM.replace("@count", "@save"))
    assert module.save() == 41
    CompiledModule.save(module, tmp_path / "saved")
    assert CompiledModule.load(tmp_path / "saved").save() == 42
