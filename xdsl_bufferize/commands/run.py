"""Run a program's @main."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import asdict

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.commands.pipeline_options import (
    add_pipeline_options,
    chosen_pipeline,
)
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import COMPILING_PIPELINE, apply_passes
from xdsl_bufferize.interpreter import interpret

from . import CommandError, add_file, read_module


def _interpret(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> None:
    execution = interpret(module, write=sys.stdout.write)
    if args.counts:
        sys.stdout.flush()
        counts = asdict(execution.counts).items()
        print(*(f"{name}={count}" for name, count in counts), file=sys.stderr)
    if execution.leak:
        raise execution.leak


def _llvm(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> None:
    from xdsl_bufferize.backend.jit.main import run_main

    if failure := run_main(ctx, module, args.fastmath, args.threads):
        raise CommandError(failure)


def _riscv(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> None:
    from xdsl_bufferize.backend.riscv.host import EmulationError
    from xdsl_bufferize.backend.riscv.main import run_main

    try:
        run_main(ctx, module, sys.stdout.buffer.write)
    except EmulationError as failure:
        raise CommandError(str(failure)) from None


TARGETS: dict[str, Callable[[Context, ModuleOp, argparse.Namespace], None]] = {
    "llvm": _llvm,
    "riscv": _riscv,
    "interpreter": _interpret,
}
"""The first target is the default."""


def configure(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add("--target", choices=TARGETS, default=next(iter(TARGETS)), help="(%(default)s)")
    add_pipeline_options(parser, "bufferize{fuse}, unless interpreting")
    add("--counts", action="store_true", help="report the interpreter's memory counts")
    add = parser.add_argument_group("for LLVM").add_argument
    add("--fastmath", action="store_true", help="reorder sums, and fuse multiply-adds")
    add("--threads", type=int, help="how many threads (OMP_NUM_THREADS, or all cores)")


def main(args: argparse.Namespace) -> int:
    compiles = args.target != "interpreter"
    if args.counts and compiles:
        raise CommandError("error: --counts needs --target interpreter")
    if (args.fastmath or args.threads is not None) and args.target != "llvm":
        raise CommandError("error: --fastmath and --threads need --target llvm")
    ctx, default = new_context(), COMPILING_PIPELINE if compiles else ""
    module = read_module(args.file, ctx)
    apply_passes(module, chosen_pipeline(args, default), ctx=ctx)
    TARGETS[args.target](ctx, module, args)
    return 0
