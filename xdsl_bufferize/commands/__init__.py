"""What the subcommands share."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import DiagnosticException, PassFailedException

from xdsl_bufferize.ir.read.source import parse_module
from xdsl_bufferize.utils.files import replacing
from xdsl_bufferize.utils.options import OptionError, suggestion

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
    """Return the contents of a file, and its name for messages."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise CommandError(f"{file}: error: {error.strerror}") from None
    return data, "<stdin>" if file == "-" else file


def split_input(data: bytes, split: bool) -> list[tuple[bytes, int]]:
    """
    Split the input at `// -----` if `split` is set, and return each part with the
    number of its first line.
    """
    parts, line = list[tuple[bytes, int]](), 1
    for part in data.split(b"// -----") if split else [data]:
        parts.append((part, line))
        line += part.count(b"\n") if split else 0
    return parts


class HeldText(StringIO):
    """Output that waits until all of it is known to be good. It is never copied."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def write(self, text: str, /) -> int:
        if len(text) < _PIECE:
            return super().write(text)
        self._cut()
        self.pieces.append(text)
        return len(text)

    def _cut(self) -> None:
        self.pieces.append(self.getvalue())
        self.seek(self.truncate(0))

    def finished(self) -> list[str]:
        self._cut()
        return self.pieces

    def close(self) -> None:
        """
        Do nothing, so that the text is kept. `xdsl-opt` closes its output even after an
        error.
        """


def check_output(output: str, file: str) -> None:
    """Refuse to write over the input. Either may be `-`."""
    if "-" not in (output, file) and os.path.exists(output):
        if os.path.samefile(output, file):
            raise CommandError(f"{output}: error: the output would overwrite the input")


def write_output(output: str, data: bytes | str | Sequence[str]) -> None:
    """Write a file, or `-` for stdout. If that fails, an old file stays whole."""
    try:
        if output == "-":
            sys.stdout.flush()
            _write(sys.stdout.buffer, data)
        else:
            with replacing(output) as file:
                _write(file, data)
    except BrokenPipeError:
        raise
    except OSError as error:
        if output == "-":
            abandon_stdout()
        name = "<stdout>" if output == "-" else output
        raise CommandError(f"{name}: error: {error.strerror}") from None


def _write(file: BinaryIO, data: bytes | str | Sequence[str]) -> None:
    # The text is written in pieces, since a module with its weights is too large to
    # encode as a whole.
    for part in [data] if isinstance(data, bytes | str) else data:
        for start in range(0, len(part), _PIECE):
            piece = part[start : start + _PIECE]
            is_text = isinstance(piece, str)
            file.write(piece.encode(errors="backslashreplace") if is_text else piece)
    file.flush()


def abandon_stdout() -> None:
    """
    Discard the unwritten output. Otherwise Python would try to write it again at exit,
    and print another error.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def read_module(file: str, ctx: Context) -> ModuleOp:
    data, name = read_input(file)
    return parse_module(data, name=name, ctx=ctx)


def reporting_errors(command: Callable[[], int], *expected: type[Exception]) -> int:
    """Run a command. Bad input ends it with a message and status 1."""
    if isinstance(stream := cast(object, sys.stdout), TextIOWrapper):
        # Messages quote the input and its name, which the locale may be unable to
        # encode.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            return command()
        finally:
            sys.stdout.flush()
    except (CommandError, PassFailedException, OptionError, *expected) as error:
        print(error, file=sys.stderr)
    except (DiagnosticException, NotImplementedError) as error:
        # One of xDSL's own passes refused. Its notes would print the whole module.
        print(f"xdsl-bufferize: error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        abandon_stdout()
        if not isinstance(error, BrokenPipeError):
            name = error.filename or "xdsl-bufferize"
            print(f"{name}: error: {error.strerror or error}", file=sys.stderr)
    return 1
