from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.rotation.pattern import RotateLoopBuffers
from xdsl_bufferize.prepare.unused import erase_unused

_MAX_LEVELS = 6


@dataclass(frozen=True, kw_only=True)
class RotateLoopBuffersPass(CheckedPass):
    """
    Where `scf.for` or `scf.while` yields a new tensor that cannot go into its iter_arg,
    the loop gets a spare tensor: the body writes the spare, and yields the buffer that
    it is done with as the next one. A stencil that only replaces the interior of its
    iter_arg has the border copied into the spare once. A tensor that cannot be computed
    into a spare is copied back into its iter_arg. Run `choose-destinations` first.

        scf.for ... iter_args(%old = %t) {
          %e = tensor.empty()
          %new = step ins(%old) outs(%e)
          scf.yield %new
        }

    becomes

        %e = tensor.empty()
        scf.for ... iter_args(%old = %t, %spare = %e) {
          %new = step ins(%old) outs(%spare)
          scf.yield %new, %old
        }
    """

    name = "rotate-loop-buffers"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        for _ in range(_MAX_LEVELS):
            pattern = RotateLoopBuffers()
            if rewrite_once(module, pattern, inner_first=True):
                erase_unused(module)
            if not pattern.postponed:
                return
