"""
The time of products in narrow types, beside our own `f32` and beside LiteRT.

`--tflite` needs `ai-edge-litert`. All times are CPU times on one thread. The exit
status is 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from timing import interleaved_times

from xdsl_bufferize import jit

SIZE = 2048
MOST_TO_F32, MOST_TO_LITERT = 1.2, 4
STORED = {
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "i8": np.int8,
}


def linear(stored: str, tokens: int) -> str:
    """A linear layer on weights of this type. Those of `i8` have a scale for each row."""
    rows, wide = f"tensor<{tokens}x{SIZE}xf32>", f"tensor<{SIZE}x{SIZE}xf32>"
    narrow, scales = f"tensor<{SIZE}x{SIZE}x{stored}>", f"tensor<{SIZE}xf32>"
    widen = f"%v = arith.extf %q : {stored} to f32"
    if stored == "i8":
        widen = "%u = arith.sitofp %q : i8 to f32\n%v = arith.mulf %u, %s : f32"
    widened = f"""%room = tensor.empty() : {wide}
      %wide = linalg.generic {{iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(j, k) -> (j, k)>, affine_map<(j, k) -> (j)>,
                           affine_map<(j, k) -> (j, k)>]}}
          ins(%w, %scales : {narrow}, {scales}) outs(%room : {wide}) {{
      ^bb0(%q: {stored}, %s: f32, %old: f32):
        {widen}
        linalg.yield %v : f32
      }} -> {wide}"""
    weights, widened = ("%w", "") if stored == "f32" else ("%wide", widened)
    return f"""func.func @main(%x: {rows}, %w: {narrow}, %scales: {scales}) -> {rows} {{
      {widened}
      %zeros = arith.constant dense<0.0> : {rows}
      %y = linalg.contract indexing_maps = [affine_map<(i, j, k) -> (i, k)>,
          affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
          ins(%x, {weights} : {rows}, {wide}) outs(%zeros : {rows}) -> {rows}
      return %y : {rows}
    }}"""


def least_milliseconds(runs) -> list[float]:
    times = interleaved_times(runs, time.process_time, seconds=1, least_rounds=15)
    return [1e3 * min(each) for each in times]


def time_linear(tokens: int) -> float:
    """Prints a row of the table, and returns the worst ratio to `f32`."""
    numbers = np.random.default_rng(0)
    x = numbers.standard_normal((tokens, SIZE), np.float32)
    weights = numbers.integers(-100, 100, (SIZE, SIZE)).astype(np.float32)
    runs = []
    for stored, dtype in STORED.items():
        main = jit(linear(stored, tokens), fastmath=True, threads=1).main
        runs.append(partial(main, x, weights.astype(dtype), np.ones(SIZE, np.float32)))
        np.testing.assert_allclose(runs[-1](), x @ weights.T, atol=0.1)
    wide, *narrow = least_milliseconds(runs)
    ratios = [each / wide for each in narrow]
    print(f"| {tokens} | {wide:.2f} ms |", *(f"{ratio:.2f} |" for ratio in ratios))
    return max(ratios)


def time_model(path: Path) -> float:
    """`path` is a `.tflite` file. Its linalg form is beside it, as `.mlir`."""
    from ai_edge_litert.interpreter import Interpreter

    peer = Interpreter(str(path), num_threads=1)
    peer.allocate_tensors()
    (given,) = peer.get_input_details()
    x = (
        np.random.default_rng(0)
        .integers(100, size=given["shape"])
        .astype(given["dtype"])
    )
    peer.set_tensor(given["index"], x)
    main = jit(path.with_suffix(".mlir").read_text(), threads=1).main
    ours, theirs = least_milliseconds([partial(main, x), peer.invoke])
    print(f"| {path.stem} | {ours:.3f} ms | {theirs:.3f} ms | {ours / theirs:.1f} |")
    return ours / theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tflite", type=Path, nargs="+", default=[], help="add models")
    models = parser.parse_args().tflite
    print("| Tokens | `f32` | `bf16` | `f16` | Scaled `i8` |\n|---|---|---|---|---|")
    is_missed = max(time_linear(1), time_linear(64)) > MOST_TO_F32
    if models:
        print("\n| Model | Ours | LiteRT | Ratio |\n|---|---|---|---|")
        mean = statistics.geometric_mean([time_model(path) for path in models])
        print(f"| geometric mean | | | {mean:.1f} |")
        is_missed |= mean > MOST_TO_LITERT
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
