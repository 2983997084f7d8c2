from dataclasses import dataclass

from xdsl_bufferize.backend.llvm.convert_branches_to_llvm import (
    ConvertBranchesToLlvmPass,
)
from xdsl_bufferize.backend.lowering.lower_loops_to_branches import (
    LowerLoopsToBranchesPass,
)
from xdsl_bufferize.backend.lowering.lower_to_loops import LowerToLoopsPass
from xdsl_bufferize.backend.lowering.staged_pass import Lowering
from xdsl_bufferize.ir.passes import CheckedPass


@dataclass(frozen=True, kw_only=True)
class LowerToLlvmPass(Lowering):
    """
    Takes bufferized IR to what `xdsl-opt -t llvm` emits as LLVM IR, for a 64-bit
    target. `checks` adds `insert-runtime-checks`; `hosted` is the option of
    `convert-branches-to-llvm`.
    """

    name = "lower-to-llvm"

    checks: bool = False
    hosted: bool = False

    def steps(self) -> tuple[CheckedPass, ...]:
        return (
            *LowerToLoopsPass(checks=self.checks).steps(),
            LowerLoopsToBranchesPass(),
            ConvertBranchesToLlvmPass(hosted=self.hosted),
        )
