"""The patterns that run in a caller's own `PatternRewriteWalker`. See docs/api.md."""

from xdsl_bufferize.allocator import UseAllocator
from xdsl_bufferize.purity import EraseUnused
from xdsl_bufferize.transforms.buffer_deallocation_pipeline import FreeBuffers
from xdsl_bufferize.transforms.buffer_hoisting import HoistOutOfBranches
from xdsl_bufferize.transforms.buffer_loop_hoisting import HoistOutOfLoops
from xdsl_bufferize.transforms.buffer_results_to_out_params import (
    MoveResultsToOutParams,
)
from xdsl_bufferize.transforms.canonicalization_patterns.bufferization import (
    FoldToBufferOfToTensor,
    FoldToTensorOfToBuffer,
)
from xdsl_bufferize.transforms.canonicalization_patterns.carried import (
    ForwardUnchangedValues,
    SinkLastSnapshots,
)
from xdsl_bufferize.transforms.canonicalization_patterns.memref import (
    ComposeSubviews,
    EraseSelfCopy,
    FoldCastIntoUser,
    FoldNeedlessCast,
)
from xdsl_bufferize.transforms.canonicalization_patterns.scf import (
    FoldShortFor,
    FoldShortForall,
    FoldShortParallel,
    FoldShortWhile,
    InlineExecuteRegion,
)
from xdsl_bufferize.transforms.canonicalization_patterns.unused import EraseUnreadValues
from xdsl_bufferize.transforms.compose_slices import ComposeSlices
from xdsl_bufferize.transforms.convert_bufferization_to_memref import (
    LowerClone,
    LowerDealloc,
)
from xdsl_bufferize.transforms.destinations.choosing import ChooseDestinations
from xdsl_bufferize.transforms.destinations.lowering import (
    ConcatToInserts,
    EraseTensorFrees,
    GenerateToGeneric,
    PadToInserts,
    SplatToFill,
)
from xdsl_bufferize.transforms.destinations.refilling import FillAgain
from xdsl_bufferize.transforms.destinations.unsharing import (
    TakeTilesFromSharedOuts,
    UnshareEmpties,
)
from xdsl_bufferize.transforms.drop_equivalent_buffer_results import (
    DropEquivalentResults,
)
from xdsl_bufferize.transforms.eliminate_empty_tensors import ComputeIntoMemRef
from xdsl_bufferize.transforms.hoist_conflicting_reads import HoistConflictingReads
from xdsl_bufferize.transforms.inline_tensor_calls import InlineTensorCalls
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferize
from xdsl_bufferize.transforms.optimize_allocation_liveness import FreeEarlier
from xdsl_bufferize.transforms.plan_memory import PlanMemory
from xdsl_bufferize.transforms.promote_buffers_to_stack import PromoteToStack
from xdsl_bufferize.transforms.rotate_loop_buffers import RotateLoopBuffers
from xdsl_bufferize.transforms.scalarize_rank_zero_tensors import (
    FoldExtractOfScalar,
    ScalarizeControlFlow,
    ScalarizeLinalg,
)
from xdsl_bufferize.transforms.scf_loop_bufferization_preprocessing import (
    MaterializeYields,
)
from xdsl_bufferize.transforms.split_public_functions import SplitPublicFunctions

__all__ = [
    "ChooseDestinations",
    "ComposeSlices",
    "ComposeSubviews",
    "ComputeIntoMemRef",
    "ConcatToInserts",
    "DropEquivalentResults",
    "EraseSelfCopy",
    "EraseTensorFrees",
    "EraseUnreadValues",
    "EraseUnused",
    "FillAgain",
    "FoldCastIntoUser",
    "FoldExtractOfScalar",
    "FoldNeedlessCast",
    "FoldShortFor",
    "FoldShortForall",
    "FoldShortParallel",
    "FoldShortWhile",
    "FoldToBufferOfToTensor",
    "FoldToTensorOfToBuffer",
    "ForwardUnchangedValues",
    "FreeBuffers",
    "FreeEarlier",
    "GenerateToGeneric",
    "HoistConflictingReads",
    "HoistOutOfBranches",
    "HoistOutOfLoops",
    "InlineExecuteRegion",
    "InlineTensorCalls",
    "LowerClone",
    "LowerDealloc",
    "MaterializeYields",
    "MoveResultsToOutParams",
    "OneShotBufferize",
    "PadToInserts",
    "PlanMemory",
    "PromoteToStack",
    "RotateLoopBuffers",
    "ScalarizeControlFlow",
    "ScalarizeLinalg",
    "SinkLastSnapshots",
    "SplatToFill",
    "SplitPublicFunctions",
    "TakeTilesFromSharedOuts",
    "UnshareEmpties",
    "UseAllocator",
]
