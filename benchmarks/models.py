"""
Times PyTorch models compiled by `xdsl_bufferize.jit`, beside PyTorch itself.

Needs the extra `llvm`, torch, torch-mlir, transformers and `mlir-opt-22`. The large
models have the layers of their namesakes, and random weights. Exits with status 1 if a
target is missed.
"""

import argparse
import os
import pickle
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import torch
import transformers as hf
from timing import interleaved_times
from torch import nn, randn
from torch_mlir import fx

import xdsl_bufferize

MEAN_RATIO, WORST_RATIO = 1.3, 2.5
"""Of our time to PyTorch's, on one thread."""
LEAST_SPEEDUP = {"matmul": 1.6, "resnet-50": 1.6}
MOST_COMPILE_RATIO = {"minilm": 8, "resnet-50": 8}
MLIR = [
    "mlir-opt-22",
    "--one-shot-bufferize=bufferize-function-boundaries",
    "--buffer-deallocation-pipeline",
]


class Product(nn.Module):
    def forward(self, left, right):
        return left @ right


class FirstOutput(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x)[0]


def perceptron():
    first, second = nn.Linear(784, 512), nn.Linear(512, 256)
    return nn.Sequential(first, nn.ReLU(), second, nn.GELU(), nn.Linear(256, 10))


def encoder_layer():
    return nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True)


def minilm():
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    return FirstOutput(hf.BertModel(hf.BertConfig(**sizes, use_cache=False)))


def distilgpt2():
    return FirstOutput(hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=6, use_cache=False)))


def classifier(kind, **settings):
    config = getattr(hf, f"{kind}Config")(num_labels=1000, **settings)
    return FirstOutput(getattr(hf, f"{kind}ForImageClassification")(config))


def tokens(count):
    return torch.randint(20000, (1, count))


def image():
    return randn(1, 3, 224, 224)


MODELS = {
    "matmul": lambda: (Product(), randn(512, 512), randn(512, 512)),
    "conv": lambda: (nn.Conv2d(64, 64, 3, padding=1), randn(1, 64, 56, 56)),
    "softmax": lambda: (nn.Softmax(-1), randn(1024, 1024)),
    "gelu": lambda: (nn.GELU(), randn(1024, 1024)),
    "layer-norm": lambda: (nn.LayerNorm(1024), randn(1024, 1024)),
    "mlp": lambda: (perceptron(), randn(64, 784)),
    "block": lambda: (encoder_layer(), randn(2, 128, 256)),
    "minilm": lambda: (minilm(), tokens(64)),
    "resnet-50": lambda: (classifier("ResNet"), image()),
    "distilgpt2": lambda: (distilgpt2(), tokens(32)),
    "matmul-f64": lambda: (Product(), randn(500, 300).double(), randn(300, 700).double()),
    "one-row": lambda: (nn.Linear(2048, 2048), randn(1, 2048)),
    "four-rows": lambda: (Product(), randn(4, 2048), randn(2048, 2048)),
    "depthwise": lambda: (nn.Conv2d(96, 96, 3, 2, 1, groups=96), randn(1, 96, 112, 112)),
    "grouped": lambda: (nn.Conv2d(256, 256, 3, padding=1, groups=32), randn(1, 256, 28, 28)),
    "max-pool": lambda: (nn.MaxPool2d(3, 2, 1), randn(1, 64, 112, 112)),
    "avg-pool": lambda: (nn.AvgPool2d(2), randn(1, 64, 112, 112)),
    "mobilenet-v2": lambda: (classifier("MobileNetV2", initializer_range=0.2), image()),
    "convnext": lambda: (classifier("ConvNext"), image()),
}  # fmt: skip


def exported(name, model, inputs, cache):
    if cache and (path := Path(cache, f"{name}.mlir")).exists():
        return path.read_text()
    for part in model.modules():
        part._non_persistent_buffers_set.clear()  # torch-mlir imports only the others.
    torch.backends.mha.set_fastpath_enabled(False)
    text = str(fx.export_and_import(model, *inputs, output_type="linalg-on-tensors"))
    torch.backends.mha.set_fastpath_enabled(True)
    if cache:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return text


def mlir_seconds(text):
    """None if MLIR cannot read it."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    failed = subprocess.run(MLIR, input=text, text=True, **quiet).returncode
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return None if failed else sum(after[:2]) - sum(before[:2])


def measure(name, args):
    """Prints a row. Gives the ratio to PyTorch, and whether the other targets are met."""
    torch.manual_seed(0)
    model, *inputs = MODELS[name]()
    model.eval().requires_grad_(False)
    text, arrays = (
        exported(name, model, inputs, args.cache),
        [x.numpy() for x in inputs],
    )
    start = time.process_time()
    fast = xdsl_bufferize.jit(text, fastmath=True)
    compiling, mlir = time.process_time() - start, mlir_seconds(text)
    wanted = model(*inputs).numpy()
    copies = []
    for threads in (1, 2):
        os.environ["OMP_NUM_THREADS"] = str(threads)
        copies.append(pickle.loads(pickle.dumps(fast)))
    copies.append(xdsl_bufferize.jit(text, threads=1))
    runs = [lambda copy=copy: copy.main(*arrays) for copy in copies]
    if any(np.abs(run() - wanted).max() > 1e-4 * np.abs(wanted).max() for run in runs):
        sys.exit(f"{name}: the results differ from PyTorch's")
    one, two, strict = runs
    contenders = one, strict, lambda: model(*inputs)
    ours, exact, theirs = map(
        min, interleaved_times(contenders, time.process_time, args.seconds, 5)
    )
    # On a shared host, one core is idle far more often than two are. So the least times
    # would come from unlike conditions, while neighbouring runs meet the same.
    alone, shared = interleaved_times((one, two), time.perf_counter, args.seconds, 25)
    speedup = median(np.divide(alone, shared))
    cells = [
        name,
        f"{ours * 1000:.3g} ms",
        f"{ours / theirs:.2f}",
        f"{exact / theirs:.2f}",
    ]
    cells += [f"{speedup:.1f}", f"{compiling:.1f} s"]
    print(
        "|",
        " | ".join([*cells, f"{compiling / mlir:.0f}" if mlir else ""]),
        "|",
        flush=True,
    )
    is_quick = (
        name not in MOST_COMPILE_RATIO or compiling <= MOST_COMPILE_RATIO[name] * mlir
    )
    return ours / theirs, is_quick and speedup >= LEAST_SPEEDUP.get(name, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--cache", help="a folder that keeps the exported programs")
    parser.add_argument("--seconds", type=float, default=2, help="for each comparison")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    xdsl_bufferize.jit("func.func @load_llvm() { return }")
    print(
        "| Model | Ours | To PyTorch | Without fastmath | Two threads | `jit` | To MLIR |"
    )
    print("|---|---|---|---|---|---|---|")
    ratios, met = zip(*(measure(name, args) for name in args.models), strict=True)
    print(f"| geometric mean | | {geometric_mean(ratios):.2f} | | | | |")
    is_fast = geometric_mean(ratios) <= MEAN_RATIO and max(ratios) <= WORST_RATIO
    return int(not (is_fast and all(met)))


if __name__ == "__main__":
    sys.exit(main())
