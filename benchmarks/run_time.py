"""
Times loop programs compiled by `xdsl_bufferize.jit`, beside MLIR 22, JAX and NumPy.

Needs the extras `llvm` and `benchmarks`, `mlir-opt-22` and `mlir-translate-22`. Exits
with status 1 if a target is missed.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

# Its idle threads spin, and the next contender would be charged for that.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from timing import interleaved_times

import xdsl_bufferize
from xdsl_bufferize.backend.jit import linking
from xdsl_bufferize.backend.llvm import native

PROGRAMS = Path(__file__).parent.parent / "examples" / "programs" / "real"
AHEAD = 1.0
"""The least ratio of MLIR's time to ours, and of JAX's."""
WHERE_MLIR_COPIES = 1.3
LEAST_SECONDS = 10
"""For the runs of one program: three runs of a short one are mostly noise."""

_ONE_SHOT = (
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map"
)
_BUFFERIZE = ["--canonicalize", "--eliminate-empty-tensors", _ONE_SHOT]
_CLEAN = ["--canonicalize", "--cse", "--canonicalize"]
_HOIST = ["--buffer-hoisting", "--buffer-loop-hoisting"]
_FREE = ["--buffer-deallocation-pipeline", "--optimize-allocation-liveness"]
MLIR_PIPELINES = {
    "plain": [_ONE_SHOT, *_CLEAN, *_FREE],
    "tuned": [*_BUFFERIZE, *_CLEAN, *_FREE],
    "hoisted": [*_BUFFERIZE, *_CLEAN, *_HOIST, *_FREE],
}
_TO_LLVM = [
    "--convert-linalg-to-loops",
    "--convert-vector-to-scf=full-unroll",
    "--expand-strided-metadata",
    "--lower-affine",
    "--canonicalize",
    "--convert-scf-to-cf",
    "--convert-vector-to-llvm=vector-contract-lowering=outerproduct",
    "--finalize-memref-to-llvm=use-generic-functions",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
# MLIR's code gets huge pages too, so that the allocator is not what is compared.
_ALLOCATOR = """
declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @madvise(i64, i64, i32)
define noalias ptr @_mlir_memref_to_llvm_alloc(i64 %bytes) noinline {
  %raw = call ptr @malloc(i64 %bytes)
  %large = icmp uge i64 %bytes, 4194304
  br i1 %large, label %advise, label %done
advise:
  %address = ptrtoint ptr %raw to i64
  %page = and i64 %address, -4096
  call i32 @madvise(i64 %page, i64 %bytes, i32 14)
  br label %done
done:
  ret ptr %raw
}
define void @_mlir_memref_to_llvm_free(ptr %raw) {
  call void @free(ptr %raw)
  ret void
}
"""


def heat(xp, u):
    inner = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    if xp is not np:
        return (u.at[1:-1, 1:-1].set(inner),)
    u[1:-1, 1:-1] = inner
    return (u,)


def wave(xp, before, now, speed):
    p = xp.pad(now, 1)
    curve = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - now * 4
    return now, now * 2 - before + speed * curve, speed


def life(xp, alive):
    cells = alive.astype(xp.int32)
    shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    near = sum(xp.roll(cells, shift, (0, 1)) for shift in shifts)
    return ((near == 3) | (alive & (near == 2)),)


def layer(xp, a, b, bias):
    return xp.maximum(a @ b + bias, 0), b, bias


@dataclass(frozen=True)
class Program:
    step: Callable
    iterations: int
    inputs: int = 1
    results: int = 1
    dtype: type = np.float32
    begin: Callable = lambda *state: state
    size: int = 4096
    """The grid's side."""
    row_input: bool = False
    """Whether the last input is one row."""

    def with_numpy(self, *arrays):
        # Only the heat solver's step writes to its argument.
        state = self.begin(*(a.copy() if self.step is heat else a for a in arrays))
        for _ in range(self.iterations):
            state = self.step(np, *state)
        return [a.astype(self.dtype, copy=False) for a in state[: self.results]]

    def with_jax(self, jax, arrays):
        def kernel(*state):
            state = jax.lax.fori_loop(
                0,
                self.iterations,
                lambda _, s: self.step(jax.numpy, *s),
                self.begin(*state),
            )
            return [a.astype(self.dtype) for a in state[: self.results]]

        compiled, on_device = jax.jit(kernel), jax.device_put(arrays)
        return lambda: jax.block_until_ready(compiled(*on_device))


BENCHMARKS = {
    "heat-jacobi": Program(heat, 10),
    "heat-jacobi-fused": Program(heat, 10),
    "wave-leapfrog": Program(wave, 11, inputs=3, results=2),
    "game-of-life": Program(life, 8, dtype=np.int32, begin=lambda a: (a > 0.3,)),
    "tiled-vectorized": Program(layer, 1, inputs=3, size=480, row_input=True),
}


def scaled_kernel(name, size):
    """The example's @kernel on a grid of this size instead of 32."""
    text = (PROGRAMS / f"{name}.mlir").read_text()
    text = text[: text.index("func.func private @noise")] + "}\n"
    text = text.replace("arith.constant 32 :", f"arith.constant {size} :")
    return re.sub(
        r"(?:(?<=[<x\[])|(?<=, ))3[0-4](?=[x,\]])",
        lambda found: str(int(found[0]) - 32 + size),
        text,
    )


def _tool(text, *command):
    return subprocess.run(
        command, input=text, text=True, stdout=subprocess.PIPE, check=True
    ).stdout


def copies_in_loop(text):
    """Whether the time loop, the one at the top of @kernel, holds a copy."""
    loop = re.search(r"^    \S.*scf\.for .*?^    }", text, re.M | re.S)
    return bool(loop) and "memref.copy" in text[text.index("scf.for") : loop.end()]


def with_mlir(kernel, pipeline, program, arrays):
    """A function that runs MLIR's code, and whether that copies on every iteration."""
    head, body = kernel.split("func.func @kernel(", 1)
    arguments, body = body.split(")", 1)
    arguments = arguments.replace("f32>", "f32> {bufferization.writable = false}")
    body = body.replace(" {\n", " attributes {llvm.emit_c_interface} {\n", 1)
    text = f"{head}func.func @kernel({arguments}){body}"
    text = _tool(text, "mlir-opt-22", *pipeline, "--convert-bufferization-to-memref")
    copies = copies_in_loop(text)
    # A strided memref.copy would call a slow library routine; loops are MLIR's best.
    text = re.sub(
        r"memref\.copy (\S+), (\S+) : (?=.*strided)(.*) to (.*)",
        r"linalg.copy ins(\1 : \3) outs(\2 : \4)",
        text,
    )
    text = _tool(text, "mlir-opt-22", *_TO_LLVM)
    text = _tool(text, "mlir-translate-22", "--mlir-to-llvmir")
    machine = native.target_machine()
    context = native.llvmlite().create_context()
    code = native.parsed(machine, text, context)
    code.link_in(native.parsed(machine, _ALLOCATOR, context))
    native.optimize(code, machine, 3, unroll=True)
    image = machine.emit_object(code)
    library = linking.load(image, ["_mlir_ciface_kernel"])
    shape, pointer = arrays[0].shape, ctypes.c_void_p
    given = [
        np.array([a.ctypes.data] * 2 + [0, *a.shape, *a.shape[1:], 1]) for a in arrays
    ]
    signature = ctypes.CFUNCTYPE(None, *[pointer] * (1 + len(arrays)))

    def run(keep=False):
        results = np.zeros((program.results, 7), np.int64)
        call = signature(library["_mlir_ciface_kernel"])
        call(results.ctypes.data, *(row.ctypes.data for row in given))
        kept = []
        for allocated, aligned, *_ in results.tolist():
            if keep:
                data = ctypes.string_at(aligned, arrays[0].nbytes)
                kept.append(np.frombuffer(data, program.dtype).reshape(shape))
            ctypes.CDLL(None).free(pointer(allocated))
        return kept

    return run, copies


def measure(name, size, repeats, jax):
    """The least CPU time of each contender, and which pipelines copy on every iteration."""
    program = BENCHMARKS[name]
    kernel = scaled_kernel(name, size := size or program.size)
    random = np.random.default_rng(0)
    arrays = [
        random.random((size, size), np.float32) * 0.4 for _ in range(program.inputs)
    ]
    if program.row_input:
        arrays[-1] = arrays[-1][0]
    # MLIR fuses the multiplies and adds of a vector contraction.
    compiled = xdsl_bufferize.jit(kernel, fastmath="vector.contract" in kernel)
    runs = {
        "ours": partial(compiled.kernel, *arrays),
        "JAX": program.with_jax(jax, arrays),
        "NumPy": partial(program.with_numpy, *arrays),
    }
    copies = {}
    for label, pipeline in MLIR_PIPELINES.items():
        runs[label], copies[label] = with_mlir(kernel, pipeline, program, arrays)
    expected = runs["NumPy"]()
    for label, run in runs.items():
        if label != "NumPy":
            results = run(keep=True) if label in copies else run()
            results = [results] if isinstance(results, np.ndarray) else results
            for got, wanted in zip(results, expected, strict=True):
                if not np.allclose(got, wanted, atol=1e-3):
                    sys.exit(f"{name}: {label} and NumPy disagree")
    found = interleaved_times(runs.values(), time.process_time, LEAST_SECONDS, repeats)
    return dict(zip(runs, map(min, found), strict=True)), copies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--size", type=int, help="the grid's side")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    # Every contender gets one core.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import jax

    print("| Program | Ours | MLIR's best | MLIR copies | MLIR | JAX | NumPy |")
    print("|---|---|---|---|---|---|---|")
    missed = False
    for name in args.programs:
        times, copies = measure(name, args.size, args.repeats, jax)
        peer = min(copies, key=times.get)
        ratios = [times[label] / times["ours"] for label in (peer, "JAX", "NumPy")]
        missed |= ratios[0] < (WHERE_MLIR_COPIES if copies[peer] else AHEAD)
        # For a product, JAX and NumPy call a library and ignore the program's tiles.
        missed |= ratios[1] < AHEAD and BENCHMARKS[name].step is not layer
        cells = [name, f"{times['ours'] * 1000:.0f} ms", peer]
        cells += ["on every iteration" if copies[peer] else "no"]
        print("|", " | ".join(cells + [f"{r:.2f}" for r in ratios]), "|", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
