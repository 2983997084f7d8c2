"""Queries on a whole module that every target needs: its symbols and its `@main`."""

from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import (
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Block, Operation, Region
from xdsl.traits import SymbolTable

from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.ir.build.constant_globals import SymbolNames
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.read.inputs import Source, module_of
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.ir.signature_marks import SCRATCH, marked, supplied
from xdsl_bufferize.utils.diagnostics import BufferizationError

SymbolOp = func.FuncOp | memref.GlobalOp


def own_module(source: Source, ctx: Context) -> ModuleOp:
    """Return a valid module that we may change: parsed text, or a copy of `source`."""
    if isinstance(source, ModuleOp):
        validate(source)
        return source.clone()
    return module_of(source, ctx)


def symbols_of(module: ModuleOp) -> list[SymbolOp]:
    """Return the module's functions and globals. Any other top-level op is refused."""
    symbols: list[SymbolOp] = []
    for op in module.ops:
        if not isinstance(op, SymbolOp):
            raise unsupported(op, "outside a function")
        symbols.append(op)
    return symbols


def is_public(symbol: SymbolOp) -> bool:
    return symbol.properties.get("sym_visibility") in (None, StringAttr("public"))


def public_functions(module: ModuleOp) -> dict[str, func.FuncOp]:
    """Return the public functions that have a body, by their names."""
    return {
        op.sym_name.data: op
        for op in module.ops
        if isinstance(op, func.FuncOp) and op.body.blocks and is_public(op)
    }


def is_defined(symbol: SymbolOp) -> bool:
    """Whether a function has a body, or a global has an initial value."""
    if isinstance(symbol, func.FuncOp):
        return bool(symbol.body.blocks)
    return "initial_value" in symbol.properties


def external_uses(module: ModuleOp) -> Iterator[tuple[Operation, SymbolOp]]:
    """Yield each op that refers to a symbol that is only declared, with that symbol."""
    declared = {
        op.sym_name.data: op
        for op in module.ops
        if isinstance(op, SymbolOp) and not is_defined(op)
    }
    if not declared:
        return
    for op in module.walk():
        if isinstance(op, func.CallOp | memref.GetGlobalOp):
            name = op.callee if isinstance(op, func.CallOp) else op.name_
            if symbol := declared.get(name.string_value()):
                yield op, symbol


def main_function(module: ModuleOp) -> func.FuncOp:
    """
    Return a `@main` that can be called without arguments, or raise an error.

    If `static-memory` has given `@main` arguments, a wrapper is added to the module.
    """
    main = SymbolTable.lookup_symbol(module, "main")
    if not isinstance(main, func.FuncOp) or not main.body.blocks:
        raise BufferizationError(module, "there is no function @main")
    if len(main.args) > len(supplied(main)):
        raise BufferizationError(main, "@main must take no arguments")
    return _supply_arguments(module, main) if main.args else main


def _supply_arguments(module: ModuleOp, main: func.FuncOp) -> func.FuncOp:
    """
    Rename `@main`, and add a new one that passes it a global for each argument.

    The arguments are the scratch and result buffers that `static-memory` has added.
    """
    names, block = SymbolNames(module), Block()
    alignments, inner = marked(main, SCRATCH), names.fresh("main.supplied")
    for call in CallGraph(module).calls_to[main]:
        call.callee = SymbolRefAttr(inner)
    main.sym_name, main.sym_visibility = StringAttr(inner), StringAttr("private")
    for argument in main.args:
        name = StringAttr(names.fresh("main.memory"))
        alignment = IntegerAttr(alignments.get(argument.index, 64), i64)
        memory = memref.GlobalOp.get(
            name, argument.type, UnitAttr(), alignment=alignment
        )
        module.body.block.add_op(memory)
        block.add_op(memref.GetGlobalOp(name.data, argument.type))
    call = func.CallOp(inner, list(block.ops), main.function_type.outputs.data)
    block.add_ops([call, func.ReturnOp(*call.results)])
    outer = func.FuncOp("main", ((), call.result_types), Region(block))
    module.body.block.add_op(outer)
    return outer
