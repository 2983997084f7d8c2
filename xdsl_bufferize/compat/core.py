"""Patches to xDSL's core."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    ShapedType,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import IRNode, Operation, SSAValue
from xdsl.parser import AttrParser
from xdsl.traits import SymbolOpInterface, SymbolTable

from xdsl_bufferize.compat.patching import assign


def _symbol_name(op: Operation) -> StringAttr | None:
    interface = op.get_trait(SymbolOpInterface)
    return interface.get_sym_attr_name(op) if interface else None


_scan_for_symbol = SymbolTable.lookup_symbol


def _is_table_for(op: Operation, reference: SymbolRefAttr) -> bool:
    """An unregistered op, such as a loop, hides only the names that it defines."""
    if op.has_trait(SymbolTable, value_if_unregistered=False):
        return True
    return op.has_trait(SymbolTable) and any(
        _symbol_name(each) == reference.root_reference
        for region in op.regions[:1]
        if len(region.blocks) == 1
        for each in region.ops
    )


def _lookup_symbol(
    op: Operation, name: str | StringAttr | SymbolRefAttr
) -> Operation | None:
    """The stock look-up scans the module, which makes verifying calls quadratic."""
    table: Operation | None = op
    reference = name if isinstance(name, SymbolRefAttr) else SymbolRefAttr(name)
    while table is not None and not _is_table_for(table, reference):
        table = table.parent_op()
    if table is None or reference.nested_references or not table.regions:
        return _scan_for_symbol(table or op, name)
    block, wanted = table.regions[0].block, reference.root_reference
    index: dict[StringAttr | None, Operation] = vars(table).setdefault("_symbols", {})
    found = index.get(wanted)
    # Nothing tells the index of changes, so each hit is checked.
    if found is None or found.parent is not block or _symbol_name(found) != wanted:
        index.clear()
        index.update((_symbol_name(each), each) for each in reversed(block.ops))
    return index.get(wanted)


assign(SymbolTable, "lookup_symbol", staticmethod(_lookup_symbol))

_has_same_structure = Operation.is_structurally_equivalent


def _is_structurally_equivalent(
    op: Operation,
    other: IRNode,
    context: dict[IRNode | SSAValue, IRNode | SSAValue] | None = None,
) -> bool:
    """The stock test ignores result types, so `cse` merges regions that differ."""
    return (
        isinstance(other, Operation)
        and op.result_types == other.result_types
        and _has_same_structure(op, other, context)
    )


assign(Operation, "is_structurally_equivalent", _is_structurally_equivalent)

_DenseElement = AttrParser._TensorLiteralElement  # pyright: ignore[reportPrivateUsage]
_to_type = _DenseElement.to_type


def _element_value(element: _DenseElement, parser: AttrParser, type_: Any) -> Any:
    """In `dense<0xFF800000>`, the stock parser takes a float's bits for its value."""
    bits = element.value
    if not (
        isinstance(bits, int)
        and isinstance(type_, AnyFloat)
        and element.span.text.startswith(("0x", "0X"))
    ):
        return _to_type(element, parser, type_)
    if bits >> type_.bitwidth:
        parser.raise_error(f"too many bits for {type_}", element.span)
    return type_.unpack(bits.to_bytes(type_.compile_time_size, "little"), 1)[0]


assign(_DenseElement, "to_type", _element_value)

_from_list: Any = vars(DenseIntOrFPElementsAttr)["from_list"]


def _dense_from_list(type: ShapedType, data: Sequence[Any]) -> Any:
    """The parser spells out a splat, and the stock method checks each element anew."""
    if len(data) == type.element_count() > 1 and all(x is data[0] for x in data):
        data = data[:1]
    return _from_list(type, data)


assign(DenseIntOrFPElementsAttr, "from_list", staticmethod(_dense_from_list))
