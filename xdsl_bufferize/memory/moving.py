"""Moves allocations, along with the computation of their sizes."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.memory.emitter import Emitter
from xdsl_bufferize.memory.lifetimes import Buffer


def move_before(op: Operation, point: Operation, rewriter: PatternRewriter) -> None:
    if point is not op and op.next_op is not point:
        op.detach()
        rewriter.insert(op, InsertPoint.before(point))


def hoist(buffer: Buffer, point: Operation, rewriter: PatternRewriter) -> None:
    """Allocate a buffer before an op that is ahead of where it is now."""
    op = buffer.op
    emit = Emitter(rewriter, InsertPoint.before(point), op.location)
    sizes = [term.build(emit) for term in buffer.sizes]
    for i, term in enumerate(buffer.sizes):
        if not term.is_plain:
            # If the loop has no trips, nothing says that the size makes sense.
            sizes[i] = emit.add(arith.MaxSIOp(sizes[i], emit.index(0))).result
    op.operands = [*sizes, *op.symbol_operands]
    move_before(op, point, rewriter)


@dataclass
class HoistAllocations(RewritePattern):
    """Moves each of the given allocations up, to just before the op given with it."""

    targets: dict[Operation, tuple[Buffer, Operation]]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if target := self.targets.pop(op, None):
            hoist(*target, rewriter)
