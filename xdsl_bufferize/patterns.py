"""The patterns that run in a caller's own `PatternRewriteWalker`. See docs/api.md."""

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
    GenerateToGeneric,
    PadToInserts,
    SplatToFill,
)
from xdsl_bufferize.transforms.destinations.unsharing import (
    FillAgain,
    TakeTilesFromSharedOuts,
    UnshareEmpties,
)
from xdsl_bufferize.transforms.eliminate_empty_tensors import ComputeIntoMemRef
from xdsl_bufferize.transforms.hoist_conflicting_reads import HoistConflictingReads
from xdsl_bufferize.transforms.inline_tensor_calls import InlineTensorCalls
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
    "EraseSelfCopy",
    "EraseUnreadValues",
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
    "GenerateToGeneric",
    "HoistConflictingReads",
    "InlineExecuteRegion",
    "InlineTensorCalls",
    "LowerClone",
    "LowerDealloc",
    "MaterializeYields",
    "PadToInserts",
    "RotateLoopBuffers",
    "ScalarizeControlFlow",
    "ScalarizeLinalg",
    "SinkLastSnapshots",
    "SplatToFill",
    "SplitPublicFunctions",
    "TakeTilesFromSharedOuts",
    "UnshareEmpties",
]
