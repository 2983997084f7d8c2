"""Finds out which buffer comes out of a loop or a branch, where that is certain."""

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.dialects.buffer_types import is_buffer
from xdsl_bufferize.ir.queries import terminator, trip_count, without_casts
from xdsl_bufferize.ir.walking import rewrite_once


class ForwardBufferResults(RewritePattern):
    """
    Replaces uses of a memref result of `scf.for` or `scf.if` by the buffer it must be.

    Buffers that rotate through a known number of iterations end up in known slots, so
    that the spare ones can be freed or reused at once. Apply it to inner ops first.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.results:
            return
        if isinstance(op, scf.ForOp):
            self._forward_loop(op, rewriter)
        elif isinstance(op, scf.IfOp):
            first, second = (tuple(terminator(r.block).operands) for r in op.regions)
            for result, a, b in zip(op.results, first, second, strict=True):
                if a is b and is_buffer(a.type):
                    rewriter.replace_all_uses_with(result, a)

    def _forward_loop(self, op: scf.ForOp, rewriter: PatternRewriter) -> None:
        body, inits, iterations = op.body.block, op.operands[3:], trip_count(op)
        takes = {
            slot: value.index - 1
            for slot, value in enumerate(map(without_casts, terminator(body).operands))
            if isinstance(value, BlockArgument)
            and value.block is body
            and is_buffer(value.type)
        }
        for start in list(takes):
            cycle, slot = list[int](), start
            while slot in takes:
                cycle.append(slot)
                slot = takes.pop(slot)
            cycle = cycle[cycle.index(slot) :] if slot in cycle else []
            if len(cycle) == 1:
                rewriter.replace_all_uses_with(op.results[slot], inits[slot])
            elif iterations is not None:
                for at, member in enumerate(cycle):
                    init = inits[cycle[(at + iterations) % len(cycle)]]
                    if init.type == op.results[member].type:
                        rewriter.replace_all_uses_with(op.results[member], init)


def forward_buffer_results(
    root: Operation, within: PatternRewriter | None = None
) -> None:
    rewrite_once(root, ForwardBufferResults(), inner_first=True, within=within)
