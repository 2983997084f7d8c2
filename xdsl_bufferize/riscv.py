"""Compiling a program for RISC-V, and running it on an emulator."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.backend.program import own_module
from xdsl_bufferize.backend.riscv.host import EmulationError
from xdsl_bufferize.backend.riscv.main import assembly_of, run_main
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.ir.pipeline import Pipeline, apply_passes

__all__ = ["EmulationError", "assembly", "run"]


def assembly(
    source: str | ModuleOp,
    /,
    pipeline: Pipeline = "bufferize",
    *,
    ctx: Context | None = None,
) -> str:
    """RV32IMFD assembly for MLIR text, or for a module, which is not changed."""
    ctx = ctx or new_context()
    return assembly_of(ctx, _transformed(source, pipeline, ctx))


def run(
    source: str | ModuleOp,
    /,
    pipeline: Pipeline = "bufferize",
    *,
    ctx: Context | None = None,
) -> str:
    """
    Run the program's `@main` on an emulator, and give what it prints. A program that
    fails raises `EmulationError`. This needs the extra `riscv`.
    """
    ctx, printed = ctx or new_context(), bytearray()
    try:
        run_main(ctx, _transformed(source, pipeline, ctx), printed.extend)
    except EmulationError as error:
        error.output = printed.decode(errors="replace")
        raise
    return printed.decode(errors="replace")


def _transformed(source: str | ModuleOp, pipeline: Pipeline, ctx: Context) -> ModuleOp:
    module = own_module(source, ctx)
    apply_passes(module, pipeline, ctx=ctx)
    return module
