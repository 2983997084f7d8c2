"""The functions of a module, and who calls whom."""

from collections.abc import Iterator
from functools import cached_property
from weakref import WeakKeyDictionary, WeakValueDictionary

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.func import ConstantOp
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.utils.graphs import components


def modules_in(module: ModuleOp) -> list[ModuleOp]:
    found = [module]
    for outer in found:
        found += (op for op in outer.body.ops if isinstance(op, ModuleOp))
    return found


_functions = WeakKeyDictionary[Block, WeakValueDictionary[str, FuncOp]]()


def callee_of(call: CallOp) -> FuncOp | None:
    """
    Return the function that a call names. Unlike xDSL's look-up, which takes linear
    time, this keeps an index for each module.
    """
    table = call.parent_op()
    while table and not table.has_trait(SymbolTable, value_if_unregistered=False):
        table = table.parent_op()
    if table is None:
        return None
    block, name = table.regions[0].block, call.callee.root_reference.data
    found = _functions[block].get(name) if block in _functions else None
    if found is None or found.parent is not block or found.sym_name.data != name:
        index = {op.sym_name.data: op for op in block.ops if isinstance(op, FuncOp)}
        _functions[block], found = WeakValueDictionary(index), index.get(name)
    return found


def returns_of(function: FuncOp) -> list[ReturnOp]:
    ends = (block.last_op for block in function.body.blocks)
    return [op for op in ends if isinstance(op, ReturnOp)]


def symbols_named_by(op: Operation) -> Iterator[str]:
    """Yield the names of the symbols that the op's attributes refer to."""
    waiting: list[Attribute] = [*op.properties.values(), *op.attributes.values()]
    for attribute in waiting:
        kind = type(attribute)
        if kind is SymbolRefAttr and isinstance(attribute, SymbolRefAttr):
            yield attribute.root_reference.data
            yield from (name.data for name in attribute.nested_references)
        elif kind is DictionaryAttr and isinstance(attribute, DictionaryAttr):
            waiting += attribute.data.values()
        elif kind is ArrayAttr and isa(attribute, ArrayAttr):
            waiting += attribute.data


class CallGraph:
    """
    Records who calls whom. It is built in one walk, since looking up each symbol would
    take quadratic time.
    """

    def __init__(self, module: ModuleOp, nested: bool = True) -> None:
        """`nested` says whether to include the modules inside this one."""
        self._module, self._nested = module, nested
        self._symbols: dict[tuple[Operation, str], FuncOp] = {}
        self._calls: list[tuple[CallOp, Operation, Operation]] = []
        self._constants: list[tuple[ConstantOp, Operation]] = []
        self.calls_to: dict[FuncOp, list[CallOp]] = {}
        self._scan(module, module, module)
        self.functions = list(self.calls_to)
        self.callee: dict[CallOp, FuncOp] = {}
        self.callees: dict[Operation, dict[FuncOp, None]] = {
            caller: {} for caller in (module, *self.functions)
        }
        for call, table, caller in self._calls:
            if callee := self._symbols.get((table, call.callee.root_reference.data)):
                self.callee[call] = callee
                self.calls_to[callee].append(call)
                self.callees[caller][callee] = None
        self.constants = {
            op: function
            for op, table in self._constants
            if (function := self._symbols.get((table, op.value.root_reference.data)))
        }
        """This maps each `func.constant` to the function that it names."""
        self.groups = components(self.functions, self.callees.__getitem__)
        """
        The functions of one group call each other in a cycle. Callees come before their
        callers.
        """
        self.recursive = {
            function
            for group in self.groups
            if len(group) > 1 or group[0] in self.callees[group[0]]
            for function in group
        }

    def is_only_called(self, function: FuncOp) -> bool:
        """Return whether the function is named only by calls."""
        return function.sym_name.data not in self._named_otherwise

    @cached_property
    def _named_otherwise(self) -> set[str]:
        ops = (
            op for op in all_ops(self._module) if not isinstance(op, CallOp | FuncOp)
        )
        return {name for op in ops for name in symbols_named_by(op)}

    def _scan(self, parent: Operation, table: Operation, caller: Operation) -> None:
        for op in (op for r in parent.regions for b in r.blocks for op in b.ops):
            if isinstance(op, CallOp):
                self._calls.append((op, table, caller))
            elif type(op) is ConstantOp:
                self._constants.append((op, table))
            elif isinstance(op, FuncOp):
                self._symbols[table, op.sym_name.data] = op
                self.calls_to[op] = []
                self._scan(op, table, op)
            elif op.regions and (self._nested or not isinstance(op, ModuleOp)):
                is_table = op.has_trait(SymbolTable, value_if_unregistered=False)
                self._scan(op, op if is_table else table, caller)
