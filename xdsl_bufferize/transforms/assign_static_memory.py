from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.workspace import forbid_workspace
from xdsl_bufferize.manage.planning.limits import MemoryLimit, plan_within, read_limits
from xdsl_bufferize.manage.static.scratch import assign_static_memory


@dataclass(frozen=True, kw_only=True)
class AssignStaticMemoryPass(CheckedPass):
    """
    Leaves no `memref.alloc`. Results become arguments, and each other buffer a part of
    one last argument for each memory space.

        func.func @f(%x) -> memref<8xf32> {
          %temporary = memref.alloc() : memref<8xf32>
          %y = memref.alloc() : memref<8xf32>

    becomes

        func.func @f(%x, %y, %scratch: memref<32xi8>) {
          %temporary = memref.view %scratch[%c0][]
    """

    name = "assign-static-memory"

    memory_limit: MemoryLimit = None
    """
    A function may hold at most this many bytes: `4096`, or `"L1:8192"` for one memory
    space.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        read_limits(self.memory_limit)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        AssignStaticMemory(self).apply(module)


class AssignStaticMemory(ModulePattern):
    """Does all of `assign-static-memory`, as one pattern."""

    def __init__(self, options: AssignStaticMemoryPass | None = None) -> None:
        self._options = options or AssignStaticMemoryPass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        limits = read_limits(self._options.memory_limit)
        forbid_workspace(module)
        plan_within(
            module, limits, lambda op, most: assign_static_memory(op, most, rewriter)
        )
