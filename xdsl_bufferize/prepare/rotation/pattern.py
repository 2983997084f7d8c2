"""Decides which of the rewrites each loop needs."""

from functools import cache

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.ir.build.loop_editing import EditableLoop, carries_tensors
from xdsl_bufferize.prepare.planned import PlannedPattern
from xdsl_bufferize.prepare.rotation.loop_buffer_flow import LoopBufferFlow
from xdsl_bufferize.prepare.rotation.rewrites import copy_back, rotate, rotate_interior


class RotateLoopBuffers(PlannedPattern):
    """
    Stops a loop from yielding buffers that it allocates.

    Apply it to inner ops first. A loop around one that has just changed needs a new
    plan, so it is skipped and listed in `postponed`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._spaces = cache(MemorySpaces)
        self.postponed: set[Operation] = set()

    def concerns(self, op: Operation) -> bool:
        return carries_tensors(op)

    def rewrite(self, op: Operation, state: State, rewriter: PatternRewriter) -> None:
        if op in self.postponed or op not in state.slots or state.skips_analysis:
            return
        flow = LoopBufferFlow(
            EditableLoop(op, rewriter), state, self._spaces(op.get_toplevel_object())
        )
        for fresh in flow.escaping():
            rotate(flow, fresh, rewriter)
        for slot in flow.slots:
            if slot.next is None:
                rotate_interior(flow, slot, rewriter)
            else:
                copy_back(flow, slot, rewriter)
        outer = op.parent_op() if rewriter.has_done_action else None
        while outer is not None and outer not in self.postponed:
            if carries_tensors(outer):
                self.postponed.add(outer)
            outer = outer.parent_op()
