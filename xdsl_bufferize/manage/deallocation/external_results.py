"""
Takes over the program's frees of what external functions return.

Such a result may be an argument, so only a comparison of addresses tells whether one
free is due, or two:

    %a = memref.alloc()                 %a = memref.alloc()
    %r = func.call @f(%a)    becomes    %r = func.call @f(%a)
    memref.dealloc %r                   scf.if %differ { memref.dealloc %r }
                                        memref.dealloc %a
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.memrefs.aliases import Aliases
from xdsl_bufferize.analysis.memrefs.call_summaries import (
    RELAXED,
    analyze_functions,
    may_return_argument,
)
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.views import base_of
from xdsl_bufferize.manage.deallocation.plan import marked_manual
from xdsl_bufferize.value_types.shaped import is_buffer


def erase_doubtful_frees(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """Erases the frees that deallocation will then put back under a test."""
    graph = CallGraph(module)
    if any(f.is_declaration and graph.calls_to[f] for f in graph.functions):
        functions = analyze_functions(graph, lambda _: False)
        for op in [op for each in functions for op in _doubtful_frees(each, graph)]:
            rewriter.erase(op)


def _doubtful_frees(aliases: Aliases, graph: CallGraph) -> Iterator[memref.DeallocOp]:
    """
    Yields the frees of external results that might free an argument twice.

    A call is left alone if the program frees all its results and arguments itself, or
    if a result escapes.
    """
    if RELAXED in aliases.flow.function.attributes:
        return
    frees = defaultdict[SSAValue, list[memref.DeallocOp]](list)
    calls: dict[func.CallOp, None] = {}
    for op in aliases.flow.order:
        if isinstance(op, memref.DeallocOp):
            call = (result := base_of(op.memref)).owner
            if isinstance(call, func.CallOp):
                if may_return_argument(call, graph.callee.get(call)):
                    frees[result].append(op)
                    calls[call] = None
    others = Counter(aliases.freed)
    others.subtract(op.memref for each in frees.values() for op in each)
    by_hand = aliases.behind([*others.elements(), *marked_manual(aliases)])
    # A program that takes the address compares it itself, as our own output does.
    escaped = aliases.behind(aliases.kept + aliases.lost + aliases.addressed)
    for call in calls:
        results = [result for result in call.results if is_buffer(result.type)]
        is_settled = all(result in frees for result in results) and all(
            root in by_hand for root in aliases.behind(call.operands)
        )
        if not is_settled and not any(r in by_hand or r in escaped for r in results):
            yield from (op for result in results for op in frees.get(result, ()))
