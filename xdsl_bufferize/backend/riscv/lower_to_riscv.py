"""The pipeline that takes bufferized IR to RISC-V instructions."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.transforms.riscv_allocate_registers import RISCVAllocateRegistersPass

from xdsl_bufferize.backend.core.lowering_passes import Lowering
from xdsl_bufferize.backend.lower_to_loops import LowerToLoopsPass
from xdsl_bufferize.backend.lowering.control.lower_loops_to_branches import (
    LowerLoopsToBranchesPass,
)
from xdsl_bufferize.backend.riscv.check_riscv_indices import CheckRiscvIndicesPass
from xdsl_bufferize.backend.riscv.convert_branches_to_riscv import (
    ConvertBranchesToRiscvPass,
)
from xdsl_bufferize.backend.riscv.spill_riscv_registers import SpillRiscvRegistersPass
from xdsl_bufferize.driver.passes import CheckedPass


@dataclass(frozen=True, kw_only=True)
class _AllocateRegisters(CheckedPass):
    """Wraps xDSL's register allocator, so that it can be a step of our pipeline."""

    name = RISCVAllocateRegistersPass.name

    def run(self, ctx: Context, module: ModuleOp) -> None:
        RISCVAllocateRegistersPass().apply(ctx, module)


@dataclass(frozen=True, kw_only=True)
class LowerToRiscvPass(Lowering):
    """
    Takes bufferized IR to what `xdsl-opt -t riscv-asm` prints as RV32IMFD code.
    `checks` adds `insert-runtime-checks`.
    """

    name = "lower-to-riscv"

    checks: bool = False

    def steps(self) -> tuple[CheckedPass, ...]:
        return (
            # This comes first, while sizes are still visible in the memref types.
            CheckRiscvIndicesPass(),
            LowerToLoopsPass(index_bits=32, checks=self.checks, kernels=True),
            LowerLoopsToBranchesPass(),
            ConvertBranchesToRiscvPass(),
            # xDSL's allocator cannot spill, so it gets only the values that fit.
            SpillRiscvRegistersPass(),
            _AllocateRegisters(),
        )
