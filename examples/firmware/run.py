"""Builds model.mlir and main.c into firmware, runs that, and prints what it takes."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import board

OPTIONS = ["-p", "bufferize{fuse static-memory}", "--memory-limit", "2KiB"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("core", nargs="?", choices=board.CORES, default="cortex-m4")
    core = board.CORES[parser.parse_args().core]
    with TemporaryDirectory() as name:
        folder, model = Path(name), board.HERE / "model.mlir"
        code = board.compile_model(core, model, "stripes", folder, OPTIONS)
        outcome = board.run(
            core, board.link(core, [board.HERE / "main.c", code], folder)
        )
    print(outcome.printed)
    print(f"Flash: {outcome.flash_bytes:,} bytes")
    print(
        f"RAM: {outcome.variable_bytes:,} bytes of variables, "
        f"and {outcome.stack_bytes:,} of stack"
    )
    print(f"Instructions: {outcome.instructions:,}")
    return outcome.status


if __name__ == "__main__":
    sys.exit(main())
