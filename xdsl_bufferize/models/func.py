from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import OpResult, SSAValue

from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Alias, Call, Effect, Read, Return
from xdsl_bufferize.interfaces.layouts import Layouts
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.ir.queries import tensor_operands
from xdsl_bufferize.value_types.shaped import BufferType, is_tensor


class FunctionCall(Model[CallOp]):
    def effects(self, op: CallOp) -> Iterable[Effect]:
        yield Call()

    def operand_type(self, op: CallOp, index: int, layouts: Layouts) -> BufferType:
        return layouts.pass_argument(
            layouts.callee(op), index, layouts.actual(op, index)
        )

    def result_type(self, op: CallOp, result: SSAValue, layouts: Layouts) -> BufferType:
        assert isinstance(result, OpResult)
        return layouts.result_type(layouts.callee(op), result.index)

    def rewrite(self, op: CallOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        # A result that is an argument's buffer is that buffer, even if a later pass
        # makes the callee return a copy.
        same = {
            effect.result: op.operands[effect.operands[0]]
            for effect in builder.effects
            if isinstance(effect, Alias) and effect.exact
        }
        types = [
            builder.type_of(r) if is_tensor(r.type) else r.type for r in op.results
        ]
        results = builder.recreate(op, types).results
        return [
            same.get(old, new) for old, new in zip(op.results, results, strict=True)
        ]


class FunctionReturn(Model[ReturnOp]):
    def effects(self, op: ReturnOp) -> Iterable[Effect]:
        return [*map(Read, tensor_operands(op)), Return()]

    def operand_type(self, op: ReturnOp, index: int, layouts: Layouts) -> BufferType:
        function = op.parent_op()
        assert isinstance(function, FuncOp)
        return layouts.pass_result(function, index, layouts.actual(op, index))


MODELS: dict[str, Model[Any]] = {
    CallOp.name: FunctionCall(),
    ReturnOp.name: FunctionReturn(),
}
