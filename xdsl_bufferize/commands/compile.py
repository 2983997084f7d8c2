"""Bufferize a program, and write it as LLVM IR, an object file or RISC-V assembly."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.commands.pipeline_options import (
    add_pipeline_options,
    chosen_pipeline,
)
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import COMPILING_PIPELINE
from xdsl_bufferize.utils.progress import doing

from . import CommandError, add_file, check_output, read_module, write_output

_DEFAULT_LEVEL = 3


def _names_an_object(output: str) -> bool:
    return Path(output).suffix in (".o", ".obj")


def _donation(text: str) -> tuple[str, list[int]]:
    name, _, positions = text.rpartition(":")
    if not re.fullmatch(r"[0-9]+(,[0-9]+)*", positions):
        raise argparse.ArgumentTypeError(f"expected 0,1 or NAME:0,1, not '{text}'")
    return name, list(map(int, positions.split(",")))


def _bufferize(
    ctx: Context, module: ModuleOp, args: argparse.Namespace, index_bits: int
) -> None:
    from xdsl_bufferize.backend.donation import DonationError, bufferize_for_c

    donated: dict[str, list[int]] = {}
    for name, positions in args.donate:
        donated.setdefault(name, []).extend(positions)
    if "" in donated and len(donated) > 1:
        raise CommandError("error: --donate: name a function in every use or in none")
    try:
        bufferize_for_c(
            ctx,
            module,
            chosen_pipeline(args, COMPILING_PIPELINE),
            donated.get("", donated),
            index_bits,
            args.checks,
        )
    except DonationError as error:
        raise CommandError(
            f"error: {str(error).replace('donate_argnums', '--donate', 1)}"
        ) from None


def _llvm(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> bytes:
    from xdsl_bufferize.backend.llvm import native
    from xdsl_bufferize.backend.llvm.lower_to_llvm import LowerToLlvmPass

    level = _DEFAULT_LEVEL if args.level is None else args.level
    machine = native.target_machine(args.triple, level)
    _bufferize(ctx, module, args, index_bits=64)
    LowerToLlvmPass(
        checks=args.checks,
        fastmath=args.fastmath,
        vector_bits=native.vector_bits(args.triple),
        fma=native.has_fma(args.triple),
    ).run(ctx, module)
    code = native.parsed(machine, str(native.emit(module, machine)))
    native.optimize(code, machine, level)
    by_name = "object" if _names_an_object(args.output) else "llvm"
    if (args.emit or by_name) == "object":
        return machine.emit_object(code)
    return str(code).encode()


def _riscv(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> bytes:
    from xdsl_bufferize.backend.riscv.main import assembly_of

    if args.emit or args.triple:
        raise CommandError("error: --emit and --triple need --target llvm")
    if args.level is not None:
        raise CommandError("error: -O needs --target llvm")
    if _names_an_object(args.output):
        raise CommandError(
            f"error: --target riscv writes assembly, not the object {args.output}"
        )
    if args.fastmath:
        raise CommandError("error: --fastmath needs --target llvm")
    _bufferize(ctx, module, args, index_bits=32)
    return assembly_of(ctx, module, args.checks).encode()


TARGETS: dict[str, Callable[[Context, ModuleOp, argparse.Namespace], bytes]] = {
    "llvm": _llvm,
    "riscv": _riscv,
}
"""The first target is the default."""


def configure(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    add = parser.add_argument
    add("-o", "--output", default="-", help="the file to write (stdout)")
    add("--target", choices=TARGETS, default=next(iter(TARGETS)), help="(%(default)s)")
    add_pipeline_options(parser, COMPILING_PIPELINE)
    add("--checks", action="store_true", help="check sizes and indices, and abort")
    add(
        "--donate",
        type=_donation,
        action="append",
        default=[],
        metavar="[NAME:]0,1",
        help="tensor arguments that all public functions, or this one, may overwrite",
    )
    add = parser.add_argument_group("for LLVM").add_argument
    add("--emit", choices=("llvm", "object"), help="(object if OUTPUT ends in .o)")
    add("--triple", help="a 64-bit target, such as riscv64-linux-gnu (this machine)")
    add("--fastmath", action="store_true", help="reorder sums, and fuse multiply-adds")
    add("-O", dest="level", type=int, choices=range(4), help=f"({_DEFAULT_LEVEL})")


def main(args: argparse.Namespace) -> int:
    ctx = new_context()
    module = read_module(args.file, ctx)
    check_output(args.output, args.file)
    with doing("compile"):
        code = TARGETS[args.target](ctx, module, args)
    write_output(args.output, code)
    return 0
