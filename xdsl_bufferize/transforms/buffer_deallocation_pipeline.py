from collections import Counter
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.utils.hints import isa

from xdsl_bufferize.graphs import reachable
from xdsl_bufferize.memory.calls import CallGraph, analyze_functions
from xdsl_bufferize.memory.deallocation import ModulePlan
from xdsl_bufferize.memory.emitter import Emitter, Size
from xdsl_bufferize.memory.freeing import FreeBuffers
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.reasons import Reason
from xdsl_bufferize.transforms.convert_bufferization_to_memref import (
    ConvertBufferizationToMemrefPass,
)

_RESIZED = Reason("the program asks for a buffer of another size with memref.realloc")


@dataclass
class ExpandRealloc(RewritePattern):
    """Turns each given `memref.realloc` into a copy, leaving the old buffer unfreed."""

    chosen: set[Operation]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op not in self.chosen:
            return
        emit = Emitter.before(op, rewriter).located(_RESIZED.at(op.location))
        old, type = op.operands[0], op.results[0].type
        assert isa(type, MemRefType)
        sizes: list[Size] = [*(op.operands[1:] or type.get_shape())]
        new = emit.allocate(type, sizes)
        if isinstance(new.owner, memref.AllocOp) and "alignment" in op.properties:
            new.owner.properties["alignment"] = op.properties["alignment"]
        lengths = map(emit.index, (*sizes, *emit.sizes(old)))
        common = emit.add(arith.MinUIOp(next(lengths), next(lengths))).result
        source, target = emit.subview(old, 0, common), emit.subview(new, 0, common)
        emit.add(memref.CopyOp(source, target))
        rewriter.replace(op, (), [new])


def unmanaged_reallocs(module: ModuleOp) -> set[Operation]:
    """The reallocs whose buffers, old and new, the program never frees itself."""
    found: set[Operation] = set()
    for aliases in analyze_functions(CallGraph(module), lambda _: True):
        reallocs = [op for op in aliases.flow.order if op.name == "memref.realloc"]
        freed = Counter(aliases.freed) - Counter(op.operands[0] for op in reallocs)
        links = dict(aliases.sources)
        links.update((op.results[0], aliases.roots(op.operands)) for op in reallocs)
        by_hand = reachable(aliases.roots(freed), links)
        found.update(op for op in reallocs if op.results[0] not in by_hand)
    return found


@dataclass(frozen=True)
class BufferDeallocationPipelinePass(CheckedPass):
    """
    Frees every heap buffer exactly once on every path, right after its last use.

    A function borrows its arguments. The caller owns each memref result, and no
    result shares memory with an argument or another result; a result is copied only
    where that would not hold otherwise. Buffers that the program frees by hand are
    left to it, so running the pass twice is harmless.

    With `private-function-dynamic-ownership`, a private function returns whatever
    it has with no copy, and adds an `i1` result for each memref whose owner is not
    known at compile time.
    """

    name = "buffer-deallocation-pipeline"

    private_function_dynamic_ownership: bool = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        names = {op.name for op in module.walk()}
        if names & {"bufferization.clone", "bufferization.dealloc"}:
            ConvertBufferizationToMemrefPass().run(ctx, module)
        if "memref.realloc" in names:
            expand = ExpandRealloc(unmanaged_reallocs(module))
            PatternRewriteWalker(expand, apply_recursively=False).rewrite_module(module)
        free = FreeBuffers(ModulePlan(module, self.private_function_dynamic_ownership))
        PatternRewriteWalker(free, apply_recursively=False).rewrite_module(module)
