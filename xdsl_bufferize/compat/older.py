"""
Backports of the parts of the newest xDSL that the package uses. This module is loaded
only beside an older xDSL.
"""

from math import copysign, inf
from typing import Any, get_args

from xdsl.dialects import memref, ml_program, riscv_func, scf
from xdsl.dialects.builtin import AnyFloat, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import RecursiveMemoryEffect

from xdsl_bufferize.compat.patching import (
    add_trait_when_asked,
    assign,
    set_format,
    set_optional_property,
    set_parser,
    set_printer,
    wrap,
)
from xdsl_bufferize.dialects.syntax import (
    next_token,
    open_block,
    parse_result_types,
    parse_typed_operands,
    print_operand_group,
    with_attributes,
)
from xdsl_bufferize.utils.versions import XDSL


def _round(type_: AnyFloat, value: float) -> float:
    try:
        return type_.unpack(type_.pack([value]), 1)[0]
    except OverflowError:
        return copysign(inf, value)


def _take_operand_types() -> None:
    @wrap(Parser, "parse_optional_operand")
    def _(stock: Any, parser: Parser, type_: Any = None) -> SSAValue | None:
        if type_ is None:
            return stock(parser)
        name = parser.parse_optional_unresolved_operand()
        return name and parser.resolve_operand(name, type_)

    @wrap(Parser, "parse_operand")
    def _(stock: Any, parser: Parser, *given: Any, **named: Any) -> SSAValue:
        if not (given and isinstance(given[0], Attribute)):
            return stock(parser, *given, **named)
        return parser.resolve_operand(parser.parse_unresolved_operand(), given[0])


def _take_symbol_names() -> None:
    @wrap(Printer, "print_symbol_name")
    def _(stock: Any, printer: Printer, name: str | StringAttr) -> None:
        stock(printer, name if isinstance(name, str) else name.data)

    @wrap(riscv_func.CallOp, "__init__")
    def _(stock: Any, op: Operation, callee: Any, *others: Any, **named: Any) -> None:
        stock(op, SymbolRefAttr.get(callee), *others, **named)


def _make_properties(cls: type[IRDLOperation]) -> None:
    """Turn all of the op's declared attributes into properties, as they are in MLIR."""
    definition = cls.get_irdl_definition()
    for name, declared in definition.attributes.items():
        set_optional_property(cls, name, declared.constr)
    definition.attributes = {}

    @wrap(cls, "__init__")
    def _(stock: Any, op: IRDLOperation, *given: Any, **named: Any) -> None:
        stock(op, *given, **named)
        entries, op.attributes = op.attributes, {}
        with_attributes(op, entries)


def _parse_scope(cls: type[memref.AllocaScopeOp], parser: Parser) -> Any:
    types, body = parse_result_types(parser), parser.parse_region()
    if block := open_block(body):
        block.add_op(memref.AllocaScopeReturnOp.create())
    attributes = parser.parse_optional_attr_dict()
    return cls.create(result_types=types, regions=[body], attributes=attributes)


def _parse_reduce(cls: type[scf.ReduceOp], parser: Parser) -> scf.ReduceOp:
    """Parse an `scf.reduce`, with or without commas between its regions."""
    operands = parse_typed_operands(parser) if next_token(parser).text == "(" else ()
    regions: list[Region] = []
    for _ in operands:
        parser.parse_optional_punctuation(",")
        regions.append(parser.parse_region())
    attributes = parser.parse_optional_attr_dict()
    return cls.create(operands=operands, regions=regions, attributes=attributes)


def _print_reduce(op: scf.ReduceOp, printer: Printer) -> None:
    if op.operands:
        print_operand_group(printer, "", op.operands)
        printer.print_string(" ")
    printer.print_list(op.regions, printer.print_region)
    printer.print_op_attributes(op.attributes)


def _patch_0_73() -> None:
    _take_operand_types()
    _make_properties(ml_program.GlobalOp)
    _make_properties(ml_program.GlobalLoadConstantOp)


def _patch_0_74() -> None:
    _take_symbol_names()
    for cls in get_args(AnyFloat):
        assign(cls, "round", _round)
    set_parser(scf.ReduceOp, _parse_reduce)
    set_printer(scf.ReduceOp, _print_reduce)
    set_parser(memref.AllocaScopeOp, _parse_scope)
    add_trait_when_asked(memref.AllocaScopeOp, RecursiveMemoryEffect())
    set_format(memref.AllocaScopeReturnOp, "attr-dict ($ops^ `:` type($ops))?")
    set_format(
        memref.DmaWaitOp,
        "$tag `[` $tag_indices `]` `,` $num_elements attr-dict `:` type($tag)",
    )


if XDSL < (0, 74):
    _patch_0_73()
_patch_0_74()
