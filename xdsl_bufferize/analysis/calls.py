"""The functions of a module, in an order that puts callees first."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from xdsl_bufferize.analysis.program import UNITS
from xdsl_bufferize.buffer_types import is_tensor
from xdsl_bufferize.graphs import components


def nested_ops(unit: Operation) -> Iterator[Operation]:
    """The ops in a function or module, less the bodies of those inside it."""
    waiting = [op for region in unit.regions for b in region.blocks for op in b.ops][
        ::-1
    ]
    while waiting:
        yield (op := waiting.pop())
        if op.regions and not isinstance(op, UNITS):
            waiting += [o for r in op.regions for b in r.blocks for o in b.ops][::-1]


def modules_in(module: ModuleOp) -> list[ModuleOp]:
    found = [module]
    for outer in found:
        found += (op for op in outer.body.ops if isinstance(op, ModuleOp))
    return found


class CallGraph:
    """Of one module, without those nested in it."""

    def __init__(self, module: ModuleOp) -> None:
        self.all = [op for op in nested_ops(module) if isinstance(op, FuncOp)]
        self.functions = {function.sym_name.data: function for function in self.all}
        self.calls: dict[FuncOp, list[CallOp]] = {f: [] for f in self.all}
        """The calls of each function."""
        self.callees: dict[Operation, list[FuncOp]] = {}
        for unit in (module, *self.all):
            callees: dict[FuncOp, None] = {}
            for op in nested_ops(unit):
                if isinstance(op, CallOp) and (callee := self.callee(op)) is not None:
                    self.calls[callee].append(op)
                    callees[callee] = None
            self.callees[unit] = list(callees)

    def callee(self, call: CallOp) -> FuncOp | None:
        return self.functions.get(call.callee.root_reference.data)

    def components(self) -> list[list[FuncOp]]:
        """Groups of functions that call each other, each after those that it calls."""
        return components(self.all, self.callees.__getitem__)

    def is_recursive(self, component: Sequence[FuncOp]) -> bool:
        return len(component) > 1 or component[0] in self.callees[component[0]]


def has_tensor_signature(function: FuncOp) -> bool:
    signature = function.function_type
    return any(map(is_tensor, (*signature.inputs, *signature.outputs)))
