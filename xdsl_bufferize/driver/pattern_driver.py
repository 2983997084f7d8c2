"""Running patterns over a module."""

from abc import abstractmethod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.rewriter import InsertPoint


def rewrite_once(
    root: Operation,
    *patterns: RewritePattern,
    inner_first: bool = False,
    reverse: bool = False,
    within: PatternRewriter | None = None,
) -> bool:
    """
    Offer each op inside `root` to the patterns, until one takes it, and return whether
    anything changed. When a pattern calls this, it passes its own rewriter as `within`.
    """
    pattern = patterns[0]
    if len(patterns) > 1:
        pattern = GreedyRewritePatternApplier(list(patterns), dce_enabled=False)
    walker = PatternRewriteWalker(
        pattern, inner_first, apply_recursively=False, walk_reverse=reverse
    )
    if within is not None:
        walker.listener = within
    changed = walker.rewrite_region(root.regions[0])
    if within is not None:
        within.has_done_action |= changed
    return changed


class ModulePattern(RewritePattern):
    """
    Carries out a plan for a whole module, which is valid only if all of it is applied.
    So it makes all its changes when it is offered the first op, and none after that.
    """

    _done: ModuleOp | None = None

    @abstractmethod
    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None: ...

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        top = op.get_toplevel_object()
        if top is not self._done and isinstance(top, ModuleOp):
            self._done = top
            self.rewrite(top, rewriter)

    def apply(self, module: ModuleOp) -> None:
        """
        Run the pattern without xDSL's walker, which would add the whole module to the
        text of a refusal.
        """
        self.rewrite(module, PatternRewriter(InsertPoint.at_start(module.body.block)))
