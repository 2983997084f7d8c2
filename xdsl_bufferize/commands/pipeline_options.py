"""The options of several subcommands that adjust their pipeline's `bufferize`."""

import argparse
from dataclasses import replace

from xdsl_bufferize.commands import CommandError
from xdsl_bufferize.driver.pipeline import COMPILING_PIPELINE, Pipeline, load_pipeline
from xdsl_bufferize.utils.options import OptionError


def add_pipeline_options(parser: argparse.ArgumentParser, default: str) -> None:
    """`default` describes the pipeline that the command runs without `-p`."""
    parser.add_argument("-p", "--pipeline", help=f"as for xdsl-opt ({default})")
    parser.add_argument(
        "--memory-limit",
        action="append",
        default=[],
        metavar="BYTES",
        help="tile and recompute to fit, as in 4096, 256KiB or 24MB",
    )
    for flag, purpose in (
        ("--bound", "the most that an argument's open sizes may be, as in 0:16x?x80"),
        ("--shape", "make an argument's open sizes static, in the same form"),
    ):
        parser.add_argument(
            flag, action="append", default=[], metavar="[NAME:]ARG:SIZES", help=purpose
        )


def chosen_pipeline(args: argparse.Namespace, default: str) -> Pipeline:
    """A memory limit asks for `bufferize{fuse}`, unless `-p` names a pipeline."""
    given = {
        "--memory-limit": args.memory_limit,
        "--bound": args.bound,
        "--shape": args.shape,
    }
    if not any(given.values()):
        return default if args.pipeline is None else args.pipeline
    from xdsl_bufferize.manage.planning.limits import as_words
    from xdsl_bufferize.transforms.bufferize import BufferizePass

    if args.memory_limit or not default:
        default = COMPILING_PIPELINE
    passes = load_pipeline(default if args.pipeline is None else args.pipeline)
    if not any(isinstance(step, BufferizePass) for step in passes):
        flag = next(flag for flag, words in given.items() if words)
        raise CommandError(f"error: {flag} needs `bufferize` in the pipeline")
    try:
        return [
            replace(
                step,
                memory_limit=(*as_words(step.memory_limit), *args.memory_limit) or None,
                bounds=(*step.bounds, *args.bound),
                shapes=(*step.shapes, *args.shape),
            )
            if isinstance(step, BufferizePass)
            else step
            for step in passes
        ]
    except OptionError as error:
        raise CommandError(f"error: {error}") from None
