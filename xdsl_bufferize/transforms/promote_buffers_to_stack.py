from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.memory.lifetimes import Buffer, Lifetimes, all_lifetimes
from xdsl_bufferize.memory.sizes import static_bytes
from xdsl_bufferize.passes import CheckedPass


@dataclass
class PromoteToStack(RewritePattern):
    """Replaces each given allocation by an alloca before the op given with it."""

    points: dict[Operation, Operation]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if point := self.points.pop(op, None):
            alloca = memref.AllocaOp.create(
                operands=op.operands,
                result_types=op.result_types,
                properties=op.properties,
                attributes=op.attributes,
                location=op.location,
            )
            rewriter.insert(alloca, InsertPoint.before(point))
            rewriter.replace(op, (), alloca.results)


@dataclass(frozen=True)
class PromoteBuffersToStackPass(CheckedPass):
    """
    Turns small allocations that stay in their function into `memref.alloca`s.

    A static buffer is small up to `max-alloc-size-in-bytes`. A dynamic one is small
    if its rank is at most `max-rank-of-allocated-memref` and each size is a
    `memref.rank`. The alloca goes outside of all loops, so the stack cannot grow.
    `max-total-bytes` bounds the static buffers promoted in the whole module.
    """

    name = "promote-buffers-to-stack"
    REFUSES_AFTER_CHANGES = False

    max_alloc_size_in_bytes: int = 1024
    max_rank_of_allocated_memref: int = 1
    max_total_bytes: int | None = None

    def run(self, ctx: Context, module: ModuleOp) -> None:
        if not any(map(self._is_small, module.walk())):
            return
        promote, total = PromoteToStack({}), 0
        for lifetimes in all_lifetimes(module):
            for buffer in lifetimes.buffers:
                if self._is_small(buffer.op) and (point := _point(lifetimes, buffer)):
                    total += static_bytes(buffer.op.memref.type) or 0
                    if self.max_total_bytes is None or total <= self.max_total_bytes:
                        promote.points[buffer.op] = point
        PatternRewriteWalker(promote, apply_recursively=False).rewrite_module(module)

    def _is_small(self, op: Operation) -> bool:
        if type(op) is not memref.AllocOp:
            return False
        sizes = op.dynamic_sizes
        if sizes:
            return len(
                op.memref.type.shape
            ) <= self.max_rank_of_allocated_memref and all(
                isinstance(size.owner, memref.RankOp) for size in sizes
            )
        size = static_bytes(op.memref.type)
        return size is not None and size <= self.max_alloc_size_in_bytes


def _point(lifetimes: Lifetimes, buffer: Buffer) -> Operation | None:
    """A place in the function's entry block that can stand for the allocation's."""
    flow, op = lifetimes.flow, buffer.op
    body = flow.function.body
    if not buffer.local or op.parent is None or lifetimes.scope[op.parent] is not body:
        return None
    entry = body.blocks[0]
    if op.parent is entry:
        return op
    return None if op.operands else lifetimes.op_at(entry, flow.start[op])
