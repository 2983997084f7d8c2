from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import (
    PatternRewriter,
)

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.manage.equivalent_results import (
    drop_equivalent_results,
)


@dataclass(frozen=True, kw_only=True)
class DropEquivalentBufferResultsPass(CheckedPass):
    """
    Drops each memref result that is, on every return, one of the function's arguments.

    Callers use that argument instead. As in MLIR 22, public functions keep their
    results, unless `private-only=false` is given.

        %r = func.call @update(%m)
        %x = memref.load %r[%i]

    becomes

        func.call @update(%m)
        %x = memref.load %m[%i]
    """

    name = "drop-equivalent-buffer-results"
    REFUSES_AFTER_CHANGES = False

    private_only: bool = True

    def run(self, ctx: Context, module: ModuleOp) -> None:
        DropEquivalentResults(self).apply(module)


class DropEquivalentResults(ModulePattern):
    """Does all of `drop-equivalent-buffer-results`, as one pattern."""

    def __init__(self, options: DropEquivalentBufferResultsPass | None = None) -> None:
        self._options = options or DropEquivalentBufferResultsPass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        drop_equivalent_results(module, self._options.private_only, rewriter)
