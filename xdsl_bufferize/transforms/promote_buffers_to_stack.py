from dataclasses import asdict, dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.manage.planning.stack import StackPromotion


@dataclass(frozen=True, kw_only=True)
class PromoteBuffersToStackPass(CheckedPass):
    """
    Turns small allocations that stay in their function into `memref.alloca`s.

    A static buffer is small up to `max-alloc-size-in-bytes`. A dynamic one is small
    if its rank is at most `max-rank-of-allocated-memref` and each size is a
    `memref.rank`. The alloca goes outside of all loops, so the stack cannot grow.
    `max-total-bytes` bounds the static buffers promoted in the whole module.

        %m = memref.alloc() : memref<4xf32>

    becomes

        %m = memref.alloca() : memref<4xf32>
    """

    name = "promote-buffers-to-stack"
    REFUSES_AFTER_CHANGES = False

    max_alloc_size_in_bytes: int = 1024
    max_rank_of_allocated_memref: int = 1
    max_total_bytes: int | None = None

    def run(self, ctx: Context, module: ModuleOp) -> None:
        PromoteToStack(self).apply(module)


class PromoteToStack(ModulePattern):
    """Does all of `promote-buffers-to-stack`, as one pattern."""

    def __init__(self, options: PromoteBuffersToStackPass | None = None) -> None:
        self._options = options or PromoteBuffersToStackPass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        StackPromotion(**asdict(self._options)).apply(module, rewriter)
