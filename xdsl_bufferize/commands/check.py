"""Run a program before and after a pipeline, and compare."""

import argparse
import re
import sys
from collections.abc import Iterator

from xdsl_bufferize.checker import check
from xdsl_bufferize.dialects import new_context
from xdsl_bufferize.pipeline import DEFAULT_PIPELINE, load_pipeline
from xdsl_bufferize.source import parse_module

from . import add_file, read_input


def natural(text: str) -> int:
    if (number := int(text)) < 0:
        raise ValueError(text)
    return number


def configure(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add(
        "-p",
        "--pipeline",
        default=DEFAULT_PIPELINE,
        help="as for xdsl-opt (%(default)s)",
    )
    add("--all-functions", action="store_true", help="also when there is a @main")
    add("--seed", type=natural, default=0, help="for made-up inputs (%(default)s)")
    add("--trials", type=natural, default=4, help="runs of a function (%(default)s)")
    add("--tolerance", type=float, default=1e-4, help="for floats (%(default)s)")
    add(
        "--split-input-file",
        action="store_true",
        help="check each part between // -----",
    )


def parts_of(data: bytes) -> Iterator[bytes]:
    """Each is preceded by empty lines, so that messages name the file's own."""
    lines = 0
    for part in re.split(rb"(?m)^// -----+[ \t]*(?=\r?$)", data):
        yield b"\n" * lines + part
        lines += part.count(b"\n")


def main(args: argparse.Namespace) -> int:
    passes = load_pipeline(args.pipeline)
    data, name = read_input(args.file)
    failed = False
    for part in parts_of(data) if args.split_input_file else [data]:
        ctx = new_context(allow_unregistered=True)
        report = check(
            parse_module(part, name, ctx),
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
