"""The index dialect: arithmetic on `index`, whose width the target decides."""

from enum import auto
from typing import Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerAttr, i1
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Dialect, Operation, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure
from xdsl.utils.str_enum import StrEnum

from xdsl_bufferize.dialects.arith import verify_index_cast
from xdsl_bufferize.dialects.syntax import print_indices


class BinaryOperation(IRDLOperation):
    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(IndexType)

    assembly_format = "$lhs `,` $rhs attr-dict"


def _binary(name: str, may_trap: bool) -> type[BinaryOperation]:
    members = {
        "name": f"index.{name}",
        "traits": traits_def(NoMemoryEffect() if may_trap else Pure()),
    }
    return irdl_op_definition(type(f"{name.title()}Op", (BinaryOperation,), members))


_TOTAL = {
    "add": arith.AddiOp,
    "and": arith.AndIOp,
    "maxs": arith.MaxSIOp,
    "maxu": arith.MaxUIOp,
    "mins": arith.MinSIOp,
    "minu": arith.MinUIOp,
    "mul": arith.MuliOp,
    "or": arith.OrIOp,
    "shl": arith.ShLIOp,
    "shrs": arith.ShRSIOp,
    "shru": arith.ShRUIOp,
    "sub": arith.SubiOp,
    "xor": arith.XOrIOp,
}
_DIVISIONS = {
    "ceildivs": arith.CeilDivSIOp,
    "ceildivu": arith.CeilDivUIOp,
    "divs": arith.DivSIOp,
    "divu": arith.DivUIOp,
    "floordivs": arith.FloorDivSIOp,
    "rems": arith.RemSIOp,
    "remu": arith.RemUIOp,
}
IN_ARITH: dict[type[Operation], type[arith.SignlessIntegerBinaryOperation]] = {
    _binary(name, may_trap=name in _DIVISIONS): in_arith
    for name, in_arith in (_TOTAL | _DIVISIONS).items()
}
"""This maps each binary op to the op of the arith dialect that computes the same."""


class Predicate(StrEnum):
    """The predicates have the same names as those of `arith.cmpi`."""

    EQ = auto()
    NE = auto()
    SLT = auto()
    SLE = auto()
    SGT = auto()
    SGE = auto()
    ULT = auto()
    ULE = auto()
    UGT = auto()
    UGE = auto()


@irdl_attr_definition
class PredicateAttr(EnumAttribute[Predicate], SpacedOpaqueSyntaxAttribute):
    name = "index.cmp_predicate"


@irdl_op_definition
class CmpOp(IRDLOperation):
    name = "index.cmp"

    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(i1)
    pred = prop_def(PredicateAttr)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, predicate = parser.pos, parser.parse_str_enum(Predicate)
        names = parser.parse_op_args_list()
        return cls.create(
            operands=parser.resolve_operands(names, [IndexType()] * 2, position),
            result_types=[i1],
            properties={"pred": PredicateAttr(predicate)},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.pred.data}")
        print_indices(printer, self.operands, "()")
        printer.print_op_attributes(self.attributes)


class _Cast(IRDLOperation):
    """Converts between `index` and an integer, which may have a sign."""

    input = operand_def()
    output = result_def()

    traits = traits_def(Pure())

    assembly_format = "$input attr-dict `:` type($input) `to` type($output)"

    def verify_(self) -> None:
        verify_index_cast(self)


@irdl_op_definition
class CastSOp(_Cast):
    name = "index.casts"


@irdl_op_definition
class CastUOp(_Cast):
    name = "index.castu"


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "index.constant"

    result = result_def(IndexType)
    value = prop_def(IntegerAttr[IndexType])

    traits = traits_def(Pure())

    assembly_format = "attr-dict $value"


@irdl_op_definition
class BoolConstantOp(IRDLOperation):
    name = "index.bool.constant"

    result = result_def(i1)
    value = prop_def(BoolAttr)

    traits = traits_def(Pure())

    assembly_format = "attr-dict $value"


@irdl_op_definition
class SizeOfOp(IRDLOperation):
    """Gives the number of bits in an `index`."""

    name = "index.sizeof"

    result = result_def(IndexType)

    traits = traits_def(Pure())

    assembly_format = "attr-dict"


ADDITIONS = Dialect(
    "index",
    [*IN_ARITH, BoolConstantOp, CastSOp, CastUOp, CmpOp, ConstantOp, SizeOfOp],
    [PredicateAttr],
)
