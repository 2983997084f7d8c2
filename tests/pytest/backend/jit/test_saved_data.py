"""A saved module holds all its data, and the files of release 0.1.0 still load."""

import pickle
import platform
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from xdsl_bufferize import CompiledModule, jit
from xdsl_bufferize.backend.jit import archive

pytest.importorskip("llvmlite")

# Commit ea3a713 wrote these, for the baseline x86-64, after one call of @count.
SAVED = Path(__file__).parent / "saved"
VERSIONS = {"xdsl": "0.75.0", "llvmlite": "0.50.0"}
MACHINE = SimpleNamespace(
    get_process_triple=lambda: "x86_64-unknown-linux-gnu",
    get_host_cpu_name=lambda: "x86-64",
    get_host_cpu_features=lambda: SimpleNamespace(flatten=lambda: ""),
)


def load(name):
    if name.endswith(".pickle"):
        return pickle.loads((SAVED / name).read_bytes())
    return CompiledModule.load(SAVED / name)


def assert_works(module):
    assert module.count() == 42
    assert module.shift(np.float32([10, 20])).tolist() == [11, 22]
    assert module.table().tolist() == list(range(40))


@pytest.mark.parametrize("name", ["whole.xb", "whole.pickle"])
def test_a_file_of_the_first_release_is_compiled_again(name):
    assert_works(load(name))


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason="the files hold machine code",
)
@pytest.mark.parametrize("name", ["small-resource.xb", "small-resource.pickle"])
def test_an_incomplete_file_runs_on_the_machine_that_saved_it(name, monkeypatch):
    """This fails if runtime.ll changes: such files then need a copy of the old one."""
    monkeypatch.setattr(archive, "native", SimpleNamespace(llvmlite=lambda: MACHINE))
    monkeypatch.setattr(archive, "version", VERSIONS.get)
    monkeypatch.setattr(archive, "fingerprint", lambda: "this compiler")
    again = pickle.dumps(load(name))
    assert_works(load(name))
    monkeypatch.setattr(archive, "fingerprint", lambda: "a later compiler")
    assert_works(pickle.loads(again))


def test_an_incomplete_file_names_its_constant_elsewhere(monkeypatch):
    monkeypatch.setattr(archive, "first_fingerprint", lambda: "another CPU")
    with pytest.raises(ValueError, match=r"dense_resource<bias>.*again with `jit`"):
        load("small-resource.xb")


@pytest.mark.parametrize("count", [2, 64])
@pytest.mark.parametrize("literal", ["resource", "hex", "splat"])
def test_every_kind_of_constant_survives_without_the_code(count, literal, monkeypatch):
    numbers = np.arange(count, dtype=np.float32) - 1.5
    if literal == "splat":
        numbers[:] = -0.0
    digits = numbers.tobytes().hex()
    value = {
        "resource": "dense_resource<w>",
        "hex": f'dense<"0x{digits}">',
        "splat": "dense<-0.0>",
    }[literal]
    t, m, v = (f"{kind}<{count}xf32>" for kind in ("tensor", "memref", "vector"))
    saved = pickle.dumps(
        jit(f"""
        memref.global "private" constant @fixed : {m} = {value}
        memref.global "private" @state : {m} = {value}
        ml_program.global private mutable @model({value} : {t}) : {t}
        func.func @f() -> ({t}, {m}, {m}, {t}, {m}) {{
          %c0 = arith.constant 0 : index
          %t = arith.constant {value} : {t}
          %fixed = memref.get_global @fixed : {m}
          %state = memref.get_global @state : {m}
          %model = ml_program.global_load @model : {t}
          %v = arith.constant {value} : {v}
          %lanes = memref.alloc() : {m}
          vector.store %v, %lanes[%c0] : {m}, {v}
          return %t, %fixed, %state, %model, %lanes : {t}, {m}, {m}, {t}, {m}
        }}
        {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{digits}" }} }} #-}}""")
    )
    monkeypatch.setattr(archive, "fingerprint", lambda: "another CPU")
    assert [x.tobytes() for x in pickle.loads(saved).f()] == [numbers.tobytes()] * 5


def test_machine_code_is_not_reused_after_a_change_of_the_source(tmp_path, monkeypatch):
    (source := tmp_path / "lowering.py").write_text("a")
    before = archive.source_digest(tmp_path)
    source.write_text("b")
    assert archive.source_digest(tmp_path) != before
    ours = archive.fingerprint()
    monkeypatch.setattr(archive, "_SOURCE_DIGEST", before)
    assert archive.fingerprint.__wrapped__() != ours
