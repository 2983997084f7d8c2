"""
How `xdsl-opt` runs a pipeline that names one of our passes: ops know their place in the
input, bad input gets a message instead of a traceback, and a refusal writes no output.
"""

import sys
from collections.abc import Callable
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import IO, NoReturn

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

from xdsl_bufferize.commands import (
    CommandError,
    HeldText,
    abandon_stdout,
    read_input,
    split_input,
    write_output,
)
from xdsl_bufferize.compat.asking import as_guest, ask
from xdsl_bufferize.compat.patching import assign
from xdsl_bufferize.driver.passes import CheckedPass, guarded
from xdsl_bufferize.ir.read.source import SourceParser, decoded
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.utils.diagnostics import BufferizationError, place
from xdsl_bufferize.utils.options import checked_pipeline


def _fail(message: object) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(1)


def take_over(tool: xDSLOptMain, set_up: Callable[[xDSLOptMain], None]) -> None:
    """Set up the pipeline of this one `xdsl-opt`, and change how it runs."""
    ask()
    try:
        tool.args.passes = checked_pipeline(tool.args.passes, tool.available_passes)
        set_up(tool)
    except (ArgSpecParseError, ValueError, DiagnosticException) as error:
        cause = str(error).removeprefix("<unknown>: error: ")
        _fail(f"xdsl-opt: error: {cause.rstrip()}")
    driver = _Driver(tool)
    for method in ("run", "prepare_input", "parse_chunk", "apply_passes"):
        assign(tool, method, getattr(driver, method))
    if any(step.name == "lower-for-xdsl" for step in tool.pipeline.passes):
        emit = as_guest()(tool.output_resulting_program)
        assign(tool, "output_resulting_program", emit)


class _Driver:
    """The methods that replace those of one `xDSLOptMain`."""

    def __init__(self, tool: xDSLOptMain):
        self.tool = tool
        self.stock_run = tool.run
        self.stock_prepare_input = tool.prepare_input
        self.stock_parse_chunk = tool.parse_chunk
        self.checks_every_step = not tool.args.disable_verify
        # `apply_passes` verifies, and names the place of what is wrong.
        tool.args.disable_verify = True

    def run(self) -> None:
        target: str | None = self.tool.args.output_file
        output = HeldText()
        if target is not None:
            assign(self.tool, "prepare_output", lambda: output)
        try:
            self.stock_run()
            if target is not None:
                write_output(target, output.finished())
        except (BufferizationError, CommandError) as error:
            _fail(error)
        except (DiagnosticException, NotImplementedError) as error:
            _fail(f"{self.tool.get_input_name()}: error: {error}")
        except OSError as error:
            if error.filename is None:
                abandon_stdout()
            _fail(f"{error.filename or 'xdsl-opt'}: error: {error.strerror}")

    def prepare_input(self) -> tuple[list[tuple[IO[bytes], int]], str]:
        """Unlike stock `xdsl-opt`, read a file of an unknown extension as MLIR."""
        tool = self.tool
        if tool.args.input_file == "-":
            tool.args.input_file = None
        extension = Path(tool.args.input_file or "-").suffix[1:]
        if extension not in tool.available_frontends:
            extension = "mlir"
        if (tool.args.frontend or extension) != "mlir":
            return self.stock_prepare_input()
        data, _ = read_input(tool.args.input_file or "-")
        parts = split_input(data, tool.args.split_input_file)
        return [(BytesIO(part), line - 1) for part, line in parts], "mlir"

    def parse_chunk(
        self, chunk: IO[bytes], file_extension: str, start_offset: int = 0
    ) -> ModuleOp | None:
        tool = self.tool
        if (tool.args.frontend or file_extension) != "mlir":
            return self.stock_parse_chunk(chunk, file_extension, start_offset)
        name, first_line = tool.get_input_name(), start_offset + 1
        try:
            text = decoded(chunk.read(), name, first_line)
            chunk.close()
            parser = SourceParser(tool.ctx, text, name, first_line)
            return parser.read(implicit_module=not tool.args.no_implicit_module)
        except BufferizationError as error:
            if not tool.args.parsing_diagnostics:
                raise
            print(error)
            return None

    def apply_passes(self, module: ModuleOp) -> None:
        """Our passes take and give what MLIR accepts. Others keep xDSL's own rules."""
        pipeline = self.tool.pipeline
        for done, following in pairwise((None, *pipeline.passes, None)):
            if isinstance(following, CheckedPass):
                if self.checks_every_step or not isinstance(done, CheckedPass):
                    _check(validate, module, done)
            elif self.checks_every_step:
                is_ours = isinstance(done, CheckedPass)
                _check(validate if is_ours else _verify_as_xdsl, module, done)
            if pipeline.callback is not None:
                pipeline.callback(done, module, following)
            if isinstance(following, CheckedPass):
                with guarded(module):
                    following.apply(self.tool.ctx, module)
            elif following is not None:
                following.apply(self.tool.ctx, module)


def _verify_as_xdsl(module: ModuleOp) -> None:
    try:
        module.verify()
    except Exception:
        # Our check refuses all that xDSL's does, and names the place.
        validate(module)
        raise


def _check(
    check: Callable[[ModuleOp], None], module: ModuleOp, done: ModulePass | None
) -> None:
    try:
        check(module)
    except BufferizationError as error:
        if done is not None:
            note = f"{place(module)}: note: this was found after {done.name}"
            error.args = (f"{error}\n{note}",)
        raise
