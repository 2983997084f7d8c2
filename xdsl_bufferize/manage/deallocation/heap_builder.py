"""Builds the ops that free, clone and compare heap buffers."""

from collections.abc import Callable, Sequence
from typing import Self

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    MemRefType,
    UnrankedMemRefType,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.memref import ReshapeOp
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.queries import ranked_source
from xdsl_bufferize.value_types.shaped import NO_SPACE, strides_and_offset


def can_allocate(type_: Attribute) -> bool:
    """Whether a new buffer can be given this type's layout."""
    if not isa(type_, MemRefType):
        return False
    if (layout := strides_and_offset(type_)) is not None:
        return (layout[1] or 0) >= 0
    affine = type_.layout
    return isinstance(affine, AffineMapAttr) and not affine.data.num_symbols


def can_clone(value: SSAValue) -> bool:
    """Whether a copy of the memref can be made with the same type."""
    type_ = ranked_source(value).type
    return isinstance(type_, UnrankedMemRefType) or can_allocate(type_)


class HeapBuilder(MemrefBuilder, IndexBuilder):
    def address(self, buffer: SSAValue) -> SSAValue:
        return self.value(
            memref.ExtractAlignedPointerAsIndexOp.create(
                operands=[buffer], result_types=[INDEX]
            )
        )

    def equal(self, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.compare_values("eq", a, b)

    def differ(self, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.compare_values("ne", a, b)

    def free(self, buffer: SSAValue, when: Flag = True, partial: bool = False) -> None:
        """Frees a buffer if `when` holds. `partial` says that it may be a view."""
        if when is False:
            return
        with self.when(when):
            if partial and isinstance(buffer.type, MemRefType):
                parts = self.insert(memref.ExtractStridedMetaDataOp(buffer))
                buffer = parts.base_buffer
            self.insert(memref.DeallocOp.create(operands=[buffer]))

    def clone(self, buffer: SSAValue, unless: Flag = False) -> SSAValue:
        """Copies a buffer that `can_clone` accepts, or keeps it if `unless` holds."""
        if unless is True:
            return buffer
        if unless is not False:
            return self.if_else(unless, lambda: [buffer], lambda: [self.clone(buffer)])[
                0
            ]
        source = ranked_source(buffer)
        if isa(source.type, MemRefType):
            new = self.new_buffer(source.type, self.sizes(source))
        else:
            new = self._new_unranked(source)
        self.insert(memref.CopyOp.create(operands=[source, new]))
        return self.cast(new, buffer.type)

    def _region(
        self, build: Callable[[Self], Sequence[SSAValue]], block: Block
    ) -> Region:
        inside = type(self)(self.builder, InsertPoint.at_end(block), self.location)
        inside.insert(scf.YieldOp(*build(inside)))
        return Region(block)

    def _new_unranked(self, like: SSAValue) -> SSAValue:
        """
        Allocates an unranked buffer with the shape of `like`, by reshaping a flat one.
        """
        type_ = like.type
        assert isa(type_, UnrankedMemRefType)
        rank = self.value(memref.RankOp.create(operands=[like], result_types=[INDEX]))
        shape = self.new_buffer(MemRefType(INDEX, [DYNAMIC_INDEX]), [rank])
        body = Block(arg_types=[INDEX, INDEX])
        dimension, product = body.args

        def measure(inside: HeapBuilder) -> Sequence[SSAValue]:
            size = inside.value(memref.DimOp(like, dimension))
            inside.store(size, shape, [dimension])
            return [inside.value(arith.MuliOp(product, size))]

        zero, one = self.index(0), self.index(1)
        count = self.value(
            scf.ForOp(zero, rank, one, [one], self._region(measure, body))
        )
        flat = MemRefType(
            type_.element_type, [DYNAMIC_INDEX], NO_SPACE, type_.memory_space
        )
        operands = [self.new_buffer(flat, [count]), shape]
        new = self.value(ReshapeOp.create(operands=operands, result_types=[type_]))
        self.free(shape)
        return new
