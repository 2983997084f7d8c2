"""Inserting ops that all stand for one source op."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from copy import copy
from functools import reduce
from typing import Self, TypeAlias, TypeVar

from xdsl.builder import Builder
from xdsl.dialects import arith, linalg, scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    LocationAttr,
    i1,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.dialects.linalg.named import iterators_of
from xdsl_bufferize.dialects.linalg.ops import element_types
from xdsl_bufferize.dialects.verifying import tensor_types
from xdsl_bufferize.ir.reasons import Reason, plain_location
from xdsl_bufferize.value_types.shaped import is_past_end, is_tensor, shape_of
from xdsl_bufferize.value_types.slices import Index, Slice

OpT = TypeVar("OpT", bound=Operation)
INDEX = IndexType()
Number: TypeAlias = IntegerAttr | FloatAttr
Flag: TypeAlias = SSAValue | bool
"""An `i1`, or its value where that is known."""
_FLAGS = IntegerAttr.from_bool(False), IntegerAttr.from_bool(True)


def unit_slice(offsets: Sequence[Index], sizes: Sequence[Index]) -> Slice:
    return Slice(offsets, sizes, [1] * len(sizes))


class FoldingBuilder:
    """Inserts ops at one point, with one location. Folds known indices and flags."""

    def __init__(
        self, builder: Builder, point: InsertPoint, location: LocationAttr
    ) -> None:
        self.builder = builder
        self.point = point
        self.location = location

    @classmethod
    def before(cls, op: Operation, rewriter: PatternRewriter) -> Self:
        """Return a builder that inserts before `op`, and gives new ops its location."""
        return cls(rewriter, InsertPoint.before(op), plain_location(op))

    def insert(self, op: OpT) -> OpT:
        op.location = self.location
        return self.builder.insert(op, self.point)

    @contextmanager
    def at(self, point: InsertPoint) -> Generator[None]:
        outer, self.point = self.point, point
        yield
        self.point = outer

    def because(self, reason: Reason) -> Self:
        """
        Return a builder whose ops give this reason for what they allocate or copy.
        """
        builder = copy(self)
        builder.location = reason.at(self.location)
        return builder

    def value(self, op: Operation) -> SSAValue:
        """Insert an op, and give its result."""
        return self.insert(op).results[0]

    def constant_op(self, number: Number) -> SSAValue:
        properties = {"value": number}
        return self.value(
            arith.ConstantOp.create(result_types=[number.type], properties=properties)
        )

    def index(self, index: Index) -> SSAValue:
        if isinstance(index, int):
            return self.constant_op(IntegerAttr(index, INDEX))
        return index

    def add(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        if a == 0 or b == 0:
            return b if a == 0 else a
        return self.value(arith.AddiOp(self.index(a), self.index(b)))

    def multiply(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if a == 1 or b == 1:
            return b if a == 1 else a
        return self.value(arith.MuliOp(self.index(a), self.index(b)))

    def flag(self, flag: Flag) -> SSAValue:
        return self.constant_op(_FLAGS[flag]) if isinstance(flag, bool) else flag

    def both(self, a: Flag, b: Flag) -> Flag:
        if isinstance(a, bool):
            return b if a else False
        if isinstance(b, bool):
            return a if b else False
        return self._logic(arith.AndIOp, a, b)

    def either(self, a: Flag, b: Flag) -> Flag:
        if isinstance(a, bool):
            return True if a else b
        if isinstance(b, bool):
            return True if b else a
        return self._logic(arith.OrIOp, a, b)

    def all(self, flags: Iterable[Flag]) -> Flag:
        return reduce(self.both, flags, True)

    def any(self, flags: Iterable[Flag]) -> Flag:
        return reduce(self.either, flags, False)

    def negate(self, a: Flag) -> Flag:
        if isinstance(a, bool):
            return not a
        return self._logic(arith.XOrIOp, a, self.flag(True))

    def _logic(self, kind: type[Operation], a: SSAValue, b: SSAValue) -> SSAValue:
        # There can be several for each buffer, and constructors take far longer.
        return self.value(kind.create(operands=[a, b], result_types=[i1]))

    @contextmanager
    def when(self, flag: Flag) -> Generator[None]:
        """Within this, ops run only if the flag holds."""
        point = self.point
        if flag is not True:
            then = Region(Block([end := scf.YieldOp()]))
            self.insert(scf.IfOp(self.flag(flag), (), then))
            point = InsertPoint.before(end)
        with self.at(point):
            yield

    def fill(self, scalar: SSAValue, destination: SSAValue) -> Operation:
        results = [destination.type] if is_tensor(destination.type) else []
        return self.insert(linalg.ops.FillOp([scalar], [destination], results))

    @contextmanager
    def each_index(self, sizes: Sequence[Index]) -> Generator[list[SSAValue]]:
        """Within this, ops go into a nest of loops over a shape; gives the indices."""
        outer, indices = self.point, list[SSAValue]()
        zero, one, *ends = map(self.index, (0, 1, *sizes))
        for end in ends:
            body = Block([terminator := scf.YieldOp()], arg_types=[INDEX])
            self.insert(scf.ForOp(zero, end, one, (), body))
            self.point = InsertPoint.before(terminator)
            indices.append(body.args[0])
        yield indices
        self.point = outer

    def each_element(
        self, destination: SSAValue, compute: Callable[[list[SSAValue]], SSAValue]
    ) -> Operation:
        """Insert a `linalg.generic` that computes each element from its indices."""
        rank = len(shape_of(destination.type))

        def element(_: Sequence[SSAValue]) -> list[SSAValue]:
            return [compute([self.value(linalg.ops.IndexOp(i)) for i in range(rank)])]

        return self.generic([], [destination], [AffineMap.identity(rank)], element)

    def generic(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        maps: Sequence[AffineMap],
        compute: Callable[[Sequence[SSAValue]], Sequence[SSAValue]],
        iterators: Sequence[IteratorType] = (),
    ) -> linalg.ops.GenericOp:
        """`compute` takes an element of each operand, and gives one of each output."""
        body = Block(arg_types=element_types([*inputs, *outputs]))
        with self.at(InsertPoint.at_end(body)):
            self.insert(linalg.ops.YieldOp(*compute(body.args)))
        return self.insert(
            linalg.ops.GenericOp(
                inputs,
                outputs,
                Region(body),
                list(map(AffineMapAttr, maps)),
                list(map(IteratorTypeAttr, iterators or iterators_of(maps[-1]))),
                tensor_types(outputs),
            )
        )

    @contextmanager
    def unless_within(
        self,
        indices: Sequence[SSAValue],
        starts: Sequence[Index],
        sizes: Sequence[Index],
    ) -> Generator[None]:
        """Within this, ops run only for indices outside a box."""
        outside = self.flag(False)
        for index, start, size in zip(indices, starts, sizes, strict=True):
            # Below the start, the unsigned distance is huge.
            distance = self.value(arith.SubiOp(index, self.index(start)))
            beyond = self.value(arith.CmpiOp(distance, self.index(size), "uge"))
            outside = self.value(arith.OrIOp(outside, beyond))
        with self.when(outside):
            yield

    def slice_within(self, whole: Attribute, part: Slice) -> Slice:
        """Return the same slice, in a form that MLIR accepts even if it is empty."""
        pairs = zip(part.offsets, shape_of(whole), strict=True)
        offsets = [
            self.index(at) if is_past_end(at, size) else at for at, size in pairs
        ]
        return part._replace(offsets=offsets)

    def side_by_side(
        self, pieces: Sequence[Sequence[Index]], axis: int
    ) -> tuple[list[Index], list[Slice]]:
        """
        Return the sizes of the concatenation of these shapes, and the slice of each.
        """
        parts: list[Slice] = []
        end: Index = 0
        for piece in pieces:
            sizes = [*pieces[0][:axis], piece[axis], *pieces[0][axis + 1 :]]
            offsets = [
                end if dimension == axis else 0 for dimension in range(len(sizes))
            ]
            parts.append(unit_slice(offsets, sizes))
            end = self.add(end, sizes[axis])
        return [end if i == axis else size for i, size in enumerate(pieces[0])], parts
