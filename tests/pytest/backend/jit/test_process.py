"""Compiled code among threads, forks, control groups and C's heap."""

import ctypes
import os
import signal
import threading

import numpy as np
import pytest

from xdsl_bufferize import BufferizationError, jit
from xdsl_bufferize.backend.jit.cores import cpu_quotas

pytest.importorskip("llvmlite")

UPDATES = {
    "i64": "memref.atomic_rmw addi %v, %m[%c1] : (i64, memref<2xi64>) -> i64",
    "i8": "memref.atomic_rmw addi %v, %m[%c1] : (i8, memref<2xi8>) -> i8",
    "f32": """memref.generic_atomic_rmw %m[%c1] : memref<2xf32> {
      ^bb0(%old: f32):
        %new = arith.addf %old, %v : f32
        memref.atomic_yield %new : f32
      }""",
}


@pytest.mark.parametrize(
    ("type_", "dtype"), [("i64", np.int64), ("i8", np.int8), ("f32", np.float32)]
)
def test_threads_lose_no_atomic_update(type_, dtype):
    add = jit(f"""func.func @f(%m: memref<2x{type_}>, %x: memref<?x{type_}>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %x, %c0 : memref<?x{type_}>
      scf.for %i = %c0 to %n step %c1 {{
        %v = memref.load %x[%i] : memref<?x{type_}>
        %o = {UPDATES[type_]}
      }}
      return
    }}""").f
    total, ones = np.zeros(2, dtype), np.ones(3_000_001, dtype)
    threads = [threading.Thread(target=add, args=(total, ones)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total.tolist() == [0, np.array(3 * ones.size).astype(dtype)]


def test_an_update_that_cannot_be_atomic_is_refused():
    with pytest.raises(BufferizationError, match="cannot be updated atomically"):
        jit("""func.func @f(%m: memref<i128>, %v: i128) {
          %o = memref.atomic_rmw addi %v, %m[] : (i128, memref<i128>) -> i128
          return
        }""")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_during_a_call_can_call():
    module = jit("""
    memref.global "private" @state : memref<i32> = dense<7>
    func.func @wait(%flags: memref<2xi32>) -> i32 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %started = memref.atomic_rmw assign %one, %flags[%c0] : (i32, memref<2xi32>) -> i32
      scf.while : () -> () {
        %go = memref.atomic_rmw addi %zero, %flags[%c1] : (i32, memref<2xi32>) -> i32
        %waits = arith.cmpi eq, %go, %zero : i32
        scf.condition(%waits)
      } do {
        scf.yield
      }
      %g = memref.get_global @state : memref<i32>
      %r = memref.load %g[] : memref<i32>
      return %r : i32
    }""")
    flags = np.zeros(2, np.int32)
    (thread := threading.Thread(target=module.wait, args=(flags,), daemon=True)).start()
    while not flags[0]:
        thread.join(0.001)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        status = 1
        try:
            status = int(module.wait(np.ones(2, np.int32)))
        finally:
            os._exit(status)
    flags[1] = 1
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@pytest.mark.parametrize(
    "make",
    [
        "%m = memref.alloc() : $M\n linalg.fill ins(%x : i64) outs(%m : $M)",
        "%t = tensor.splat %x : $T\n %m = bufferization.to_buffer %t : $T to $M",
    ],
)
def test_a_buffer_whose_address_leaves_is_the_receivers_to_free(make):
    text = f"""func.func @make(%x: i64) -> index {{
      {make}
      %p = memref.extract_aligned_pointer_as_index %m : $M -> index
      return %p : index
    }}""".replace("$M", "memref<64xi64>").replace("$T", "tensor<64xi64>")
    module = jit(text)
    addresses = [int(module.make(n)) for n in range(20)]
    del module
    assert len(set(addresses)) == 20
    for n, address in enumerate(addresses):
        assert list((ctypes.c_int64 * 64).from_address(address)) == [n] * 64
        ctypes.CDLL(None).free(ctypes.c_void_p(address))


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "5000 100000"}, [1]),
        (
            "3:memory:/x\n2:cpu,cpuacct:/docker/x",
            {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            [3],
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, []),
    ],
)
def test_a_containers_cpu_quota_is_read(membership, files, cores, tmp_path):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (paths | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cpu_quotas(tmp_path)) == cores
