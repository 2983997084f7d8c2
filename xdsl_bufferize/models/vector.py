from collections.abc import Iterable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import VectorType
from xdsl.dialects.vector import TransferWriteOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.dialects.vector import MaskOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, Part, Write
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.queries import constant_of, terminator
from xdsl_bufferize.models.common import Reader, forwards
from xdsl_bufferize.models.scf import Plain
from xdsl_bufferize.value_types.shaped import is_buffer, shape_of
from xdsl_bufferize.value_types.slices import Slice


def _written_part(op: TransferWriteOp) -> Part | Slice:
    lanes = {
        result.position: size
        for result, size in zip(
            op.permutation_map.data.results, shape_of(op.vector.type), strict=False
        )
        if isinstance(result, AffineDimExpr)
    }
    sizes = [lanes.get(dimension) or 1 for dimension in range(len(op.indices))]
    is_masked = op.mask is not None or isinstance(op.parent_op(), MaskOp)
    if not is_masked and all(
        size is not None and constant_of(index) == 0 and size <= width
        for size, index, width in zip(
            shape_of(op.source.type), op.indices, sizes, strict=True
        )
    ):
        return Part.ALL
    if cast(VectorType, op.vector.type).get_num_scalable_dims():
        return Part.SOME
    return unit_slice(op.indices, sizes)


class TransferWrite(Model[TransferWriteOp]):
    def effects(self, op: TransferWriteOp) -> Iterable[Effect]:
        yield Write(1, op.result, _written_part(op))


class Scatter(Model[Operation]):
    def effects(self, op: Operation) -> Iterable[Effect]:
        yield Write(0, op.results[0], Part.SOME)


class Mask(Model[Operation]):
    sealed = True

    def effects(self, op: Operation) -> Iterable[Effect]:
        return forwards(terminator(op.regions[0].block), 0, op.results)


class MaskYield(Plain):
    """
    Finishes the bufferization of a `vector.mask`. The buffer that the masked op writes
    is known only once its yield is reached.
    """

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


MODELS: dict[str, Model[Any]] = {
    "vector.transfer_read": Reader(),
    "vector.gather": Reader(),
    TransferWriteOp.name: TransferWrite(),
    "vector.scatter": Scatter(),
    MaskOp.name: Mask(),
    "vector.yield": MaskYield(),
}
