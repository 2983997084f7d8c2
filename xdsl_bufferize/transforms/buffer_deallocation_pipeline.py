from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.manage.deallocation.external_results import erase_doubtful_frees
from xdsl_bufferize.manage.deallocation.freeing import insert_frees
from xdsl_bufferize.manage.deallocation.lowering import lower_clones_and_deallocs
from xdsl_bufferize.manage.deallocation.plan import DeallocationPlan
from xdsl_bufferize.manage.deallocation.reallocation import (
    erase_frees_of_outgrown,
    expand_unmanaged_reallocs,
)
from xdsl_bufferize.manage.signatures import keep_aliases


@dataclass(frozen=True, kw_only=True)
class BufferDeallocationPipelinePass(CheckedPass):
    """
    Frees every heap buffer exactly once on every path, right after its last use.

    A function borrows its arguments. The caller owns each memref result, and no
    result shares memory with an argument or another result; a result is copied only
    where that would not hold otherwise. Buffers that the program frees by hand are
    left to it, so running the pass twice is harmless.

    Calls within the module never get such a copy. They go to a private function that
    returns whatever it has, with an `i1` result for each memref whose owner is not
    known at compile time. `private-function-dynamic-ownership` does the same for
    private functions that have no calls.

        %m = memref.alloc()
        %x = memref.load %m[%i]

    becomes

        %m = memref.alloc()
        %x = memref.load %m[%i]
        memref.dealloc %m
    """

    name = "buffer-deallocation-pipeline"

    private_function_dynamic_ownership: bool = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        FreeBuffers(self).apply(module)


class FreeBuffers(ModulePattern):
    """Does all of `buffer-deallocation-pipeline`, as one pattern."""

    def __init__(self, options: BufferDeallocationPipelinePass | None = None) -> None:
        self._options = options or BufferDeallocationPipelinePass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        names = {op.name for op in all_ops(module)}
        if names & {"bufferization.clone", "bufferization.dealloc"}:
            lower_clones_and_deallocs(module, rewriter)
        if "memref.realloc" in names:
            expand_unmanaged_reallocs(module, rewriter)
        if "memref.dealloc" in names:
            erase_frees_of_outgrown(module, rewriter)
            erase_doubtful_frees(module, rewriter)
        dynamic = self._options.private_function_dynamic_ownership
        aliasing = keep_aliases(module, rewriter)
        insert_frees(DeallocationPlan(module, dynamic, aliasing), rewriter)
