"""Summarizes what calls do with buffers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    NoneAttr,
)
from xdsl.ir import Attribute

from xdsl_bufferize.analysis.memrefs.aliases import Aliases, Effects, Result
from xdsl_bufferize.analysis.memrefs.buffer_flow import ControlFlow
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.value_types.shaped import is_buffer

RELAXED = "relaxed_ownership"
"""This attribute marks a function whose results its callers do not always own."""


def may_return_argument(call: func.CallOp, callee: func.FuncOp | None) -> bool:
    """Whether an external call may return an argument, or one buffer twice."""
    results = [result for result in call.results if is_buffer(result.type)]
    return (
        (callee is None or callee.is_declaration)
        and bool(results)
        and len(results) + sum(is_buffer(v.type) for v in call.operands) > 1
    )


class CallSummaries:
    """
    Analyses functions, callees first, and remembers what each means to its callers.

    `returns_fresh` tells whose memref results are, or will be made, new buffers
    whatever their bodies do. It gets None for a callee that is not in the module.
    """

    def __init__(
        self, graph: CallGraph, returns_fresh: Callable[[func.FuncOp | None], bool]
    ) -> None:
        self._graph, self._returns_fresh = graph, returns_fresh
        self._summaries: dict[func.FuncOp, Effects] = {}
        # In a cycle of calls, what one function does to an argument all may do to any.
        self._freeing: set[func.FuncOp] = set()
        self._keeping: set[func.FuncOp] = set()

    def analyze(self, group: Sequence[func.FuncOp]) -> list[Aliases]:
        """Finds the aliases in one group of functions that call each other."""
        if group[0].is_declaration:
            return []
        flows = [ControlFlow(function) for function in group]
        found = [Aliases(flow, self._effects) for flow in flows]
        if group[0] not in self._graph.recursive:
            if self._graph.calls_to[group[0]]:
                self._summaries[group[0]] = found[0].summary()
            return found
        seen = [aliases.summary() for aliases in found]
        self._freeing.update(group if any(each.frees for each in seen) else ())
        self._keeping.update(group if any(each.keeps for each in seen) else ())
        if group[0] in self._freeing or group[0] in self._keeping:
            return [Aliases(flow, self._effects) for flow in flows]
        return found

    def _effects(self, call: func.CallOp) -> Effects:
        """
        Returns a call's effects, and assumes the worst of a callee with no summary.
        """
        callee = self._graph.callee.get(call)
        found = self._summaries.get(callee) if callee else None
        if found is None:
            every = tuple(range(len(call.operands)))
            found = Effects(
                (Result(True, every, shared=True),) * len(call.results),
                frees=every if callee in self._freeing else (),
                keeps=every if callee in self._keeping else (),
            )
        if callee is not None and RELAXED in callee.attributes:
            return replace(found, managed=True)
        if may_return_argument(call, callee) or not self._returns_fresh(callee):
            return found
        results = (
            Result(True, whole=result.whole and _is_dense(value.type))
            if is_buffer(value.type)
            else result
            for value, result in zip(call.results, found.results, strict=True)
        )
        return replace(found, results=tuple(results))


def analyze_functions(
    graph: CallGraph, returns_fresh: Callable[[func.FuncOp | None], bool]
) -> Iterator[Aliases]:
    """Yields the aliases of each function, callees first."""
    summaries = CallSummaries(graph, returns_fresh)
    for group in graph.groups:
        yield from summaries.analyze(group)


def _is_dense(type_: Attribute) -> bool:
    return isinstance(getattr(type_, "layout", None), NoneAttr)


def aliasing_results(graph: CallGraph) -> dict[func.FuncOp, set[int]]:
    """
    Finds each called function's memref results that may also have another name.

    A copy in their place would lose what a caller stores through them.
    """
    found: dict[func.FuncOp, set[int]] = {}
    if not any(is_buffer(r.type) for call in graph.callee for r in call.results):
        return found
    for aliases in analyze_functions(
        graph, lambda callee: callee is None or callee.is_declaration
    ):
        function = aliases.flow.function
        if not graph.calls_to[function] or RELAXED in function.attributes:
            continue
        handed_on = (
            value
            for value in aliases.allocations
            if isinstance(call := value.owner, func.CallOp)
            and (callee := graph.callee.get(call))
            and (callee in found or callee in graph.recursive)
        )
        named = aliases.ahead(
            [*aliases.foreign, *aliases.behind(aliases.kept), *handed_on]
        )
        summary = aliases.summary().results
        if indices := {
            index
            for op in aliases.returns
            for index, value in enumerate(op.operands)
            if is_buffer(value.type)
            and (aliases.root[value] in named or summary[index].shared)
        }:
            found[function] = indices
    return found
