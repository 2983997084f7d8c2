from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.aliased_results import MaterializeAliasedResults


@dataclass(frozen=True, kw_only=True)
class MaterializeAliasedResultsPass(CheckedPass):
    """
    Puts a result of a public function in the argument that JAX's `tf.aliasing_output`
    donates to it. The function then returns that argument, which nobody frees.

        func.func @step(%cache {tf.aliasing_output = 0}) {
          return %new

    becomes

        func.func @step(%cache {bufferize.holds_result = 0, tf.aliasing_output = 0}) {
          %held = bufferization.materialize_in_destination %new in %cache
          return %held
    """

    name = "materialize-aliased-results"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, MaterializeAliasedResults())
