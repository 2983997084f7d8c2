"""What each target asks of the program that it is given."""

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.traits import SymbolTable

from xdsl_bufferize.diagnostics import BufferizationError
from xdsl_bufferize.source import parse_module
from xdsl_bufferize.validation import validate


def own_module(source: object, ctx: Context) -> ModuleOp:
    """A valid module that may be changed: parsed from text, or a copy of `source`."""
    if isinstance(source, ModuleOp):
        validate(source)
        return source.clone()
    if isinstance(source, str | bytes):
        return parse_module(source, ctx=ctx)
    raise TypeError(f"expected MLIR text or a ModuleOp, not {type(source).__name__}")


def main_function(module: ModuleOp) -> func.FuncOp:
    main = SymbolTable.lookup_symbol(module, "main")
    if not isinstance(main, func.FuncOp) or not main.body.blocks:
        raise BufferizationError(module, "there is no function @main")
    if main.args:
        raise BufferizationError(main, "@main must take no arguments")
    return main
