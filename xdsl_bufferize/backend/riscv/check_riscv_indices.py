"""The first step for RISC-V, whose `index` has 32 bits."""

from dataclasses import dataclass

from xdsl_bufferize.backend.lowering.check_narrow_indices import CheckNarrowIndicesPass


@dataclass(frozen=True, kw_only=True)
class CheckRiscvIndicesPass(CheckNarrowIndicesPass):
    """Does what `check-narrow-indices` does, as a step of `lower-to-riscv`."""

    name = "check-riscv-indices"
