"""Compiles a bufferized module to RISC-V assembly, and runs its `@main`."""

from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects import riscv_func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.riscv import RISCVInstruction, riscv_code
from xdsl.dialects.riscv.ops import AssemblySectionOp, DirectiveOp, LabelOp
from xdsl.ir import Block, Operation, Region

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.program import external_uses, main_function
from xdsl_bufferize.backend.lowering.runner_utils import define_runner_utils
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.emulator import emulate, require_extra
from xdsl_bufferize.backend.riscv.lower_to_riscv import LowerToRiscvPass
from xdsl_bufferize.utils.diagnostics import BufferizationError, place


def assembly_of(ctx: Context, module: ModuleOp, checks: bool = False) -> str:
    """
    Return the module's assembly. The module cannot be used afterwards.

    `checks` adds runtime checks. Without it, a module for a target that has no
    allocator stops at a failure with a trap instruction, and calls no handler.
    """
    if runtime.NO_HEAP in module.attributes and not checks:
        module.attributes[runtime.TRAPS] = UnitAttr()
    LowerToRiscvPass(checks=checks).run(ctx, module)
    return riscv_code(module)


def _refuse_unresolved(module: ModuleOp) -> None:
    """
    Raise an error at the first use of a symbol that the emulator does not provide.
    """
    for op, declaration in external_uses(module):
        name = declaration.sym_name.data
        if abi.LIBRARY.get(name) != (tuple(op.operand_types), tuple(op.result_types)):
            raise BufferizationError(op, f"@{name} is declared but not defined")


def _label_places(module: ModuleOp) -> list[str]:
    """
    Label each run of instructions that share a source position, and return those
    positions. The section `.places` lists the labels, so a fault can name its op.
    """
    places: list[str] = []
    starts: list[Operation] = []
    for function in module.ops:
        if not isinstance(function, riscv_func.FuncOp):
            continue
        for op in list(function.body.ops):
            if not isinstance(op, RISCVInstruction):
                continue
            if [here := place(op)] != places[-1:]:
                label = f".Lplace.{len(places)}"
                function.body.block.insert_op_before(LabelOp(label), op)
                starts.append(DirectiveOp(".word", label))
                places.append(here)
    section = AssemblySectionOp('.section .places, "a"', Region(Block(starts)))
    module.body.block.add_op(section)
    return places


def run_main(ctx: Context, module: ModuleOp, write: Callable[[bytes], object]) -> None:
    """
    Run `@main` in the emulator, and pass what it prints to `write`. The module cannot
    be used afterwards.
    """
    require_extra()
    main_function(module).properties.pop("sym_visibility", None)
    define_runner_utils(module)
    _refuse_unresolved(module)
    LowerToRiscvPass(checks=True).run(ctx, module)
    places = _label_places(module)
    emulate(riscv_code(module), places, write)
