"""Patches to xDSL's scf dialect."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, UnitAttr, i1
from xdsl.ir import Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_bufferize.compat.patching import (
    always,
    set_optional_property,
    set_parser,
    set_printer,
)
from xdsl_bufferize.dialects.syntax import (
    int_array,
    open_block,
    parse_assignments,
    parse_induction_variables,
    parse_result_types,
    print_indices,
    print_result_types,
    with_attributes,
)


def _parse_yielding_region(
    parser: Parser, arguments: Sequence[Parser.Argument] | None = None
) -> Region:
    region = parser.parse_region(arguments)
    if block := open_block(region):
        block.add_op(scf.YieldOp())
    return region


def _parse_for(cls: type[scf.ForOp], parser: Parser) -> scf.ForOp:
    unsigned = parser.parse_optional_keyword("unsigned")
    variable = parser.parse_argument(expect_type=False)
    parser.parse_punctuation("=")
    bounds = [parser.parse_unresolved_operand()]
    for keyword in ("to", "step"):
        parser.parse_keyword(keyword)
        bounds.append(parser.parse_unresolved_operand())
    carried, inits = [], ()
    if parser.parse_optional_keyword("iter_args"):
        carried, inits = parse_assignments(parser)
    type = (
        parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
    )
    lower, upper, step = (parser.resolve_operand(bound, type) for bound in bounds)
    body = _parse_yielding_region(parser, [variable.resolve(type), *carried])
    op = cls(lower, upper, step, inits, body)
    if unsigned:
        op.properties["unsignedCmp"] = UnitAttr()
    return with_attributes(op, parser.parse_optional_attr_dict())


_print_signed_for = scf.ForOp.print


def _print_for(op: scf.ForOp, printer: Printer) -> None:
    if "unsignedCmp" in op.properties:
        printer.print_string(" unsigned")
    _print_signed_for(op, printer)


def _parse_if(cls: type[scf.IfOp], parser: Parser) -> scf.IfOp:
    condition = parser.parse_operand(i1)
    types = parse_result_types(parser)
    then = _parse_yielding_region(parser)
    has_else = parser.parse_optional_keyword("else")
    otherwise = _parse_yielding_region(parser) if has_else else None
    return cls(condition, types, then, otherwise, parser.parse_optional_attr_dict())


# The stock parsers want parentheses around a single result type.
set_optional_property(scf.ForOp, "unsignedCmp", UnitAttr)
set_parser(scf.ForOp, _parse_for)
set_printer(scf.ForOp, _print_for, needed=always)
set_parser(scf.IfOp, _parse_if)

_parse_while_with_arguments = scf.WhileOp.parse


def _parse_while(cls: type[scf.WhileOp], parser: Parser) -> scf.WhileOp:
    """Parse an `scf.while`, whose list of arguments MLIR leaves out if it is empty."""
    if not parser.parse_optional_punctuation(":"):
        return _parse_while_with_arguments(parser)
    position, type = parser.pos, parser.parse_function_type()
    if type.inputs:
        parser.raise_error("expected an argument for each input type", position)
    before = parser.parse_region()
    parser.parse_keyword("do")
    op = cls((), type.outputs.data, before, parser.parse_region())
    attributes = parser.parse_optional_attr_dict_with_keyword()
    return with_attributes(op, attributes.data if attributes else {})


set_parser(scf.WhileOp, _parse_while)


def _parse_execute_region(
    cls: type[scf.ExecuteRegionOp], parser: Parser
) -> scf.ExecuteRegionOp:
    types = parse_result_types(parser)
    no_inline = parser.parse_optional_keyword("no_inline")
    op = cls(types, parser.parse_region())
    # xDSL's own printer leaves out a yield that has no operands.
    if op.region.first_block and (block := open_block(op.region)):
        block.add_op(scf.YieldOp())
    if no_inline:
        op.properties["no_inline"] = UnitAttr()
    return with_attributes(op, parser.parse_optional_attr_dict())


def _print_execute_region(op: scf.ExecuteRegionOp, printer: Printer) -> None:
    print_result_types(printer, op.result_types, parentheses=True)
    printer.print_string(" no_inline " if "no_inline" in op.properties else " ")
    printer.print_region(op.region)
    printer.print_op_attributes(op.attributes)


# xDSL's syntax drops the attributes. If the op has no results, it also drops every
# terminator.
set_optional_property(scf.ExecuteRegionOp, "no_inline", UnitAttr)
set_parser(scf.ExecuteRegionOp, _parse_execute_region)
set_printer(scf.ExecuteRegionOp, _print_execute_region, needed=always)


def _parse_switch(cls: type[scf.IndexSwitchOp], parser: Parser) -> scf.IndexSwitchOp:
    """
    Parse an `scf.index_switch`, in which MLIR leaves out a yield that has no operands.
    """
    index = parser.parse_operand(IndexType())
    attributes = parser.parse_optional_attr_dict()
    types = parse_result_types(parser)
    cases: list[int] = []
    regions: list[Region] = []
    while parser.parse_optional_keyword("case"):
        cases.append(parser.parse_integer())
        regions.append(_parse_yielding_region(parser))
    parser.parse_keyword("default")
    default = _parse_yielding_region(parser)
    return cls(index, int_array(cases), default, regions, types, attributes)


set_parser(scf.IndexSwitchOp, _parse_switch)


def _parse_parallel(cls: type[scf.ParallelOp], parser: Parser) -> scf.ParallelOp:
    variables = parse_induction_variables(parser)
    bounds: list[Sequence[SSAValue]] = []
    for word in ("=", "to", "step"):
        parser.parse_characters(word)
        position = parser.pos
        types = [IndexType()] * len(variables)
        bounds.append(
            parser.resolve_operands(parser.parse_op_args_list(), types, position)
        )
    position = parser.pos
    names = parser.parse_op_args_list() if parser.parse_optional_keyword("init") else []
    inits = parser.resolve_operands(names, parse_result_types(parser), position)
    body = parser.parse_region(variables)
    if block := open_block(body):
        block.add_op(scf.ReduceOp())
    op = cls(bounds[0], bounds[1], bounds[2], body, inits)
    return with_attributes(op, parser.parse_optional_attr_dict())


def _print_parallel(op: scf.ParallelOp, printer: Printer) -> None:
    for word, values in (
        (" ", op.body.block.args),
        (" = ", op.lowerBound),
        (" to ", op.upperBound),
        (" step ", op.step),
        *([(" init ", op.initVals)] if op.initVals else []),
    ):
        printer.print_string(word)
        print_indices(printer, values, "()")
    print_result_types(printer, op.result_types)
    printer.print_string(" ")
    printer.print_region(op.body, print_entry_block_args=False)
    printer.print_op_attributes(op.attributes)


# xDSL has no custom syntax for `scf.parallel`.
set_parser(scf.ParallelOp, _parse_parallel)
set_printer(scf.ParallelOp, _print_parallel)
