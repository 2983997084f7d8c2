"""
Patches that let xDSL's gpu dialect read MLIR's custom syntax. The ops are still printed
in the generic form.
"""

from xdsl.dialects import gpu
from xdsl.dialects.builtin import IndexType, IntegerAttr, SymbolRefAttr, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser

from xdsl_bufferize.compat.patching import (
    accept_also,
    set_optional_property,
    set_parser,
)
from xdsl_bufferize.dialects.syntax import parse_induction_variables
from xdsl_bufferize.dialects.verifying import require

_TOKEN = gpu.AsyncTokenType()


def _parse_dependencies(parser: Parser) -> tuple[list[Attribute], list[SSAValue]]:
    """Parse `async [%token, %token]`, and return the result types and the tokens."""
    results: list[Attribute] = (
        [_TOKEN] if parser.parse_optional_keyword("async") else []
    )
    tokens: list[SSAValue] | None = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parser.parse_operand(_TOKEN)
    )
    return results, tokens or []


def _parse_level(
    parser: Parser,
) -> tuple[list[Parser.Argument], list[Parser.Argument], list[SSAValue]]:
    """Parse `(%x, %y, %z) in (%a = %i, %b = %j, %c = %k)`."""

    def parse_size() -> tuple[Parser.Argument, SSAValue]:
        name = parser.parse_argument(expect_type=False).resolve(IndexType())
        parser.parse_punctuation("=")
        return name, parser.parse_operand(IndexType())

    position, ids = parser.pos, parse_induction_variables(parser)
    parser.parse_keyword("in")
    sizes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_size)
    if len(ids) != 3 or len(sizes) != 3:
        parser.raise_error("expected three dimensions", position)
    return ids, [name for name, _ in sizes], [size for _, size in sizes]


def _parse_memory(parser: Parser, keyword: str) -> list[Parser.Argument]:
    if not parser.parse_optional_keyword(keyword):
        return []
    parens = parser.Delimiter.PAREN
    return parser.parse_comma_separated_list(parens, parser.parse_argument)


def _parse_launch(cls: type[gpu.LaunchOp], parser: Parser) -> gpu.LaunchOp:
    results, tokens = _parse_dependencies(parser)
    has_clusters = parser.parse_optional_keyword("clusters")
    cluster_ids, cluster_names, clusters = (
        _parse_level(parser) if has_clusters else ([], [], [None] * 3)
    )
    parser.parse_keyword("blocks")
    block_ids, grid_names, grid = _parse_level(parser)
    parser.parse_keyword("threads")
    thread_ids, block_names, block = _parse_level(parser)
    shared = None
    if parser.parse_optional_keyword("dynamic_shared_memory_size"):
        shared = parser.parse_operand(i32)
    properties: dict[str, Attribute] = {}
    for name in ("module", "function"):
        if parser.parse_optional_keyword(name):
            with parser.in_parens():
                properties[name] = SymbolRefAttr(parser.parse_symbol_name())
    workgroup = _parse_memory(parser, "workgroup")
    arguments = [
        *(*block_ids, *thread_ids, *grid_names, *block_names),
        *(*cluster_ids, *cluster_names, *workgroup, *_parse_memory(parser, "private")),
    ]
    body, attributes = parser.parse_region(arguments), parser.parse_optional_attr_dict()
    attributes["workgroup_attributions"] = IntegerAttr(len(workgroup), i64)
    return cls.build(
        operands=[tokens, *grid, *block, *clusters, shared],
        result_types=[results],
        properties=properties,
        attributes=attributes,
        regions=[body],
    )


def _verify_launch(op: gpu.LaunchOp) -> None:
    """
    Verify a launch that has clusters or memory of its own, which xDSL's verifier does
    not know.
    """
    count = 18 if op.clusterSizeX else 12
    require(
        op.body.blocks
        and op.body.blocks[0].arg_types[:count] == (IndexType(),) * count,
        f"expected a body that starts with {count} index arguments",
    )


for _name in ("module", "function"):
    set_optional_property(gpu.LaunchOp, _name, SymbolRefAttr)
set_parser(gpu.LaunchOp, _parse_launch)
accept_also(gpu.LaunchOp, _verify_launch)


def _parse_wait(cls: type[gpu.WaitOp], parser: Parser) -> gpu.WaitOp:
    results, tokens = _parse_dependencies(parser)
    attributes = parser.parse_optional_attr_dict()
    return cls.create(operands=tokens, result_types=results, attributes=attributes)


def _parse_bare(cls: type[IRDLOperation], parser: Parser) -> IRDLOperation:
    return cls.create(attributes=parser.parse_optional_attr_dict())


def _parse_index(cls: type[IRDLOperation], parser: Parser) -> IRDLOperation:
    properties: dict[str, Attribute] = {
        "dimension": gpu.DimensionAttr(parser.parse_str_enum(gpu.DimensionEnum))
    }
    if parser.parse_optional_keyword("upper_bound"):
        properties["upper_bound"] = IntegerAttr(parser.parse_integer(), IndexType())
    attributes = parser.parse_optional_attr_dict()
    return cls.create(
        result_types=[IndexType()], properties=properties, attributes=attributes
    )


set_parser(gpu.WaitOp, _parse_wait)
for _op in (gpu.BarrierOp, gpu.TerminatorOp):
    set_parser(_op, _parse_bare)
for _op in (
    *(gpu.BlockDimOp, gpu.BlockIdOp, gpu.GlobalIdOp, gpu.GridDimOp, gpu.ThreadIdOp),
):
    set_optional_property(_op, "upper_bound", IntegerAttr)
    set_parser(_op, _parse_index)
