from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.loop_editing import EditableLoop, carries_tensors
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.planned import PlannedPattern
from xdsl_bufferize.purity import erase_unused
from xdsl_bufferize.queries import has_memory_spaces
from xdsl_bufferize.transforms.rotation.circulation import Circulation
from xdsl_bufferize.transforms.rotation.cures import copy_back, rotate, rotate_interior
from xdsl_bufferize.walking import rewrite_once

_MAX_LEVELS = 6


class RotateLoopBuffers(PlannedPattern):
    """
    Stops a loop from yielding buffers that it allocates. Walk regions first: a loop
    around one that has just changed is left, and listed in `postponed`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.postponed: set[Operation] = set()

    def concerns(self, op: Operation) -> bool:
        return carries_tensors(op)

    def rewrite(self, op: Operation, state: State, rewriter: PatternRewriter) -> None:
        if op in self.postponed or op not in state.slots or state.skips_analysis:
            return
        circulation = Circulation(EditableLoop(op), state)
        for fresh in circulation.escaping():
            rotate(circulation, fresh, rewriter)
        for slot in circulation.slots:
            if slot.next is None:
                rotate_interior(circulation, slot, rewriter)
            else:
                copy_back(circulation, slot, rewriter)
        outer = op.parent_op() if rewriter.has_done_action else None
        while outer is not None and outer not in self.postponed:
            if carries_tensors(outer):
                self.postponed.add(outer)
            outer = outer.parent_op()


@dataclass(frozen=True, kw_only=True)
class RotateLoopBuffersPass(CheckedPass):
    """
    Where `scf.for` or `scf.while` yields a new tensor that cannot go into its iter_arg,
    the loop gets a spare tensor: the body writes the spare, and yields the buffer that
    it is done with as the next one. A stencil that only replaces the interior of its
    iter_arg has the border copied into the spare once. A tensor that cannot be computed
    into a spare is copied back into its iter_arg. Run `choose-destinations` first.
    """

    name = "rotate-loop-buffers"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        if has_memory_spaces(module):
            return
        for _ in range(_MAX_LEVELS):
            pattern = RotateLoopBuffers()
            if rewrite_once(module, pattern, inner_first=True):
                erase_unused(module)
            if not pattern.postponed:
                return
