from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xdsl.ir import SSAValue

from xdsl_bufferize.dialects import iree_linalg_ext, tm_tensor
from xdsl_bufferize.dialects.front_ends import (
    Attention,
    FrontEndOperation,
    Ranking,
    Scan,
    Scatter,
    Sort,
)
from xdsl_bufferize.dialects.util import OptimizationBarrierOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, Part, Read, Runs, View, Write
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.interfaces.tiling import Rows, Tiling
from xdsl_bufferize.ir.queries import tensor_operands
from xdsl_bufferize.models import tilings
from xdsl_bufferize.value_types.shaped import is_tensor, shape_of


def _scan_tilings(op: Scan) -> Iterator[Tiling]:
    """The second output holds the last totals, so it lacks the scanned axis."""
    others = [n for n in range(len(shape_of(op.operands[0].type))) if n != op.axis]
    for in_last, axis in enumerate(others):
        rows, last = Rows(axis), Rows(in_last)
        yield Tiling(operands={0: rows, 1: rows, 2: last}, results={0: rows, 1: last})


def _attention_tilings(op: Attention) -> Iterator[Tiling]:
    """Heads and queries are independent of each other."""
    indexed = op.indexed()
    queries, output = indexed[0].loops, indexed[-1].loops
    for loop in (loop for loop in output if loop in queries):
        pairs = zip(tensor_operands(op), indexed, strict=True)
        operands = {
            number: Rows(each.loops.index(loop))
            for number, each in pairs
            if loop in each.loops
        }
        yield Tiling(operands=operands, results={0: Rows(output.index(loop))})


def _scatter_tilings(op: Scatter) -> Iterator[Tiling]:
    """Updates are applied in order, so tiles of them accumulate in the output."""
    # Without a dimension for the coordinates, a tile of one update would read as one.
    if 0 < op.batch_rank < len(shape_of(op.inputs[1].type)):
        yield Tiling(operands=dict.fromkeys(range(len(op.inputs)), Rows(0)))


class FrontEnd(Model[FrontEndOperation]):
    """Reads its inputs, and works in the buffers of its outputs."""

    runs = Runs.IN_PARALLEL

    def tilings(self, op: FrontEndOperation) -> Iterable[Tiling]:
        match op:
            case Ranking():
                return tilings.across(op, op.axis)
            case Scan():
                return _scan_tilings(op)
            case Attention():
                return _attention_tilings(op)
            case Scatter():
                return _scatter_tilings(op)
            case _:
                return ()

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
