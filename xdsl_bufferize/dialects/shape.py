"""The part of MLIR's shape dialect that holds tensors, and its simple witnesses."""

from typing import Self

from xdsl.dialects.builtin import BoolAttr, StringAttr, i1
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from xdsl_bufferize.dialects.syntax import (
    open_block,
    parse_result_types,
    print_operands,
    print_result_types,
)
from xdsl_bufferize.dialects.verifying import require


@irdl_attr_definition
class WitnessType(ParametrizedAttribute, TypeAttribute):
    """Stands for a constraint that has been checked."""

    name = "shape.witness"


@irdl_op_definition
class ConstWitnessOp(IRDLOperation):
    name = "shape.const_witness"

    passing = prop_def(BoolAttr)
    result = result_def(WitnessType)

    traits = traits_def(Pure())

    assembly_format = "$passing attr-dict"


@irdl_op_definition
class CstrRequireOp(IRDLOperation):
    """Stops the program unless `pred` holds."""

    name = "shape.cstr_require"

    pred = operand_def(i1)
    msg = prop_def(StringAttr)
    result = result_def(WitnessType)

    assembly_format = "$pred `,` $msg attr-dict"


@irdl_op_definition
class AssumingAllOp(IRDLOperation):
    name = "shape.assuming_all"

    inputs = var_operand_def(WitnessType)
    result = result_def(WitnessType)

    traits = traits_def(Pure())

    assembly_format = "$inputs attr-dict"


@irdl_op_definition
class AssumingYieldOp(IRDLOperation):
    name = "shape.assuming_yield"

    arguments = var_operand_def()

    traits = traits_def(IsTerminator(), Pure())

    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@irdl_op_definition
class AssumingOp(IRDLOperation):
    """Runs its region once, after the witness's constraint has been checked."""

    name = "shape.assuming"

    witness = operand_def(WitnessType)
    res = var_result_def()
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect())

    def verify_(self) -> None:
        last = self.body.block.last_op
        require(
            not self.body.block.args
            and isinstance(last, AssumingYieldOp)
            and last.operand_types == self.result_types,
            "expected the region to yield the results",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        witness = parser.parse_operand(WitnessType())
        types, body = parse_result_types(parser), parser.parse_region()
        if block := open_block(body):
            block.add_op(AssumingYieldOp.create())
        return cls.create(
            operands=[witness],
            result_types=types,
            regions=[body],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_operands(printer, self)
        print_result_types(printer, self.result_types, parentheses=True)
        printer.print_string(" ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)


ADDITIONS = Dialect(
    "shape",
    [AssumingAllOp, AssumingOp, AssumingYieldOp, ConstWitnessOp, CstrRequireOp],
    [WitnessType],
)
