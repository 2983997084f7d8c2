"""Builds the small pieces of IR that memory management needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    UnrankedMemRefType,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

Flag: TypeAlias = bool | SSAValue
"""A condition, which is a bool when it is known at compile time."""
Size: TypeAlias = int | SSAValue
_Op = TypeVar("_Op", bound=Operation)
_ALIGNMENT = IntegerAttr(64, i64)
_FLAGS = IntegerAttr.from_bool(False), IntegerAttr.from_bool(True)


def append_results(op: Operation, types: Sequence[Attribute]) -> list[SSAValue]:
    """Add results to an op that stays in place, so that analyses of it still hold."""
    added = [OpResult(type, op, i) for i, type in enumerate(types, len(op.results))]
    op.results = SSAValues((*op.results, *added))
    return list(added)


def ranked_source(value: SSAValue) -> SSAValue:
    """The value before it was cast to an unranked type, as far as that is known."""
    while isinstance(value.type, UnrankedMemRefType) and isinstance(
        value.owner, memref.CastOp
    ):
        value = value.owner.source
    return value


def can_allocate(type: Attribute) -> bool:
    if not isa(type, MemRefType):
        return False
    if isinstance(type.layout, StridedLayoutAttr):
        numbers = (*type.layout.get_strides(), type.layout.get_offset())
        return all(number is None or number >= 0 for number in numbers)
    return (
        isinstance(type.layout, NoneAttr)
        or not type.layout.get_affine_map().num_symbols
    )


def can_clone(value: SSAValue) -> bool:
    type = ranked_source(value).type
    return isinstance(type, UnrankedMemRefType) or can_allocate(type)


@dataclass(frozen=True)
class Emitter:
    """Inserts ops at one point and with one location, folding what is known."""

    rewriter: PatternRewriter
    point: InsertPoint
    location: LocationAttr

    @staticmethod
    def before(op: Operation, rewriter: PatternRewriter) -> "Emitter":
        return Emitter(rewriter, InsertPoint.before(op), op.location)

    def located(self, location: LocationAttr) -> "Emitter":
        return replace(self, location=location)

    def add(self, op: _Op) -> _Op:
        op.location = self.location
        return self.rewriter.insert(op, self.point)

    def value(self, flag: Flag) -> SSAValue:
        if not isinstance(flag, bool):
            return flag
        return self._constant(_FLAGS[flag])

    def index(self, size: Size) -> SSAValue:
        if not isinstance(size, int):
            return size
        return self._constant(IntegerAttr(size, IndexType()))

    def _constant(self, value: IntegerAttr) -> SSAValue:
        op = arith.ConstantOp.create(
            result_types=[value.type], properties={"value": value}
        )
        return self.add(op).results[0]

    def both(self, a: Flag, b: Flag) -> Flag:
        if isinstance(a, bool):
            return b if a else False
        if isinstance(b, bool):
            return a if b else False
        return self.add(arith.AndIOp(a, b)).result

    def either(self, a: Flag, b: Flag) -> Flag:
        if isinstance(a, bool):
            return True if a else b
        if isinstance(b, bool):
            return True if b else a
        return self.add(arith.OrIOp(a, b)).result

    def negate(self, a: Flag) -> Flag:
        if isinstance(a, bool):
            return not a
        return self.add(arith.XOrIOp(a, self.value(True))).result

    def address(self, buffer: SSAValue) -> SSAValue:
        op = memref.ExtractAlignedPointerAsIndexOp.get(buffer)
        return self.add(op).aligned_pointer

    def equal(self, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.add(arith.CmpiOp(a, b, "eq")).result

    def _times(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if a == 1 or b == 1:
            return b if a == 1 else a
        return self.add(arith.MuliOp(self.index(a), self.index(b))).result

    def _plus(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return self.add(arith.AddiOp(self.index(a), self.index(b))).result

    def _region(
        self, build: Callable[["Emitter"], Sequence[SSAValue]], block: Block
    ) -> Region:
        inside = replace(self, point=InsertPoint.at_end(block))
        inside.add(scf.YieldOp(*build(inside)))
        return Region(block)

    def free(self, buffer: SSAValue, when: Flag = True, partial: bool = False) -> None:
        """`partial` says that the value may be a view of the buffer to free."""
        if when is False:
            return
        if when is not True:
            then = self._region(lambda e: e.free(buffer, True, partial) or (), Block())
            self.add(scf.IfOp(when, (), then))
            return
        if partial and isinstance(buffer.type, MemRefType):
            buffer = self.add(memref.ExtractStridedMetaDataOp(buffer)).base_buffer
        self.add(memref.DeallocOp.create(operands=[buffer]))

    def cast(self, buffer: SSAValue, type: Attribute) -> SSAValue:
        if buffer.type == type:
            return buffer
        op = memref.CastOp.create(operands=[buffer], result_types=[type])
        return self.add(op).results[0]

    def sizes(self, buffer: SSAValue) -> list[Size]:
        assert isa(buffer.type, MemRefType)
        return [
            self.add(memref.DimOp(buffer, self.index(i))).result
            if size == DYNAMIC_INDEX
            else size
            for i, size in enumerate(buffer.type.get_shape())
        ]

    def allocate(self, type: MemRefType, sizes: Sequence[Size]) -> SSAValue:
        """A new buffer of any type that `can_allocate` accepts."""
        layout = type.layout
        if not isinstance(layout, StridedLayoutAttr):
            return self.add(
                memref.AllocOp(_dynamic(sizes), (), type, _ALIGNMENT)
            ).memref
        dense = MemRefType(type.element_type, type.shape, NoneAttr(), type.memory_space)
        if _fits(layout, type.get_shape()):
            return self.cast(self.allocate(dense, sizes), type)
        # Dimensions of unknown stride go outside of those whose strides are given.
        offset = layout.get_offset() or 0
        given = layout.get_strides()
        span: Size = 1
        for size, stride in zip(sizes, given, strict=True):
            if stride is not None:
                span = self._plus(span, self._times(size, stride))
        strides: list[Size] = []
        for size, stride in zip(sizes[::-1], given[::-1], strict=True):
            strides.insert(0, self.index(span) if stride is None else stride)
            span = self._times(span, size) if stride is None else span
        span = self._plus(span, offset)
        flat = MemRefType(
            type.element_type, _static([span]), NoneAttr(), type.memory_space
        )
        offsets = [self.index(0) if layout.get_offset() is None else offset]
        view = memref.ReinterpretCastOp(
            self.allocate(flat, [span]),
            *(_dynamic(offsets), _dynamic(sizes), _dynamic(strides)),
            *(_static(offsets), _static(sizes), _static(strides)),
            type,
        )
        return self.add(view).result

    def clone(self, buffer: SSAValue, unless: Flag = False) -> SSAValue:
        """A new buffer with the type and contents of one that `can_clone` accepts."""
        if unless is True:
            return buffer
        if unless is not False:
            keep = self._region(lambda _: [buffer], Block())
            copy = self._region(lambda e: [e.clone(buffer)], Block())
            return self.add(scf.IfOp(unless, [buffer.type], keep, copy)).results[0]
        source = ranked_source(buffer)
        if isa(source.type, MemRefType):
            new = self.allocate(source.type, self.sizes(source))
        else:
            new = self._allocate_unranked(source)
        self.add(memref.CopyOp.create(operands=[source, new]))
        return self.cast(new, buffer.type)

    def _allocate_unranked(self, like: SSAValue) -> SSAValue:
        from xdsl_bufferize.dialects.memref import ReshapeOp

        type, index = like.type, IndexType()
        assert isa(type, UnrankedMemRefType)
        rank = self.add(memref.RankOp.create(operands=[like], result_types=[index]))
        shape = self.allocate(MemRefType(index, [DYNAMIC_INDEX]), rank.results)
        body = Block(arg_types=[index, index])

        def measure(inside: Emitter) -> Sequence[SSAValue]:
            size = inside.add(memref.DimOp(like, body.args[0])).result
            inside.add(memref.StoreOp.get(size, shape, [body.args[0]]))
            return inside.add(arith.MuliOp(body.args[1], size)).results

        zero, one = self.index(0), self.index(1)
        count = self.add(scf.ForOp(zero, rank, one, [one], self._region(measure, body)))
        flat = MemRefType(
            type.element_type, [DYNAMIC_INDEX], NoneAttr(), type.memory_space
        )
        operands = [self.allocate(flat, count.results), shape]
        new = self.add(ReshapeOp.create(operands=operands, result_types=[type]))
        self.free(shape)
        return new.results[0]

    def subview(self, buffer: SSAValue, offset: Size, size: Size) -> SSAValue:
        """A run of a dense buffer of rank one."""
        assert isa(buffer.type, MemRefType)
        layout = StridedLayoutAttr([1], offset if isinstance(offset, int) else None)
        element, space = buffer.type.element_type, buffer.type.memory_space
        view = memref.SubviewOp(
            buffer,
            *(_dynamic([offset]), _dynamic([size]), ()),
            *(_static([offset]), _static([size]), [1]),
            MemRefType(element, _static([size]), layout, space),
        )
        return self.add(view).result


def _static(sizes: Sequence[Size]) -> list[int]:
    return [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]


def _dynamic(sizes: Sequence[Size]) -> list[SSAValue]:
    return [size for size in sizes if not isinstance(size, int)]


def _fits(layout: StridedLayoutAttr, shape: Sequence[int]) -> bool:
    """Whether a dense buffer of this shape has this layout."""
    dense: int | None = 1
    for size, stride in zip(shape[::-1], layout.get_strides()[::-1], strict=True):
        if stride is not None and stride != dense:
            return False
        dense = None if dense is None or size == DYNAMIC_INDEX else dense * size
    return not layout.get_offset()
