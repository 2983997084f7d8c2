"""
Gives a result of open size a buffer that is as large as its bound.

    func.func @f(%x: memref<?x8xf32>) -> memref<?x8xf32> {   // at most 16 rows
      %y = memref.alloc(%n) : memref<?x8xf32>

becomes

    func.func @f(%x, %result: memref<128xf32>, %sizes: memref<2xindex>) {
      %y = memref.reinterpret_cast %result to sizes: [%n, 8]
      ...
      memref.store %n, %sizes[0]
      memref.store %c8, %sizes[1]

The elements lie at the start of the flat buffer, in row-major order and with no gaps.
"""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.intervals import Interval
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.calls import returns_of
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.prepare.sizes.unbounded import unbounded
from xdsl_bufferize.value_types.shaped import (
    NO_SPACE,
    all_sizes,
    contiguous,
    is_ranked,
)
from xdsl_bufferize.value_types.slices import Index


class OpenResult:
    """One result of a public function. Make all of them before changing anything."""

    def __init__(
        self, function: FuncOp, index: int, allocation: memref.AllocOp | None
    ) -> None:
        """`allocation` is the buffer that every return gives, if there is one."""
        self._function, self._index = function, index
        self._sizes = SymbolicSizes(Numbering(function)).with_assertions()
        counts = [0]
        for op in returns_of(function):
            if (bounds := self._bounds(op.operands[index], op)) is None:
                raise unbounded(op, "static-memory", op.operands[index])
            counts.append(prod(bounds))
        type_ = function.function_type.outputs.data[index]
        assert isa(type_, MemRefType)
        self.rank, space = len(type_.shape), type_.memory_space
        self.type = MemRefType(type_.element_type, [max(counts)], NO_SPACE, space)
        self._allocation = None
        self._unproven: list[tuple[SSAValue, int]] = []
        """The allocation's sizes that may be negative or wrap, with their bounds."""
        # The assertion that bounds the result may come only after it is computed.
        bounds = allocation and self._bounds(allocation.memref, allocation)
        if allocation and bounds is not None and prod(bounds) <= max(counts):
            self._allocation = allocation
            known = self._sizes.bounds(self._sizes.numbering.start[allocation])
            sizes = all_sizes(allocation.memref.type, allocation.dynamic_sizes)
            self._unproven = [
                (size, bound)
                for size, bound in zip(sizes, bounds, strict=True)
                if not isinstance(size, int)
                and not known.interval(self._sizes.of(size)).is_within(
                    Interval(0, bound)
                )
            ]

    def _bounds(self, buffer: SSAValue, op: Operation) -> list[int] | None:
        """The bound of each of the buffer's sizes when the op runs, if all have one."""
        if not is_ranked(buffer.type):
            return None
        known = self._sizes.bounds(self._sizes.numbering.start.get(op, 0))
        bounds = [known.bound(form) for form in self._sizes.shape(buffer)]
        return None if None in bounds else [bound or 0 for bound in bounds]

    def fill(
        self, out: SSAValue, why_copied: Reason, rewriter: PatternRewriter
    ) -> None:
        """Makes the function compute the result in `out`, or copy it there."""
        # Another result may have taken the same allocation.
        if (allocation := self._allocation) and allocation.parent is not None:
            checking = IndexBuilder.before(allocation, rewriter)
            for size, bound in self._unproven:
                fits = checking.compare("ule", size, bound)
                require(checking, fits, Failure.SIZE, "a size is negative")
            builder = MemrefBuilder.before(allocation, rewriter)
            rewriter.replace(allocation, (), [_view(builder, out, allocation.memref)])
            return
        for op in returns_of(self._function):
            builder = MemrefBuilder.before(op, rewriter)
            result = op.operands[self._index]
            copy = memref.CopyOp(result, _view(builder, out, result))
            builder.because(why_copied).insert(copy)

    def report_sizes(self, out: SSAValue, rewriter: PatternRewriter) -> None:
        for op in returns_of(self._function):
            builder = MemrefBuilder.before(op, rewriter)
            for axis, size in enumerate(builder.sizes(op.operands[self._index])):
                builder.store(builder.index(size), out, [axis])


def _view(builder: MemrefBuilder, flat: SSAValue, like: SSAValue) -> SSAValue:
    """Views the start of a flat buffer as a dense one with the sizes of `like`."""
    assert isa(like.type, MemRefType)
    sizes = builder.sizes(like)
    view = memref.ReinterpretCastOp.from_dynamic(
        flat,
        [0],
        sizes,
        _row_major(builder, sizes),
        contiguous(like.type, like.type.memory_space),
    )
    return builder.value(view)


def _row_major(builder: MemrefBuilder, sizes: Sequence[Index]) -> list[Index]:
    strides: list[Index] = [1]
    for size in reversed(sizes[1:]):
        strides.insert(0, builder.multiply(strides[0], size))
    return strides
