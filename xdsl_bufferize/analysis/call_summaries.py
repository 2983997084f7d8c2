"""What calls do with buffers."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    NoneAttr,
)
from xdsl.ir import Attribute

from xdsl_bufferize.analysis.aliases import Aliases, Effects, Result
from xdsl_bufferize.analysis.buffer_flow import ControlFlow
from xdsl_bufferize.dialects.buffer_types import is_buffer
from xdsl_bufferize.ir.calls import CallGraph

RELAXED = "relaxed_ownership"
"""Marks a function whose results its callers do not always own."""


def analyze_functions(
    graph: CallGraph, returns_fresh: Callable[[func.FuncOp | None], bool]
) -> Iterator[Aliases]:
    """
    The aliases in each function, callees first.

    `returns_fresh` tells whose memref results are, or will be made, new buffers
    whatever their bodies do. It gets None for a callee that is not in the module.
    """
    summaries: dict[func.FuncOp, Effects] = {}
    # In a cycle of calls, what one function does to an argument all may do to any.
    freeing: set[func.FuncOp] = set()
    keeping: set[func.FuncOp] = set()

    def effects(call: func.CallOp) -> Effects:
        callee = graph.callee.get(call)
        found = summaries.get(callee) if callee else None
        if found is None:
            every = tuple(range(len(call.operands)))
            found = Effects(
                (Result(True, every, shared=True),) * len(call.results),
                frees=every if callee in freeing else (),
                keeps=every if callee in keeping else (),
            )
        if callee is not None and RELAXED in callee.attributes:
            return replace(found, managed=True)
        if not returns_fresh(callee):
            return found
        results = (
            Result(True, whole=result.whole and _is_dense(value.type))
            if is_buffer(value.type)
            else result
            for value, result in zip(call.results, found.results, strict=True)
        )
        return replace(found, results=tuple(results))

    for group in graph.groups:
        if group[0].is_declaration:
            continue
        flows = [ControlFlow(function) for function in group]
        found = [Aliases(flow, effects) for flow in flows]
        if group[0] not in graph.recursive:
            if graph.calls_to[group[0]]:
                summaries[group[0]] = found[0].summary()
        else:
            seen = [aliases.summary() for aliases in found]
            freeing.update(group if any(each.frees for each in seen) else ())
            keeping.update(group if any(each.keeps for each in seen) else ())
            if group[0] in freeing or group[0] in keeping:
                found = [Aliases(flow, effects) for flow in flows]
        yield from found


def _is_dense(type_: Attribute) -> bool:
    return isinstance(getattr(type_, "layout", None), NoneAttr)
