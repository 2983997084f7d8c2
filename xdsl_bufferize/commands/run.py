"""Run a program's @main."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import asdict

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.dialects import new_context
from xdsl_bufferize.interpreter import interpret

from . import CommandError, add_file, apply_pipeline, read_module


def _interpret(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> int:
    apply_pipeline(args.pipeline or "", ctx, module)
    execution = interpret(module, write=sys.stdout.write)
    if args.counts:
        sys.stdout.flush()
        counts = asdict(execution.counts).items()
        print(*(f"{name}={count}" for name, count in counts), file=sys.stderr)
    if execution.leak:
        raise execution.leak
    return 0


def _llvm(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> int:
    from xdsl_bufferize.backend.llvm.main import run_main

    if args.counts:
        raise CommandError("error: --counts needs --target interpreter")
    apply_pipeline("bufferize" if args.pipeline is None else args.pipeline, ctx, module)
    if failure := run_main(ctx, module):
        raise CommandError(failure)
    return 0


def _riscv(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> int:
    from xdsl_bufferize.backend.riscv.host import EmulationError
    from xdsl_bufferize.backend.riscv.main import run_main

    if args.counts:
        raise CommandError("error: --counts needs --target interpreter")
    apply_pipeline("bufferize" if args.pipeline is None else args.pipeline, ctx, module)
    try:
        run_main(ctx, module, sys.stdout.buffer.write)
    except EmulationError as failure:
        raise CommandError(str(failure)) from None
    return 0


TARGETS: dict[str, Callable[[Context, ModuleOp, argparse.Namespace], int]] = {
    "llvm": _llvm,
    "riscv": _riscv,
    "interpreter": _interpret,
}
"""The first is the default."""


def configure(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add("--target", choices=TARGETS, default=next(iter(TARGETS)), help="(%(default)s)")
    add("-p", "--pipeline", help="passes to apply (bufferize, unless interpreting)")
    add("--counts", action="store_true", help="report the interpreter's memory counts")


def main(args: argparse.Namespace) -> int:
    ctx = new_context()
    return TARGETS[args.target](ctx, read_module(args.file, ctx), args)
