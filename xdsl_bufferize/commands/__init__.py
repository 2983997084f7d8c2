"""What the subcommands share."""

import argparse
import sys
from pathlib import Path
from typing import Any, NoReturn

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.ir.source import parse_module
from xdsl_bufferize.utils.options import suggestion


class CommandError(Exception):
    """Ends the command with this message and exit status 1."""


class ArgumentParser(argparse.ArgumentParser):
    """Reports a bad command line like any other bad input, and suggests an option."""

    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{self.format_usage()}{self.prog}: error: {message}")

    def parse_known_args(self, *args: Any, **kwargs: Any) -> tuple[Any, list[str]]:
        parse: Any = super().parse_known_args
        parsed, unknown = parse(*args, **kwargs)
        for word in unknown:
            name = word.partition("=")[0]
            if hint := suggestion(name, self._option_string_actions):
                self.error(f"unknown option '{name}'{hint}")
        return parsed, unknown


def add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an MLIR file, or - for stdin")


def read_input(file: str) -> tuple[bytes, str]:
    """The contents of a file, and its name for messages."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise CommandError(f"{file}: error: {error.strerror}") from None
    return data, "<stdin>" if file == "-" else file


def check_output(output: str, file: str) -> None:
    """Refuse to write over the input. Either may be `-`."""
    path = Path(output)
    if "-" not in (output, file) and path.exists() and path.samefile(file):
        raise CommandError(f"{output}: error: the output would overwrite the input")


def write_output(output: str, data: bytes) -> None:
    if output == "-":
        sys.stdout.buffer.write(data)
        return
    try:
        Path(output).write_bytes(data)
    except OSError as error:
        raise CommandError(f"{output}: error: {error.strerror}") from None


def read_module(file: str, ctx: Context) -> ModuleOp:
    data, name = read_input(file)
    return parse_module(data, name=name, ctx=ctx)
