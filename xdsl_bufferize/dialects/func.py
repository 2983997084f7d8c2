"""Ops that xDSL's func dialect lacks."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    SymbolRefAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from xdsl_bufferize.dialects.syntax import (
    print_attributes,
    print_indices,
    print_types,
    with_attributes,
)
from xdsl_bufferize.dialects.verifying import require


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """Gives a function as a value."""

    name = "func.constant"

    value = prop_def(FlatSymbolRefAttrConstr)
    result = result_def(FunctionType)

    traits = traits_def(Pure())

    assembly_format = "attr-dict $value `:` type($result)"

    def __init__(self, function: FuncOp):
        super().__init__(
            result_types=[function.function_type],
            properties={"value": SymbolRefAttr(function.sym_name)},
        )

    def verify_(self) -> None:
        function = SymbolTable.lookup_symbol(self, self.value)
        if not isinstance(function, FuncOp):
            raise VerifyException(f"there is no function {self.value}")
        require(
            function.function_type == self.result.type,
            f"{self.value} has the type {function.function_type}",
        )


@irdl_op_definition
class CallIndirectOp(IRDLOperation):
    """Calls a value of a function type."""

    name = "func.call_indirect"

    callee = operand_def(FunctionType)
    callee_operands = var_operand_def()
    res = var_result_def()
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])

    def __init__(self, callee: SSAValue[FunctionType], arguments: Sequence[SSAValue]):
        super().__init__(
            operands=[callee, arguments], result_types=[callee.type.outputs.data]
        )

    def verify_(self) -> None:
        called = FunctionType.from_lists(self.callee_operands.types, self.result_types)
        require(
            called == self.callee.type, f"its callee has the type {self.callee.type}"
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_unresolved_operand()
        position, arguments = parser.pos, parser.parse_op_args_list()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        op = cls(
            parser.resolve_operand(callee, type),
            parser.resolve_operands(arguments, type.inputs.data, position),
        )
        return with_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.callee)
        print_indices(printer, self.callee_operands, "()")
        print_attributes(printer, self)
        print_types(printer, [self.callee.type])


ADDITIONS = Dialect("func", [CallIndirectOp, ConstantOp])
