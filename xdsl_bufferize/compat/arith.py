"""Patches to xDSL's arith dialect, whose casts and select take scalars only."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloatConstr,
    FloatAttr,
    IndexType,
    IntegerType,
    MemRefType,
    UnrankedTensorType,
    container_of,
    i1,
)
from xdsl.ir import Operation
from xdsl.irdl import (
    AttrConstraint,
    IRDLAttrConstraint,
    IRDLOperation,
    ParamAttrConstraint,
    base,
)
from xdsl.parser import Parser
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure
from xdsl.transforms.canonicalization_patterns import arith as arith_patterns
from xdsl.transforms.canonicalization_patterns.arith import (
    ApplyCmpiPredicateToEqualOperands,
)

from xdsl_bufferize.compat.patching import (
    accept_also,
    add_canonicalization,
    add_trait_when_asked,
    always,
    assign,
    set_optional_property,
    set_parser,
    set_printer,
    set_type,
    wrap,
)
from xdsl_bufferize.compat.properties import add_flags
from xdsl_bufferize.dialects.arith import IndexCastUIOp, verify_index_cast
from xdsl_bufferize.dialects.float_conversions import (
    ROUNDING_MODE,
    parse_conversion,
    print_conversion,
)
from xdsl_bufferize.dialects.syntax import (
    parse_operand_names,
    parse_types,
    print_operands,
    print_types,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import (
    booleans_like,
    dimensions_of,
    require,
    scalar_of,
)


def _verify_resize(op: IRDLOperation) -> None:
    source, target = op.operands[0].type, op.results[0].type
    narrow, wide = scalar_of(source), scalar_of(target)
    if isinstance(op, arith.TruncIOp):
        narrow, wide = wide, narrow
    assert isinstance(narrow, IntegerType)
    assert isinstance(wide, IntegerType)
    require(
        narrow.bitwidth < wide.bitwidth
        and dimensions_of(source) == dimensions_of(target),
        f"cannot convert {source} to {target}",
    )


def _elementwise(scalar: IRDLAttrConstraint) -> AttrConstraint:
    return container_of(scalar) | ParamAttrConstraint.get(UnrankedTensorType, scalar)


_INTEGER, _FLOAT = _elementwise(IntegerType), _elementwise(AnyFloatConstr)
_BOOLEAN = _elementwise(i1)
_INTEGER_OR_INDEX = _elementwise(base(IntegerType) | base(IndexType)) | base(MemRefType)

for _op, _input, _result in (
    (arith.ExtSIOp, _INTEGER, _INTEGER),
    (arith.ExtUIOp, _INTEGER, _INTEGER),
    (arith.TruncIOp, _INTEGER, _INTEGER),
    (arith.SIToFPOp, _INTEGER, _FLOAT),
    (arith.UIToFPOp, _INTEGER, _FLOAT),
    (arith.FPToSIOp, _FLOAT, _INTEGER),
    (arith.FPToUIOp, _FLOAT, _INTEGER),
    (arith.IndexCastOp, _INTEGER_OR_INDEX, _INTEGER_OR_INDEX),
):
    set_type(_op, "input", _input)
    set_type(_op, "result", _result)
for _op in (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp):
    accept_also(_op, _verify_resize)
accept_also(arith.IndexCastOp, verify_index_cast)

# `arith.extsi` is the only cast whose effects xDSL leaves unknown.
add_trait_when_asked(arith.ExtSIOp, Pure())


def _parse_select(cls: type[arith.SelectOp], parser: Parser) -> arith.SelectOp:
    position, operands = parser.pos, parse_operand_names(parser)
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    *condition, result = parse_types(parser)
    types = [*(condition or [i1]), result, result]
    op = cls(*parser.resolve_operands(operands, types, position))
    return with_attributes(op, attributes)


def _is_elementwise(op: arith.SelectOp) -> bool:
    return op.cond.type != i1


def _print_select(op: arith.SelectOp, printer: Printer) -> None:
    print_operands(printer, op)
    printer.print_op_attributes(op.attributes)
    types = op.operand_types[:2] if _is_elementwise(op) else op.result_types
    print_types(printer, types)


set_type(arith.SelectOp, "cond", _BOOLEAN)
set_parser(arith.SelectOp, _parse_select)
set_printer(arith.SelectOp, _print_select, needed=_is_elementwise)


def _compare_elementwise(cls: type[arith.CmpiOp | arith.CmpfOp]) -> None:
    """
    Make a comparison of vectors or tensors give one `i1` for each element. xDSL gives a
    single `i1` whatever the operands are.
    """
    initialize: Callable[..., None] = cls.__init__

    def initialize_with_shape(
        op: IRDLOperation, *args: object, **named: object
    ) -> None:
        initialize(op, *args, **named)
        if (type := booleans_like(op.operands[0].type)) != i1:
            Rewriter.replace_value_with_new_type(op.results[0], type)

    set_type(cls, "result", _BOOLEAN)
    assign(cls, "__init__", initialize_with_shape)


_compare_elementwise(arith.CmpiOp)
_compare_elementwise(arith.CmpfOp)


class _CompareScalarWithItself(ApplyCmpiPredicateToEqualOperands):
    """
    Limits xDSL's fold of `cmpi %x, %x`, which makes a scalar constant even for a vector
    or a tensor.
    """

    replaces = ApplyCmpiPredicateToEqualOperands

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.result_types == (i1,):
            super().match_and_rewrite(op, rewriter)


add_canonicalization(
    arith.CmpiOp,
    lambda: (_CompareScalarWithItself(),),
    lambda op: op.result_types != (i1,),
)

add_flags(arith.TruncIOp, "overflowFlags")
for _op in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp):
    add_flags(_op, "isExact")
for _op in (arith.ExtUIOp, arith.UIToFPOp, IndexCastUIOp):
    add_flags(_op, "nonNeg")

set_optional_property(arith.TruncFOp, "roundingmode", ROUNDING_MODE)
for _op in (arith.ExtFOp, arith.TruncFOp):
    set_optional_property(_op, "fastmath", arith.FastMathFlagsAttr)
    set_parser(_op, parse_conversion)
    set_printer(_op, print_conversion, needed=always)


@wrap(arith_patterns, "_fold_const_operation")
def _fold_floats(stock: Any, kind: type, lhs: FloatAttr, rhs: FloatAttr) -> Any:
    """
    Skip xDSL's fold for types wider than f64, since it always computes in doubles.
    """
    return stock(kind, lhs, rhs) if lhs.type.bitwidth <= 64 else None
