"""
What a memory limit costs in time, beside the memory of PyTorch, XLA and TFLite Micro.

Each program is compiled with no limit, and then with ever lower limits, down to the
least that fits. Needs the extras `llvm` and `benchmarks`, and the front ends of
`docs/models.md`. `--tflite` also needs `tflite-micro`. Runs on Linux, on one thread.
The exit status is 1 if some limit makes compiling take over three times as long.
"""

import argparse
import ctypes
import gc
import os
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from timing import interleaved_times

import xdsl_bufferize

STEP = 2
"""Each limit is the last one divided by this."""
MOST_COMPILE_RATIO = 3


@dataclass
class Case:
    name: str
    text: str
    inputs: list
    peer: str
    peer_bytes: int
    peer_run: Callable
    static_memory: bool = False
    points: list = field(default_factory=list)
    """For each limit, the bytes that a call holds, and its time in seconds."""
    peer_seconds: float = 0
    compile_seconds: list = field(default_factory=list)

    @property
    def compile_ratio(self):
        return max(self.compile_seconds) / self.compile_seconds[0]


def resident(key):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) * 1024


def growth_of(call):
    """How far the resident set grows during a call, in bytes."""
    call()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    before = resident("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    call()
    return resident("VmHWM") - before


def from_pytorch(name, model, *inputs):
    import torch
    from torch_mlir import fx

    torch.set_num_threads(1)
    model.eval().requires_grad_(False)
    text = str(fx.export_and_import(model, *inputs, output_type="linalg-on-tensors"))
    arrays, run = [x.numpy() for x in inputs], lambda: model(*inputs)
    return Case(name, text, arrays, "PyTorch", growth_of(run), run)


def attention():
    import torch

    class Causal(torch.nn.Module):
        def forward(self, q, k, v):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=True
            )

    inputs = [torch.randn(1, 4, 2048, 64) for _ in range(3)]
    return from_pytorch("attention", Causal(), *inputs)


def convolutions():
    import torch
    from torch import nn

    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU()]
    layers += [nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 3, 3, 2, 1)]
    image = torch.randn(1, 3, 256, 256)
    return from_pytorch("convolutions", nn.Sequential(*layers), image)


def training():
    """The gradients of 24 residual layers, each followed by a norm over the batch."""
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    import jax
    import jax.numpy as jnp

    def loss(x, *weights):
        for w in weights:
            x = x + jnp.tanh(x @ w)
            x = x - x.mean(0)
        return (x * x).mean()

    random = np.random.default_rng(0)
    shapes = [(2048, 128)] + [(128, 128)] * 24
    inputs = [random.standard_normal(shape, np.float32) / 16 for shape in shapes]
    lowered = jax.jit(jax.grad(loss, range(1, len(shapes)))).lower(*inputs)
    command = ["iree-opt", "--iree-stablehlo-input-transformation-pipeline"]
    text = subprocess.check_output(command, input=lowered.as_text(), text=True)
    compiled = lowered.compile()
    memory = compiled.memory_analysis()
    held = memory.temp_size_in_bytes + memory.output_size_in_bytes

    def run():
        return jax.block_until_ready(compiled(*inputs))

    return Case("training", text, inputs, "XLA", held, run)


def from_tflite(path):
    """`path` is a `.tflite` file. Its linalg form is beside it, as `.mlir`."""
    from tflite_micro.python.tflite_micro import runtime

    # The library prints the sizes of its arena only from C, so another process asks.
    ask = (
        "import sys; from tflite_micro.python.tflite_micro import runtime; "
        "runtime.Interpreter.from_file(sys.argv[1]).print_allocations()"
    )
    report = subprocess.run(
        [sys.executable, "-c", ask, path], capture_output=True, text=True, check=True
    )
    held = int(re.search(r"head (\d+) bytes", report.stdout + report.stderr)[1])
    peer = runtime.Interpreter.from_file(str(path))
    details = peer.get_input_details(0)
    x = np.random.default_rng(0).integers(-128, 128, details["shape"])
    x = x.astype(details["dtype"])

    def run():
        peer.set_input(x, 0)
        peer.invoke()

    text = path.with_suffix(".mlir").read_text()
    return Case(path.stem, text, [x], "TFLite Micro", held, run, static_memory=True)


def compiled(case, limit):
    """A call of the program under a limit, and the bytes that the limit covers."""
    start = time.process_time()
    module = xdsl_bufferize.parse_module(case.text)
    xdsl_bufferize.bufferize(
        module, fuse=True, static_memory=case.static_memory, memory_limit=limit
    )
    main = xdsl_bufferize.jit(module, threads=1).main
    case.compile_seconds.append(time.process_time() - start)

    def run():
        # The bufferized function may overwrite its arguments.
        for copy, x in zip(copies, case.inputs, strict=True):
            copy[...] = x
        return main(*copies)

    copies = [x.copy() for x in case.inputs]
    if case.static_memory:
        scratch = re.search(r"memref<(\d+)xi8> \{bufferize.scratch", str(module))
        return run, int(scratch[1])
    return run, growth_of(run)


def measure(case, seconds):
    run, held = compiled(case, None)
    wanted, runs, sizes, limit = run(), [run], [held], held
    # TFLite Micro's figure includes the input and the result, so ours must too.
    ends = case.inputs[0].nbytes + wanted.nbytes if case.static_memory else 0
    is_least = False
    while not is_least:
        try:
            run, held = compiled(case, limit := limit // STEP)
        except xdsl_bufferize.BufferizationError as error:
            limit, is_least = int(re.search(r"needs (\d+) bytes", str(error))[1]), True
            if limit >= sizes[-1]:
                break
            run, held = compiled(case, limit)
        np.testing.assert_equal(run(), wanted, "a limit changed the results")
        runs.append(run)
        sizes.append(held if case.static_memory else limit)
    times = interleaved_times([*runs, case.peer_run], time.process_time, seconds, 3)
    *ours, case.peer_seconds = map(min, times)
    case.points = [(size + ends, t) for size, t in zip(sizes, ours, strict=True)]


def print_row(case):
    (free, free_seconds), (least, least_seconds) = case.points[0], case.points[-1]
    cells = [case.name, f"{free / 1e3:,.0f}", f"{least / 1e3:,.0f}"]
    cells += [f"{least_seconds / free_seconds:.2f}", f"{case.compile_ratio:.1f}"]
    cells += [f"{case.peer}: {case.peer_bytes / 1e3:,.0f}"]
    cells += [f"{free_seconds / case.peer_seconds:.2f}"]
    print("|", " | ".join(cells), "|", flush=True)


def draw(cases, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "budget", "font.size": 9}
    )
    figure, (axes,) = plt.subplots(
        1, len(cases), figsize=(10, 2.9), layout="constrained", squeeze=False
    )
    for axis, case in zip(axes, cases, strict=True):
        unit, name = (1e3, "kB") if case.static_memory else (1e6, "MB")
        sizes, times = np.transpose(case.points)
        axis.plot(sizes / unit, times * 1e3, "o-", color="#1f6feb", label="ours")
        peer = case.peer_bytes / unit, case.peer_seconds * 1e3
        axis.plot(*peer, "s", color="#808080", label=case.peer)
        axis.set(title=case.name, xlabel=f"Memory, {name}")
        axis.set_xlim(0, max(*sizes / unit, peer[0]) * 1.1)
        axis.set_ylim(0, max(*times * 1e3, peer[1]) * 1.15)
        axis.spines[["top", "right"]].set_visible(False)
        axis.legend(frameon=False)
    axes[0].set_ylabel("Time of a call, ms")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


CASES = {"attention": attention, "convolutions": convolutions, "training": training}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=list(CASES))
    add("--tflite", type=Path, action="append", default=[], help="add this model")
    add("--seconds", type=float, default=3, help="for the timing of each program")
    add("--chart", type=Path, help="also draw time against memory")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [CASES[name]() for name in args.cases]
    cases += map(from_tflite, args.tflite)
    xdsl_bufferize.jit("func.func @load_llvm() { return }")
    print(
        "| Program | No limit, kB | Least, kB | Time there | Compile | Peer, kB | To peer |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in cases:
        measure(case, args.seconds)
        print_row(case)
    if args.chart:
        draw(cases, args.chart)
    return int(any(case.compile_ratio > MOST_COMPILE_RATIO for case in cases))


if __name__ == "__main__":
    sys.exit(main())
