"""Compiling a program for RISC-V, and running it on an emulator."""

from xdsl.context import Context

from xdsl_bufferize.backend.core.program import own_module
from xdsl_bufferize.backend.donation import Donated, bufferize_for_c
from xdsl_bufferize.backend.riscv.host import EmulationError
from xdsl_bufferize.backend.riscv.main import assembly_of, run_main
from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import COMPILING_PIPELINE, Pipeline, apply_passes
from xdsl_bufferize.ir.read.inputs import Source

__all__ = ["EmulationError", "assembly", "run"]


@in_passing()
def assembly(
    source: Source,
    /,
    pipeline: Pipeline = COMPILING_PIPELINE,
    *,
    donate_argnums: Donated = (),
    ctx: Context | None = None,
) -> str:
    """
    Return rV32IMFD assembly for MLIR text, or for a module, which is not changed. As in
    `jit`, public functions change no tensor argument but those of `donate_argnums`.
    """
    ctx = ctx or new_context()
    module = own_module(source, ctx)
    bufferize_for_c(ctx, module, pipeline, donate_argnums, index_bits=32)
    return assembly_of(ctx, module)


@in_passing()
def run(
    source: Source,
    /,
    pipeline: Pipeline = COMPILING_PIPELINE,
    *,
    ctx: Context | None = None,
) -> str:
    """
    Run the program's `@main` on an emulator, and give what it prints. A program that
    fails raises `EmulationError`. This needs the extra `riscv`.
    """
    ctx, printed = ctx or new_context(), bytearray()
    module = own_module(source, ctx)
    apply_passes(module, pipeline, ctx=ctx)
    try:
        run_main(ctx, module, printed.extend)
    except EmulationError as error:
        error.output = printed.decode(errors="replace")
        raise
    return printed.decode(errors="replace")
