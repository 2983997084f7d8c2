"""From a bufferized module to its assembly, and to what its `@main` prints."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.riscv import riscv_code

from xdsl_bufferize.backend.program import external_uses, main_function
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.emulator import emulate, require_extra
from xdsl_bufferize.backend.riscv.lower_to_riscv import LowerToRiscvPass
from xdsl_bufferize.utils.diagnostics import BufferizationError


def assembly_of(ctx: Context, module: ModuleOp) -> str:
    """The module is used up."""
    LowerToRiscvPass().run(ctx, module)
    return riscv_code(module)


def _refuse_unresolved(module: ModuleOp) -> None:
    for op, declaration in external_uses(module):
        name = declaration.sym_name.data
        if abi.LIBRARY.get(name) != (tuple(op.operand_types), tuple(op.result_types)):
            raise BufferizationError(op, f"@{name} is declared but not defined")


def run_main(ctx: Context, module: ModuleOp, write: Callable[[bytes], object]) -> None:
    """Gives `write` what the program prints. The module is used up."""
    require_extra()
    main_function(module).properties.pop("sym_visibility", None)
    _refuse_unresolved(module)
    emulate(assembly_of(ctx, module), write)
