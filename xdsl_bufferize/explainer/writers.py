"""
Finds the op whose result a buffer holds. Its allocation cannot tell: front ends share
one `tensor.empty` among all layers of a shape, and one buffer serves many ops in turn.

    %m = memref.alloc()
    linalg.fill outs(%m)                   only prepares the next op's result
    linalg.matmul outs(%m)                 the writer of %m up to here
    linalg.exp ins(%m) outs(%m)            the writer of %m from here on
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict

from xdsl.dialects import bufferization, func, memref
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.explainer.listing import Listing
from xdsl_bufferize.ir.queries import has_buffers
from xdsl_bufferize.ir.slots import slot_of
from xdsl_bufferize.ir.views import viewed

_FREES = ("memref.dealloc", "bufferization.dealloc")


def _behind(value: SSAValue) -> SSAValue | None:
    """Return the memref whose buffer this one has. A view of an arena has its own."""
    if isinstance(value.owner, memref.ViewOp):
        return None
    if slot := slot_of(value):
        return next(iter(slot.sent), None)
    return viewed(value)


class Writers:
    """Knows the ops that write each buffer, in the order of the listing."""

    def __init__(self, listing: Listing) -> None:
        self._row_of = listing.row_of
        self._buffers: dict[SSAValue, SSAValue] = {}
        self._writes = defaultdict[SSAValue, list[Operation]](list)
        self._computing: list[Operation] = []
        for op in filter(has_buffers, listing.row_of):
            written = self._written(op)
            for buffer in written:
                self._writes[buffer].append(op)
            if written and op.name != "linalg.fill":
                self._computing.append(op)

    def _written(self, op: Operation) -> list[SSAValue]:
        if isinstance(op, bufferization.CloneOp):
            return [*op.results]
        if isinstance(op, func.CallOp):
            # A callee is taken to fill the buffers that nothing has written yet.
            given = map(self._buffer, op.operands)
            return [*op.results, *(each for each in given if not self._writes[each])]
        effects = memory_effects(op)
        if effects.unknown or op.name in _FREES:
            return []
        return list(map(self._buffer, effects.written))

    def _buffer(self, value: SSAValue) -> SSAValue:
        chain = {value: None}
        while value not in self._buffers:
            if (source := _behind(value)) is None or source in chain:
                break
            chain[value := source] = None
        buffer = self._buffers.get(value, value)
        self._buffers.update(dict.fromkeys(chain, buffer))
        return buffer

    def next_from(self, row: int) -> Operation | None:
        """Return the first op, on this row or below, that computes into any buffer."""
        index = bisect_left(self._computing, row, key=self._row_of.__getitem__)
        return self._computing[index] if index < len(self._computing) else None

    def of(self, buffer: SSAValue, row: int = 0) -> Operation | None:
        """
        Return the op whose result the buffer holds at this row, or else is about to
        hold. Without a row, that is its first.
        """
        writes = self._writes[buffer]
        last = max(bisect_right(writes, row, key=self._row_of.__getitem__) - 1, 0)
        computing = (op for op in writes[last:] if op.name != "linalg.fill")
        return next(computing, writes[last] if writes else None)
