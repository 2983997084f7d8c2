from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.destinations.assemblies import ConcatToInserts, PadToInserts
from xdsl_bufferize.prepare.destinations.choosing import ChooseDestinations
from xdsl_bufferize.prepare.destinations.lowering import (
    AllocTensorToEmpty,
    EraseTensorFrees,
    GenerateToGeneric,
    SplatToFill,
)
from xdsl_bufferize.prepare.destinations.refilling import FillAgain
from xdsl_bufferize.prepare.destinations.reshaped_parts import ReshapeAfterConcat
from xdsl_bufferize.prepare.destinations.unsharing import (
    TakeTilesFromSharedOuts,
    UnshareEmpties,
)
from xdsl_bufferize.prepare.unused import erase_unused


@dataclass(frozen=True, kw_only=True)
class ChooseDestinationsPass(CheckedPass):
    """
    Front ends share one `tensor.empty` or fill among many ops. This pass lets each op
    compute into the iter_arg that its result is yielded to, into the slice that it is
    inserted in (also by `concat` and `pad`), into an input that dies there, or into a
    dead argument of a public function. It fills again instead of copying a fill.

        %e = tensor.empty()
        %b = linalg.exp ins(%a) outs(%e)

    becomes

        %b = linalg.exp ins(%a) outs(%a)
    """

    name = "choose-destinations"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, ReshapeAfterConcat())
        rewrite_once(module, ConcatToInserts(), PadToInserts(), reverse=True)
        lowerings = (
            AllocTensorToEmpty(),
            SplatToFill(),
            GenerateToGeneric(),
        )
        rewrite_once(module, *lowerings, TakeTilesFromSharedOuts(), EraseTensorFrees())
        rewrite_once(module, FillAgain())
        rewrite_once(module, UnshareEmpties())
        erase_unused(module)
        rewrite_once(module, ChooseDestinations())
        erase_unused(module)
