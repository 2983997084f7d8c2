"""Patches to xDSL's affine dialect."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    TensorType,
    VectorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import base
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.hints import isa

from xdsl_bufferize.compat.asking import is_asked
from xdsl_bufferize.compat.patching import (
    accept_also,
    add_trait_when_asked,
    has_attributes,
    set_optional_property,
    set_parser,
    set_printer,
)
from xdsl_bufferize.dialects.affine import parse_application, print_application
from xdsl_bufferize.dialects.affine_syntax import (
    ExpressionReader,
    input_count,
    parse_map_operands,
    parse_subscripts,
    print_expression,
    print_map_operands,
    print_subscripts,
)
from xdsl_bufferize.dialects.memref import ATOMIC_KINDS
from xdsl_bufferize.dialects.syntax import (
    open_block,
    parse_induction_variables,
    parse_result_types,
    parse_types,
    print_indices,
    print_result_types,
    print_types,
)
from xdsl_bufferize.dialects.verifying import require
from xdsl_bufferize.value_types.shaped import element_of, is_buffer

# The stock syntax has no attribute dictionary.
for _op in (affine.ApplyOp, affine.MinOp):
    set_parser(_op, parse_application)
    set_printer(_op, print_application, needed=has_attributes)

# With unknown effects, a tile's size would count as a write to all memory.
add_trait_when_asked(affine.MinOp, Pure())

_Access = affine.LoadOp | affine.StoreOp | affine.VectorLoadOp | affine.VectorStoreOp
_STORES = affine.StoreOp, affine.VectorStoreOp
_ON_VECTORS = affine.VectorLoadOp, affine.VectorStoreOp


def _as_symbols(subscripts: AffineMap) -> AffineMapAttr:
    count = subscripts.num_dims
    symbols = [AffineExpr.symbol(position) for position in range(count)]
    return AffineMapAttr(subscripts.replace_dims_and_symbols(symbols, (), 0, count))


def _parse_access(cls: type[_Access], parser: Parser) -> _Access:
    stored = [parser.parse_unresolved_operand()] if cls in _STORES else []
    if stored:
        parser.parse_punctuation(",")
    memref = parser.parse_unresolved_operand()
    subscripts, indices = parse_subscripts(parser)
    if not (is_asked() or subscripts.data.num_symbols):
        subscripts = _as_symbols(subscripts.data)
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    position, (type, *vector) = parser.pos, parse_types(parser)
    if not is_buffer(type):
        parser.raise_error("Expected memref type")
    if len(vector) != (cls in _ON_VECTORS):
        parser.raise_error(f"wrong number of types for {cls.name}", position)
    if vector and not stored and not isa(vector[0], VectorType):
        parser.raise_error(
            f"Expected {cls.name} to return a vector, but found: {vector[0]}"
        )
    moved = vector[0] if vector else element_of(type)
    values = [parser.resolve_operand(name, moved) for name in stored]
    return cls.create(
        operands=[*values, parser.resolve_operand(memref, type), *indices],
        result_types=[] if stored else [moved],
        properties={"map": subscripts},
        attributes=attributes,
    )


def _print_access(op: _Access, printer: Printer) -> None:
    printer.print_string(" ")
    if isinstance(op, _STORES):
        printer.print_ssa_value(op.value)
        printer.print_string(", ")
    printer.print_ssa_value(op.memref)
    print_subscripts(printer, op.map.data, op.indices)
    printer.print_op_attributes(op.attributes)
    moved = (op.result_types or op.operand_types)[:1] if type(op) in _ON_VECTORS else ()
    print_types(printer, [op.memref.type, *moved])


def _is_beyond_stock_syntax(op: _Access) -> bool:
    return bool(op.attributes or (op.map.data.num_dims and op.map.data.num_symbols))


# xDSL's syntax lacks `symbol(%n)`, and reads every value as a symbol, which MLIR
# refuses for an induction variable. It also prints symbol N as dimension N.
for _op in (affine.LoadOp, affine.StoreOp, *_ON_VECTORS):
    set_parser(_op, _parse_access)
    set_printer(_op, _print_access, needed=_is_beyond_stock_syntax)


def _parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    region = parser.parse_region(arguments or None)
    if block := open_block(region):
        block.add_op(affine.YieldOp.get())
    return region


def _print_body(printer: Printer, region: Region, yields: object) -> None:
    printer.print_string(" ")
    printer.print_region(
        region, print_entry_block_args=False, print_block_terminators=bool(yields)
    )


def _parse_if(cls: type[affine.IfOp], parser: Parser) -> affine.IfOp:
    position, condition = parser.pos, parser.parse_attribute()
    if not isinstance(condition, AffineSetAttr):
        parser.raise_error("expected an affine set", position)
    operands, types = parse_map_operands(parser), parse_result_types(parser)
    then = _parse_body(parser)
    has_else = parser.parse_optional_keyword("else")
    return cls.create(
        operands=operands,
        result_types=types,
        properties={"condition": condition},
        regions=[then, _parse_body(parser) if has_else else Region()],
        attributes=parser.parse_optional_attr_dict(),
    )


def _print_if(op: affine.IfOp, printer: Printer) -> None:
    printer.print_string(" ")
    printer.print_attribute(op.condition)
    print_map_operands(printer, op.args, op.condition.data.num_dims)
    print_result_types(printer, op.result_types)
    _print_body(printer, op.then_region, op.res)
    if op.else_region.blocks:
        printer.print_string(" else")
        _print_body(printer, op.else_region, op.res)
    printer.print_op_attributes(op.attributes)


def _parse_bounds(
    parser: Parser, side: str, extreme: str
) -> tuple[dict[str, Attribute], list[SSAValue]]:
    """Parse the lower or the upper bounds of all loops, as in `(0, max(%a, %b))`."""
    reader = ExpressionReader(parser)

    def parse_group() -> int:
        if parser.parse_optional_keyword(extreme):
            return len(parser.parse_comma_separated_list(parens, reader.read))
        reader.read()
        return 1

    parens = parser.Delimiter.PAREN
    counts = parser.parse_comma_separated_list(parens, parse_group)
    groups = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(counts)]), counts)
    bounds, operands = reader.finish()
    return {f"{side}BoundsMap": bounds, f"{side}BoundsGroups": groups}, operands


def _parse_reduction(parser: Parser) -> IntegerAttr:
    position, name = parser.pos, parser.parse_str_literal()
    if name not in ATOMIC_KINDS:
        parser.raise_error(f"expected one of {', '.join(ATOMIC_KINDS)}", position)
    return IntegerAttr(ATOMIC_KINDS.index(name), i64)


def _parse_parallel(cls: type[affine.ParallelOp], parser: Parser) -> affine.ParallelOp:
    variables, parens = parse_induction_variables(parser), parser.Delimiter.PAREN
    parser.parse_punctuation("=")
    lower, lower_operands = _parse_bounds(parser, "lower", "max")
    parser.parse_keyword("to")
    upper, upper_operands = _parse_bounds(parser, "upper", "min")
    steps, reductions = [1] * len(variables), list[IntegerAttr]()
    if parser.parse_optional_keyword("step"):
        steps = parser.parse_comma_separated_list(parens, parser.parse_integer)
    if parser.parse_optional_keyword("reduce"):
        reductions = parser.parse_comma_separated_list(
            parens, lambda: _parse_reduction(parser)
        )
    return cls.create(
        operands=[*lower_operands, *upper_operands],
        result_types=parse_result_types(parser),
        properties={
            **lower,
            **upper,
            "steps": ArrayAttr(IntegerAttr(step, i64) for step in steps),
            "reductions": ArrayAttr(reductions),
        },
        regions=[_parse_body(parser, variables)],
        attributes=parser.parse_optional_attr_dict(),
    )


def bound_groups(
    op: affine.ParallelOp,
) -> list[tuple[list[AffineMap], Sequence[SSAValue]]]:
    """
    Return the lower bounds and then the upper bounds, each as one map for each loop and
    the operands of those maps.
    """
    sides, operands = list[Any](), iter(op.map_operands)
    for bounds, groups in (
        (op.lowerBoundsMap.data, op.lowerBoundsGroups),
        (op.upperBoundsMap.data, op.upperBoundsGroups),
    ):
        results = iter(bounds.results)
        maps = [
            AffineMap(bounds.num_dims, bounds.num_symbols, (*islice(results, count),))
            for count in groups.get_values()
        ]
        sides.append((maps, list(islice(operands, input_count(bounds)))))
    return sides


def reduction_kinds(op: affine.ParallelOp) -> list[int]:
    """
    Return each reduction's position in `ATOMIC_KINDS`. xDSL stores the name of a kind,
    where MLIR stores its number.
    """
    kinds: Any = op.reductions
    return [
        ATOMIC_KINDS.index(kind.data)
        if isinstance(kind, StringAttr)
        else kind.value.data
        for kind in kinds
    ]


def _print_bounds(
    printer: Printer, extreme: str, maps: list[AffineMap], operands: Sequence[SSAValue]
) -> None:
    def print_group(group: AffineMap) -> None:
        brackets = (f"{extreme}(", ")") if len(group.results) > 1 else ("", "")
        with printer.delimited(*brackets):
            printer.print_list(
                group.results,
                lambda expr: print_expression(printer, expr, operands, group.num_dims),
            )

    with printer.in_parens():
        printer.print_list(maps, print_group)


def _print_parallel(op: affine.ParallelOp, printer: Printer) -> None:
    lower, upper = bound_groups(op)
    printer.print_string(" ")
    print_indices(printer, op.body.block.args, "()")
    printer.print_string(" = ")
    _print_bounds(printer, "max", *lower)
    printer.print_string(" to ")
    _print_bounds(printer, "min", *upper)
    if (steps := [step.value.data for step in op.steps]) != [1] * len(steps):
        printer.print_string(" step ")
        print_indices(printer, steps, "()")
    if op.res:
        names = ", ".join(f'"{ATOMIC_KINDS[kind]}"' for kind in reduction_kinds(op))
        printer.print_string(f" reduce ({names})")
        print_result_types(printer, op.result_types, parentheses=True)
    _print_body(printer, op.body, op.res)
    printer.print_op_attributes(op.attributes)


def _verify_reducing_parallel(op: affine.ParallelOp) -> None:
    """The stock verifier wants an operand for each result, but a reduction has none."""
    bounds = op.lowerBoundsMap.data, op.upperBoundsMap.data
    counts = op.lowerBoundsGroups.get_values(), op.upperBoundsGroups.get_values()
    require(
        len(op.operands) == sum(map(input_count, bounds))
        and [len(each.results) for each in bounds] == list(map(sum, counts))
        and op.body.block.arg_types == (IndexType(),) * len(op.steps)
        and len(counts[0]) == len(counts[1]) == len(op.steps)
        and len(op.reductions) == len(op.res),
        "expected bounds and a step for each variable, and a reduction for each result",
    )


# xDSL has no custom syntax for the following ops.
set_parser(affine.IfOp, _parse_if)
set_printer(affine.IfOp, _print_if)
set_optional_property(
    affine.ParallelOp,
    "reductions",
    ArrayAttr.constr(base(StringAttr) | base(IntegerAttr)),
)
accept_also(affine.ParallelOp, _verify_reducing_parallel)
set_parser(affine.ParallelOp, _parse_parallel)
set_printer(affine.ParallelOp, _print_parallel)
