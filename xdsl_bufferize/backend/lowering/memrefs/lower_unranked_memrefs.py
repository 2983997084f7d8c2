"""Replaces each unranked memref by its rank and a memref of a fixed rank."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref, ub
from xdsl.dialects.builtin import (
    MemRefType,
    ModuleOp,
    UnrealizedConversionCastOp,
)
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.translation import (
    OneToMany,
    rebuild_functions_with,
    unsupported,
)
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    MAX_RANK,
    is_unranked,
    padded_type,
    strided_type,
)
from xdsl_bufferize.dialects.memref import ReshapeOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.value_types.shaped import (
    dimensions,
    element_of,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index

_TOO_MANY = f"an unranked memref has at most {MAX_RANK} dimensions"


class _Padded(OneToMany):
    """
    Translates one function. An unranked memref of the shape [2, 3] becomes the rank 2
    and a *padded* memref of the shape [1, 1, 1, 1, 1, 1, 2, 3].
    """

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return [INDEX, padded_type(type_)] if is_unranked(type_) else [type_]

    def buffer(self, old: SSAValue) -> SSAValue:
        """Return the new memref for an old one, without its rank."""
        return self.values[old][-1]

    def rank(self, old: SSAValue) -> Index:
        return self.values[old][0] if is_unranked(old.type) else len(shape_of(old.type))

    def view(
        self,
        buffer: SSAValue,
        offset: Index,
        sizes: Sequence[Index],
        strides: Sequence[Index],
    ) -> SSAValue:
        """Reinterpret a buffer with this offset, these sizes and these strides."""
        builder, type_ = self.builder, strided_type(buffer.type, len(sizes))
        numbers = [
            list(map(builder.index, each)) for each in ([offset], sizes, strides)
        ]
        return builder.value(
            memref.ReinterpretCastOp.from_dynamic(
                buffer, numbers[0], numbers[1], numbers[2], type_
            )
        )

    def with_rank(self, buffer: SSAValue, rank: int) -> SSAValue:
        """Return a view of this rank, by adding or dropping leading dimensions of 1."""
        parts = self.builder.insert(memref.ExtractStridedMetaDataOp(buffer))
        sizes, strides = (
            [*[1] * rank, *numbers][len(numbers) :]
            for numbers in (parts.sizes, parts.strides)
        )
        return self.view(buffer, parts.offset, sizes, strides)

    def padded(self, old: SSAValue) -> SSAValue:
        """Return the padded form of an old memref, whether that was ranked or not."""
        if is_unranked(old.type):
            return self.buffer(old)
        if len(shape_of(old.type)) > MAX_RANK:
            raise unsupported(self.op, f"of {old.type}: {_TOO_MANY}")
        return self.with_rank(self.buffer(old), MAX_RANK)

    def same_rank(self, a: SSAValue, b: SSAValue) -> None:
        """Assert at run time that two old memrefs have the same rank."""
        same = self.builder.compare("eq", self.rank(a), self.rank(b))
        self.builder.require(
            same, Failure.SIZE, f"the ranks of {self.op.name} disagree"
        )

    def cast(self, op: memref.CastOp) -> list[SSAValue]:
        """Emit a cast to or from an unranked memref, and return the result's parts."""
        builder, target = self.builder, op.dest.type
        if is_unranked(target):
            return [builder.index(self.rank(op.source)), self.padded(op.source)]
        self.same_rank(op.source, op.dest)
        view = self.with_rank(self.buffer(op.source), len(shape_of(target)))
        return [builder.cast(view, target)]

    def reshaped_size(self, shape: SSAValue, rank: Index, dim: int) -> SSAValue:
        """
        Return the size of one dimension of a reshape's padded result. It is loaded from
        `shape`, which holds `rank` numbers, or is 1 if the dimension is padding.
        """
        builder = self.builder
        position = builder.add(rank, dim - MAX_RANK)
        (size,) = builder.if_else(
            builder.compare("sge", position, 0),
            lambda: [builder.as_index(builder.load(shape, [position]))],
            lambda: [builder.index(1)],
        )
        return size

    def reshape(self, op: ReshapeOp) -> list[SSAValue]:
        """
        Emit a reshape from or to an unranked memref, and return the result's parts.
        """
        builder, source, shape = (
            self.builder,
            self.buffer(op.source),
            self.buffer(op.shape),
        )
        count = builder.index(builder.product(builder.sizes(source)))
        row = MemRefType(element_of(source.type), dimensions([count]))
        flat = builder.value(
            memref.ReinterpretCastOp.from_dynamic(source, [0], [count], [1], row)
        )
        if not is_unranked(type_ := op.result.type):
            return [
                builder.value(op.create(operands=[flat, shape], result_types=[type_]))
            ]
        (rank,) = builder.sizes(shape)
        builder.require(builder.compare("ule", rank, MAX_RANK), Failure.SIZE, _TOO_MANY)
        sizes = [self.reshaped_size(shape, rank, dim) for dim in range(MAX_RANK)]
        fits = [builder.compare("sge", size, 0) for size in sizes]
        fits.append(builder.compare("eq", builder.product(sizes), count))
        builder.require(
            builder.all(fits), Failure.SIZE, "the sizes of a reshape disagree"
        )
        return [
            builder.index(rank),
            self.view(source, 0, sizes, builder.row_major(sizes)),
        ]

    def results(self, op: Operation) -> Sequence[SSAValue] | None:
        builder = self.builder
        if not any(map(is_unranked, (*op.operand_types, *op.result_types))):
            return None
        match op:
            case memref.CastOp():
                return self.cast(op)
            case ReshapeOp():
                return self.reshape(op)
            case memref.RankOp():
                return [builder.index(self.rank(op.source))]
            case memref.DimOp():
                (rank, buffer), (dim,) = self.values[op.source], self.values[op.index]
                exists = builder.compare("ult", dim, rank)
                builder.require(exists, Failure.BOUNDS, "there is no such dimension")
                position = builder.index(
                    builder.add(dim, builder.subtract(MAX_RANK, rank))
                )
                return [builder.value(memref.DimOp(buffer, position))]
            case memref.CopyOp():
                self.same_rank(op.source, op.destination)
                builder.insert(op.create(operands=list(map(self.padded, op.operands))))
                return ()
            case memref.MemorySpaceCastOp():
                rank, buffer = self.values[op.source]
                moved = op.create(
                    operands=[buffer], result_types=[padded_type(op.dest.type)]
                )
                return [rank, builder.value(moved)]
            case UnrealizedConversionCastOp() if op.result_types == (
                padded_type(op.operands[0].type),
            ):
                # The printing functions of `runner_utils.py` use this cast to ask for
                # the padded memref itself.
                return [self.buffer(op.operands[0])]
            case ub.PoisonOp():
                buffer = op.create(
                    result_types=[padded_type(op.result_types[0])],
                    properties=op.properties,
                )
                return [builder.index(0), builder.value(buffer)]
            case (
                memref.DeallocOp()
                | memref.ReinterpretCastOp()
                | memref.ExtractAlignedPointerAsIndexOp()
            ):
                made = op.create(
                    operands=list(map(self.buffer, op.operands)),
                    result_types=op.result_types,
                    properties=op.properties,
                    attributes=op.attributes,
                )
                return builder.insert(made).results
            case _ if op.dialect_name() in ("arith", "cf", "func", "scf"):
                return None
            case _:
                raise unsupported(op, "on an unranked memref")


@dataclass(frozen=True, kw_only=True)
class LowerUnrankedMemrefsPass(CheckedPass):
    """
    Gives an unranked memref as its rank, and a strided memref of rank 8 whose leading
    dimensions have size one. So it needs no descriptor in memory.

        %n = memref.dim %m, %i : memref<*xf32>

    becomes

        %padding = arith.subi %c8, %rank : index
        %j = arith.addi %i, %padding : index
        %n = memref.dim %padded, %j : memref<?x?x?x?x?x?x?x?xf32, strided<...>>
    """

    name = "lower-unranked-memrefs"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rebuild_functions_with(module, is_unranked, _Padded)
