"""Bytes that are held over ranges of positions, and how they add up."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Span(NamedTuple):
    """Some bytes, held from one position to another, both included."""

    first: int
    last: int
    size: int
    alignment: int = 1


def profile(spans: Iterable[Span]) -> Iterator[tuple[int, int]]:
    """
    Yield each position at which the number of bytes held changes, with the new number.

    For example, 8 bytes over 0..2 and 4 bytes over 1..1 give (0, 8), (1, 12), (2, 8)
    and (3, 0).
    """
    changes: dict[int, int] = {}
    for span in spans:
        changes[span.first] = changes.get(span.first, 0) + span.size
        changes[span.last + 1] = changes.get(span.last + 1, 0) - span.size
    held = 0
    for position in sorted(changes):
        held += changes[position]
        yield position, held


def peak(spans: Iterable[Span]) -> int:
    return max((held for _, held in profile(spans)), default=0)
