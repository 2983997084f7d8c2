from collections.abc import Iterable, Sequence

from xdsl.dialects.vector import TransferWriteOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.buffer_types import is_buffer, shape_of
from xdsl_bufferize.builder import BufferBuilder
from xdsl_bufferize.dialects.vector import MaskOp
from xdsl_bufferize.effects import Effect, Part, Write
from xdsl_bufferize.interface import Model, register_model
from xdsl_bufferize.models.common import Reader
from xdsl_bufferize.models.scf import Plain, Yielding
from xdsl_bufferize.queries import constant_of


def _overwrites_all(op: TransferWriteOp) -> bool:
    if op.mask is not None or isinstance(op.parent_op(), MaskOp):
        return False
    lanes = {
        result.position: size
        for result, size in zip(
            op.permutation_map.data.results, shape_of(op.vector.type), strict=False
        )
        if isinstance(result, AffineDimExpr)
    }
    return all(
        size is not None
        and constant_of(index) == 0
        and size <= (lanes.get(dimension) or 1)
        for dimension, (size, index) in enumerate(
            zip(shape_of(op.source.type), op.indices, strict=True)
        )
    )


class TransferWrite(Model[TransferWriteOp]):
    def effects(self, op: TransferWriteOp) -> Iterable[Effect]:
        yield Write(1, op.result, Part.ALL if _overwrites_all(op) else Part.SOME)


class Scatter(Model[Operation]):
    def effects(self, op: Operation) -> Iterable[Effect]:
        yield Write(0, op.results[0], Part.SOME)


class Mask(Yielding):
    sealed = True


class MaskYield(Plain):
    """Only by now is the buffer known that the masked op writes."""

    def rewrite(
        self, op: Operation, builder: BufferBuilder
    ) -> Sequence[SSAValue] | None:
        mask = op.parent_op()
        assert mask is not None
        buffers = list(op.operands)
        if all(is_buffer(buffer.type) for buffer in buffers):
            op.operands = ()
            builder.recreate(mask, ())
            builder.rewriter.replace(mask, (), buffers)
        return None


register_model("vector.transfer_read", Reader())
register_model("vector.gather", Reader())
register_model(TransferWriteOp, TransferWrite())
register_model("vector.scatter", Scatter())
register_model(MaskOp.name, Mask())
register_model("vector.yield", MaskYield())
