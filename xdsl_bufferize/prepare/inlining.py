"""Inlines functions on tensors within a budget, so that planning sees through calls."""

from itertools import islice

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.calls import CallGraph, modules_in, symbols_named_by
from xdsl_bufferize.ir.queries import has_buffers, has_tensor_signature, is_private

_MAX_CALLEE_OPS = 1500
"""A function of more ops than this is never inlined."""


_BUDGET = 3000
"""Inlining adds at most this many ops to a module."""


_MAX_DEPTH = 32
"""Inlining stops where regions would nest deeper than this."""


class InlineTensorCalls(ModulePattern):
    """Applies `inline-tensor-calls` to a module and those nested in it."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for each in modules_in(module):
            inlined = _inline_within_budget(each, rewriter)
            _erase_unreferenced(each, list(filter(is_private, inlined)), rewriter)


def _inline_within_budget(module: ModuleOp, rewriter: PatternRewriter) -> list[FuncOp]:
    """Inlines outer calls, then those that they bring in, and returns the callees."""
    graph, budget = CallGraph(module, nested=False), _BUDGET
    chosen = {
        function
        for function, calls in graph.calls_to.items()
        if calls and function not in graph.recursive and _is_inlinable(function)
    }
    inlined: dict[FuncOp, None] = {}
    waiting = list(reversed(graph.callee.items()))
    while waiting:
        call, callee = waiting.pop()
        if callee not in chosen or _forbids_inlining(call) or _depth(call) > _MAX_DEPTH:
            continue
        ops = list(islice(callee.body.walk(), budget + 1))
        # What was inlined into the callee may have made it deeper.
        if len(ops) > budget or any(map(_is_deep, ops)):
            chosen.remove(callee)
            continue
        budget -= len(ops)
        inlined[callee] = None
        copies = [op for copy in _inline(call, callee, rewriter) for op in copy.walk()]
        for old, new in reversed(list(zip(ops, copies, strict=False))):
            if (
                isinstance(new, CallOp)
                and isinstance(old, CallOp)
                and old in graph.callee
            ):
                graph.callee[new] = graph.callee[old]
                waiting.append((new, graph.callee[old]))
    return list(inlined)


def _inline(call: CallOp, callee: FuncOp, rewriter: PatternRewriter) -> list[Operation]:
    """Replaces a call by a copy of its callee's body, and returns the new ops."""
    mapping = dict[SSAValue, SSAValue](zip(callee.args, call.operands, strict=True))
    *body, last = callee.body.ops
    copies = [op.clone(mapping) for op in body]
    rewriter.insert(copies, InsertPoint.before(call))
    rewriter.replace(call, (), [mapping[value] for value in last.operands])
    return copies


def _erase_unreferenced(
    module: ModuleOp, functions: list[FuncOp], rewriter: PatternRewriter
) -> None:
    """Erases those of the functions that the rest of the module does not lead to."""
    doomed = {function.sym_name.data: function for function in functions}
    candidates = set(functions)
    waiting = [op for op in module.body.ops if op not in candidates] if doomed else []
    while waiting:
        for op in waiting.pop().walk():
            waiting += (doomed.pop(n) for n in symbols_named_by(op) if n in doomed)
    for function in doomed.values():
        rewriter.erase(function)


def _depth(op: Operation | None) -> int:
    """Counts the ops around this one, up to just past the limit."""
    depth = 0
    while op is not None and depth <= _MAX_DEPTH:
        op, depth = op.parent_op(), depth + 1
    return depth


def _is_deep(op: Operation) -> bool:
    return bool(op.regions) and _depth(op) > _MAX_DEPTH


def _forbids_inlining(op: Operation) -> bool:
    return op.get_attr_or_prop("no_inline") is not None


def _is_inlinable(function: FuncOp) -> bool:
    """Whether the function is one small block that works on tensors alone."""
    block = function.body.first_block
    if block is None or block.next_block or not isinstance(block.last_op, ReturnOp):
        return False
    if _forbids_inlining(function) or not has_tensor_signature(function):
        return False
    for size, op in enumerate(block.walk(), 1):
        # Promises about memrefs, such as `restrict`, hold for one function only.
        if size > _MAX_CALLEE_OPS or has_buffers(op):
            return False
    return True
