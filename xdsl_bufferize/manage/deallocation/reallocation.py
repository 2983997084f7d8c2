"""Brings buffers that `memref.realloc` resizes under automatic deallocation."""

from collections import Counter
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.memrefs.call_summaries import analyze_functions
from xdsl_bufferize.dialects.memref import ReallocOp
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.manage.deallocation.heap_builder import HeapBuilder
from xdsl_bufferize.utils.graphs import reachable
from xdsl_bufferize.value_types.shaped import all_sizes
from xdsl_bufferize.value_types.slices import Index

_RESIZED = Reason("the program asks for a buffer of another size with memref.realloc")
_OUTGROWN = "bufferize.outgrown"
"""Marks the `memref.dealloc` that `expand-realloc` puts in place of a realloc's own."""


def erase_frees_of_outgrown(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """
    Erases the frees that `expand-realloc` has added.

    With them, the buffers would count as freed by hand, and the last one of a chain
    would leak.
    """
    if not any(_OUTGROWN in op.attributes for op in all_ops(module)):
        return
    for aliases in list(analyze_functions(CallGraph(module), lambda _: True)):
        added = [op for op in aliases.flow.order if _OUTGROWN in op.attributes]
        freed = Counter(aliases.freed) - Counter(op.operands[0] for op in added)
        by_hand = reachable(aliases.roots(freed), aliases.sources)
        for op in added:
            if by_hand.isdisjoint(aliases.roots(op.operands)):
                rewriter.erase(op)


def expand_unmanaged_reallocs(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """
    Expands each realloc whose buffers, old and new, the program never frees itself.
    """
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
    """
    Replaces the op by an allocation and a copy, and leaves the old buffer unfreed.
    """
    builder = MemrefBuilder.before(op, rewriter).because(_RESIZED)
    sizes = builder.index(_new_length(op)), builder.index(builder.size(op.source, 0))
    rewriter.replace(
        op, (), [_resized_copy(op, builder.value(arith.MinUIOp(*sizes)), builder)]
    )


def _new_length(op: ReallocOp) -> Index:
    return all_sizes(op.result.type, op.operands[1:])[0]


def _resized_copy(op: ReallocOp, kept: SSAValue, builder: MemrefBuilder) -> SSAValue:
    """Makes a new buffer that starts with the first `kept` elements of the old one."""
    new = builder.new_buffer(op.result.type, [_new_length(op)])
    if isinstance(new.owner, memref.AllocOp) and "alignment" in op.properties:
        new.owner.properties["alignment"] = op.properties["alignment"]
    part = unit_slice([0], [kept])
    like = MemRefType(op.result.type.element_type, [DYNAMIC_INDEX])
    source, target = (
        builder.subview(buffer, part, like) for buffer in (op.source, new)
    )
    builder.insert(memref.CopyOp(source, target))
    return new


@dataclass
class ExpandRealloc(RewritePattern):
    """Replaces `memref.realloc` by a branch that allocates only if the buffer grows."""

    frees_old_buffer: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ReallocOp, rewriter: PatternRewriter, /) -> None:
        builder, type_ = HeapBuilder.before(op, rewriter), op.result.type
        old, new = builder.index(builder.size(op.source, 0)), _new_length(op)

        def grow() -> list[SSAValue]:
            larger = _resized_copy(op, old, builder.because(_RESIZED))
            if self.frees_old_buffer:
                free = builder.insert(memref.DeallocOp.get(op.source))
                free.attributes[_OUTGROWN] = UnitAttr()
            return [larger]

        def stay() -> list[SSAValue]:
            start = memref.ReinterpretCastOp.from_dynamic(
                op.source, [0], [new], [1], type_
            )
            return [builder.value(start)]

        rewriter.replace(
            op, (), builder.if_else(builder.compare("ult", old, new), grow, stay)
        )
