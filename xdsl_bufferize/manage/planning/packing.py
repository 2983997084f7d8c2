"""
Chooses offsets for buffers, so that those that are live together do not overlap.

A span is a buffer's size and the range of time in which it is live:

    a: 64 bytes, from 0 to 1        offset 0
    b: 32 bytes, from 1 to 2        offset 64
    c: 64 bytes, from 2 to 3        offset 0, since a is dead

The best packing is NP-hard to find, so this tries several greedy ones and keeps the
smallest. It stops early when one comes close to the peak of live bytes.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush

from xdsl_bufferize.utils.spans import Span, peak

_NEIGHBOURS = 40
"""If the average span is live with more others than this, only sweeps are tried."""
_EFFORT = 20_000
"""Improving the best order may take about this many steps."""


def pack(spans: Sequence[Span]) -> tuple[list[int], int]:
    """Returns the offset of each span, and the size of the whole."""
    # Any closer to the peak, only the gaps that alignment leaves could be gained.
    bound = peak(spans)
    enough = bound + bound // 256
    best: tuple[list[int], int] | None = None
    for offsets in _attempts(spans):
        size = _extent(spans, offsets)
        if best is None or size < best[1]:
            best = offsets, size
        if size <= enough:
            break
    assert best is not None
    return best


def _extent(spans: Sequence[Span], offsets: Sequence[int]) -> int:
    """Returns the bytes that a packing takes."""
    return max(at + span.size for at, span in zip(offsets, spans, strict=True))


def aligned(offset: int, alignment: int) -> int:
    """Rounds an offset up to a multiple of the alignment."""
    return offset + -offset % alignment


def _attempts(spans: Sequence[Span]) -> Iterator[list[int]]:
    """Yields packings, the cheapest to compute first."""
    yield _sweep(spans)
    yield _sweep([span._replace(first=-span.last, last=-span.first) for span in spans])
    neighbours = neighbours_of(spans)
    if neighbours is None:
        return
    # The orders put first the largest spans, the longest, and those of most area.
    keys: tuple[Callable[[Span], tuple[int, int]], ...] = (
        lambda s: (-s.size, s.first),
        lambda s: (s.first - s.last, -s.size),
        lambda s: ((s.first - s.last - 1) * s.size, s.first),
    )
    tried: list[tuple[int, list[int], list[int]]] = []
    for key in keys:
        ranks = [key(span) for span in spans]
        order = sorted(range(len(spans)), key=ranks.__getitem__)
        offsets = _lowest_fit(spans, neighbours, order)
        tried.append((_extent(spans, offsets), order, offsets))
        yield offsets
    # Whatever ends up on top is placed earlier next time.
    _, order, offsets = min(tried)
    cost = len(spans) + sum(map(len, neighbours))
    for step in range(min(_EFFORT // cost, 2 * len(spans))):
        top = max(order, key=lambda i: offsets[i] + spans[i].size)
        at = order.index(top)
        order.insert(at * (step % 3) // 3, order.pop(at))
        offsets = _lowest_fit(spans, neighbours, order)
        yield offsets


def neighbours_of(spans: Sequence[Span]) -> list[list[int]] | None:
    """Lists for each span those that are live with it, or returns None if too many."""
    found: list[list[int]] = [[] for _ in spans]
    budget = _NEIGHBOURS * len(spans) // 2 + _EFFORT
    live: list[tuple[int, int]] = []
    for i in sorted(range(len(spans)), key=spans.__getitem__):
        while live and live[0][0] < spans[i].first:
            heappop(live)
        budget -= len(live)
        if budget < 0:
            return None
        for _, other in live:
            found[i].append(other)
            found[other].append(i)
        heappush(live, (spans[i].last, i))
    return found


def _lowest_fit(
    spans: Sequence[Span], neighbours: list[list[int]], order: list[int]
) -> list[int]:
    """Gives each span in turn the lowest offset that is clear of its neighbours."""
    placed: dict[int, tuple[int, int]] = {}
    for i in order:
        offset, span = 0, spans[i]
        for start, end in sorted(placed[n] for n in neighbours[i] if n in placed):
            if offset + span.size <= start:
                break
            offset = max(offset, aligned(end, span.alignment))
        placed[i] = offset, offset + span.size
    return [placed[i][0] for i in range(len(spans))]


class _Heap:
    """A best-fit allocator of offsets."""

    def __init__(self) -> None:
        self._top = 0
        self._holes: list[tuple[int, int]] = []
        """
        The length and the start of each free range below the top, in sorted order.
        """
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int, alignment: int) -> int:
        """Takes the smallest hole that fits, or else room at the top."""
        at = bisect_left(self._holes, (size, 0))
        for length, start in self._holes[at : at + 8]:
            offset = aligned(start, alignment)
            if offset + size <= start + length:
                self._close(start)
                self.release(start, offset)
                self.release(offset + size, start + length)
                return offset
        start, offset = self._top, aligned(self._top, alignment)
        self._top = offset + size
        self.release(start, offset)
        return offset

    def release(self, start: int, end: int) -> None:
        """Frees a range, and merges it with the holes on either side."""
        if start == end:
            return
        if start in self._start_of:
            start = self._start_of[start]
            self._close(start)
        if end in self._end_of:
            end = self._close(end)
        if end == self._top:
            self._top = start
        else:
            self._end_of[start], self._start_of[end] = end, start
            insort(self._holes, (end - start, start))

    def _close(self, start: int) -> int:
        """Removes the hole that begins at `start`, and returns its end."""
        end = self._end_of.pop(start)
        del self._start_of[end]
        del self._holes[bisect_left(self._holes, (end - start, start))]
        return end


def _sweep(spans: Sequence[Span]) -> list[int]:
    """Packs as a heap would, by allocating and freeing in the order of time."""
    heap, offsets = _Heap(), [0] * len(spans)
    live: list[tuple[int, int]] = []
    for i in sorted(range(len(spans)), key=lambda i: (spans[i].first, -spans[i].last)):
        while live and live[0][0] < spans[i].first:
            _, dead = heappop(live)
            heap.release(offsets[dead], offsets[dead] + spans[dead].size)
        if spans[i].size:
            offsets[i] = heap.take(spans[i].size, spans[i].alignment)
            heappush(live, (spans[i].last, i))
    return offsets
