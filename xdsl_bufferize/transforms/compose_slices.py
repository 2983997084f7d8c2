from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriteWalker

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.slice_composition import ComposeSlices


@dataclass(frozen=True, kw_only=True)
class ComposeSlicesPass(CheckedPass):
    """
    Turns a slice of a slice into one slice, where nothing else uses the outer one. The
    analysis itself sees through the others, and sees which slices are disjoint.

        %a = tensor.extract_slice %t[2] [6] [2]
        %b = tensor.extract_slice %a[1] [2] [3]

    becomes

        %b = tensor.extract_slice %t[4] [2] [6]
    """

    name = "compose-slices"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        PatternRewriteWalker(ComposeSlices()).rewrite_module(module)
