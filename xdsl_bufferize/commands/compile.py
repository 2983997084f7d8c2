"""Compile a program to LLVM IR, an object file, RISC-V assembly or a C header."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from xdsl_bufferize.commands.pipeline_options import (
    add_pipeline_options,
    chosen_pipeline,
)
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import COMPILING_PIPELINE
from xdsl_bufferize.utils.progress import doing

from . import CommandError, add_file, check_output, read_module, write_output

_DEFAULT_LEVEL = 3
_KIND_BY_SUFFIX = {".o": "object", ".obj": "object", ".h": "header"}


def _output_kind(args: argparse.Namespace) -> str | None:
    """What `--emit` or the output's name asks for. None is the target's own text."""
    return args.emit or _KIND_BY_SUFFIX.get(Path(args.output).suffix)


def _c_identifier(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text):
        raise argparse.ArgumentTypeError(f"expected a name for C, not '{text}'")
    return text


def _donation(text: str) -> tuple[str, list[int]]:
    name, _, positions = text.rpartition(":")
    if not re.fullmatch(r"[0-9]+(,[0-9]+)*", positions):
        raise argparse.ArgumentTypeError(f"expected 0,1 or NAME:0,1, not '{text}'")
    return name, list(map(int, positions.split(",")))


def _bufferize(
    ctx: Context, module: ModuleOp, args: argparse.Namespace, index_bits: int
) -> None:
    from xdsl_bufferize.backend.c_header import name_exports
    from xdsl_bufferize.backend.donation import DonationError, bufferize_for_c

    donated: dict[str, list[int]] = {}
    for name, positions in args.donate:
        donated.setdefault(name, []).extend(positions)
    if "" in donated and len(donated) > 1:
        raise CommandError("error: --donate: name a function in every use or in none")
    try:
        unchanged = bufferize_for_c(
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
    if args.name:
        name_exports(module, args.name, unchanged)


def _header(module: ModuleOp, name: str, index_bits: int, has_hook: bool) -> bytes:
    from xdsl_bufferize.backend.c_header import header_of
    from xdsl_bufferize.backend.lowering.check_narrow_indices import (
        CheckNarrowIndicesPass,
    )

    if index_bits == 32:
        CheckNarrowIndicesPass().run(new_context(), module)
    return header_of(module, name, index_bits, has_hook).encode()


def _llvm(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> bytes:
    from xdsl_bufferize.backend.core import runtime
    from xdsl_bufferize.backend.llvm import native
    from xdsl_bufferize.backend.llvm.lower_to_llvm import LowerToLlvmPass
    from xdsl_bufferize.backend.llvm.target import Target

    level = _DEFAULT_LEVEL if args.level is None else args.level
    target = Target(args.triple, args.cpu, args.features, args.abi)
    target.check()
    machine, index_bits = target.machine(level), target.index_bits
    _bufferize(ctx, module, args, index_bits)
    if _output_kind(args) == "header":
        return _header(module, args.name, index_bits, target.is_bare and args.checks)
    if target.is_bare:
        # There is nowhere to print a message, so a failure needs the firmware's hook.
        module.attributes[runtime.BARE if args.checks else runtime.TRAPS] = UnitAttr()
    LowerToLlvmPass(
        checks=args.checks,
        fastmath=args.fastmath,
        vector_bits=native.vector_bits(args.triple),
        vnni=args.triple is None and native.has_vnni(),
        fma=native.has_fma(args.triple),
        index_bits=index_bits,
    ).run(ctx, module)
    code = native.parsed(machine, str(native.emit(module, machine)))
    native.optimize(code, machine, level)
    if _output_kind(args) == "object":
        return machine.emit_object(code)
    return str(code).encode()


def _riscv(ctx: Context, module: ModuleOp, args: argparse.Namespace) -> bytes:
    from xdsl_bufferize.backend.riscv.main import assembly_of

    if args.emit not in (None, "header") or args.triple:
        raise CommandError("error: --emit and --triple need --target llvm")
    if args.cpu or args.features or args.abi:
        raise CommandError("error: --cpu, --features and --abi need --target llvm")
    if args.level is not None:
        raise CommandError("error: -O needs --target llvm")
    if _output_kind(args) == "object":
        raise CommandError(
            f"error: --target riscv writes assembly, not the object {args.output}"
        )
    if args.fastmath:
        raise CommandError("error: --fastmath needs --target llvm")
    _bufferize(ctx, module, args, index_bits=32)
    if _output_kind(args) == "header":
        return _header(module, args.name, 32, args.checks)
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
    add("--name", type=_c_identifier, help="export @f as NAME_f, on plain pointers")
    add(
        "--emit",
        choices=("llvm", "object", "header"),
        help="(object if OUTPUT ends in .o, header if in .h)",
    )
    add = parser.add_argument_group("for LLVM").add_argument
    add("--triple", help="a target, such as thumbv7em-none-eabihf (this machine)")
    add("--cpu", default="", help="a CPU of that target, such as cortex-m4")
    add(
        "--features", default="", help="features to add or drop, as in --features=+c,-m"
    )
    add("--abi", default="", help="an ABI of that target, such as ilp32")
    add("--fastmath", action="store_true", help="reorder sums, and fuse multiply-adds")
    add("-O", dest="level", type=int, choices=range(4), help=f"({_DEFAULT_LEVEL})")


def main(args: argparse.Namespace) -> int:
    if _output_kind(args) == "header" and not args.name:
        raise CommandError(
            "error: a header needs --name NAME; compile the code with the same options"
        )
    ctx = new_context()
    module = read_module(args.file, ctx)
    check_output(args.output, args.file)
    with doing("compile"):
        code = TARGETS[args.target](ctx, module, args)
    write_output(args.output, code)
    return 0
