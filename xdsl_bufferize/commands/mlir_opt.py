"""`xdsl-bufferize-opt`: our passes behind `mlir-opt`'s flags, to stand in for it."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.printer import Printer
from xdsl.transforms.common_subexpression_elimination import (
    CommonSubexpressionElimination,
)

from xdsl_bufferize.commands import (
    CommandError,
    HeldText,
    read_input,
    split_input,
    write_output,
)
from xdsl_bufferize.commands.mlir_text import (
    CallerParser,
    NumberingPrinter,
    rename_to_memref,
)
from xdsl_bufferize.compat.context import EXTENDED, new_context
from xdsl_bufferize.driver.passes import guarded
from xdsl_bufferize.driver.pipeline import load_pipeline
from xdsl_bufferize.ir.read.source import decoded
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.options import BRACED_OPTIONS, PassFactories, suggestion

_SWITCHES = {
    "allow-unregistered-dialect": "take ops of unknown dialects, in the generic form",
    "mlir-disable-threading": "no effect: there is one thread",
    "mlir-print-debuginfo": "print each op's location",
    "mlir-print-local-scope": "no effect: aliases are never printed",
    "mlir-print-op-generic": "print the generic form",
    "split-input-file": "take each part between `// -----` lines on its own",
    "verify-each": "no effect: the module is always verified after each pass",
}
_UPSTREAM = {"builtin", "llvm", "ub", *EXTENDED} - {"riscv"}
_PIPELINE_TOKEN = re.compile(rf"\s*([\w.-]+)\s*(\(|{BRACED_OPTIONS})?|\s*([,)])")

Step = tuple[int, ModulePass]
"""A step is a pass, and the nesting depth of the modules that it runs on."""


@dataclass
class _Request:
    file: str | None = None
    output: str = "-"
    switches: set[str] = field(default_factory=set[str])
    steps: list[Step] = field(default_factory=list[Step])


def _error(message: str) -> CommandError:
    return CommandError(f"xdsl-bufferize-opt: error: {message}")


def _load(name: str, options: str, passes: PassFactories) -> ModulePass:
    if name not in passes:
        raise _error(f"there is no pass '{name}'{suggestion(name, passes)}")
    (made,) = load_pipeline(f"{name}{{{options}}}" if options.strip() else name, passes)
    return made


def _read_pipeline(text: str, passes: PassFactories) -> Iterator[Step]:
    """
    Read a pipeline in MLIR's syntax, such as `builtin.module(pass{options},
    func.func(pass))`.
    """
    anchors, position, text = list[str](), 0, text.strip()
    while position < len(text):
        if (found := _PIPELINE_TOKEN.match(text, position)) is None:
            raise _error(f"cannot read the pipeline from '{text[position:]}'")
        position, (name, rest, mark) = found.end(), found.groups()
        if rest == "(":
            if name not in ("builtin.module", "any", *["func.func"] * len(anchors)):
                raise _error(f"a pipeline cannot run on {name} there")
            anchors.append(name)
        elif not anchors:
            raise _error("expected builtin.module(...) around the pipeline")
        elif mark == ")":
            anchors.pop()
        elif name:
            # A pass that is anchored on functions runs on the module that holds them.
            depth = anchors[1:].count("builtin.module")
            yield depth, _load(name, (rest or "{}")[1:-1], passes)
    if anchors:
        raise _error(f"the pipeline lacks the ')' of {anchors[-1]}")


def _help(passes: PassFactories) -> str:
    flags = {
        "-o FILE": "write there, and not to standard output",
        "--PASS[=OPTIONS]": "run a pass; spaces separate its options",
        "-p, --pass-pipeline=TEXT": "builtin.module(PASS{OPTIONS}, func.func(PASS))",
        **{f"--{name}": meaning for name, meaning in _SWITCHES.items()},
    }
    lines = ["usage: xdsl-bufferize-opt [FLAGS] [FILE]", ""]
    lines += [f"  {flag:30}{meaning}" for flag, meaning in flags.items()]
    return "\n".join([*lines, "", "passes:", *(f"  {p}" for p in sorted(passes))])


def _read_flags(argv: Sequence[str], passes: PassFactories) -> _Request:
    request, words = _Request(), iter(argv)
    for word in words:
        name, has_value, value = word.lstrip("-").partition("=")
        if word == "-" or not word.startswith("-"):
            if request.file is not None:
                raise _error(f"'{word}' is a second input file")
            request.file = word
        elif name in ("o", "p", "pass-pipeline"):
            if not has_value and (value := next(words, None)) is None:
                raise _error(f"{word} needs a value")
            if name == "o":
                request.output = value
            else:
                request.steps += _read_pipeline(value, passes)
        elif name in _SWITCHES:
            if value.lower() not in ("", "true", "1", "false", "0"):
                raise _error(f"--{name} takes true or false, not '{value}'")
            is_on = value.lower() not in ("false", "0")
            (request.switches.add if is_on else request.switches.discard)(name)
        elif name in passes:
            request.steps.append((0, _load(name, value, passes)))
        else:
            known = [f"--{each}" for each in (*passes, *_SWITCHES, "pass-pipeline")]
            hint = suggestion(f"--{name}", known) or "; --help lists those that we have"
            raise _error(f"unknown flag '{word.partition('=')[0]}'{hint}")
    return request


def _context(allow_unregistered: bool) -> Context:
    ctx = new_context(allow_unregistered=allow_unregistered)
    if allow_unregistered:
        # The caller's xDSL may define its own dialects in another way than ours does.
        for name in get_all_dialects().keys() - _UPSTREAM:
            del ctx._registered_dialects[name]  # pyright: ignore[reportPrivateUsage]
    return ctx


def _transform(ctx: Context, module: ModuleOp, steps: Sequence[Step]) -> None:
    validate(module)
    for depth, step in steps:
        targets = [module]
        for _ in range(depth):
            targets = [op for m in targets for op in m.ops if isinstance(op, ModuleOp)]
        for target in targets:
            with guarded(target):
                step.apply(ctx, target)
        validate(module)


def main(argv: Sequence[str], our_passes: PassFactories) -> int:
    passes = {**our_passes, "cse": lambda: CommonSubexpressionElimination}
    if {"-h", "-help", "--help"} & set(argv):
        print(_help(passes))
        return 0
    if {"-version", "--version"} & set(argv):
        print(f"xdsl-bufferize-opt {version('xdsl-bufferize')}")
        return 0
    request, output, status = _read_flags(argv, passes), HeldText(), 0
    ctx = _context("allow-unregistered-dialect" in request.switches)
    data, name = read_input(request.file or "-")
    parts = split_input(data, "split-input-file" in request.switches)
    del data
    while parts:
        part, first_line = parts.pop(0)
        try:
            part = decoded(part, name, first_line)
            parser = CallerParser(ctx, part, name, first_line)
            module, says_to_memref = parser.read(), parser.has_seen_to_memref
            del part, parser
            _transform(ctx, module, request.steps)
        except BufferizationError as error:
            print(error, file=sys.stderr)
            status = 1
        else:
            if says_to_memref:
                rename_to_memref(module)
            locations = "mlir-print-debuginfo" in request.switches
            if "mlir-print-op-generic" in request.switches:
                printer = NumberingPrinter(
                    module, stream=output, print_debuginfo=locations
                )
            else:
                printer = Printer(output, print_debuginfo=locations)
            printer.print_op(module)
            printer.print_metadata(ctx.loaded_dialects)
            output.write("\n")
        output.write("// -----\n" if parts else "")
    if not status or request.output == "-":
        write_output(request.output, output.finished())
    return status
