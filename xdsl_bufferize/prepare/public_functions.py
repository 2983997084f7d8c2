"""
Puts a private body behind each public function that the module itself calls.

The public function keeps its signature, and only calls the body. The module's own calls
go to the body, whose signature the passes are free to change.
"""

from collections.abc import Iterable
from functools import cache

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.build.constant_globals import SymbolNames
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import has_tensor_signature, is_private


class SplitPublicFunctions(ModulePattern):
    """Applies `split-public-functions` to a module."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        graph = CallGraph(module)
        split_public(filter(has_tensor_signature, graph.functions), graph, rewriter)


def split_public(
    functions: Iterable[FuncOp], graph: CallGraph, rewriter: PatternRewriter
) -> dict[FuncOp, FuncOp]:
    """
    Splits the functions that need it, and maps each to the one that calls now reach.
    """
    bodies: dict[FuncOp, FuncOp] = {}
    names = cache(SymbolNames)
    for function in functions:
        calls, module = graph.calls_to[function], function.parent_op()
        bodies[function] = function
        if not calls or function.is_declaration or not isinstance(module, ModuleOp):
            continue
        if not (is_private(function) and graph.is_only_called(function)):
            name = names(module).fresh(f"{function.sym_name.data}_body")
            bodies[function] = _split(function, name, rewriter)
            for call in calls:
                call.callee = SymbolRefAttr(name)
                rewriter.notify_op_modified(call)
    return bodies


def _split(function: FuncOp, name: str, rewriter: PatternRewriter) -> FuncOp:
    """Moves a function's body to a new private function, and calls that instead."""
    signature = function.function_type
    region = rewriter.move_region_contents_to_new_regions(function.body)
    body = FuncOp(name, signature, region, "private")
    if (no_inline := function.properties.get("no_inline")) is not None:
        body.properties["no_inline"] = no_inline
    FoldingBuilder.before(function, rewriter).insert(body)
    function.body.add_block(entry := Block(arg_types=signature.inputs.data))
    for wrapped, argument in zip(body.args, entry.args, strict=True):
        argument.name_hint = wrapped.name_hint
    builder = FoldingBuilder(rewriter, InsertPoint.at_end(entry), function.location)
    call = builder.insert(CallOp(name, entry.args, signature.outputs.data))
    builder.insert(ReturnOp(*call.results))
    return body
