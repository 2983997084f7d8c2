"""From a bufferized module to its assembly, and to what its `@main` prints."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.riscv import riscv_code
from xdsl.traits import SymbolTable

from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.emulator import emulate, require_extra
from xdsl_bufferize.backend.riscv.lower_to_riscv import LowerToRiscvPass
from xdsl_bufferize.diagnostics import BufferizationError


def assembly_of(ctx: Context, module: ModuleOp) -> str:
    """The module is left as it is."""
    LowerToRiscvPass().run(ctx, module := module.clone())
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


def run_main(
    ctx: Context, module: ModuleOp, write: Callable[[bytes], object] | None = None
) -> str:
    """
    Gives what the program prints, unless `write` takes that as it comes. A program
    that fails raises `EmulationError`. The module is left as it is.
    """
    require_extra()
    main = SymbolTable.lookup_symbol(module := module.clone(), "main")
    if not isinstance(main, func.FuncOp) or not main.body.blocks:
        raise BufferizationError(module, "there is no function @main")
    if main.args:
        raise BufferizationError(main, "@main must take no arguments")
    main.properties.pop("sym_visibility", None)
    _refuse_unresolved(module)
    LowerToRiscvPass().run(ctx, module)
    output = bytearray()
    emulate(riscv_code(module), write or output.extend)
    return output.decode(errors="replace")
