from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.manage.deallocation.reallocation import ExpandRealloc


@dataclass(frozen=True, kw_only=True)
class ExpandReallocPass(CheckedPass):
    """
    Turns `memref.realloc` into an allocation and a copy if the buffer grows, and into a
    view of the old buffer if it does not.

        %new = memref.realloc %old(%n)

    becomes

        %new = scf.if %grows {
          %m = memref.alloc(%n)
          memref.copy %old, (the start of %m)
          memref.dealloc %old
          scf.yield %m
        } else {
          scf.yield (the start of %old)
        }
    """

    name = "expand-realloc"
    REFUSES_AFTER_CHANGES = False

    emit_deallocs: bool = True
    """Free the old buffer when it is outgrown."""

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, ExpandRealloc(self.emit_deallocs))
