from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import SymbolTable

from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, New, Read
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.models.common import Derived, forwards
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, is_tensor


class Constant(Model[arith.ConstantOp]):
    def applies(self, op: arith.ConstantOp) -> bool:
        """
        Return whether the nearest symbol table is a builtin module, since the
        constant's global must go into one.
        """
        table = op.parent_op() if is_tensor(op.result.type) else None
        while table and not table.has_trait(SymbolTable, value_if_unregistered=False):
            table = table.parent_op()
        return table is None or isinstance(table, ModuleOp)

    def effects(self, op: arith.ConstantOp) -> Iterable[Effect]:
        yield New(op.result, writable=False)

    def rewrite(
        self, op: arith.ConstantOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        return [builder.constant(op.result, op.value)]


class Select(Model[arith.SelectOp]):
    def applies(self, op: arith.SelectOp) -> bool:
        return not is_tensor(op.cond.type)

    def effects(self, op: arith.SelectOp) -> Iterable[Effect]:
        return [*forwards(op, 1, op.results), *forwards(op, 2, op.results)]


class Conversion(Derived[Operation]):
    """Converts each element with the op `scalar`."""

    def __init__(self, scalar: type[Operation]) -> None:
        self._scalar = scalar

    def applies(self, op: Operation) -> bool:
        return is_ranked(op.results[0].type)

    def effects(self, op: Operation) -> Iterable[Effect]:
        return [Read(0), New(op.results[0], like=op.operands[0])]

    def convert(
        self, builder: BufferBuilder, x: SSAValue, type_: Attribute
    ) -> SSAValue:
        return builder.value(self._scalar.create(operands=[x], result_types=[type_]))

    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        source, sizes = op.operands[0], builder.sizes(op.operands[0])
        result = builder.allocate(builder.type_of(op.results[0]), sizes)
        with builder.each_index(sizes) as indices:
            element = self.convert(
                builder, builder.load(source, indices), element_of(result.type)
            )
            builder.store(element, result, indices)
        return [result]


class IndexCast(Conversion):
    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        wanted = builder.settings.dialect_filter
        if not wanted or "tensor" in wanted:
            return super().rewrite(op, builder)
        # Pipelines that take one dialect at a time expect MLIR's form, a memref cast.
        return builder.recreate(op, [builder.type_of(op.results[0])]).results


MODELS: dict[str, Model[Any]] = {
    arith.ConstantOp.name: Constant(),
    arith.SelectOp.name: Select(),
    "arith.index_cast": IndexCast(arith.IndexCastOp),
}
