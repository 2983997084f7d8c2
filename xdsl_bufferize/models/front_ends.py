from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from xdsl_bufferize.dialects import iree_linalg_ext, tm_tensor
from xdsl_bufferize.dialects.front_ends import (
    Attention,
    FrontEndOperation,
    Scan,
    Scatter,
    Sort,
)
from xdsl_bufferize.dialects.util import OptimizationBarrierOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, Part, Read, Runs, View, Write
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.ir.queries import tensor_operands
from xdsl_bufferize.value_types.shaped import is_tensor


class FrontEnd(Model[FrontEndOperation]):
    """Reads its inputs, and works in the buffers of its outputs."""

    runs = Runs.IN_PARALLEL

    def effects(self, op: FrontEndOperation) -> Iterable[Effect]:
        first = len(op.inputs)
        yield from (Read(index) for index in tensor_operands(op) if index < first)
        for number, result in enumerate(op.results):
            output = first + number
            match op:
                case Scan() if number == 0:
                    # Each element is read before its total replaces it.
                    over_input = [0] if op.inclusive.value.data else []
                    yield Write(output, result, elementwise=over_input)
                case Sort() if op.inputs:
                    # Each input is copied to its output, and sorted there.
                    yield Write(output, result, elementwise=[number])
                case Scatter():
                    yield Write(output, result, Part.SOME, reads=True)
                case _:
                    yield Write(output, result, reads=not isinstance(op, Attention))


class Barrier(Model[OptimizationBarrierOp]):
    """Each tensor stays in its buffer. Only scalars need the barrier afterwards."""

    def effects(self, op: OptimizationBarrierOp) -> Iterable[Effect]:
        return [View(i, op.results[i], Part.ALL) for i in tensor_operands(op)]

    def rewrite(
        self, op: OptimizationBarrierOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        values = list(op.operands)
        if kept := [each.index for each in op.results if not is_tensor(each.type)]:
            rest = builder.insert(OptimizationBarrierOp([values[i] for i in kept]))
            for index, result in zip(kept, rest.results, strict=True):
                values[index] = result
        return values


MODELS: dict[str, Model[Any]] = {
    op.name: FrontEnd()
    for dialect in (iree_linalg_ext, tm_tensor)
    for op in dialect.ADDITIONS.operations
    if issubclass(op, FrontEndOperation)
}
MODELS[OptimizationBarrierOp.name] = Barrier()
