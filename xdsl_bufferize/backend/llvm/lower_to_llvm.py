"""The pipeline that takes bufferized IR to xDSL's llvm dialect."""

from dataclasses import dataclass

from xdsl_bufferize.backend.core.lowering_passes import Lowering, SizedPass, enabled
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
from xdsl_bufferize.backend.kernels.outline_scalar_kernels import (
    OutlineScalarKernelsPass,
)
from xdsl_bufferize.backend.llvm.convert_branches_to_llvm import (
    ConvertBranchesToLlvmPass,
)
from xdsl_bufferize.backend.lowering.check_constant_writes import (
    CheckConstantWritesPass,
)
from xdsl_bufferize.backend.lowering.check_narrow_indices import CheckNarrowIndicesPass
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
from xdsl_bufferize.backend.lowering.merge_size_arithmetic import (
    MergeSizeArithmeticPass,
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
from xdsl_bufferize.backend.vectors.lower_vectors_to_loops import (
    LowerVectorsToLoopsPass,
)
from xdsl_bufferize.backend.vectors.lower_vectors_to_rows import LowerVectorsToRowsPass
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.transforms.convert_bufferization_to_memref import (
    ConvertBufferizationToMemrefPass,
)
from xdsl_bufferize.utils.options import OptionError


@dataclass(frozen=True, kw_only=True)
class LowerToLlvmPass(Lowering, VectorPass, SizedPass):
    """
    Takes bufferized IR to what `xdsl-opt -t llvm` emits as LLVM IR. `checks` adds
    `insert-runtime-checks`, and `fastmath` adds `allow-fastmath`. `vector-bits` and
    `vnni` are the options of `outline-kernels`, and `hosted` is that of
    `convert-branches-to-llvm`. With `index-bits=32`, the code is for a small core: it
    has no vectors, and its kernels are those of `outline-scalar-kernels`.
    """

    name = "lower-to-llvm"

    checks: bool = False
    hosted: bool = False
    fastmath: bool = False
    fma: bool = False
    """Whether the target has a fused multiply-add for `approximate-math` to use."""

    def __post_init__(self) -> None:
        VectorPass.__post_init__(self)
        SizedPass.__post_init__(self)
        if self.hosted and self.index_bits != 64:
            raise OptionError(f"{self.name}: hosted code needs index-bits=64")

    def steps(self) -> tuple[CheckedPass, ...]:
        bits, has_vectors = self.index_bits, self.index_bits == 64
        return enabled(
            # This comes first, while sizes are still visible in the memref types.
            CheckNarrowIndicesPass() if bits == 32 else None,
            ConvertBufferizationToMemrefPass(),
            # This comes early, so that later steps see every callee.
            LowerFunctionValuesPass(),
            # Atomics and vector ops no longer show what they write once lowered.
            CheckConstantWritesPass() if self.checks else None,
            LowerFrontEndOpsPass(),
            # A loop that has atomics stays on one thread, so they must still show.
            OutlineParallelLoopsPass() if self.hosted else None,
            # `expand-composite-ops` would make an atomic a plain load and store.
            LowerAtomicsPass(index_bits=bits),
            ExpandCompositeOpsPass(),
            DecomposeSoftmaxPass() if has_vectors else None,
            SimplifyControlFlowPass(),
            LowerVectorsToRowsPass(checks=self.checks, fastmath=self.fastmath)
            if has_vectors
            else LowerVectorsToLoopsPass(),
            LowerUnrankedMemrefsPass(),
            ExpandScalarOpsPass(index_bits=bits),
            # A linalg op that is still whole is checked once, not at each element.
            InsertRuntimeChecksPass(index_bits=bits) if self.checks else None,
            # Kernels read the flags of the first pass, and reorder the iterations of
            # any op that the second has left.
            AllowFastmathPass() if self.fastmath else None,
            GuardOverlappingOpsPass(index_bits=bits),
            OutlineKernelsPass(vector_bits=self.vector_bits, vnni=self.vnni)
            if has_vectors
            else OutlineScalarKernelsPass(index_bits=bits),
            # The ops that have not become kernels become plain loops.
            LowerLinalgToLoopsPass(),
            MergeSizeArithmeticPass() if has_vectors else None,
            LowerMemrefsToPointersPass(index_bits=bits),
            LowerComplexToRealsPass(),
            EmulateNarrowFloatsPass(),
            # The two passes above make calls of `exp` and `log` of their own.
            ApproximateMathPass(fma=self.fma),
            LowerLoopsToBranchesPass(),
            ConvertBranchesToLlvmPass(hosted=self.hosted, index_bits=bits),
        )
