"""Threads within a call of `jit`'s code, and calls from several threads."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from xdsl_bufferize import OptionError, jit
from xdsl_bufferize.cli import main

pytest.importorskip("llvmlite")

PROGRAM = """
func.func @gather(%from: tensor<?xi64>, %at: tensor<?x?xindex>) -> tensor<?x?xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %at, %c0 : tensor<?x?xindex>
  %m = tensor.dim %at, %c1 : tensor<?x?xindex>
  %e = tensor.empty(%n, %m) : tensor<?x?xi64>
  %r = scf.forall (%i) in (%n) shared_outs(%o = %e) -> tensor<?x?xi64> {
    %row = tensor.generate %m {
    ^bb0(%j: index):
      %k = tensor.extract %at[%i, %j] : tensor<?x?xindex>
      %some = arith.cmpi ne, %k, %c1 : index
      cf.assert %some, "not one"
      %x = tensor.extract %from[%k] : tensor<?xi64>
      tensor.yield %x : i64
    } : tensor<?xi64>
    %twice = linalg.add ins(%row, %row : tensor<?xi64>, tensor<?xi64>) outs(%row : tensor<?xi64>) -> tensor<?xi64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %twice into %o[%i, 0] [1, %m] [1, 1] : tensor<?xi64> into tensor<?x?xi64>
    }
  }
  return %r : tensor<?x?xi64>
}
func.func @visit(%m: memref<?x?xi64>, %from: index, %to: index, %by: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i64
  %n = memref.dim %m, %c1 : memref<?x?xi64>
  scf.parallel (%i, %j) = (%from, %c0) to (%to, %n) step (%by, %c1) {
    %x = memref.load %m[%i, %j] : memref<?x?xi64>
    %y = arith.addi %x, %one : i64
    memref.store %y, %m[%i, %j] : memref<?x?xi64>
  }
  return
}
func.func @count(%total: memref<i64>, %n: index) {
  %one = arith.constant 1 : i64
  scf.forall (%i) in (%n) {
    %old = memref.atomic_rmw addi %one, %total[] : (i64, memref<i64>) -> i64
  }
  return
}
func.func @all_wait(%flags: memref<2xi64>, %own: index) {
  scf.forall (%i) in (1000) {
    func.call @wait(%flags, %own) : (memref<2xi64>, index) -> ()
  }
  return
}
// One trip is too little work to start a thread for, but all of them are enough.
func.func @all_wait_in_tiles(%flags: memref<2xi64>, %own: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %trips = arith.constant 50 : index
  scf.for %trip = %c0 to %trips step %c1 {
    scf.forall (%i) in (20) {
      func.call @wait(%flags, %own) : (memref<2xi64>, index) -> ()
    }
  }
  return
}
// Sets its own flag, and waits for the other.
func.func @wait(%flags: memref<2xi64>, %i: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i64
  %other = arith.xori %i, %c1 : index
  scf.while : () -> () {
    memref.store %one, %flags[%i] : memref<2xi64>
    %room = memref.alloc(%i) : memref<?xi64>
    memref.dealloc %room : memref<?xi64>
    %x = memref.load %flags[%other] : memref<2xi64>
    %alone = arith.cmpi ne, %x, %one : i64
    scf.condition(%alone)
  } do {
    scf.yield
  }
  return
}
"""


@pytest.fixture(scope="module")
def module():
    return jit(PROGRAM, threads=4)


def indices():
    return np.random.default_rng(0).integers(2, 50, (1001, 300))


def test_iterations_have_their_own_buffers(module):
    assert_array_equal(module.gather(np.arange(50), indices()), 2 * indices())


@pytest.mark.parametrize("bounds", [(0, 900, 1), (5, 898, 7), (9, 3, 1), (4, 5, 100)])
def test_each_iteration_runs_once(module, bounds):
    seen, wanted = np.zeros((2, 900, 777), np.int64)
    wanted[slice(*bounds)] = 1
    module.visit(seen, *bounds)
    assert_array_equal(seen, wanted)
    with pytest.raises(ValueError, match="step is not positive"):
        module.visit(seen, 0, 9, 0)


def test_atomics_lose_no_update(module):
    module.count(total := np.zeros((), np.int64), 3_000_000)
    assert total == 3_000_000


@pytest.mark.parametrize("row", [0, 500, 999])
def test_the_first_failure_is_raised(module, row):
    at = indices()
    at[row, -1], at[row + 1 :] = 50, 1
    for _ in range(5):
        with pytest.raises(IndexError, match=r"<input>:14:12: error: an index is out"):
            module.gather(np.arange(50), at)
    assert_array_equal(module.gather(np.arange(50), indices()), 2 * indices())


def test_calls_run_side_by_side(module):
    flags = np.zeros(2, np.int64)
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(module.wait, flags, n) for n in range(2)]
        try:
            assert [call.result(timeout=20) for call in calls] == [None, None]
        finally:
            flags[:] = 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("threads", "variable"), [(3, "1"), (None, "3,1")])
@pytest.mark.parametrize("name", ["all_wait", "all_wait_in_tiles"])
def test_a_call_starts_its_threads_and_ends_them(name, threads, variable, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    compiled, flags = jit(PROGRAM, threads=threads), np.zeros(2, np.int64)

    def tasks(wanted):
        for _ in range(2000):
            if (count := len(set(os.listdir("/proc/self/task")) - before)) == wanted:
                break
            time.sleep(0.005)
        return count

    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(lambda: set(os.listdir("/proc/self/task"))).result()
        call = pool.submit(getattr(compiled, name), flags, 0)
        during, flags[1] = tasks(2), 1
        call.result()
        assert (during, tasks(0)) == (2, 0)


FORKING = f"""
import os, numpy as np, xdsl_bufferize
module = xdsl_bufferize.jit({PROGRAM!r}, threads=2)
seen = np.zeros((900, 900), np.int64)
module.visit(seen, 0, 900, 1)
if not os.fork():
    module.visit(seen, 0, 900, 1)
    os._exit(int(seen.min() + seen.max()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_forked_child_still_works():
    command = [sys.executable, "-W", "ignore", "-c", FORKING]
    assert subprocess.check_output(command, text=True, timeout=100) == "4\n"


def test_a_loop_that_prints_keeps_its_order(tmp_path, capsys):
    (path := tmp_path / "in.mlir").write_text("""
    func.func private @show(%i: index) { vector.print %i : index  return }
    func.func @main() {
      scf.forall (%i) in (3000) { func.call @show(%i) : (index) -> () }
      return
    }""")
    assert main(["run", "--threads", "4", "--fastmath", str(path)]) == 0
    assert capsys.readouterr().out.split() == list(map(str, range(3000)))
    assert main(["run", "--threads", "0", str(path)]) == 1
    assert "threads must be a positive integer" in capsys.readouterr().err


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_a_bad_number_of_threads(threads):
    with pytest.raises(OptionError, match="threads must be a positive integer"):
        jit(PROGRAM, threads=threads)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "loop", ["scf.forall (%i) in (%n)", "scf.parallel (%i) = (%c0) to (%n) step (%c1)"]
)
def test_an_iteration_gives_its_stack_back(loop, threads):
    text = f"""func.func @f(%m: memref<?xindex>, %j: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %m, %c0 : memref<?xindex>
      {loop} {{
        %a = memref.alloca() : memref<512xindex>
        linalg.fill ins(%i : index) outs(%a : memref<512xindex>)
        %v = memref.load %a[%j] : memref<512xindex>
        memref.store %v, %m[%i] : memref<?xindex>
      }}
      return
    }}"""
    jit(text, threads=threads).f(m := np.zeros(100_000, np.int64), 3)
    assert_array_equal(m, np.arange(m.size))
