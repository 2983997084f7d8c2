"""The tensor ops that read or update a tensor."""

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import IndexType, IntegerType, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.dialects.tensor import GatherOp, RankOp, ScatterOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, New, Part, Read, SizeOf, Write
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.interfaces.tiling import Tiling
from xdsl_bufferize.ir.queries import slice_of
from xdsl_bufferize.ir.reasons import Reason, reason_of
from xdsl_bufferize.models import tilings
from xdsl_bufferize.models.arith import Conversion
from xdsl_bufferize.models.common import Derived, Reader
from xdsl_bufferize.value_types.shaped import (
    has_strides,
    is_ranked,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index

_INSERTED = Reason(
    "the inserted tensor is in another buffer than the slice that it goes to",
    "compute it straight into that slice, taken with tensor.extract_slice",
)


class Dim(Model[tensor.DimOp]):
    def effects(self, op: tensor.DimOp) -> Iterable[Effect]:
        yield SizeOf(0, op.index, op.result)

    def rewrite(self, op: tensor.DimOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [builder.value(memref.DimOp(op.source, op.index))]


class Rank(Model[RankOp]):
    def effects(self, op: RankOp) -> Iterable[Effect]:
        return ()

    def rewrite(self, op: RankOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        if is_ranked(op.tensor.type):
            return [builder.index(len(shape_of(op.tensor.type)))]
        return [
            builder.value(
                memref.RankOp.create(operands=[op.tensor], result_types=[IndexType()])
            )
        ]


class Extract(Reader):
    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [builder.load(op.operands[0], op.operands[1:])]


class Insert(Model[tensor.InsertOp]):
    def effects(self, op: tensor.InsertOp) -> Iterable[Effect]:
        single = all(size == 1 for size in shape_of(op.result.type))
        yield Write(1, op.result, Part.ALL if single else Part.SOME)

    def rewrite(
        self, op: tensor.InsertOp, builder: BufferBuilder
    ) -> Sequence[SSAValue]:
        builder.store(op.scalar, op.dest, op.indices)
        return [op.dest]


class InsertSlice(Model[Operation]):
    """
    Models `tensor.insert_slice`, and `tensor.parallel_insert_slice`, which has no
    result.
    """

    def tilings(self, op: Operation) -> Iterable[Tiling]:
        return tilings.of_insert_slice(op) if type(op) is tensor.InsertSliceOp else ()

    def effects(self, op: Operation) -> Iterable[Effect]:
        result = op.results[0] if op.results else None
        yield Write(1, result, slice_of(op), source=0, pinned=result is None)

    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        source, destination = op.operands[:2]
        if builder.is_redundant(1):
            pass
        elif not has_strides(destination.type):
            with builder.each_in_slice(slice_of(op), source.type) as (inner, outer):
                builder.store(builder.load(source, inner), destination, outer)
        else:
            reason = reason_of(op) or _INSERTED
            builder.copy(
                source, builder.subview(destination, slice_of(op), source.type), reason
            )
        return [destination] * len(op.results)


def _signless(type_: Attribute) -> Attribute:
    return IntegerType(type_.bitwidth) if isinstance(type_, IntegerType) else type_


class Bitcast(Conversion):
    """
    Converts each element with `arith.bitcast`. That op takes no `ui32` or `si32`, so
    casts around it drop and restore the signedness.
    """

    def convert(
        self, builder: BufferBuilder, x: SSAValue, type_: Attribute
    ) -> SSAValue:
        if x.type != _signless(x.type):
            x = builder.value(UnrealizedConversionCastOp.get([x], [_signless(x.type)]))
        x = super().convert(builder, x, _signless(type_))
        if x.type != type_:
            x = builder.value(UnrealizedConversionCastOp.get([x], [type_]))
        return x


def _scattered(
    builder: BufferBuilder,
    coordinates: SSAValue,
    dims: Sequence[int],
    rank: int,
    at: Sequence[SSAValue],
) -> list[Index]:
    """Map the index `at` among the gathered slices to the index in the whole tensor."""
    batch = len(shape_of(coordinates.type)) - 1
    within = iter(at[batch:])
    reduced = len(at) - batch < rank
    indices: list[Index] = []
    for dimension in range(rank):
        if dimension not in dims:
            indices.append(next(within))
            continue
        index = builder.load(coordinates, [*at[:batch], dims.index(dimension)])
        if not isinstance(index.type, IndexType):
            index = builder.value(arith.IndexCastOp(index, IndexType()))
        indices.append(index)
        if not reduced:
            next(within)
    return indices


class Gather(Derived[GatherOp]):
    def effects(self, op: GatherOp) -> Iterable[Effect]:
        return [Read(0), Read(1), New(op.result)]

    def rewrite(self, op: GatherOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        dims, whole = op.gather_dims.get_values(), builder.sizes(op.source)
        batch = builder.sizes(op.indices)[:-1]
        reduced = len(shape_of(op.result.type)) < len(batch) + len(whole)
        piece = [
            1 if i in dims else s
            for i, s in enumerate(whole)
            if not (reduced and i in dims)
        ]
        result = builder.allocate(builder.type_of(op.result), [*batch, *piece])
        with builder.each_index([*batch, *piece]) as at:
            indices = _scattered(builder, op.indices, dims, len(whole), at)
            builder.store(builder.load(op.source, indices), result, at)
        return [result]


class Scatter(Model[ScatterOp]):
    def effects(self, op: ScatterOp) -> Iterable[Effect]:
        return [Read(0), Read(2), Write(1, op.result, Part.SOME)]

    def rewrite(self, op: ScatterOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        dims, rank = op.scatter_dims.get_values(), len(shape_of(op.dest.type))
        with builder.each_index(builder.sizes(op.source)) as at:
            indices = _scattered(builder, op.indices, dims, rank, at)
            builder.store(builder.load(op.source, at), op.dest, indices)
        return [op.dest]


MODELS: dict[str, Model[Any]] = {
    tensor.DimOp.name: Dim(),
    RankOp.name: Rank(),
    "tensor.extract": Extract(),
    tensor.InsertOp.name: Insert(),
    "tensor.insert_slice": InsertSlice(),
    "tensor.parallel_insert_slice": InsertSlice(),
    "tensor.bitcast": Bitcast(arith.BitcastOp),
    GatherOp.name: Gather(),
    ScatterOp.name: Scatter(),
}
