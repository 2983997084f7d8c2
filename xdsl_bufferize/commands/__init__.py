"""What the subcommands share."""

import argparse
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NoReturn

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.ir.source import parse_module
from xdsl_bufferize.utils.options import suggestion

_PIECE = 1 << 16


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
    if "-" not in (output, file) and os.path.exists(output):
        if os.path.samefile(output, file):
            raise CommandError(f"{output}: error: the output would overwrite the input")


def write_output(output: str, data: bytes | str) -> None:
    """Write a file, or `-` for stdout. If that fails, an old file stays whole."""
    try:
        if output == "-":
            sys.stdout.flush()
            _write(sys.stdout.buffer, data)
        elif os.path.exists(output) and not os.path.isfile(output):
            # A device or a pipe must not be replaced.
            with open(output, "wb") as device:
                _write(device, data)
        else:
            _replace(os.path.realpath(output), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        if output == "-":
            abandon_stdout()
        name = "<stdout>" if output == "-" else output
        raise CommandError(f"{name}: error: {error.strerror}") from None


def _write(file: BinaryIO, data: bytes | str) -> None:
    # In pieces, since a module with its weights is too large to encode as a whole.
    for start in range(0, len(data), _PIECE):
        piece = data[start : start + _PIECE]
        is_text = isinstance(piece, str)
        file.write(piece.encode(errors="backslashreplace") if is_text else piece)
    file.flush()


def _replace(path: str, data: bytes | str) -> None:
    exists = os.path.exists(path)
    if exists:
        # Renaming would succeed even over a file that may not be written.
        os.close(os.open(path, os.O_WRONLY))
    with TemporaryDirectory(prefix=".", dir=os.path.dirname(path)) as folder:
        draft = Path(folder, "output")
        with draft.open("wb") as file:
            _write(file, data)
        if exists:
            shutil.copymode(path, draft)
        draft.replace(path)


def abandon_stdout() -> None:
    """After a failed write, Python would try once more at its exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def read_module(file: str, ctx: Context) -> ModuleOp:
    data, name = read_input(file)
    return parse_module(data, name=name, ctx=ctx)
