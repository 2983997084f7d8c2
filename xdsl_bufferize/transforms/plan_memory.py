from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import (
    PatternRewriter,
)

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.workspace import forbid_workspace
from xdsl_bufferize.manage.planning.arenas import plan_memory
from xdsl_bufferize.manage.planning.limits import MemoryLimit, plan_within, read_limits
from xdsl_bufferize.prepare.sizes.bounds import assert_bounds
from xdsl_bufferize.prepare.sizes.call_bounds import bound_calls


@dataclass(frozen=True, kw_only=True)
class PlanMemoryPass(CheckedPass):
    """
    Makes few allocations serve many buffers. Run it before deallocation.

    It hoists allocations out of loops, hands a dead buffer to the next one of the
    same type and sizes, and packs buffers that do not escape into an arena,
    by live range. An arena is split where holding it would raise the peak. Iterations
    of `scf.forall` get a slice each if that costs little. Buffers that the program
    frees by hand stay as they are.

    `arena=false` keeps every allocation typed, for back ends that place buffers.

        %a = memref.alloc() : memref<16xf32>
        %b = memref.alloc() : memref<8xf32>

    becomes

        %arena = memref.alloc() : memref<96xi8>
        %a = memref.view %arena[%c0][]
        %b = memref.view %arena[%c64][]
    """

    name = "plan-memory"

    arena: bool = True
    memory_limit: MemoryLimit = None
    """
    A function may hold at most this many bytes: `4096`, or `"L1:8192"` for one memory
    space.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        read_limits(self.memory_limit)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        PlanMemory(self).apply(module)


class PlanMemory(ModulePattern):
    """Does all of `plan-memory`, as one pattern."""

    def __init__(self, options: PlanMemoryPass | None = None) -> None:
        self._options = options or PlanMemoryPass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        limits = read_limits(self._options.memory_limit)
        arena = self._options.arena
        assert_bounds(module, rewriter)
        if limits:
            bound_calls(module, rewriter)
            forbid_workspace(module)
        plan_within(
            module, limits, lambda op, most: plan_memory(op, arena, most, rewriter)
        )
