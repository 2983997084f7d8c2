"""Offsets for blocks with known lives, so that those that meet do not overlap."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush

from xdsl_bufferize.utils.spans import Span, peak

_NEIGHBOURS = 40
"""Past this many neighbours for the average block, only sweeps are tried."""
_EFFORT = 20_000
"""About how many steps go into improving the best order."""


def pack(spans: Sequence[Span]) -> tuple[list[int], int]:
    """The offset of each span, and the size of the whole."""
    # Closer than this, only the gaps left by alignment could be won.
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
    return max(at + span.size for at, span in zip(offsets, spans, strict=True))


def aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def _attempts(spans: Sequence[Span]) -> Iterator[list[int]]:
    yield _sweep(spans)
    yield _sweep([span._replace(first=-span.last, last=-span.first) for span in spans])
    neighbours = neighbours_of(spans)
    if neighbours is None:
        return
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
    """For each span, those that are live with it. None if there are too many."""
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
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int, alignment: int) -> int:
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
        end = self._end_of.pop(start)
        del self._start_of[end]
        del self._holes[bisect_left(self._holes, (end - start, start))]
        return end


def _sweep(spans: Sequence[Span]) -> list[int]:
    """Allocate and free in the order of time."""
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
