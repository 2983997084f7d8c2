"""Time and peak memory on a program with one large constant, beside `mlir-opt-22`.

Each figure is that of a whole process. The exit status is 1 if a target is missed.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

BIN = Path(sys.executable).parent
MOST_RATIO = 2
MEGABYTE = 1_000_000


def write_program(path: Path, megabytes: int, as_resource: bool) -> None:
    type_ = f"tensor<{megabytes * MEGABYTE // 4}xf32>"
    literal = "dense_resource<w>" if as_resource else 'dense<"0xDATA">'
    text = f"""func.func @f(%a: {type_}) -> {type_} {{
  %w = arith.constant {literal} : {type_}
  %x = linalg.add ins(%a, %w : {type_}, {type_}) outs(%a : {type_}) -> {type_}
  return %x : {type_}
}}
"""
    if as_resource:
        text += '{-# dialect_resources: { builtin: { w: "0x04000000DATA" } } #-}\n'
    before, after = text.split("DATA")
    generator = random.Random(0)
    with path.open("w") as file:
        file.write(before)
        for _ in range(megabytes):
            file.write(generator.randbytes(MEGABYTE).hex())
        file.write(after)


def measure(command: list[str | Path]) -> tuple[float, float]:
    """CPU seconds, and the peak of resident memory in GB."""
    process = subprocess.Popen(command)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100, help="of data")
    megabytes = parser.parse_args().megabytes
    print("| Constant | Command | Time | Memory | Beside MLIR |\n|---|---|---|---|---|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.mlir"), Path(folder, "out")
        bufferize = "--one-shot-bufferize=bufferize-function-boundaries"
        commands = {
            "mlir-opt-22": ["mlir-opt-22", bufferize, source, "-o"],
            "xdsl-opt -p bufferize": [BIN / "xdsl-opt", "-pbufferize", source, "-o"],
            "explain --html": [BIN / "xdsl-bufferize", "explain", source, "--html"],
        }
        for form in ("hex", "resource"):
            write_program(source, megabytes, form == "resource")
            found = {name: measure([*run, output]) for name, run in commands.items()}
            their_seconds, their_memory = found["mlir-opt-22"]
            for name, (seconds, memory) in found.items():
                ratios = seconds / their_seconds, memory / their_memory
                worst = max(worst, *ratios)
                print(
                    f"| {form} | `{name}` | {seconds:.1f} s | {memory:.2f} GB "
                    f"| {ratios[0]:.1f}, {ratios[1]:.1f} |"
                )
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
