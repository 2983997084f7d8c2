"""The tensor ops that make a new tensor."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from xdsl.dialects import tensor
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, New, Read, Runs
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.interfaces.tiling import Tiling
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.queries import op_name, padding, terminator, uniform_element
from xdsl_bufferize.ir.reasons import Reason, reason_of
from xdsl_bufferize.models import tilings
from xdsl_bufferize.models.common import Derived
from xdsl_bufferize.value_types.shaped import is_number, shape_of

PADDED = Reason("tensor.pad needs a larger buffer than its source has")
PAD_COPY = Reason(
    "tensor.pad copies its source into the middle of the larger buffer",
    "compute the source into a slice of a tensor that has the border already",
)
JOINED = Reason("tensor.concat needs one buffer for all its pieces")
CONCAT_COPY = Reason(
    "tensor.concat copies each piece to its place in the result",
    "compute the piece into a slice of the result",
)


def _fill(builder: BufferBuilder, scalar: SSAValue, buffer: SSAValue) -> None:
    if is_number(scalar.type):
        builder.fill(scalar, buffer)
        return
    with builder.each_index(builder.sizes(buffer)) as indices:
        builder.store(scalar, buffer, indices)


def _generate(
    builder: BufferBuilder, body: Block, buffer: SSAValue, indices: Sequence[SSAValue]
) -> None:
    """Move a body to the builder's position, and store what it yields."""
    last = terminator(body)
    builder.rewriter.inline_block(body, builder.point, indices)
    builder.store(last.operands[0], buffer, indices)
    builder.rewriter.erase(last)


class Empty(Model[tensor.EmptyOp]):
    def effects(self, op: tensor.EmptyOp) -> Iterable[Effect]:
        yield New(op.tensor, sizes=op.dynamic_sizes, defined=False)

    def rewrite(self, op: tensor.EmptyOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        reason = reason_of(op) or self._reason(op)
        return [builder.allocate(builder.type_of(op.tensor), op.dynamic_sizes, reason)]

    @staticmethod
    def _reason(op: tensor.EmptyOp) -> Reason:
        user = op.tensor.get_user_of_unique_use()
        if user is None:
            return Reason("tensor.empty asks for a new tensor")
        # Fusion records on an op why its result is stored. A fill only initializes that
        # op's result, so it takes the reason from there.
        reader = (
            user.results[0].get_user_of_unique_use()
            if user.name == "linalg.fill"
            else None
        )
        return reason_of(reader or user) or Reason(
            f"{op_name(user)} starts from a new tensor, not from one that exists",
            "give it a tensor of this shape that is no longer read, if there is one",
            write=user.location,
        )


class FromElements(Model[Operation]):
    def effects(self, op: Operation) -> Iterable[Effect]:
        yield New(op.results[0])

    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        buffer = builder.allocate(builder.type_of(op.results[0]))
        shape = [size or 0 for size in shape_of(buffer.type)]
        numbers = [builder.index(number) for number in range(max(shape, default=0))]
        positions = product(*(numbers[:size] for size in shape))
        for element, indices in zip(op.operands, positions, strict=True):
            builder.store(element, buffer, indices)
        return [buffer]


class Splat(Model[tensor.SplatOp]):
    def effects(self, op: tensor.SplatOp) -> Iterable[Effect]:
        yield New(op.result, sizes=op.dynamicSizes)

    def rewrite(self, op: tensor.SplatOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        buffer = builder.allocate(builder.type_of(op.result), op.dynamicSizes)
        _fill(builder, op.input, buffer)
        return [buffer]


class Generate(Model[GenerateOp]):
    runs = Runs.IN_PARALLEL

    def tilings(self, op: GenerateOp) -> Iterable[Tiling]:
        return tilings.of_generate(op)

    def effects(self, op: GenerateOp) -> Iterable[Effect]:
        yield New(op.result, sizes=op.dynamic_extents)

    def rewrite(self, op: GenerateOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        buffer = builder.allocate(builder.type_of(op.result), op.dynamic_extents)
        with builder.each_index(builder.sizes(buffer)) as indices:
            _generate(builder, op.body.block, buffer, indices)
        return [buffer]


class Pad(Derived[tensor.PadOp]):
    runs = Runs.IN_PARALLEL

    def tilings(self, op: tensor.PadOp) -> Iterable[Tiling]:
        return tilings.of_pad(op)

    def effects(self, op: tensor.PadOp) -> Iterable[Effect]:
        return [Read(0), New(op.result)]

    def rewrite(self, op: tensor.PadOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        (low, high), inner = padding(op), builder.sizes(op.source)
        sizes = [
            builder.add(builder.add(a, b), c)
            for a, b, c in zip(low, high, inner, strict=True)
        ]
        buffer = builder.allocate(builder.type_of(op.result), sizes, PADDED)
        if (element := uniform_element(op.region.block)) is not None:
            _fill(builder, element, buffer)
        else:
            # The body may do what is valid only in the padding, so it runs only there.
            with (
                builder.each_index(sizes) as indices,
                builder.unless_within(indices, low, inner),
            ):
                _generate(builder, op.region.block, buffer, indices)
        middle = builder.subview(buffer, unit_slice(low, inner), op.source.type)
        builder.copy(op.source, middle, PAD_COPY)
        return [buffer]


class Concat(Derived[tensor.ConcatOp]):
    def tilings(self, op: tensor.ConcatOp) -> Iterable[Tiling]:
        return tilings.of_concat(op)

    def effects(self, op: tensor.ConcatOp) -> Iterable[Effect]:
        return [*map(Read, range(len(op.operands))), New(op.result)]

    def rewrite(
        self, op: tensor.ConcatOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        pieces = [builder.sizes(piece) for piece in op.operands]
        sizes, parts = builder.side_by_side(pieces, op.dim.value.data)
        buffer = builder.allocate(builder.type_of(op.result), sizes, JOINED)
        for piece, part in zip(op.operands, parts, strict=True):
            builder.copy(piece, builder.subview(buffer, part, piece.type), CONCAT_COPY)
        return [buffer]


MODELS: dict[str, Model[Any]] = {
    tensor.EmptyOp.name: Empty(),
    "tensor.from_elements": FromElements(),
    tensor.SplatOp.name: Splat(),
    GenerateOp.name: Generate(),
    tensor.PadOp.name: Pad(),
    tensor.ConcatOp.name: Concat(),
}
