"""The patterns that run in a caller's own `PatternRewriteWalker`. See docs/api.md."""

from xdsl_bufferize.manage.allocator import UseAllocator
from xdsl_bufferize.manage.deallocation.early_frees import FreeEarlier
from xdsl_bufferize.manage.deallocation.lowering import LowerClone, LowerDealloc
from xdsl_bufferize.manage.planning.hoisting import HoistOutOfBranches, HoistOutOfLoops
from xdsl_bufferize.prepare.destinations.assemblies import ConcatToInserts, PadToInserts
from xdsl_bufferize.prepare.destinations.choosing import ChooseDestinations
from xdsl_bufferize.prepare.destinations.into_memrefs import ComputeIntoMemRef
from xdsl_bufferize.prepare.destinations.lowering import (
    EraseTensorFrees,
    GenerateToGeneric,
    SplatToFill,
)
from xdsl_bufferize.prepare.destinations.refilling import FillAgain
from xdsl_bufferize.prepare.destinations.unsharing import (
    TakeTilesFromSharedOuts,
    UnshareEmpties,
)
from xdsl_bufferize.prepare.inlining import InlineTensorCalls
from xdsl_bufferize.prepare.loop_yields import MaterializeYields
from xdsl_bufferize.prepare.public_functions import SplitPublicFunctions
from xdsl_bufferize.prepare.read_hoisting import HoistConflictingReads
from xdsl_bufferize.prepare.rotation.pattern import RotateLoopBuffers
from xdsl_bufferize.prepare.scalarization import (
    FoldExtractOfScalar,
    ScalarizeControlFlow,
    ScalarizeLinalg,
)
from xdsl_bufferize.prepare.slice_composition import ComposeSlices
from xdsl_bufferize.prepare.unused import EraseUnused
from xdsl_bufferize.transforms.assign_static_memory import AssignStaticMemory
from xdsl_bufferize.transforms.buffer_deallocation_pipeline import FreeBuffers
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
    FoldWholeSubview,
)
from xdsl_bufferize.transforms.canonicalization_patterns.scf import (
    FoldShortFor,
    FoldShortForall,
    FoldShortParallel,
    FoldShortWhile,
    InlineExecuteRegion,
)
from xdsl_bufferize.transforms.canonicalization_patterns.unused import EraseUnreadValues
from xdsl_bufferize.transforms.drop_equivalent_buffer_results import (
    DropEquivalentResults,
)
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferize
from xdsl_bufferize.transforms.plan_memory import PlanMemory
from xdsl_bufferize.transforms.promote_buffers_to_stack import PromoteToStack

__all__ = [
    "AssignStaticMemory",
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
    "FoldWholeSubview",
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
