"""Run a program before and after a pipeline, and compare."""

import argparse
import sys

from xdsl_bufferize.checker import check
from xdsl_bufferize.checker.pipeline import DEFAULT_PIPELINE, load_pipeline
from xdsl_bufferize.dialects import new_context

from . import add_file, read_module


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


def main(args: argparse.Namespace) -> int:
    passes = load_pipeline(args.pipeline)
    ctx = new_context(allow_unregistered=True)
    report = check(
        read_module(args.file, ctx),
        passes,
        ctx=ctx,
        seed=args.seed,
        trials=args.trials,
        tolerance=args.tolerance,
        all_functions=args.all_functions,
    )
    print(report, file=sys.stdout if report else sys.stderr)
    return 0 if report else 1
