"""From a bufferized module to its assembly, and to what its `@main` prints."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.riscv import riscv_code
from xdsl.traits import SymbolTable

from xdsl_bufferize.backend.program import main_function
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.emulator import emulate, require_extra
from xdsl_bufferize.backend.riscv.lower_to_riscv import LowerToRiscvPass
from xdsl_bufferize.diagnostics import BufferizationError


def assembly_of(ctx: Context, module: ModuleOp) -> str:
    """The module is used up."""
    LowerToRiscvPass().run(ctx, module)
    return riscv_code(module)


def _refuse_unresolved(module: ModuleOp) -> None:
    for op in module.walk():
        if isinstance(op, func.CallOp):
            callee, name = SymbolTable.lookup_symbol(module, op.callee), op.callee
            signature = tuple(op.operand_types), tuple(op.result_types)
            found = isinstance(callee, func.FuncOp) and callee.body.blocks
            found = found or abi.LIBRARY.get(name.string_value()) == signature
        elif isinstance(op, memref.GetGlobalOp):
            global_, name = SymbolTable.lookup_symbol(module, op.name_), op.name_
            found = global_ is not None and "initial_value" in global_.properties
        else:
            continue
        if not found:
            raise BufferizationError(op, f"{name} is declared but not defined")


def run_main(ctx: Context, module: ModuleOp, write: Callable[[bytes], object]) -> None:
    """Gives `write` what the program prints. The module is used up."""
    require_extra()
    main_function(module).properties.pop("sym_visibility", None)
    _refuse_unresolved(module)
    emulate(assembly_of(ctx, module), write)
