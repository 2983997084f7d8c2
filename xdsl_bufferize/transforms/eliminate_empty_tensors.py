from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.destinations.choosing import ChooseDestinations
from xdsl_bufferize.prepare.destinations.into_memrefs import (
    ComputeIntoMemRef,
    EraseUnusedEmpty,
)
from xdsl_bufferize.prepare.unused import erase_unused


@dataclass(frozen=True, kw_only=True)
class EliminateEmptyTensorsPass(CheckedPass):
    """
    Replaces a `tensor.empty` by the slice or destination that the tensor computed in it
    is later copied into, where that causes no conflict. `choose-destinations` does this
    and more. As in MLIR, it also erases unused ops.

        %e = tensor.empty()
        %f = linalg.fill ins(%x) outs(%e)
        tensor.insert_slice %f into %t[4] [2] [1]

    becomes

        %e = tensor.extract_slice %t[4] [2] [1]
        %f = linalg.fill ins(%x) outs(%e)
        tensor.insert_slice %f into %t[4] [2] [1]
    """

    name = "eliminate-empty-tensors"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        erase_unused(module)
        rewrite_once(module, ComputeIntoMemRef())
        rewrite_once(module, ChooseDestinations(empties_only=True))
        rewrite_once(module, EraseUnusedEmpty())
