"""Peak memory with and without `fuse`, beside MLIR 22's best and XLA's; and its time.

Needs the extras `llvm` and `benchmarks`. The exit status is 1 if a target is missed.
"""

import argparse
import gc
import sys
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import jax
import numpy as np
from costs import PROGRAMS, by_mlir, run
from make_programs import FROM_JAX
from real_in_jax import REAL
from shapes import SHAPES

from xdsl_bufferize import apply_passes, jit, parse_module

PIPELINES = "bufferize", "bufferize{fuse}"
MOST_MEMORY = 0.62
MOST_TIME = 1.5
KERNELS = {f.__name__.replace("_", "-"): (f, s) for f, s in (REAL | FROM_JAX).items()}
KERNELS["heat-jacobi-fused"] = KERNELS["heat-jacobi"]


def by_xla(path: Path) -> int | None:
    """With inputs donated, after checking that it is the same function."""
    if path.stem not in KERNELS:
        return None
    function, shapes = KERNELS[path.stem]
    random = np.random.default_rng(0)
    inputs = [random.uniform(0, 0.4, shape).astype(np.float32) for shape in shapes]
    got = jit(path.read_text()).kernel(*inputs)
    pairs = zip(
        got if isinstance(got, tuple) else [got], function(*inputs), strict=True
    )
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, 1e-2, 1e-3, err_msg=path.stem)
    with warnings.catch_warnings(action="ignore"):  # Some donations are of no use.
        donating = jax.jit(function, donate_argnums=range(len(inputs)))
        used = donating.lower(*inputs).compile().memory_analysis()
    held = used.argument_size_in_bytes + used.output_size_in_bytes
    return held - used.alias_size_in_bytes + used.temp_size_in_bytes


def peak(path: Path, pipeline: str) -> int:
    module = parse_module(path.read_text(), name=str(path))
    apply_passes(module, pipeline)
    return run(module, path).peak


def memory(name: str) -> bool:
    print(f"| `{name}`: peak bytes | `bufferize` | `fuse` | XLA | MLIR's best |")
    print("|---|--:|--:|--:|--:|")
    rows = []
    for path in sorted((PROGRAMS / name).glob("*.mlir")):
        row = [*(peak(path, p) for p in PIPELINES), by_xla(path), by_mlir(path).peak]
        rows.append([size and size / row[-1] for size in row[:-1]])
        cells = " | ".join(f"{size:,}" if size else "" for size in row)
        print(f"| {path.stem} | {cells} |", flush=True)
    for title, chosen in (("all", rows), ("from JAX", [r for r in rows if r[2]])):
        means = [
            f"{geometric_mean(c):.2f}" if all(c) else ""
            for c in zip(*chosen, strict=True)
        ]
        print(f"| **{title}**, over MLIR's | {' | '.join(means)} | |")
    print()
    fused = [row[1] for row in rows]
    return geometric_mean(fused) <= MOST_MEMORY and max(fused) <= 1


def seconds(text: str, pipeline: str) -> float:
    module = parse_module(text)
    gc.collect()  # The last run's module is not this one's cost.
    start = time.process_time()
    apply_passes(module, pipeline)
    return time.process_time() - start


def compile_time(steps: int) -> bool:
    print(f"| N = {steps} | `bufferize` | `fuse` | ratio |\n|---|--:|--:|--:|")
    worst = 0.0
    for name, shape in SHAPES.items():
        runs = [[seconds(shape(steps), p) for p in PIPELINES] for _ in range(5)]
        plain, fused = map(median, zip(*runs, strict=True))
        # The host's speed drifts, so only neighbouring runs are compared.
        ratio = median(second / first for first, second in runs)
        worst = max(worst, ratio)
        print(f"| {name} | {plain:.1f} s | {fused:.1f} s | {ratio:.2f} |", flush=True)
    return worst <= MOST_TIME


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["memory", "time"])
    parser.add_argument("--steps", type=int, default=500)
    args = parser.parse_args()
    met = [] if args.only == "time" else [memory("real"), memory("more")]
    return int(not all([*met, args.only == "memory" or compile_time(args.steps)]))


if __name__ == "__main__":
    sys.exit(main())
