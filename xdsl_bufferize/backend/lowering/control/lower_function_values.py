"""Replaces function values by numbers, and indirect calls by direct ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.program import is_defined, is_public
from xdsl_bufferize.backend.core.translation import (
    OneToOne,
    rebuild_functions_with,
    unsupported,
)
from xdsl_bufferize.dialects.func import CallIndirectOp, ConstantOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.ir.build.folding_builder import INDEX


def _is_function(type_: Attribute) -> bool:
    return isinstance(type_, FunctionType)


class _Numbered(OneToOne):
    """Translates one function so that each function value in it is an `index`."""

    def __init__(
        self, function: func.FuncOp, names: dict[Attribute, list[str]]
    ) -> None:
        """A function's number is its position among the `names` of its type."""
        super().__init__(function)
        self._names, signature = names, function.function_type
        is_outward = is_public(function) or not is_defined(function)
        if is_outward and any(
            map(_is_function, (*signature.inputs, *signature.outputs))
        ):
            raise unsupported(function, "that passes a function to or from other code")

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return (INDEX if _is_function(type_) else type_,)

    def _call(self, op: CallIndirectOp, numbers: range) -> Sequence[SSAValue]:
        """Emit a binary search that calls the callee, whose number is in this range."""
        builder, types = self.builder, self.all_types(op.result_types)
        if len(numbers) == 1:
            name = self._names[op.callee.type][numbers[0]]
            call = func.CallOp(name, self.send_all(op.callee_operands), types)
            return builder.insert(call).results
        middle = len(numbers) // 2
        return builder.if_else(
            builder.compare("ult", self.values[op.callee], numbers[middle]),
            lambda: self._call(op, numbers[:middle]),
            lambda: self._call(op, numbers[middle:]),
        )

    def translate(self, op: Operation) -> None:
        if isinstance(op, ConstantOp):
            number = self._names[op.result.type].index(op.value.string_value())
            self.values[op.result] = self.builder.index(number)
        elif isinstance(op, CallIndirectOp):
            if op.callee.type not in self._names:
                raise unsupported(op, "of a type that no func.constant has")
            numbers = range(len(self._names[op.callee.type]))
            self.receive_all(op.results, self._call(op, numbers))
        else:
            self.copy(op)


@dataclass(frozen=True, kw_only=True)
class LowerFunctionValuesPass(CheckedPass):
    """
    Replaces each function value by a number, and each indirect call by a choice among
    direct ones. So later steps see every callee, and no target needs code pointers.

        %r = func.call_indirect %callee(%x) : (i32) -> i32

    becomes, if the program takes `@f` and `@g` as values of that type,

        %r = scf.if (%callee < 1) { func.call @f(%x) } else { func.call @g(%x) }
    """

    name = "lower-function-values"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        names: dict[Attribute, list[str]] = {}
        for op in module.walk():
            if isinstance(op, ConstantOp):
                known = names.setdefault(op.result.type, [])
                if op.value.string_value() not in known:
                    known.append(op.value.string_value())
        if names:
            rebuild_functions_with(module, _is_function, lambda f: _Numbered(f, names))
