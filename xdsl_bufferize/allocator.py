"""Allocating, freeing and copying in the caller's own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern


class Allocator:
    """
    Subclass this to replace the ops that `bufferize` ends up with. Each method gives
    the ops that stand for one, or None to keep it; the last op's results replace its.
    """

    def allocate(self, op: memref.AllocOp) -> Sequence[Operation] | None:
        return None

    def deallocate(self, op: memref.DeallocOp) -> Sequence[Operation] | None:
        return None

    def copy(self, op: memref.CopyOp) -> Sequence[Operation] | None:
        """The two buffers have one shape and do not overlap; either may be strided."""
        return None


@dataclass
class UseAllocator(RewritePattern):
    allocator: Allocator

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        match op:
            case memref.AllocOp():
                ops = self.allocator.allocate(op)
            case memref.DeallocOp():
                ops = self.allocator.deallocate(op)
            case memref.CopyOp():
                ops = self.allocator.copy(op)
            case _:
                return
        if ops is not None:
            for each in ops:
                each.location = op.location
            rewriter.replace(op, ops, None if op.results else ())
