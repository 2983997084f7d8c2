"""The most memory that each function holds, by buffer and by layer of the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl_bufferize.explainer.sites import Site, is_in_model
from xdsl_bufferize.explainer.timeline import Bar, MemoryTimeline


@dataclass(frozen=True, kw_only=True)
class HeldBuffer:
    """A buffer that counts towards a peak."""

    name: str
    """This is its name in the program after the pipeline."""
    type: str
    bytes: int | None
    at: Site | None
    """It holds the result of this op of the input."""
    slots: tuple[HeldBuffer, ...] = ()
    """An arena or a scratch argument holds these buffers when it is fullest."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One layer's share of a peak. Where layers have no names, it is one line's."""

    name: str
    """This is the layer's path, such as `mlp[0]`, or else its `model.py:22`."""
    bytes: int
    at: Site | None
    """This op makes the largest of the layer's buffers."""


@dataclass(frozen=True, kw_only=True)
class Peak:
    """The most bytes that one function holds at once."""

    function: str
    bytes: int | None
    """This is None if it is known only at run time. `caveats` then says why."""
    at: Site | None
    """This op runs when the most is needed."""
    buffers: tuple[HeldBuffer, ...]
    """The largest comes first."""
    layers: tuple[Layer, ...]
    """The largest comes first. It is empty unless the input has a model's locations."""
    gaps: int
    """So many bytes of the arenas are in no buffer, even when they are fullest."""
    caveats: tuple[str, ...]


def _held(bar: Bar) -> HeldBuffer:
    slots = tuple(map(_held, bar.slots))
    return HeldBuffer(
        name=bar.name, type=bar.type, bytes=bar.size, at=bar.at, slots=slots
    )


def _pieces(bars: Sequence[Bar]) -> Iterator[tuple[int, Site | None]]:
    """Yield the size and the site of each buffer. An arena gives way to its slots."""
    for bar in bars:
        if not bar.size:
            continue
        # The bounds of open slots need not all be reached at once.
        if 0 < sum(slot.size or 0 for slot in bar.slots) <= bar.size:
            yield from _pieces(bar.slots)
        else:
            yield bar.size, bar.at


def _layers(pieces: Sequence[tuple[int, Site | None]]) -> tuple[Layer, ...]:
    if not any(is_in_model(site) for _, site in pieces):
        return ()
    groups = defaultdict[str, list[tuple[int, Site | None]]](list)
    for size, site in sorted(pieces, key=lambda piece: -piece[0]):
        name = "<unknown>" if site is None else site.layer or str(site)
        groups[name].append((size, site))
    layers = (
        Layer(name=name, bytes=sum(size for size, _ in group), at=group[0][1])
        for name, group in groups.items()
    )
    return tuple(sorted(layers, key=lambda layer: -layer.bytes))


def peak_of(timeline: MemoryTimeline) -> Peak:
    pieces = list(_pieces(timeline.at_peak)) if timeline.peak else []
    if timeline.callee:
        pieces.append((timeline.callee.size, timeline.callee.at))
    return Peak(
        function=timeline.function,
        bytes=timeline.peak,
        at=timeline.at,
        buffers=tuple(map(_held, timeline.at_peak)),
        layers=_layers(pieces),
        gaps=(timeline.peak or 0) - sum(size for size, _ in pieces),
        caveats=tuple(timeline.caveats),
    )
