"""About how many cycles a loop over tiles adds to its ops, or saves them."""

from math import prod

from xdsl.ir import OpResult

from xdsl_bufferize.dialects.front_ends import Attention
from xdsl_bufferize.ir.queries import tensor_operands
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.tiling.groups import Group, Member
from xdsl_bufferize.prepare.tiling.measures import Measures, item_bytes

_CALL_CYCLES = 40
"""Starting one op on one tile takes this long."""
_READ_CYCLES, _PACK_CYCLES = 1 / 16, 3 / 4
"""
An operand that is not sliced is read, or packed for a kernel, in every iteration. These
are the cycles for each of its elements.
"""
_COPY_CYCLES = 1 / 16
"""Carrying one byte from an iteration to the next takes this long."""
_VECTOR_LANES = 16
_CACHE_LINE = 64
_SHARED_CYCLES, _HANDOVER_CYCLES = 1 << 16, 4000
"""
Threads share only an op that takes this long, and handing it over takes this long.
"""
_CACHES = ((32 << 10, 1 / 48), (4 << 20, 1 / 10), (16 << 20, 1 / 10))
"""
Each pair is the bytes of a cache, and the cycles lost on each byte of a tensor that is
too large for it. A tensor that exceeds the last also comes in fresh pages on each call.
"""


class Overheads:
    def __init__(self, group: Group, measures: Measures, is_hosted: bool) -> None:
        """`is_hosted` says that the code may run on threads, and packs its factors."""
        self._group, self._measures, self._is_hosted = group, measures, is_hosted
        self._working = [
            m for m in group.members.values() if m.op.name not in TENSOR_VIEWS
        ]
        self.cycles = sum(measures.cycles(member.op) for member in self._working)
        """The time of the group's ops without a loop."""
        self._each_trip = sum(map(self._of_one_trip, self._working))
        for tensor, rows in group.history.items():
            self._each_trip += 2 * (
                _CALL_CYCLES + _COPY_CYCLES * self._row(tensor) * rows
            )
        made = (r for member in self._working for r in member.op.results)
        self._inner_bytes = [measures.bytes(r) for r in made if r not in group.outputs]

    def saved(self, tile_bytes: int) -> float:
        """Returns the cycles that tiles of these bytes save, by staying in a cache."""
        # A tensor of a guessed size is seldom really large enough for the last cache.
        caches = _CACHES[:-1] if self._measures.sizes.has_guessed else _CACHES
        return sum(
            cycles * size
            for capacity, cycles in caches
            for size in self._inner_bytes
            if tile_bytes <= capacity < size // 2
        )

    def _row(self, tensor: OpResult) -> float:
        """Returns the bytes of one row of a member's result."""
        rows = self._group.rows_of(tensor)
        assert rows is not None
        length = self._measures.shape(tensor)[rows.dimension]
        return self._measures.bytes(tensor) / max(length, 1)

    def _of_one_trip(self, member: Member) -> float:
        """Returns the cycles that the member spends anew in each iteration."""
        op, measures = member.op, self._measures
        if not member.rate:
            return measures.cycles(op)
        work = measures.sizes.work(op)
        packs = isinstance(op, Attention) or (work and work.matrices)
        each = _PACK_CYCLES if packs and self._is_hosted else _READ_CYCLES
        again = (n for n in tensor_operands(op) if n not in member.tiling.operands)
        elements = sum(prod(measures.operand_shape(op, number)) for number in again)
        return _CALL_CYCLES + each * elements

    def added(self, beats: int, trips: int) -> float:
        """Returns the cycles that `trips` iterations of `beats` beats each add."""
        alone = (trips - 1) * self._each_trip
        alone += sum(self._of_short_rows(member, beats) for member in self._working)
        shared = 0.0
        for member in self._working if self._is_hosted else ():
            cycles = self._measures.cycles(member.op)
            shared += trips * _on_two_threads(cycles / trips) - _on_two_threads(cycles)
        # Two threads halve the whole time, so what they lose counts double.
        return alone + max(2 * shared, 0)

    def _of_short_rows(self, member: Member, beats: int) -> float:
        """
        Returns the cycles that the member loses if its slices have short contiguous
        runs. A narrow slice of a tensor's last dimensions fills neither vectors nor
        cache lines.
        """
        op, measures, wasted = member.op, self._measures, 0.0
        for number, rows in member.tiling.operands.items():
            shape = measures.operand_shape(op, number)
            inner = prod(shape[rows.dimension + 1 :])
            run = beats * member.rate * rows.step * inner
            full = max(_VECTOR_LANES, _CACHE_LINE // item_bytes(op.operands[number]))
            whole = shape[rows.dimension] * inner
            if run and (prod(shape[: rows.dimension]) > 1 or inner == 1):
                wasted = max(wasted, min(2 * full, whole) / run - 1)
        return wasted * measures.cycles(op)


def _on_two_threads(cycles: float) -> float:
    """Returns the time of an op on two threads, given its time on one."""
    return cycles / 2 + _HANDOVER_CYCLES if cycles >= _SHARED_CYCLES else cycles
