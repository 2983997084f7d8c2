"""Patterns that act on what the analysis would decide."""

from abc import abstractmethod

from xdsl.dialects.bufferization import AllocTensorOp, ToTensorOp
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)

from xdsl_bufferize.analysis.calls import modules_in
from xdsl_bufferize.analysis.plan import ModulePlan
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.buffer_types import NO_SPACE, is_buffer
from xdsl_bufferize.purity import EraseUnused
from xdsl_bufferize.settings import FRUGAL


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
        """False for an op that is not worth an analysis."""
        return True

    def make_plan(self, module: ModuleOp) -> ModulePlan:
        return ModulePlan(module, FRUGAL)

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
        if not self._rewriting:
            self._waiting.clear()


def rewrite_once(
    module: ModuleOp, *patterns: RewritePattern, inner_first: bool = False
) -> bool:
    """Offer each op to the patterns, until one takes it. True if anything changed."""
    pattern = GreedyRewritePatternApplier(list(patterns), dce_enabled=False)
    walker = PatternRewriteWalker(pattern, inner_first, apply_recursively=False)
    return walker.rewrite_module(module)


def has_memory_spaces(module: ModuleOp) -> bool:
    """If so, a pass may not make new tensors: they would be in the default space."""
    return any(
        op.get_attr_or_prop("memory_space") is not None
        if isinstance(op, AllocTensorOp)
        else any(
            is_buffer(v.type) and v.type.memory_space != NO_SPACE for v in op.operands
        )
        for op in module.walk()
        if type(op) in (AllocTensorOp, ToTensorOp)
    )


def erase_unused(module: ModuleOp) -> None:
    PatternRewriteWalker(
        EraseUnused(), apply_recursively=False, walk_reverse=True
    ).rewrite_module(module)
