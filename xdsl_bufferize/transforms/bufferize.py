from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.decide.refusals import check_unknown_ops_are_fenced
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.manage.planning.limits import (
    MemoryLimit,
    MemoryLimitError,
    read_limits,
)
from xdsl_bufferize.prepare.sizes.options import read_sizes
from xdsl_bufferize.transforms.bound_arguments import BoundArgumentsPass
from xdsl_bufferize.transforms.buffer_deallocation_pipeline import (
    BufferDeallocationPipelinePass,
)
from xdsl_bufferize.transforms.choose_destinations import ChooseDestinationsPass
from xdsl_bufferize.transforms.compose_slices import ComposeSlicesPass
from xdsl_bufferize.transforms.convert_elementwise_to_linalg import (
    ConvertElementwiseToLinalgPass,
)
from xdsl_bufferize.transforms.drop_equivalent_buffer_results import (
    DropEquivalentBufferResultsPass,
)
from xdsl_bufferize.transforms.forward_unchanged_buffers import (
    ForwardUnchangedBuffersPass,
)
from xdsl_bufferize.transforms.hoist_conflicting_reads import HoistConflictingReadsPass
from xdsl_bufferize.transforms.inline_tensor_calls import InlineTensorCallsPass
from xdsl_bufferize.transforms.materialize_aliased_results import (
    MaterializeAliasedResultsPass,
)
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferizePass
from xdsl_bufferize.transforms.plan_memory import PlanMemoryPass
from xdsl_bufferize.transforms.promote_buffers_to_stack import PromoteBuffersToStackPass
from xdsl_bufferize.transforms.rotate_loop_buffers import RotateLoopBuffersPass
from xdsl_bufferize.transforms.scalarize_rank_zero_tensors import (
    ScalarizeRankZeroTensorsPass,
)
from xdsl_bufferize.transforms.split_public_functions import SplitPublicFunctionsPass
from xdsl_bufferize.utils.progress import doing

if TYPE_CHECKING:
    from xdsl_bufferize.transforms.tile_for_memory import TileForMemoryPass

_TRY_FUSE = (
    "`bufferize{fuse}` would also tile ops and compute tensors again, to need less"
)


@dataclass(frozen=True, kw_only=True)
class BufferizePass(CheckedPass):
    """
    Bufferizes everything, with as few allocations and copies as it can, and frees it.

    A public function takes and returns memrefs of the identity layout, unless
    `bufferization.buffer_layout` says otherwise. It borrows its arguments, and may
    overwrite them unless they are marked `bufferization.writable = false`. The caller
    owns each result, and no result shares memory with an argument or another result.

        scf.for ... iter_args(%old = %t) {
          %e = tensor.empty()
          %new = step ins(%old) outs(%e)
          scf.yield %new
        }

    becomes

        %m = memref.alloc()
        scf.for ... iter_args(%old = %t, %new = %m) {
          step ins(%old) outs(%new)
          scf.yield %new, %old
        }
        memref.dealloc %m
    """

    name = "bufferize"

    arena: bool = True
    """Pack temporaries into one allocation; off for back ends that place them."""
    fuse: bool = False
    """Fuse ops and reorder them, so that fewer temporaries exist."""
    inline: bool = True
    """Inline small functions on tensors."""
    allow_unknown_ops: bool = False
    """Also accept unknown ops that are not yet behind `to_tensor` and `to_buffer`."""
    static_memory: bool = False
    """Allocate nothing: results and scratch memory become arguments."""
    memory_limit: MemoryLimit = None
    """The most bytes that a function may hold: `4096`, or `"L1:8192"` for a space."""
    bounds: tuple[str, ...] = ()
    """The most that open sizes may be: `"0:16"` bounds the rows of argument 0."""
    shapes: tuple[str, ...] = ()
    """Values for open sizes, in the same form. They become static."""

    def __post_init__(self) -> None:
        super().__post_init__()
        read_limits(self.memory_limit)
        read_sizes("bounds", self.bounds)
        read_sizes("shapes", self.shapes)

    def steps(self) -> tuple[CheckedPass, ...]:
        # Bounds come first, so that an inlined function keeps them.
        steps: list[CheckedPass] = [
            BoundArgumentsPass(bounds=self.bounds),
            ConvertElementwiseToLinalgPass(into_operands=False),
        ]
        if self.inline:
            steps.append(InlineTensorCallsPass())
        # Code that only an option needs is imported only then, for a quicker start.
        if self.shapes:
            from .fix_shapes import FixShapesPass

            steps.append(FixShapesPass(shapes=self.shapes))
        steps += [
            SplitPublicFunctionsPass(),
            MaterializeAliasedResultsPass(),
            ScalarizeRankZeroTensorsPass(),
            ComposeSlicesPass(),
        ]
        if self.fuse or self.static_memory or self.memory_limit is not None:
            from .simplify_sizes import SimplifySizesPass

            # Fusion, tiling and the planner all need sizes and bounds to be known
            # early.
            steps.append(SimplifySizesPass())
        if self.fuse:
            from .fuse_tensor_ops import FuseTensorOpsPass
            from .schedule_for_memory import ScheduleForMemoryPass

            # Tiling joins ops that are next to each other, so it follows the schedule.
            steps += [FuseTensorOpsPass(), ScheduleForMemoryPass(), self._tiling()]
        else:
            steps.append(HoistConflictingReadsPass())
        steps += [
            ChooseDestinationsPass(),
            RotateLoopBuffersPass(),
            OneShotBufferizePass(**asdict(BUFFERIZE_SETTINGS)),
            ForwardUnchangedBuffersPass(),
            DropEquivalentBufferResultsPass(),
        ]
        if self.static_memory:
            from .assign_static_memory import AssignStaticMemoryPass

            steps.append(AssignStaticMemoryPass(memory_limit=self.memory_limit))
        else:
            steps += [
                PromoteBuffersToStackPass(
                    max_alloc_size_in_bytes=8,
                    max_rank_of_allocated_memref=0,
                    max_total_bytes=1024,
                ),
                PlanMemoryPass(arena=self.arena, memory_limit=self.memory_limit),
            ]
        # Buffers are freed last, once planning has moved and merged them.
        steps.append(
            BufferDeallocationPipelinePass(private_function_dynamic_ownership=True)
        )
        return tuple(steps)

    def _tiling(self) -> "TileForMemoryPass":
        from .tile_for_memory import TileForMemoryPass

        return TileForMemoryPass(
            arena=self.arena,
            static_memory=self.static_memory,
            memory_limit=self.memory_limit,
        )

    def run(self, ctx: Context, module: ModuleOp) -> None:
        if not self.allow_unknown_ops:
            check_unknown_ops_are_fenced(module)
        if not self.fuse:
            try:
                return self.run_steps(ctx, module)
            except MemoryLimitError as error:
                raise (error if error.space else error.with_remedy(_TRY_FUSE)) from None
        # Tiling may run the later steps several times, until their result fits.
        tiling = self._tiling()
        at = self.steps().index(tiling)
        self.run_steps(ctx, module, slice(at))

        def finish() -> ModuleOp:
            self.run_steps(ctx, module, slice(at + 1, None))
            return module

        with doing(tiling.name):
            tiling.run_until_it_fits(module, finish)
