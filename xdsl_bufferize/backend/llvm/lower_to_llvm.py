"""The pipeline that takes bufferized IR to xDSL's llvm dialect."""

from dataclasses import dataclass

from xdsl_bufferize.backend.core.lowering_passes import Lowering, enabled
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
from xdsl_bufferize.backend.lowering.control.expand_composite_ops import (
    ExpandCompositeOpsPass,
)
from xdsl_bufferize.backend.lowering.control.guard_overlapping_ops import (
    GuardOverlappingOpsPass,
)
from xdsl_bufferize.backend.lowering.control.lower_atomics import LowerAtomicsPass
from xdsl_bufferize.backend.lowering.control.lower_function_values import (
    LowerFunctionValuesPass,
)
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import (
    LowerLinalgToLoopsPass,
)
from xdsl_bufferize.backend.lowering.control.lower_loops_to_branches import (
    LowerLoopsToBranchesPass,
)
from xdsl_bufferize.backend.lowering.control.simplify_control_flow import (
    SimplifyControlFlowPass,
)
from xdsl_bufferize.backend.lowering.front_ends.lower_front_end_ops import (
    LowerFrontEndOpsPass,
)
from xdsl_bufferize.backend.lowering.insert_runtime_checks import (
    InsertRuntimeChecksPass,
)
from xdsl_bufferize.backend.lowering.memrefs.lower_memrefs_to_pointers import (
    LowerMemrefsToPointersPass,
)
from xdsl_bufferize.backend.lowering.memrefs.lower_unranked_memrefs import (
    LowerUnrankedMemrefsPass,
)
from xdsl_bufferize.backend.lowering.numbers.emulate_narrow_floats import (
    EmulateNarrowFloatsPass,
)
from xdsl_bufferize.backend.lowering.numbers.expand_scalar_ops import (
    ExpandScalarOpsPass,
)
from xdsl_bufferize.backend.lowering.numbers.lower_complex_to_reals import (
    LowerComplexToRealsPass,
)
from xdsl_bufferize.backend.vectors.lower_vectors_to_rows import LowerVectorsToRowsPass
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.transforms.convert_bufferization_to_memref import (
    ConvertBufferizationToMemrefPass,
)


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
    """Whether the target has a fused multiply-add for `approximate-math` to use."""

    def steps(self) -> tuple[CheckedPass, ...]:
        return enabled(
            ConvertBufferizationToMemrefPass(),
            # This comes early, so that later steps see every callee.
            LowerFunctionValuesPass(),
            LowerFrontEndOpsPass(),
            # A loop that has atomics stays on one thread, so they must still show.
            OutlineParallelLoopsPass() if self.hosted else None,
            # `expand-composite-ops` would make an atomic a plain load and store.
            LowerAtomicsPass(),
            ExpandCompositeOpsPass(),
            DecomposeSoftmaxPass(),
            SimplifyControlFlowPass(),
            LowerVectorsToRowsPass(checks=self.checks, fastmath=self.fastmath),
            LowerUnrankedMemrefsPass(),
            ExpandScalarOpsPass(),
            # A linalg op that is still whole is checked once, not at each element.
            InsertRuntimeChecksPass() if self.checks else None,
            # Kernels read the flags of the first pass, and reorder the iterations of
            # any op that the second has left.
            AllowFastmathPass() if self.fastmath else None,
            GuardOverlappingOpsPass(),
            OutlineKernelsPass(vector_bits=self.vector_bits),
            # The ops that have not become kernels become plain loops.
            LowerLinalgToLoopsPass(),
            LowerMemrefsToPointersPass(),
            LowerComplexToRealsPass(),
            EmulateNarrowFloatsPass(),
            # The two passes above make calls of `exp` and `log` of their own.
            ApproximateMathPass(fma=self.fma),
            LowerLoopsToBranchesPass(),
            ConvertBranchesToLlvmPass(hosted=self.hosted),
        )
