from collections.abc import Sequence
from dataclasses import dataclass

from xdsl_bufferize.backend.core.lowering_passes import Lowering
from xdsl_bufferize.backend.kernels.allow_fastmath import AllowFastmathPass
from xdsl_bufferize.backend.kernels.approximate_math import ApproximateMathPass
from xdsl_bufferize.backend.kernels.decompose_softmax import DecomposeSoftmaxPass
from xdsl_bufferize.backend.kernels.outline_kernels import (
    OutlineKernelsPass,
    VectorPass,
)
from xdsl_bufferize.backend.kernels.outline_parallel_loops import (
    OutlineParallelLoopsPass,
)
from xdsl_bufferize.backend.llvm.convert_branches_to_llvm import (
    ConvertBranchesToLlvmPass,
)
from xdsl_bufferize.backend.lower_to_loops import LowerToLoopsPass
from xdsl_bufferize.backend.lowering.control.expand_composite_ops import (
    ExpandCompositeOpsPass,
)
from xdsl_bufferize.backend.lowering.control.guard_overlapping_ops import (
    GuardOverlappingOpsPass,
)
from xdsl_bufferize.backend.lowering.control.lower_atomics import LowerAtomicsPass
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import (
    LowerLinalgToLoopsPass,
)
from xdsl_bufferize.backend.lowering.control.lower_loops_to_branches import (
    LowerLoopsToBranchesPass,
)
from xdsl_bufferize.backend.lowering.control.simplify_control_flow import (
    SimplifyControlFlowPass,
)
from xdsl_bufferize.backend.vectors.lower_vectors_to_loops import (
    LowerVectorsToLoopsPass,
)
from xdsl_bufferize.backend.vectors.lower_vectors_to_rows import LowerVectorsToRowsPass
from xdsl_bufferize.driver.passes import CheckedPass


@dataclass(frozen=True, kw_only=True)
class LowerToLlvmPass(Lowering, VectorPass):
    """
    Takes bufferized IR to what `xdsl-opt -t llvm` emits as LLVM IR, for a 64-bit
    target. `checks` adds `insert-runtime-checks`, and `fastmath` adds `allow-fastmath`.
    `vector-bits` is the option of `outline-kernels`, and `hosted` that of
    `convert-branches-to-llvm`.
    """

    name = "lower-to-llvm"

    checks: bool = False
    hosted: bool = False
    fastmath: bool = False
    fma: bool = False
    """The target has a fused multiply-add, which `approximate-math` then uses."""

    def steps(self) -> tuple[CheckedPass, ...]:
        fastmath = [AllowFastmathPass()] if self.fastmath else []
        threads = [OutlineParallelLoopsPass()] if self.hosted else []
        kernels = OutlineKernelsPass(vector_bits=self.vector_bits)
        before: dict[type[CheckedPass], Sequence[CheckedPass]] = {
            # Afterwards, atomics can no longer be told from stores.
            ExpandCompositeOpsPass: [*threads, LowerAtomicsPass()],
            SimplifyControlFlowPass: [DecomposeSoftmaxPass()],
            LowerLinalgToLoopsPass: [*fastmath, GuardOverlappingOpsPass(), kernels],
        }
        steps: list[CheckedPass] = []
        for step in LowerToLoopsPass(checks=self.checks).steps():
            if isinstance(step, LowerVectorsToLoopsPass):
                step = LowerVectorsToRowsPass(
                    checks=self.checks, fastmath=self.fastmath
                )
            steps += [*before.get(type(step), ()), step]
        return (
            *steps,
            ApproximateMathPass(fma=self.fma),
            LowerLoopsToBranchesPass(),
            ConvertBranchesToLlvmPass(hosted=self.hosted),
        )
