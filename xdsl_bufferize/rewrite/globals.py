"""Turns the globals of `ml_program` into those of `memref`."""

from typing import cast

from xdsl.dialects import memref
from xdsl.dialects.bufferization import MaterializeInDestinationOp, ToTensorOp
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
)
from xdsl.dialects.ml_program import GlobalLoadConstantOp, GlobalOp
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.dialects.ml_program import GlobalLoadOp, GlobalStoreOp
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import (
    BufferType,
    contiguous,
    is_number,
    is_static,
    is_tensor,
)

_Access = GlobalLoadOp | GlobalLoadConstantOp | GlobalStoreOp
_STORED = Reason("the tensor is stored in a global")


def _buffer_type(op: GlobalOp) -> BufferType:
    if is_number(op.type):
        return MemRefType(op.type, ())
    if not (is_tensor(op.type) and is_static(op.type)):
        message = (
            f"a global must be a number or a tensor of static shape, not {op.type}"
        )
        raise BufferizationError(op, message)
    return contiguous(op.type)


def _definition(op: _Access, tables: dict[Operation, dict[str, GlobalOp]]) -> GlobalOp:
    """
    Finds the global that an op accesses, and refuses an access that does not fit it.
    """
    symbol = op.global_attr if isinstance(op, GlobalLoadConstantOp) else op.symbol
    table = op.parent_op()
    while table is not None and not isinstance(table, ModuleOp):
        table = table.parent_op()
    found = tables.get(table or op, {}).get(symbol.string_value())
    if found is None:
        raise BufferizationError(op, f"this module has no ml_program.global {symbol}")
    if (*op.operand_types, *op.result_types) != (found.type,):
        raise BufferizationError(op, f"{symbol} is of type {found.type}")
    is_mutable = found.is_mutable is not None
    if isinstance(op, GlobalStoreOp) and not is_mutable:
        raise BufferizationError(op, f"{op.name} cannot take the immutable {symbol}")
    if isinstance(op, GlobalLoadConstantOp) and is_mutable:
        raise BufferizationError(op, f"{op.name} cannot take the mutable {symbol}")
    return found


def _convert_access(op: _Access, definition: GlobalOp, rewriter: PatternRewriter):
    """Replaces a load or a store of a global by an access of its memref."""
    builder, name = (
        MemrefBuilder.before(op, rewriter),
        SymbolRefAttr(definition.sym_name),
    )
    buffer = builder.value(memref.GetGlobalOp(name, _buffer_type(definition)))
    if not isinstance(op, GlobalStoreOp):
        # Without `restrict` it is a snapshot, which later stores do not change.
        value = (
            builder.value(ToTensorOp(buffer, restrict=definition.is_mutable is None))
            if is_tensor(definition.type)
            else builder.load(buffer, ())
        )
        rewriter.replace(op, (), [value])
        return
    if is_tensor(definition.type):
        builder.because(_STORED).insert(
            MaterializeInDestinationOp.create(
                operands=[op.value, buffer], properties={"writable": UnitAttr()}
            )
        )
    else:
        builder.store(op.value, buffer, ())
    rewriter.erase(op)


def _convert_definition(op: GlobalOp, rewriter: PatternRewriter) -> None:
    """Replaces a global by a `memref.global`, which has rank 0 for a number."""
    initial: Attribute = op.value or UnitAttr()
    if isinstance(initial, IntegerAttr | FloatAttr):
        element = cast(IntegerAttr[IntegerType], initial)  # A float is read alike.
        boxed = TensorType(element.type, ())
        initial = DenseIntOrFPElementsAttr.from_list(boxed, [element.value.data])
    constant = UnitAttr() if op.is_mutable is None else None
    made = memref.GlobalOp.get(
        op.sym_name, _buffer_type(op), initial, op.sym_visibility, constant
    )
    MemrefBuilder.before(op, rewriter).insert(made)
    rewriter.erase(op)


def convert_globals(module: ModuleOp, rewriter: PatternRewriter) -> None:
    ops = [op for op in module.walk() if op.name.startswith("ml_program.")]
    definitions = [op for op in ops if isinstance(op, GlobalOp)]
    tables: dict[Operation, dict[str, GlobalOp]] = {}
    for op in definitions:
        tables.setdefault(op.parent_op() or op, {})[op.sym_name.data] = op
    for op in ops:
        if isinstance(op, _Access):
            _convert_access(op, _definition(op, tables), rewriter)
    for op in definitions:
        _convert_definition(op, rewriter)
