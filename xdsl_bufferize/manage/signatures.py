"""Helpers for the passes that change the results of functions."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, FunctionType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.memrefs.call_summaries import RELAXED, aliasing_results
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.prepare.public_functions import split_public


def may_change_results(function: func.FuncOp, graph: CallGraph) -> bool:
    """
    Whether a function's results may change.

    It must have a body, be used only by `func.call`, and return no ownership flags.
    """
    return (
        not function.is_declaration
        and RELAXED not in function.attributes
        and graph.is_only_called(function)
    )


def keep_results(
    function: func.FuncOp, kept: Sequence[int], rewriter: PatternRewriter
) -> None:
    """Drops all results but `kept` from the function's type and from its returns."""
    type_ = function.function_type
    outputs = [type_.outputs.data[i] for i in kept]
    function.function_type = FunctionType.from_lists(type_.inputs.data, outputs)
    if function.res_attrs is not None:
        attributes = [function.res_attrs.data[i] for i in kept]
        if any(each.data for each in attributes):
            function.res_attrs = ArrayAttr(attributes)
        else:
            del function.properties["res_attrs"]
    for op in returns_of(function):
        op.operands = [op.operands[i] for i in kept]
    rewriter.notify_op_modified(function)


def replace_call(
    call: func.CallOp,
    operands: Sequence[SSAValue],
    known: dict[int, SSAValue],
    rewriter: PatternRewriter,
) -> None:
    """
    Replaces a call by one with these operands, and without the `known` results.

    `known` maps the number of each dropped result to the value that replaces it.
    """
    kept = [result for result in call.results if result.index not in known]
    new = func.CallOp.create(
        operands=operands,
        result_types=[result.type for result in kept],
        properties={
            name: value
            for name, value in call.properties.items()
            if name not in ("arg_attrs", "res_attrs")
        },
        attributes=call.attributes,
        location=call.location,
    )
    values = known | {old.index: new.results[i] for i, old in enumerate(kept)}
    rewriter.replace(call, new, [values[i] for i in range(len(call.results))])


def keep_aliases(
    module: ModuleOp, rewriter: PatternRewriter, public: bool = True
) -> dict[func.FuncOp, set[int]]:
    """
    Finds the results that calls within the module must get without a copy.

    Such a result may be an argument, a global or another result, and a store through a
    copy of it would be lost. Returns their numbers for each private function. If
    `public` is set, a public function first gets a private body for those calls.
    """
    graph = CallGraph(module)
    aliasing = aliasing_results(graph)
    chosen = (function for function in aliasing if public or is_private(function))
    return {
        body: aliasing[f] for f, body in split_public(chosen, graph, rewriter).items()
    }
