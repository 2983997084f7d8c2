"""
Searches for offsets that fit a limit, where the quick orders of `packing` do not.

Picture time running from left to right, and offsets upward. Each buffer is a block, and
the tops of the placed blocks form a skyline:

    offset 64            b b b b
    offset 0       a a a a     c c c c

Time is cut into sections, in each of which a fixed set of blocks is live. An order of
the blocks is packed by always filling the lowest stretch of the skyline with an early
block that lies within it. The search moves blocks that stick out, or their neighbours,
earlier in the order, and keeps the change unless it makes things much worse.
"""

from collections.abc import Sequence
from random import Random

from xdsl_bufferize.manage.planning.packing import aligned
from xdsl_bufferize.utils.spans import Span

_STEPS = 400_000_000
"""
The search ends when the blocks placed, times the sections, reach this number. That
takes about half a minute.
"""
_MAX_ORDERS_PER_BLOCK = 40
_WORSE_ACCEPTED = 0.1
"""A change is kept if the excess grows by at most a random part of this share."""
_MAX_MOVES = 8
"""One change moves at most this many blocks."""
_WALL_BONUS = 0.4
"""A block that touches a wall moves up the order by this share of all blocks."""
_WALL = 1 << 62


class _Skyline:
    """Packs blocks in a given order. Block `i` covers `starts[i]` up to `ends[i]`."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self.spans = spans
        self.starts, self.ends, self.sections = [0] * len(spans), [0] * len(spans), 0
        events = [(s.first, False, i) for i, s in enumerate(spans)]
        events += ((s.last, True, i) for i, s in enumerate(spans))
        is_rising = False
        for _, is_end, i in sorted(events):
            # A section ends at the first end that follows a start.
            if is_end and is_rising:
                self.sections += 1
            (self.ends if is_end else self.starts)[i] = self.sections
            is_rising = not is_end

    def pack(self, order: Sequence[int]) -> tuple[list[int], list[int]]:
        """Returns the offset of each block, and the top of each section."""
        count = self.sections
        # Index -1 wraps to the sentinel at the end, so both ends need no special case.
        floor, tops, offsets = [*[0] * count, _WALL], [0] * count, [0] * len(order)
        waiting: list[list[tuple[int, int]]] = [[] for _ in tops]
        for rank, i in enumerate(order):
            waiting[self.starts[i]].append((rank, i))
        for _ in order:
            while True:
                height = min(floor)
                left = right = floor.index(height)
                while floor[right] == height:
                    right += 1
                if chosen := self._best_within(left, right, floor, waiting):
                    break
                # Nothing fits in this stretch, so it is raised to its lower neighbour.
                lower_wall = min(floor[left - 1], floor[right])
                floor[left:right] = [lower_wall] * (right - left)
            _, i = chosen
            span, start, end = self.spans[i], self.starts[i], self.ends[i]
            offsets[i] = aligned(height, span.alignment)
            top = offsets[i] + span.size
            floor[start:end] = tops[start:end] = [top] * (end - start)
            waiting[start].remove(chosen)
        return offsets, tops

    def _best_within(
        self,
        left: int,
        right: int,
        floor: list[int],
        waiting: list[list[tuple[int, int]]],
    ) -> tuple[int, int] | None:
        """
        Picks the block for a stretch, and returns its rank and its number.

        Early blocks are preferred. So are those that touch a wall of the stretch, and
        twice as much if their top is level with that wall.
        """
        best, lowest, bonus = None, _WALL, _WALL_BONUS * len(self.spans)
        for start in range(left, right):
            for rank, i in waiting[start]:
                if (end := self.ends[i]) <= right:
                    top, score = floor[left] + self.spans[i].size, float(rank)
                    if start == left:
                        score -= 2 * bonus if floor[left - 1] == top else bonus
                    if end == right:
                        score -= 2 * bonus if floor[right] == top else bonus
                    if score < lowest:
                        best, lowest = (rank, i), score
                    break
        return best

    def live_between(self, start: int, end: int) -> list[int]:
        """Lists the blocks that are live in some section from `start` up to `end`."""
        pairs = enumerate(zip(self.starts, self.ends, strict=True))
        return [i for i, (first, last) in pairs if first < end and start < last]


def search(spans: Sequence[Span], limit: int) -> tuple[list[int], int]:
    """Returns the best offsets found and their size. The answer is deterministic."""
    skyline, random = _Skyline(spans), Random(0)
    starts, ends = skyline.starts, skyline.ends
    order = sorted(
        range(len(spans)), key=lambda i: (starts[i] - ends[i], -spans[i].size)
    )
    offsets, tops = skyline.pack(order)
    best = offsets, max(tops)

    def excess(heights: list[int]) -> int:
        return sum(height - limit for height in heights if height > limit)

    budget = _STEPS // (len(spans) * skyline.sections)
    for _ in range(min(budget, _MAX_ORDERS_PER_BLOCK * len(spans))):
        if best[1] <= limit:
            break
        changed, too_high = order[:], [s for s, top in enumerate(tops) if top > limit]
        for _ in range(random.randint(1, _MAX_MOVES)):
            section = random.choice(too_high)
            i = random.choice(skyline.live_between(section, section + 1))
            if random.random() < 0.5:
                i = random.choice(skyline.live_between(starts[i], ends[i]))
            at = changed.index(i)
            changed.insert(random.randint(0, at), changed.pop(at))
        offsets, heights = skyline.pack(changed)
        if max(heights) < best[1]:
            best = offsets, max(heights)
        if excess(heights) <= excess(tops) * (1 + _WORSE_ACCEPTED * random.random()):
            order, tops = changed, heights
    return best
