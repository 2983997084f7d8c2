"""Erases the ops whose results nobody uses."""

from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import IsTerminator

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.driver.pattern_driver import rewrite_once


class EraseUnused(RewritePattern):
    """Erases an unused pure op. One walk in reverse erases whole chains of them."""

    def __init__(self) -> None:
        self._write_through = cache(WriteThrough)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (
            op.results
            and all(result.first_use is None for result in op.results)
            and not op.has_trait(IsTerminator)
            and is_pure(op)
            and not self._write_through(op.get_toplevel_object()).happens_in(op)
        ):
            rewriter.erase(op)


def erase_unused(module: ModuleOp) -> None:
    rewrite_once(module, EraseUnused(), reverse=True)
