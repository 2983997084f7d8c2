"""Patches to xDSL's core."""

from functools import cache
from typing import Any

from xdsl.dialects.builtin import (
    StringAttr,
    SymbolRefAttr,
    UnregisteredOp,
)
from xdsl.ir import Block, IRNode, Operation, SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.traits import SymbolOpInterface, SymbolTable
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_bufferize.compat.asking import is_asked
from xdsl_bufferize.compat.context import ADDED_OPS
from xdsl_bufferize.compat.patching import assign, wrap


def _symbol_name(op: Operation) -> StringAttr | None:
    interface = op.get_trait(SymbolOpInterface)
    return interface.get_sym_attr_name(op) if interface else None


_scan_for_symbol = SymbolTable.lookup_symbol


def _is_table_for(op: Operation, reference: SymbolRefAttr) -> bool:
    """
    Return whether the reference is looked up in `op`. An unregistered op may be a mere
    loop, so it counts as a symbol table only for the names that it defines.
    """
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
    """
    Look up a symbol through an index. xDSL scans the whole module each time, which
    makes verifying calls quadratic.
    """
    table: Operation | None = op
    reference = name if isinstance(name, SymbolRefAttr) else SymbolRefAttr(name)
    while table is not None and not _is_table_for(table, reference):
        table = table.parent_op()
    if table is None or reference.nested_references or not table.regions:
        return _scan_for_symbol(table or op, name)
    block, wanted = table.regions[0].block, reference.root_reference
    index: dict[StringAttr | None, Operation] = vars(table).setdefault("_symbols", {})
    found = index.get(wanted)
    # The index is not told when the module changes, so each hit is checked.
    if found is None or found.parent is not block or _symbol_name(found) != wanted:
        index.clear()
        index.update((_symbol_name(each), each) for each in reversed(block.ops))
    return index.get(wanted)


assign(SymbolTable, "lookup_symbol", staticmethod(_lookup_symbol))


@wrap(Operation, "is_structurally_equivalent")
def _is_structurally_equivalent(
    stock: Any,
    op: Operation,
    other: IRNode,
    context: dict[IRNode | SSAValue, IRNode | SSAValue] | None = None,
) -> bool:
    """
    Compare result types too. xDSL ignores them, so its `cse` merges regions that
    differ.
    """
    return (
        isinstance(other, Operation)
        and op.result_types == other.result_types
        and stock(op, other, context)
    )


def _parse_dimensions(parser: Any) -> list[int]:
    """
    Parse a shape, and allow a space between the last `x` and the element type, which
    xDSL refuses.
    """
    sizes: list[int] = []
    starts = MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.QUESTION
    while parser._current_token.kind in starts:
        sizes.append(parser.parse_shape_dimension())
        delimiter = parser.pos
        if not parser._parse_optional_shape_delimiter():
            break
        if parser._current_token.kind not in starts:
            parser._resume_from(delimiter)
            break
    return sizes


assign(AttrParser, "parse_dimension_list", _parse_dimensions)


_is_default_label = Block.is_default_block_name


def _is_mere_label(name: str) -> bool:
    """
    Return whether a block's label should be dropped instead of becoming its name.
    xDSL's parser fails on a label that is not a valid name, such as `^0`.
    """
    return _is_default_label(name) or not Block.is_valid_name(name)


assign(Block, "is_default_block_name", staticmethod(_is_mere_label))


_unregistered = cache(UnregisteredOp.with_name)


@wrap(Parser, "_parse_generic_operation")
def _parse_generic(stock: Any, parser: Parser, op_type: type[Operation]) -> Operation:
    """
    Until the package is asked for, read the generic form of an op that we added as an
    unregistered op, as xDSL alone would.
    """
    if parser.ctx.allow_unregistered and not is_asked():
        if op_type.name in ADDED_OPS:
            op_type = _unregistered(op_type.name)
    return stock(parser, op_type)
