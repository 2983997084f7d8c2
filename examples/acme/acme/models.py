"""What each op does with its tensors, and what it becomes on memrefs."""

from collections.abc import Iterable, Sequence

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from acme.dialect import AxpyOp, RepeatOp, RowOp, YieldOp
from xdsl_bufferize import BufferBuilder, Model, register_model
from xdsl_bufferize.effects import Carry, Effect, Operand, Runs, Slice, View, Write


class Axpy(Model[AxpyOp]):
    """Needs no `rewrite`: the op stays, on memrefs, and loses its result."""

    def effects(self, op: AxpyOp) -> Iterable[Effect]:
        yield Write(2, op.result, reads=True, elementwise=[1])


class Row(Model[RowOp]):
    def effects(self, op: RowOp) -> Iterable[Effect]:
        yield View(0, op.result, self.part(op))

    def rewrite(self, op: RowOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [builder.subview(op.matrix, self.part(op), op.result.type)]

    def part(self, op: RowOp) -> Slice:
        (width,) = op.result.type.get_shape()
        return Slice(offsets=[op.index, 0], sizes=[1, width], strides=[1, 1])


class Repeat(Model[RepeatOp]):
    """Becomes `scf.for`, through which the buffers that it yields can be freed."""

    runs = Runs.REPEATEDLY

    def effects(self, op: RepeatOp) -> Iterable[Effect]:
        body = op.body.block
        assert body.last_op is not None
        for i, result in enumerate(op.outputs):
            yield Carry(1 + i, body.args[1 + i], Operand(body.last_op, i), result)

    def rewrite(self, op: RepeatOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        body = builder.rewriter.move_region_contents_to_new_regions(op.body)
        loop = scf.ForOp(builder.index(0), op.count, builder.index(1), op.inits, body)
        return builder.insert(loop).results


class Yield(Model[YieldOp]):
    """Its effects are those that the loop's model gives it."""

    def rewrite(self, op: YieldOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        return builder.insert(scf.YieldOp(*op.values)).results


register_model(AxpyOp, Axpy())
register_model(RowOp, Row())
register_model(RepeatOp, Repeat())
register_model(YieldOp, Yield())
