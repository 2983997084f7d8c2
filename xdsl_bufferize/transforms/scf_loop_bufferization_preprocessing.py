from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.loop_yields import (
    MaterializeYields,
)


@dataclass(frozen=True, kw_only=True)
class ScfLoopBufferizationPreprocessingPass(CheckedPass):
    """
    Wraps each tensor that `scf.for` or `scf.while` yields in a
    `bufferization.materialize_in_destination` into its iter_arg, so that
    `one-shot-bufferize` accepts the loop. That copies on each iteration only where the
    tensor is not there already. Tensors that change places are staged, one copy for
    each cycle. A yield whose shape may differ from its iter_arg's is left alone.

        scf.yield %new

    becomes

        %same = bufferization.materialize_in_destination %new in %old
        scf.yield %same
    """

    name = "scf-loop-bufferization-preprocessing"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, MaterializeYields())
