from dataclasses import asdict, dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ModuleOp,
)
from xdsl.pattern_rewriter import (
    PatternRewriter,
)

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.manage.out_params import (
    OutParamConversion,
)


@dataclass(frozen=True, kw_only=True)
class BufferResultsToOutParamsPass(CheckedPass):
    """
    Turns ranked memref results into trailing arguments, which callers allocate.

    Run it before deallocation. The callee copies each result out, unless it allocates
    that result itself and `hoist-static-allocs` is given, or `hoist-dynamic-allocs`
    for one whose sizes are arguments. `add-result-attr` marks the new arguments with
    `bufferize.result`. Public functions change only with `modify-public-functions`.
    Calls within the module keep a result that may be an argument or a global.

        %m = func.call @make(%x)

    becomes

        %m = memref.alloc()
        func.call @make(%x, %m)
    """

    name = "buffer-results-to-out-params"

    add_result_attr: bool = False
    hoist_static_allocs: bool = False
    hoist_dynamic_allocs: bool = False
    modify_public_functions: bool = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        MoveResultsToOutParams(self).apply(module)


class MoveResultsToOutParams(ModulePattern):
    """Does all of `buffer-results-to-out-params`, as one pattern."""

    def __init__(self, options: BufferResultsToOutParamsPass | None = None) -> None:
        self._options = options or BufferResultsToOutParamsPass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        OutParamConversion(**asdict(self._options)).apply(module, rewriter)
