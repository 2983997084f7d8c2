"""Moves allocations, along with the computation of their sizes."""

from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.manage.planning.lifetimes import Lifetime


def move_before(op: Operation, point: Operation, rewriter: PatternRewriter) -> None:
    if point is not op and op.next_op is not point:
        op.detach()
        rewriter.insert(op, InsertPoint.before(point))


def hoist(buffer: Lifetime, point: Operation, rewriter: PatternRewriter) -> None:
    """Allocate a buffer before an op that is ahead of where it is now."""
    op = buffer.op
    emit = FoldingBuilder(rewriter, InsertPoint.before(point), op.location)
    sizes = [term.build(emit) for term in buffer.sizes]
    for i, term in enumerate(buffer.sizes):
        if not term.is_plain:
            # If the loop has no iterations, nothing says that the size makes sense.
            sizes[i] = emit.insert(arith.MaxSIOp(sizes[i], emit.index(0))).result
    op.operands = [*sizes, *op.symbol_operands]
    move_before(op, point, rewriter)
