"""Arithmetic and comparisons on indices, folded where the numbers are known."""

import operator

from xdsl.dialects import arith

from xdsl_bufferize.ir.build.folding_builder import Flag, FoldingBuilder
from xdsl_bufferize.value_types.slices import Index

_SIGNED_COMPARISONS = {
    **{"eq": operator.eq, "ne": operator.ne, "slt": operator.lt},
    **{"sle": operator.le, "sgt": operator.gt, "sge": operator.ge},
}


class IndexBuilder(FoldingBuilder):
    def subtract(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a - b
        if b == 0:
            return a
        return 0 if a is b else self.value(arith.SubiOp(self.index(a), self.index(b)))

    def minimum(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return a if a is b else self.value(arith.MinSIOp(self.index(a), self.index(b)))

    def maximum(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return max(a, b)
        return a if a is b else self.value(arith.MaxSIOp(self.index(a), self.index(b)))

    def quotient(self, a: Index, b: Index) -> Index:
        """Rounds down. Neither number may be negative."""
        if isinstance(a, int) and isinstance(b, int):
            return a // b
        return a if b == 1 else self.value(arith.DivUIOp(self.index(a), self.index(b)))

    def ceil_div(self, a: Index, b: Index) -> Index:
        """Rounds up. Neither number may be negative."""
        return self.quotient(self.add(a, self.subtract(b, 1)), b)

    def compare(self, predicate: str, a: Index, b: Index) -> Flag:
        """Takes the predicates of `arith.cmpi` that are not unsigned."""
        if isinstance(a, int) and isinstance(b, int):
            return _SIGNED_COMPARISONS[predicate](a, b)
        return self.value(arith.CmpiOp(self.index(a), self.index(b), predicate))

    def select(self, flag: Flag, a: Index, b: Index) -> Index:
        if isinstance(flag, bool):
            return a if flag else b
        if a == b:
            return a
        return self.value(arith.SelectOp(flag, self.index(a), self.index(b)))
