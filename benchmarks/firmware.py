"""
Runs int8 models as firmware on emulated cores: their results, memory and instructions.

    python benchmarks/firmware.py FOLDER [MODEL...] [--cores CORE...]

The folder has each model as NAME.mlir, and its `inputs` and TFLite Micro's results
`out0` in NAME.npz. Its peers.json gives the RAM that each model should fit, as `target`.
The script fails if a result differs, the guard after the scratch is touched, or a
figure is over its limit.
"""

import argparse
import json
import re
import sys
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import xdsl_bufferize
from xdsl_bufferize.analysis.contractions import contraction_of
from xdsl_bufferize.dialects.linalg import structured

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "firmware"))
import board

MODELS = ("keywords", "resnet", "person")
MAX_STACK = 2048
MAX_INSTRUCTIONS = {"rv32im": 7, "rv32im-xdsl": 12}
"""A multiply-add may take this many instructions, with all other work counted in."""
CALLER = """
#include "board.h"
#include "model.h"

enum { GUARD_BYTES = 256, GUARD = 0xA5 };
static const int8_t inputs[][MODEL_MAIN_ARG0_COUNT] = {%s};
static int8_t result[MODEL_MAIN_RESULT0_COUNT];
static _Alignas(MODEL_MAIN_SCRATCH_ALIGNMENT) uint8_t
    scratch[MODEL_MAIN_SCRATCH_BYTES + GUARD_BYTES];

int main(void) {
  uint8_t *guard = scratch + MODEL_MAIN_SCRATCH_BYTES;
  for (int n = 0; n < GUARD_BYTES; n++) guard[n] = GUARD;
  for (unsigned trial = 0; trial < sizeof inputs / sizeof *inputs; trial++) {
    model_main(inputs[trial], result, scratch);
    for (int n = 0; n < MODEL_MAIN_RESULT0_COUNT; n++) {
      print_number(result[n]);
      print(" ");
    }
  }
  for (int n = 0; n < GUARD_BYTES; n++)
    if (guard[n] != GUARD) return 1;
  return 0;
}
"""


def multiply_adds(model: Path) -> int:
    """Count those of the model as it is written, before any tiling repeats some."""
    views = map(structured, xdsl_bufferize.parse_module(model.read_text()).walk())
    return sum(
        prod(view.loop_sizes()) for view in views if view and contraction_of(view)
    )


def measure(model: Path, target: int, core_name: str, work: int) -> list[str]:
    """Print one row of the table, and return what is wrong."""
    core, data = board.CORES[core_name], np.load(model.with_suffix(".npz"))
    inputs, expected = data["inputs"], data["out0"]
    limit = target - inputs[0].nbytes - expected[0].nbytes
    options = ["-p", "bufferize{fuse static-memory}", "--memory-limit", str(limit)]
    with TemporaryDirectory() as name:
        folder = Path(name)
        code = board.compile_model(core, model, "model", folder, options)
        sizes = re.findall(r"_BYTES (\d+)", (folder / "model.h").read_text())
        rows = ("{" + ",".join(map(str, each.ravel())) + "}" for each in inputs)
        (folder / "main.c").write_text(CALLER % ",".join(rows))
        outcome = board.run(core, board.link(core, [folder / "main.c", code], folder))
    ram, each = sum(map(int, sizes)), outcome.instructions / len(inputs) / work
    flash = outcome.flash_bytes - inputs.nbytes
    print(
        f"| {model.stem} | {core_name} | {ram:,} | {target:,} "
        f"| {outcome.stack_bytes:,} | {flash:,} | {each:.2f} |",
        flush=True,
    )
    results = list(map(int, outcome.printed.split()))
    faults = {
        "a result is wrong": results != expected.ravel().tolist(),
        "the guard was written": outcome.status != 0,
        "too much RAM": ram > target,
        "too much stack": outcome.stack_bytes > MAX_STACK,
        "too many instructions": each > MAX_INSTRUCTIONS.get(core_name, each),
    }
    return [f"{model.stem} on {core_name}: {what}" for what in faults if faults[what]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--cores", nargs="+", choices=board.CORES, default=board.CORES)
    args = parser.parse_args()
    peers = json.loads((args.folder / "peers.json").read_text())
    print("| Model | Core | RAM | Target | Stack | Flash | Instructions |")
    print("|---|---|---|---|---|---|---|")
    faults: list[str] = []
    for name in args.models:
        model = args.folder / f"{name}.mlir"
        work = multiply_adds(model)
        for core in args.cores:
            faults += measure(model, peers[name]["target"], core, work)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
