from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.calls import CallGraph, has_tensor_signature, modules_in
from xdsl_bufferize.buffer_types import is_buffer
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.queries import is_private

_MAX_CALLEE_OPS = 1500
_BUDGET = 3000
_MAX_DEPTH = 32


def _depth(op: Operation | None) -> int:
    depth = 0
    while op is not None and depth <= _MAX_DEPTH:
        op, depth = op.parent_op(), depth + 1
    return depth


def _is_marked(op: Operation) -> bool:
    return op.get_attr_or_prop("no_inline") is not None


def _is_inlinable(function: FuncOp) -> bool:
    block = function.body.first_block
    if block is None or block.next_block or not isinstance(block.last_op, ReturnOp):
        return False
    if _is_marked(function) or not has_tensor_signature(function):
        return False
    for size, op in enumerate(block.walk(), 1):
        # Promises about memrefs, such as `restrict`, hold for one function only.
        has_buffers = any(is_buffer(v.type) for v in (*op.operands, *op.results))
        if (
            size > _MAX_CALLEE_OPS
            or has_buffers
            or (op.regions and _depth(op) > _MAX_DEPTH)
        ):
            return False
    return True


class InlineTensorCalls(RewritePattern):
    """Inlines within one module, until it has grown by a budget of ops."""

    def __init__(self, module: ModuleOp) -> None:
        self._graph = graph = CallGraph(module)
        self._module = module
        self._callees: set[FuncOp] = set()
        self.inlined: set[FuncOp] = set()
        for component in graph.components():
            function = component[0]
            if (
                graph.calls[function]
                and not graph.is_recursive(component)
                and _is_inlinable(function)
            ):
                self._callees.add(function)
        self._budget = _BUDGET

    @property
    def has_work(self) -> bool:
        return bool(self._callees)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not CallOp or _is_marked(op):
            return
        callee = self._graph.callee(op)
        if (
            callee is None
            or callee not in self._callees
            or _depth(op) > _MAX_DEPTH
            or _module_of(op) is not self._module
        ):
            return
        ops = list(islice(callee.body.walk(), self._budget + 1))
        if len(ops) > self._budget:
            self._callees.remove(callee)
            return
        self._budget -= len(ops)
        block = callee.body.block
        mapping: dict[SSAValue, SSAValue] = dict(
            zip(block.args, op.operands, strict=True)
        )
        *body, last = block.ops
        for copy in [inner.clone(mapping) for inner in body]:
            rewriter.insert(copy, InsertPoint.before(op))
        rewriter.replace(op, (), [mapping[value] for value in last.operands])
        self.inlined.add(callee)


def _module_of(op: Operation | None) -> Operation | None:
    while op is not None and not isinstance(op, ModuleOp):
        op = op.parent_op()
    return op


def _names_in(attribute: Attribute) -> list[str]:
    match attribute:
        case SymbolRefAttr():
            return [
                attribute.root_reference.data,
                *(n.data for n in attribute.nested_references),
            ]
        case ArrayAttr():
            return [name for item in attribute for name in _names_in(item)]
        case DictionaryAttr():
            return [
                name for item in attribute.data.values() for name in _names_in(item)
            ]
        case _:
            return []


def _erase_unreferenced(module: ModuleOp, inlined: set[FuncOp]) -> None:
    """Erase the private functions that only the inlined calls referred to."""
    private = set(filter(is_private, inlined))
    doomed = {function.sym_name.data: function for function in private}
    waiting = [op for op in module.body.ops if op not in private] if doomed else []
    while waiting:
        for op in waiting.pop().walk():
            for attribute in (*op.properties.values(), *op.attributes.values()):
                waiting += (
                    doomed.pop(name) for name in _names_in(attribute) if name in doomed
                )
    for function in doomed.values():
        module.body.block.erase_op(function)


@dataclass(frozen=True)
class InlineTensorCallsPass(CheckedPass):
    """
    Inlines calls that pass or return tensors, so that caller and callee share one
    memory plan. It leaves recursive and `no_inline` functions, those of several blocks
    or over 1,500 ops, and those that use memrefs, and it stops after adding 3,000 ops.
    """

    name = "inline-tensor-calls"
    REFUSES_AFTER_CHANGES: ClassVar[bool] = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        for each in modules_in(module):
            pattern = InlineTensorCalls(each)
            if pattern.has_work:
                PatternRewriteWalker(pattern).rewrite_module(each)
                _erase_unreferenced(each, pattern.inlined)
