"""Finds out which buffer comes out of a loop or a branch, where that is certain."""

from xdsl.dialects import scf
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.queries import trip_count, without_casts
from xdsl_bufferize.ir.slots import Slot, shaped_slots
from xdsl_bufferize.value_types.shaped import is_buffer


class ForwardBufferResults(RewritePattern):
    """
    Replaces uses of a memref result of `scf.for` or `scf.if` by the buffer it must be.

    Buffers that rotate through a known number of iterations end up in known slots, so
    that the spare ones can be freed or reused at once. Apply it to inner ops first.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: scf.ForOp | scf.IfOp, rewriter: PatternRewriter, /
    ) -> None:
        slots = [slot for slot in shaped_slots(op) if is_buffer(slot.receivers[0].type)]
        if isinstance(op, scf.ForOp):
            _forward_rotation(slots, trip_count(op), rewriter)
            return
        for slot in slots:
            if len(set(slot.sent)) == 1:
                rewriter.replace_all_uses_with(slot.receivers[0], slot.sent[0])


def _forward_rotation(
    slots: list[Slot], iterations: int | None, rewriter: PatternRewriter
) -> None:
    """
    Replaces the results of an `scf.for` whose buffers only change places.

    If each iteration swaps `%a` and `%b`, the results after three are `%b` and `%a`.
    """
    by_argument = {slot.receivers[0]: slot for slot in slots}
    # Each slot maps to the slot whose buffer it has in the next iteration.
    takes = {
        slot: by_argument[passed]
        for slot in slots
        if (passed := without_casts(slot.sent[1])) in by_argument
    }
    for start in list(takes):
        cycle, slot = list[Slot](), start
        while slot in takes:
            cycle.append(slot)
            slot = takes.pop(slot)
        cycle = cycle[cycle.index(slot) :] if slot in cycle else []
        if len(cycle) == 1 or iterations is not None:
            for at, member in enumerate(cycle):
                init = cycle[(at + (iterations or 0)) % len(cycle)].sent[0]
                if init.type == (result := member.receivers[1]).type:
                    rewriter.replace_all_uses_with(result, init)


def forward_buffer_results(
    root: Operation, within: PatternRewriter | None = None
) -> None:
    rewrite_once(root, ForwardBufferResults(), inner_first=True, within=within)
