"""
A builder of integer arithmetic, comparisons and `scf.if`, which folds known numbers.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Self, cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    VectorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag, FoldingBuilder
from xdsl_bufferize.value_types.slices import Index

_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_PREDICATES = {
    name: IntegerAttr(number, i64)
    for number, name in enumerate(arith.CMPI_COMPARISON_OPERATIONS)
}


class IndexBuilder(FoldingBuilder):
    """
    Adds to `FoldingBuilder` what the package's own passes need, but the public
    `BufferBuilder` does not offer.

    `minimum(3, 5)` is 3 and inserts nothing, while `minimum(%n, 5)` inserts a constant
    and an `arith.minsi`. A Python number takes the type of the value beside it.
    """

    @classmethod
    def beside(cls, other: FoldingBuilder) -> Self:
        """Return a builder that inserts where another one now does."""
        return cls(other.builder, other.point, other.location)

    def constant(self, number: float, type_: Attribute) -> SSAValue:
        """Insert a constant of a float, integer or index type."""
        if isinstance(type_, AnyFloat):
            return self.constant_op(FloatAttr(float(number), type_))
        integer = cast(IntegerType | IndexType, type_)
        return self.constant_op(IntegerAttr(int(number), integer, truncate_bits=True))

    def typed(self, *operands: Index) -> list[SSAValue]:
        """Turn Python numbers into constants of the others' type, or of `index`."""
        types = (each.type for each in operands if not isinstance(each, int))
        type_ = next(types, INDEX)
        return [self._as_value(each, type_) for each in operands]

    def _as_value(self, operand: Index, type_: Attribute) -> SSAValue:
        if isinstance(operand, int) and type_ != INDEX:
            return self.constant(operand, type_)
        return self.index(operand)

    def apply(self, kind: Callable[..., Operation], a: Index, b: Index) -> SSAValue:
        """Insert a binary op of this kind, without folding, and return its result."""
        return self.value(kind(*self.typed(a, b)))

    def subtract(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a - b
        if b == 0:
            return a
        return 0 if a is b else self.apply(arith.SubiOp, a, b)

    def minimum(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return a if a is b else self.apply(arith.MinSIOp, a, b)

    def maximum(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return max(a, b)
        return a if a is b else self.apply(arith.MaxSIOp, a, b)

    def quotient(self, a: Index, b: Index) -> Index:
        """Divide, rounding down. Neither number may be negative."""
        if isinstance(a, int) and isinstance(b, int):
            return a // b
        return a if b == 1 else self.apply(arith.DivUIOp, a, b)

    def ceil_div(self, a: Index, b: Index) -> Index:
        """Divide, rounding up. Neither number may be negative."""
        return self.quotient(self.add(a, self.subtract(b, 1)), b)

    def compare(self, predicate: str, a: Index, b: Index) -> Flag:
        """Compare by a predicate of `arith.cmpi`. Two Python numbers give a `bool`."""
        if isinstance(a, int) and isinstance(b, int):
            # Without its sign, a negative number depends on the width of `index`.
            if not predicate.startswith("u") or min(a, b) >= 0:
                return _RELATIONS[predicate[-2:]](a, b)
        return self.compare_values(predicate, *self.typed(a, b))

    def compare_values(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        """Insert an `arith.cmpi` of two scalars or two vectors, without folding."""
        type_ = i1
        if isa(a.type, VectorType):
            type_ = VectorType(i1, a.type.shape, a.type.scalable_dims)
        # Deallocation compares many addresses, and the constructor takes far longer.
        properties = {"predicate": _PREDICATES[predicate]}
        return self.value(
            arith.CmpiOp.create(
                operands=[a, b], result_types=[type_], properties=properties
            )
        )

    def select(self, flag: Flag, a: Index, b: Index) -> Index:
        """Return `a` if the flag holds, and otherwise `b`."""
        if isinstance(flag, bool):
            return a if flag else b
        if a == b:
            return a
        return self.value(arith.SelectOp(flag, *self.typed(a, b)))

    def if_else(
        self,
        flag: Flag,
        then: Callable[[], Sequence[SSAValue]],
        otherwise: Callable[[], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """
        Build an `scf.if`, and return its results.

        Each function inserts the ops of one branch, and returns what that yields. If
        the flag is known, only the chosen function runs, and there is no `scf.if`.
        """
        if isinstance(flag, bool):
            return then() if flag else otherwise()
        blocks = Block(), Block()
        yielded: Sequence[SSAValue] = ()
        for block, branch in zip(blocks, (then, otherwise), strict=True):
            with self.at(InsertPoint.at_end(block)):
                yielded = branch()
                self.insert(scf.YieldOp(*yielded))
        types = [value.type for value in yielded]
        choice = scf.IfOp(flag, types, Region(blocks[0]), Region(blocks[1]))
        return self.insert(choice).results
