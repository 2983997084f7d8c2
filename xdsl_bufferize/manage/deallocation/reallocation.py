"""Brings buffers that `memref.realloc` resizes under automatic deallocation."""

from collections import Counter

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.memrefs.call_summaries import analyze_functions
from xdsl_bufferize.dialects.memref import ReallocOp
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.utils.graphs import reachable
from xdsl_bufferize.value_types.shaped import all_sizes

_RESIZED = Reason("the program asks for a buffer of another size with memref.realloc")


def expand_unmanaged_reallocs(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """Expand those whose buffers, old and new, the program never frees itself."""
    for aliases in list(analyze_functions(CallGraph(module), lambda _: True)):
        reallocs = [op for op in aliases.flow.order if isinstance(op, ReallocOp)]
        freed = Counter(aliases.freed) - Counter(op.source for op in reallocs)
        links = dict(aliases.sources)
        links.update((op.result, aliases.roots(op.operands)) for op in reallocs)
        by_hand = reachable(aliases.roots(freed), links)
        for op in reallocs:
            if op.result not in by_hand:
                _expand(op, rewriter)


def _expand(op: ReallocOp, rewriter: PatternRewriter) -> None:
    """Into an allocation and a copy, leaving the old buffer unfreed."""
    emit = MemrefBuilder.before(op, rewriter).because(_RESIZED)
    old, type_ = op.source, op.result.type
    (length,) = all_sizes(type_, op.operands[1:])
    new = emit.new_buffer(type_, [length])
    if isinstance(new.owner, memref.AllocOp) and "alignment" in op.properties:
        new.owner.properties["alignment"] = op.properties["alignment"]
    common = emit.value(
        arith.MinUIOp(emit.index(length), emit.index(emit.size(old, 0)))
    )
    part = unit_slice([0], [common])
    like = MemRefType(type_.element_type, [DYNAMIC_INDEX])
    source, target = (emit.subview(buffer, part, like) for buffer in (old, new))
    emit.insert(memref.CopyOp(source, target))
    rewriter.replace(op, (), [new])
