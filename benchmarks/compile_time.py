"""Compile time: beside `mlir-opt-22`, and beside a plain parse and print.

Each figure is the CPU time of a whole process. The exit status is 1 if a target is missed.
"""

import argparse
import compileall
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from shapes import COMPARED, SHAPES

import xdsl_bufferize

XDSL_OPT = str(Path(sys.executable).with_name("xdsl-opt"))
OPTIONS = "bufferize-function-boundaries"
CUT_OFF = 120
LEAST_SPEED_UP = 10
MOST_SLOWDOWN = 4


def seconds(command: list[str], text: str, limit: int | None = None) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def set_limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))

    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        file.write(text)
        file.flush()
        start = used()
        done = subprocess.run(
            [*command, file.name],
            stdout=subprocess.DEVNULL,
            preexec_fn=limit and set_limit,
        )
    spent = used() - start
    if limit and done.returncode == -signal.SIGKILL:
        return min(spent, limit)
    done.check_returncode()
    return spent


def beside_mlir(steps: int) -> bool:
    print(f"| N = {steps} | `mlir-opt-22` | `one-shot-bufferize` | speed-up |")
    print("|---|---|---|---|")
    ratios = []
    for name, shape in COMPARED.items():
        text = shape(steps)
        mlir = [
            "mlir-opt-22",
            "--mlir-disable-threading",
            f"--one-shot-bufferize={OPTIONS}",
        ]
        theirs = seconds(mlir, text, CUT_OFF)
        ours = seconds([XDSL_OPT, "-p", f"one-shot-bufferize{{{OPTIONS}}}"], text)
        ratios.append(theirs / ours)
        shown = (
            f"{theirs:.1f}" if theirs < 0.95 * CUT_OFF else f"cut off at {theirs:.0f}"
        )
        print(f"| {name} | {shown} s | {ours:.1f} s | {ratios[-1]:.1f} |", flush=True)
    print(f"| geometric mean | | | {geometric_mean(ratios):.1f} |\n")
    return geometric_mean(ratios) >= LEAST_SPEED_UP


def on_files(paths: list[Path]) -> None:
    """The whole job, deallocation included. Each figure is the least of three."""
    mlir = [
        *("mlir-opt-22", "--mlir-disable-threading"),
        *(
            f"--one-shot-bufferize={OPTIONS} allow-return-allocs-from-loops",
            "--buffer-deallocation-pipeline",
        ),
    ]
    print(
        "| File | Lines | `mlir-opt-22` | `xdsl-opt` alone | `xdsl-opt -p bufferize` | ratio |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for path in paths:
        text = path.read_text()
        rounds = [
            [
                seconds(c, text)
                for c in (mlir, [XDSL_OPT], [XDSL_OPT, "-p", "bufferize"])
            ]
            for _ in range(3)
        ]
        theirs, plain, ours = map(min, zip(*rounds, strict=True))
        print(
            f"| {path.stem} | {len(text.splitlines()):,} | {theirs:.2f} s | {plain:.2f} s "
            f"| {ours:.2f} s | {ours / theirs:.1f} |",
            flush=True,
        )


def beside_parsing(steps: int, names: list[str], repeats: int) -> bool:
    print(f"| N = {steps} | parse and print | `bufferize` | ratio |")
    print("|---|---|---|---|")
    worst = 0.0
    for name in names:
        text = SHAPES[name](steps)
        commands = [XDSL_OPT], [XDSL_OPT, "-p", "bufferize"]
        rounds = [[seconds(c, text) for c in commands] for _ in range(repeats)]
        plain, ours = map(min, zip(*rounds, strict=True))
        worst = max(worst, ours / plain)
        print(
            f"| {name} | {plain:.1f} s | {ours:.1f} s | {ours / plain:.1f} |",
            flush=True,
        )
    return worst <= MOST_SLOWDOWN


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["mlir", "parsing"])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--files", nargs="+", type=Path, help="time only these")
    parser.add_argument("--repeats", type=int, default=1, help="beside parsing")
    args = parser.parse_args()
    # pip does this when it installs, but not for a checkout.
    compileall.compile_dir(Path(xdsl_bufferize.__file__).parent, quiet=1)
    if args.files:
        on_files(args.files)
        return 0
    if args.only != "parsing" and not shutil.which("mlir-opt-22"):
        parser.error("mlir-opt-22 is not on the PATH; try --only parsing")
    fast = args.only == "parsing" or beside_mlir(500)
    linear = args.only == "mlir" or beside_parsing(3000, args.shapes, args.repeats)
    return int(not (fast and linear))


if __name__ == "__main__":
    sys.exit(main())
