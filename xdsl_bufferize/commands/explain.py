"""List the allocations and copies that a pipeline leaves, each with its cause."""

import argparse

from xdsl_bufferize.commands.pipeline_options import (
    add_pipeline_options,
    chosen_pipeline,
)

from . import add_file, check_output, read_input, write_output


def configure(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    add_pipeline_options(parser, "bufferize")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON, for tools")
    form.add_argument(
        "--html",
        nargs="?",
        const="-",
        metavar="PAGE",
        help="write one self-contained page to this file, or print it",
    )


def main(args: argparse.Namespace) -> int:
    from xdsl_bufferize.explainer import explain

    data, name = read_input(args.file)
    if args.html:
        check_output(args.html, args.file)
    found = explain(data, chosen_pipeline(args, "bufferize"), name=name)
    if args.html:
        write_output(args.html, found.html())
    else:
        print(found.json() if args.json else found.text())
    return 0
