"""Ops that xDSL's bufferization dialect lacks."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import i1
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryFreeEffect
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_bufferize.dialects.syntax import (
    next_token,
    parse_operand_group,
    parse_typed_operands,
    print_indices,
    print_operand_group,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import ANY_MEMREF, ANY_TENSOR, require


@irdl_op_definition
class DeallocOp(IRDLOperation):
    """
    Frees each memref whose condition holds, once, unless a retained one aliases it.
    Each result says whether the ownership passed to that retained memref.
    """

    name = "bufferization.dealloc"

    memrefs = var_operand_def(ANY_MEMREF)
    conditions = var_operand_def(i1)
    retained = var_operand_def(ANY_MEMREF)
    updated_conditions = var_result_def(i1)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(MemoryFreeEffect())

    def __init__(
        self,
        memrefs: Sequence[SSAValue],
        conditions: Sequence[SSAValue],
        retained: Sequence[SSAValue] = (),
    ):
        super().__init__(
            operands=[memrefs, conditions, retained],
            result_types=[[i1] * len(retained)],
        )

    def verify_(self) -> None:
        require(
            len(self.memrefs) == len(self.conditions),
            "expected one condition for each memref",
        )
        require(
            len(self.retained) == len(self.updated_conditions),
            "expected one result for each retained memref",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        memrefs: Sequence[SSAValue] = ()
        conditions: Sequence[SSAValue] = ()
        if next_token(parser).kind is MLIRTokenKind.L_PAREN:
            memrefs = parse_typed_operands(parser)
            parser.parse_keyword("if")
            conditions = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parser.parse_operand(i1)
            )
        op = cls(memrefs, conditions, parse_operand_group(parser, "retain"))
        return with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.memrefs:
            print_operand_group(printer, "", self.memrefs)
            printer.print_string(" if ")
            print_indices(printer, self.conditions, "()")
        print_operand_group(printer, "retain ", self.retained)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class DeallocTensorOp(IRDLOperation):
    """Frees the buffer that a tensor will have."""

    name = "bufferization.dealloc_tensor"

    tensor = operand_def(ANY_TENSOR)

    assembly_format = "$tensor attr-dict `:` type($tensor)"

    def __init__(self, tensor: SSAValue):
        super().__init__(operands=[tensor])


ADDITIONS = Dialect("bufferization", [DeallocOp, DeallocTensorOp])
