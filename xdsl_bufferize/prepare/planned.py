"""The base of the patterns that act on what the analysis would decide."""

from abc import abstractmethod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
)

from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.ir.calls import modules_in


class PlannedPattern(RewritePattern):
    """
    Analyses a module when it first needs to, and then rewrites each op that the
    analysis saw, at most once. It stops when another pattern changes the module, since
    the analysis no longer holds then. Make a new pattern to act on a changed module.
    """

    def __init__(self) -> None:
        self._waiting: dict[Operation, State] = {}
        self._planned: set[Operation] = set()
        self._rewriting = False

    def concerns(self, op: Operation) -> bool:
        """Whether the op is worth an analysis."""
        return True

    def make_plan(self, module: ModuleOp) -> ModulePlan:
        """Makes the plan that is then decided. Subclasses may choose another."""
        return ModulePlan(module, BUFFERIZE_SETTINGS)

    @abstractmethod
    def rewrite(
        self, op: Operation, state: State, rewriter: PatternRewriter
    ) -> None: ...

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not self.concerns(op):
            return
        if op not in self._waiting:
            top = op.get_toplevel_object()
            if top in self._planned or not isinstance(top, ModuleOp):
                return
            self._planned.add(top)
            rewriter.operation_insertion_handler.append(self._notice)
            rewriter.operation_modification_handler.append(self._notice)
            rewriter.operation_removal_handler.append(self._notice)
            for module in modules_in(top):
                (plan := self.make_plan(module)).decide()
                for state in plan.states.values():
                    self._waiting.update(
                        (node.op, state) for node in state.facts.program.nodes
                    )
        if (state := self._waiting.pop(op, None)) is not None:
            self._rewriting = True
            self.rewrite(op, state, rewriter)
            self._rewriting = False

    def _notice(self, changed: Operation) -> None:
        """Drops the analysis when another pattern changes the module."""
        if not self._rewriting:
            self._waiting.clear()
