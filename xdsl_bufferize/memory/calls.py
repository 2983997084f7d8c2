"""The functions of a module, who calls whom, and what calls do with buffers."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    NoneAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from xdsl_bufferize.graphs import components
from xdsl_bufferize.memory.aliases import Aliases, Effects, Result
from xdsl_bufferize.memory.control import ControlFlow, is_buffer

RELAXED = "relaxed_ownership"
"""Marks a function whose results its callers do not always own."""


class CallGraph:
    """Built in one walk, since looking up each symbol would take quadratic time."""

    def __init__(self, module: ModuleOp) -> None:
        self.functions: list[func.FuncOp] = []
        self.callee: dict[func.CallOp, func.FuncOp] = {}
        self.calls_to: dict[func.FuncOp, list[func.CallOp]] = {}
        self._mentioned: set[str] = set()
        callees: dict[Operation, list[func.FuncOp]] = {}
        symbols: dict[tuple[Operation, str], func.FuncOp] = {}
        calls: list[tuple[func.CallOp, Operation, Operation]] = []
        todo: list[tuple[Operation, Operation, Operation]] = [(module, module, module)]
        for parent, table, caller in todo:
            for region in parent.regions:
                for op in (op for block in region.blocks for op in block.ops):
                    if isinstance(op, func.CallOp):
                        calls.append((op, table, caller))
                    elif isinstance(op, func.FuncOp):
                        symbols[table, op.sym_name.data] = op
                        self.functions.append(op)
                        self.calls_to[op] = []
                        todo.append((op, table, op))
                    else:
                        self._note_mentions(op)
                        if op.regions:
                            inner = op if isinstance(op, ModuleOp) else table
                            todo.append((op, inner, caller))
        for call, table, caller in calls:
            callee = symbols.get((table, call.callee.root_reference.data))
            if callee is not None:
                self.callee[call] = callee
                self.calls_to[callee].append(call)
                if not callee.is_declaration:
                    callees.setdefault(caller, []).append(callee)
        defined = (f for f in self.functions if not f.is_declaration)
        self.groups = components(defined, lambda f: callees.get(f, ()))
        """The functions with bodies, callees first; a group calls itself in a cycle."""
        self.recursive = {
            function
            for group in self.groups
            if len(group) > 1 or group[0] in callees.get(group[0], ())
            for function in group
        }

    def is_only_called(self, function: func.FuncOp) -> bool:
        """Whether every mention of the function in the module is a plain call."""
        return function.sym_name.data not in self._mentioned

    def _note_mentions(self, op: Operation) -> None:
        todo: list[Attribute] = [*op.properties.values(), *op.attributes.values()]
        for attribute in todo:
            kind = type(attribute)
            if isinstance(attribute, SymbolRefAttr):
                names = (attribute.root_reference, *attribute.nested_references)
                self._mentioned.update(name.data for name in names)
            elif kind is DictionaryAttr and isinstance(attribute, DictionaryAttr):
                todo += attribute.data.values()
            elif kind is ArrayAttr and isa(attribute, ArrayAttr):
                todo += attribute.data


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
            if is_buffer(value)
            else result
            for value, result in zip(call.results, found.results, strict=True)
        )
        return replace(found, results=tuple(results))

    for group in graph.groups:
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


def _is_dense(type: Attribute) -> bool:
    return isinstance(getattr(type, "layout", None), NoneAttr)
