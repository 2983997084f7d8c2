"""The pipeline that takes bufferized IR to scalar loops, for any target."""

from dataclasses import dataclass

from xdsl_bufferize.backend.core.lowering_passes import Lowering, enabled
from xdsl_bufferize.backend.kernels.outline_scalar_kernels import (
    OutlineScalarKernelsPass,
)
from xdsl_bufferize.backend.lowering.control.expand_composite_ops import (
    ExpandCompositeOpsPass,
)
from xdsl_bufferize.backend.lowering.control.guard_overlapping_ops import (
    GuardOverlappingOpsPass,
)
from xdsl_bufferize.backend.lowering.control.lower_function_values import (
    LowerFunctionValuesPass,
)
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import (
    LowerLinalgToLoopsPass,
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
from xdsl_bufferize.backend.vectors.lower_vectors_to_loops import (
    LowerVectorsToLoopsPass,
)
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.transforms.convert_bufferization_to_memref import (
    ConvertBufferizationToMemrefPass,
)


@dataclass(frozen=True, kw_only=True)
class LowerToLoopsPass(Lowering):
    """
    Takes bufferized IR to scalar loops over flat addresses, for any target.

    `index-bits` is the width of `index` and of a pointer, 32 or 64. `checks` adds
    `insert-runtime-checks`, and `kernels` adds `outline-scalar-kernels`.
    """

    name = "lower-to-loops"

    index_bits: int = 64
    checks: bool = False
    kernels: bool = False

    def steps(self) -> tuple[CheckedPass, ...]:
        bits = self.index_bits
        return enabled(
            ConvertBufferizationToMemrefPass(),
            # This comes early, so that later steps see every callee.
            LowerFunctionValuesPass(),
            LowerFrontEndOpsPass(),
            # This makes `scf.parallel` and vector ops, which the next two lower.
            ExpandCompositeOpsPass(),
            SimplifyControlFlowPass(),
            LowerVectorsToLoopsPass(),
            LowerUnrankedMemrefsPass(),
            ExpandScalarOpsPass(index_bits=bits),
            # A linalg op that is still whole is checked once, not at each element.
            InsertRuntimeChecksPass(index_bits=bits) if self.checks else None,
            GuardOverlappingOpsPass(index_bits=bits) if self.kernels else None,
            OutlineScalarKernelsPass(index_bits=bits) if self.kernels else None,
            LowerLinalgToLoopsPass(),
            LowerMemrefsToPointersPass(index_bits=bits),
            # The last two change types, so they need memory to be untyped addresses.
            # The parts of a complex number may themselves be narrow floats.
            LowerComplexToRealsPass(),
            EmulateNarrowFloatsPass(),
        )
