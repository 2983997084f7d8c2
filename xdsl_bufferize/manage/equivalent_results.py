"""
Drops each result that is always the same argument, which callers then use instead.

    func.func private @f(%m) -> memref<4xf32> { ...  return %m }

loses its result, and each use of a call's result becomes a use of the call's operand.
"""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
)

from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import is_private, without_casts
from xdsl_bufferize.manage.loop_results import forward_buffer_results
from xdsl_bufferize.manage.signatures import (
    keep_results,
    may_change_results,
    replace_call,
)
from xdsl_bufferize.value_types.shaped import is_buffer


def drop_equivalent_results(
    module: ModuleOp, private_only: bool, rewriter: PatternRewriter
) -> None:
    graph = CallGraph(module)
    # Callees go first: a dropped result can show that a caller's is an argument.
    for function in (function for group in graph.groups for function in group):
        if not any(map(is_buffer, function.function_type.outputs)):
            continue
        forward_buffer_results(function, rewriter)
        is_chosen = is_private(function) or not private_only
        if is_chosen and may_change_results(function, graph):
            _drop_results(function, graph.calls_to[function], rewriter)


def _drop_results(
    function: func.FuncOp, calls: Sequence[func.CallOp], rewriter: PatternRewriter
) -> None:
    """Drops such results from one function and from its calls."""
    returns, count = returns_of(function), len(function.function_type.outputs)
    dropped: dict[int, int] = {}
    for index in range(count):
        found = {_argument(function, each.operands[index]) for each in returns}
        if len(found) == 1 and (argument := found.pop()) is not None:
            dropped[index] = argument
    if not dropped:
        return
    keep_results(function, [i for i in range(count) if i not in dropped], rewriter)
    for call in calls:
        builder = MemrefBuilder.before(call, rewriter)
        known = {
            index: builder.cast(call.operands[argument], call.results[index].type)
            for index, argument in dropped.items()
        }
        replace_call(call, call.operands, known, rewriter)


def _argument(function: func.FuncOp, value: SSAValue) -> int | None:
    """Returns the number of the memref argument that the value is, ignoring casts."""
    value = without_casts(value)
    if isinstance(value, BlockArgument) and value.block is function.body.first_block:
        return value.index if is_buffer(value.type) else None
    return None
