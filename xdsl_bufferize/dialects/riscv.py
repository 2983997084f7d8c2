"""An addition to xDSL's riscv dialect."""

from collections.abc import Sequence

from xdsl.backend.assembly_printer import AssemblyPrinter
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.riscv import RISCVInstruction, RISCVRegisterType
from xdsl.dialects.riscv.abstract_ops import assembly_arg_str
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    attr_def,
    irdl_op_definition,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect


@irdl_op_definition
class SpelledOp(RISCVInstruction):
    """
    An instruction that xDSL lacks, or prints in a form that assemblers do not read.
    In `text`, `$0`, `$1` and so on are the registers: results first, then operands.
    """

    name = "riscv.spelled"

    inputs = var_operand_def(RISCVRegisterType)
    outputs = var_result_def(RISCVRegisterType)
    text = attr_def(StringAttr)

    assembly_format = (
        "$text `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)"
    )

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def __init__(
        self,
        text: str,
        inputs: Sequence[SSAValue] = (),
        outputs: Sequence[Attribute] = (),
    ) -> None:
        super().__init__(
            operands=[inputs],
            result_types=[outputs],
            attributes={"text": StringAttr(text)},
        )

    def assembly_line_args(self) -> tuple[SSAValue, ...]:
        return (*self.results, *self.operands)

    def assembly_line(self) -> str:
        text = self.text.data
        for position, value in reversed(list(enumerate(self.assembly_line_args()))):
            text = text.replace(f"${position}", assembly_arg_str(value))
        return AssemblyPrinter.assembly_line(text, "", self.comment)


ADDITIONS = Dialect("riscv", [SpelledOp])
