"""Graph walks with no recursion, and sets that are held as integers."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def components(
    nodes: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]
) -> list[list[Node]]:
    """
    Return the strongly connected components, by Tarjan's algorithm. Each comes after
    all those that it leads to, so the edges a -> b, b -> c and c -> b give `[[b, c],
    [a]]`.
    """
    found: list[list[Node]] = []
    low: dict[Node, int] = {}
    done: set[Node] = set()
    pending: list[Node] = []
    for origin in nodes:
        if origin in low:
            continue
        low[origin] = 0
        pending.append(origin)
        path = [(origin, 0, iter(neighbours(origin)))]
        while path:
            node, depth, rest = path[-1]
            for other in rest:
                if other not in low:
                    low[other] = len(pending)
                    path.append((other, len(pending), iter(neighbours(other))))
                    pending.append(other)
                    break
                if other not in done:
                    low[node] = min(low[node], low[other])
            else:
                path.pop()
                if low[node] == depth:
                    found.append(pending[depth:])
                    done.update(found[-1])
                    del pending[depth:]
                else:
                    parent = path[-1][0]
                    low[parent] = min(low[parent], low[node])
    return found


def reachable(seeds: Iterable[Node], edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    seen = set(seeds)
    todo = list(seen)
    while todo:
        for other in edges.get(todo.pop(), ()):
            if other not in seen:
                seen.add(other)
                todo.append(other)
    return seen


def bits(mask: int) -> Iterator[int]:
    """Yield the positions of the set bits in rising order: 0 and 2 for `0b101`."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Demand:
    """
    Tracks which values are still needed after each step, as bit sets in a Fenwick tree.

    After `add(3, 0b10)`, value 1 is needed until step 3: `after(2)` gives `0b10`, and
    `after(3)` gives 0.
    """

    def __init__(self, length: int) -> None:
        self._masks = [0] * (length + 2)

    def add(self, until: int, mask: int) -> None:
        while until > 0:
            self._masks[until] |= mask
            until &= until - 1

    def after(self, index: int) -> int:
        mask, at = 0, index + 1
        while at < len(self._masks):
            mask |= self._masks[at]
            at += at & -at
        return mask
