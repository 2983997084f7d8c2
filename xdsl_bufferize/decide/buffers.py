"""
Models buffers, the tensors that live in them, and the reads that are still to come.

    %u = tensor.insert %x into %t[%i]
    tensor.extract %t[%j]

`%t` occupies a buffer until its last read, which is the extraction. So the insertion
finds an occupant in the buffer that it would write, and that is a conflict.
"""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import (
    MAX_STEPS,
    WHOLE,
    ElementSet,
    Path,
    Somewhere,
    same_elements,
)
from xdsl_bufferize.analysis.tensors.program import Node, NumberedRegion
from xdsl_bufferize.decide.decisions import Cause
from xdsl_bufferize.decide.liveness import Reading
from xdsl_bufferize.interfaces.effects import Carry, Share
from xdsl_bufferize.ir.queries import Operand

MAX_ALTERNATIVES = 32
"""A tensor that may be in more buffers than this is treated as read-only."""
MAX_OCCUPANTS = 128
"""A buffer with more occupants than this is assumed to conflict with any write."""
_MAX_PROBES = 32


class WriteBan(NamedTuple):
    """From `position` on, a buffer is in other hands and may not be written."""

    position: int
    cause: Cause
    by: Operand | None = None
    """The operand that gave the buffer away. A copy there would lift the ban."""
    exposed: bool = False
    """Whether it went to a memref, which may outlive the function."""


class Occupant(NamedTuple):
    """A claim on an area of a buffer, for reads up to the position `until`."""

    until: int
    serial: int
    holder: SSAValue | Operand
    """The tensor that is read, or an operand whose op holds on to the buffer."""
    area: ElementSet
    readings: Sequence[Reading]


@dataclass(eq=False, slots=True)
class AbstractBuffer:
    """A buffer as the planner sees it, which exists from the position `born` on."""

    born: int
    origin: SSAValue | Operand
    """The tensor that brings it in, or the operand that is given it."""
    read_only: Cause | None = None
    """The reason why it may never be written, if there is one."""
    allocated: bool = True
    """Whether it is the function's to use, unlike a global or a given memref."""
    arguments: frozenset[int] = frozenset()
    """The function's arguments that it may be."""
    is_argument: bool = False
    choices: tuple[BufferPart, ...] | None = None
    """If it is the result of a join, it may be any of these buffers, or itself."""
    last_write: int = -1
    ban: WriteBan | None = None
    refused: list[tuple[Operand, Cause]] = field(
        default_factory=list[tuple[Operand, Cause]]
    )
    """The writes to it that had to go elsewhere."""
    occupants: list[Occupant] = field(default_factory=list[Occupant])


class BufferPart(NamedTuple):
    """A part of one buffer."""

    buffer: AbstractBuffer
    path: Path


class Storage(NamedTuple):
    """Says where a tensor is: in a part of a buffer, which may stand for several."""

    root: AbstractBuffer
    path: Path = ()

    def parts(self) -> Sequence[BufferPart]:
        """Lists each buffer that the tensor may be in, with its part of that buffer."""
        if self.root.choices is None:
            return (BufferPart(self.root, self.path),)
        return [
            BufferPart(buffer, path + self.path) for buffer, path in self.root.choices
        ]

    def narrowed(self, steps: Path) -> Storage:
        """Returns the storage of a view. A path that gets too long is made vague."""
        path = self.path + steps
        if len(path) > MAX_STEPS:
            path = (*path[: MAX_STEPS // 2], Somewhere(max(s.position for s in path)))
        return Storage(self.root, path)

    def same_as(self, other: Storage) -> bool:
        """Whether both surely list the same memory in the same order."""
        return self.root is other.root and same_elements(self.path, other.path)


@dataclass(eq=False)
class CarriedTensor:
    """One slot of a loop: an iter_arg, with its init, its yield and its result."""

    effect: Carry | Share
    init: Operand
    start: Storage
    buffer: AbstractBuffer
    """This buffer stands for whatever the argument holds in a given iteration."""
    owns: bool
    """Whether the body may write the argument's buffer. See `loops.py`."""
    next: Storage | None = None
    """The storage that is yielded to it, or None if that is its own buffer."""
    final: Storage | None = None
    """The storage that it holds when the loop ends."""


class Conflict(NamedTuple):
    """A later read that would see a write."""

    holder: SSAValue | Operand
    reading: Reading


@dataclass(slots=True)
class Branching:
    """
    A region that is being visited, and in which or beside which code may be skipped.

    That is one branch of an op, or a region of several blocks.
    """

    node: Node | None
    body: NumberedRegion
    block: int = 0
    """The number of the block that is being visited."""

    def leads_to(self, reading: Reading) -> bool:
        """Whether branches lead to the read without defining its tensor anew."""
        body = self.body
        numbered = body.blocks[self.block]
        start, scope = numbered.start, numbered.scope
        while scope is not None and scope.start > max(reading.defined, body.start):
            start, scope = scope.start, scope.parent
        source, target = (
            bisect_right(body.blocks, position, key=lambda numbered: numbered.start) - 1
            for position in (start, reading.at)
        )
        return body.graph is None or body.graph.reaches(source, target)


class FutureReads:
    """Knows the position being visited, and which reads can still follow it."""

    def __init__(self) -> None:
        self.now = 0
        self.branchings: list[Branching] = []
        self._serial = 0

    def occupy(
        self,
        storage: Storage,
        holder: SSAValue | Operand,
        readings: Sequence[Reading],
        area: ElementSet = WHOLE,
    ) -> None:
        """Records that these reads will look at an area of the storage."""
        for buffer, path in storage.parts():
            if buffer.read_only is None:
                self._serial += 1
                until = readings[-1].until
                occupant = Occupant(
                    until, self._serial, holder, area.under(path), readings
                )
                heapq.heappush(buffer.occupants, occupant)

    def conflicts(self, parts: Iterable[BufferPart], after: int) -> Iterator[Conflict]:
        """Yields the reads past `after` that would see a write to these parts."""
        for buffer, path in parts:
            occupants = buffer.occupants
            while occupants and occupants[0].until < self.now:
                heapq.heappop(occupants)
            if len(occupants) > MAX_OCCUPANTS:
                yield Conflict(occupants[-1].holder, occupants[-1].readings[-1])
                continue
            for occupant in occupants:
                if occupant.until > after and occupant.area.meets(path):
                    if reading := self._next_reading(occupant.readings, after):
                        yield Conflict(occupant.holder, reading)

    def ban_on(self, buffer: AbstractBuffer) -> WriteBan | None:
        """Returns how the buffer was given away, unless that was in another branch."""
        ban = buffer.ban
        if ban is None or any(
            branching.node
            and branching.node.enter < ban.position < branching.body.start
            for branching in self.branchings
        ):
            return None
        return ban

    def forbid_writes(self, parts: Iterable[BufferPart], ban: WriteBan) -> None:
        for buffer, _ in parts:
            if self.ban_on(buffer) is None:
                buffer.ban = ban

    def _next_reading(self, readings: Sequence[Reading], after: int) -> Reading | None:
        """Returns the first read past `after` that can follow the current position."""
        index = bisect_right(readings, after, key=lambda reading: reading.until)
        for _ in range(_MAX_PROBES):
            if index == len(readings):
                return None
            if (resume := self._unreachable_until(readings[index])) is None:
                break
            skipped = bisect_right(readings, resume, key=lambda reading: reading.until)
            index = max(index + 1, skipped)
        return readings[index] if index < len(readings) else None

    def _unreachable_until(self, reading: Reading) -> int | None:
        """
        Returns None if the read can follow, and else a position up to which none can.
        """
        for branching in reversed(self.branchings):
            body = branching.body
            if reading.until > body.end:
                if branching.node is not None and reading.until < branching.node.exit:
                    return branching.node.exit - 1
            elif body.graph is None or branching.leads_to(reading):
                return None
            else:
                return 0
        return None
