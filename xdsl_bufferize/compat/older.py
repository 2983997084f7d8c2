"""What the package uses of the newest xDSL, for the older ones that it supports."""

from math import copysign, inf
from typing import Any, get_args

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser

from xdsl_bufferize.compat.patching import assign, wrap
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


if XDSL < (0, 74):
    _take_operand_types()
if XDSL < (0, 75):
    for _cls in get_args(AnyFloat):
        assign(_cls, "round", _round)
