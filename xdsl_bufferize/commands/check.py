"""Run a program before and after a pipeline, and compare."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Iterator

from xdsl_bufferize.checker import check
from xdsl_bufferize.commands.pipeline_options import (
    add_pipeline_options,
    chosen_pipeline,
)
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import DEFAULT_PIPELINE, load_pipeline
from xdsl_bufferize.ir.read.source import parse_module

from . import add_file, read_input


def _at_least(least: int, read: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := read(text)) < math.inf:
            message = f"expected a finite number of at least {least}, not {text}"
            raise argparse.ArgumentTypeError(message)
        return value

    return number


def configure(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    natural, positive, real = _at_least(0, int), _at_least(1, int), _at_least(0, float)
    add_pipeline_options(parser, DEFAULT_PIPELINE)
    add(
        "--all-functions",
        action="store_true",
        help="run all functions, even with a @main",
    )
    add("--seed", type=natural, default=0, help="for made-up inputs (%(default)s)")
    add(
        "--trials", type=positive, default=4, help="runs of each function (%(default)s)"
    )
    add("--tolerance", type=real, default=1e-4, help="for floats (%(default)s)")
    add(
        "--split-input-file",
        action="store_true",
        help="check each part between // -----",
    )


def _parts(data: bytes) -> Iterator[bytes]:
    """
    Yield each part of the input, padded with empty lines so that messages give the line
    numbers of the whole file.
    """
    lines = 0
    for part in re.split(rb"(?m)^// -----+[ \t]*(?=\r?$)", data):
        yield b"\n" * lines + part
        lines += part.count(b"\n")


def main(args: argparse.Namespace) -> int:
    passes = load_pipeline(chosen_pipeline(args, DEFAULT_PIPELINE))
    data, name = read_input(args.file)
    failed = False
    for part in _parts(data) if args.split_input_file else [data]:
        ctx = new_context(allow_unregistered=True)
        report = check(
            parse_module(part, name=name, ctx=ctx),
            passes,
            ctx=ctx,
            seed=args.seed,
            trials=args.trials,
            tolerance=args.tolerance,
            all_functions=args.all_functions,
        )
        print(report, file=sys.stdout if report else sys.stderr)
        failed |= not report
    return int(failed)
