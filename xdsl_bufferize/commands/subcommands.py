"""The `xdsl-bufferize` command. Each subcommand is a module of this folder."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from xdsl_bufferize.backend import MissingExtraError
from xdsl_bufferize.commands import ArgumentParser, reporting_errors
from xdsl_bufferize.interpreter import Fault

COMMANDS = ("check", "compile", "explain", "run")
"""Each module's docstring is its help; it has `configure(parser)` and `main(args)`."""


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="xdsl-bufferize", description="Bufferization for xDSL."
    )
    parser.add_argument(
        "--version", action="version", version=version("xdsl-bufferize")
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        command = import_module(f"xdsl_bufferize.commands.{name}")
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__
        )
        subparser.set_defaults(main=command.main)
        command.configure(subparser)
    return parser


def main(argv: Sequence[str] | None) -> int:
    def run() -> int:
        args: argparse.Namespace = _parser().parse_args(argv)
        return args.main(args)

    return reporting_errors(run, Fault, MissingExtraError)
