"""Moves small allocations that do not escape to the stack."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.manage.planning.lifetimes import Lifetime, Lifetimes, all_lifetimes
from xdsl_bufferize.value_types.element_sizes import static_bytes


@dataclass(frozen=True, kw_only=True)
class StackPromotion:
    """Applies `promote-buffers-to-stack`, whose options are the fields."""

    max_alloc_size_in_bytes: int
    max_rank_of_allocated_memref: int
    max_total_bytes: int | None

    def apply(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        if not any(map(self._is_small, all_ops(module))):
            return
        for op, point in list(self._promotions(module)):
            alloca = memref.AllocaOp.create(
                operands=op.operands,
                result_types=op.result_types,
                properties=op.properties,
                attributes=op.attributes,
                location=op.location,
            )
            rewriter.insert(alloca, InsertPoint.before(point))
            rewriter.replace(op, (), alloca.results)

    def _promotions(self, module: ModuleOp) -> Iterator[tuple[Operation, Operation]]:
        """
        Yields each allocation to promote, with the op before which its alloca goes.
        """
        total, limit = 0, self.max_total_bytes
        for lifetimes in all_lifetimes(module):
            for buffer in lifetimes.buffers:
                if self._is_small(buffer.op) and (point := _point(lifetimes, buffer)):
                    size = static_bytes(buffer.op.memref.type) or 0
                    if limit is None or total + size <= limit:
                        total += size
                        yield buffer.op, point

    def _is_small(self, op: Operation) -> bool:
        """
        Whether the op is an allocation that the options allow on the stack.

        A dynamic size counts as small only if it is the rank of a memref, as for a
        buffer that holds a shape.
        """
        if type(op) is not memref.AllocOp:
            return False
        if not op.dynamic_sizes:
            size = static_bytes(op.memref.type)
            return size is not None and size <= self.max_alloc_size_in_bytes
        if len(op.memref.type.shape) > self.max_rank_of_allocated_memref:
            return False
        return all(isinstance(size.owner, memref.RankOp) for size in op.dynamic_sizes)


def _point(lifetimes: Lifetimes, buffer: Lifetime) -> Operation | None:
    """
    Finds the op of the entry block before which the buffer's alloca can go.

    An alloca lasts until the function returns, so one inside a loop would grow the
    stack in each iteration. Returns None if the buffer escapes, if it belongs to an
    inner scope such as a parallel loop, or if it is outside the entry block and has
    operands, which may not exist that early.
    """
    flow, op = lifetimes.flow, buffer.op
    body = flow.function.body
    if not buffer.local or op.parent is None or lifetimes.scope[op.parent] is not body:
        return None
    entry = body.blocks[0]
    if op.parent is entry:
        return op
    return None if op.operands else lifetimes.op_at(entry, flow.start[op])
