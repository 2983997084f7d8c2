"""The `xdsl-bufferize` command. Each subcommand is a module of `commands`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from io import TextIOWrapper

from xdsl.utils.exceptions import DiagnosticException, PassFailedException

from xdsl_bufferize.backend import MissingExtraError
from xdsl_bufferize.commands import ArgumentParser, CommandError, abandon_stdout
from xdsl_bufferize.interpreter import Fault
from xdsl_bufferize.utils.options import OptionError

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


def _write_utf8(stream: object) -> None:
    """We quote the input and its name, which the locale may have no bytes for."""
    if isinstance(stream, TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def main(argv: Sequence[str] | None = None) -> int:
    _write_utf8(sys.stdout)
    try:
        args: argparse.Namespace = _parser().parse_args(argv)
        try:
            return args.main(args)
        finally:
            sys.stdout.flush()
    except (
        CommandError,
        Fault,
        MissingExtraError,
        PassFailedException,
        OptionError,
    ) as error:
        print(error, file=sys.stderr)
        return 1
    except (DiagnosticException, NotImplementedError) as error:
        # One of xDSL's own passes refused. Its notes would print the whole module.
        print(f"xdsl-bufferize: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        abandon_stdout()
        if not isinstance(error, BrokenPipeError):
            name = error.filename or "xdsl-bufferize"
            print(f"{name}: error: {error.strerror or error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
