"""
Decides which buffers share an allocation, and where that allocation is made.

Each scope compares several plans. One only passes dead buffers on to later ones of the
same type. Another packs all buffers into an arena. An arena is held from its first use
to its last, so it can raise the peak:

    use %a;  call @needs_much_memory();  use %b

Here an arena for `%a` and `%b` is held during the call, when neither is live. So
further plans cut the arena in two at such places. Of the plans whose peak is close to
the lowest, the one with the fewest allocations wins.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import pairwise

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import BlockArgument, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.memrefs.aliases import Aliases
from xdsl_bufferize.analysis.memrefs.call_summaries import analyze_functions
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import defining_op, is_private
from xdsl_bufferize.ir.signature_marks import HOLDS, marked
from xdsl_bufferize.manage.planning.lifetimes import Lifetimes
from xdsl_bufferize.manage.planning.limits import (
    MemoryLimitError,
    pack_within,
    raise_greatest,
    space_name,
)
from xdsl_bufferize.manage.planning.open_arenas import pack_open
from xdsl_bufferize.manage.planning.placed_buffers import (
    PlacedBuffer,
    guessed_bytes,
    placed_buffer,
)
from xdsl_bufferize.prepare.sizes.unbounded import unbounded
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.spans import Span, peak, profile
from xdsl_bufferize.value_types.shaped import has_identity_layout, is_buffer

_TOLERANCE = 1.04
"""Each halving of the number of allocations may raise the peak by this factor."""


@dataclass(eq=False)
class Allocation:
    """One allocation, and the buffers that live in it."""

    point: Operation
    held: Span
    members: list[PlacedBuffer]
    offsets: list[int] | None = None
    """
    The members' offsets, if it is an arena. Otherwise all members have the allocation's
    own type. In an arena of open size these are the offsets at typical sizes.
    """
    neighbours: list[list[int]] | None = None
    """
    Lists the members that each one must not overlap, if the arena has an open size.
    """


@dataclass
class Placement:
    """The plan of a function or of a scope. Byte counts include those of callees."""

    allocations: list[Allocation] = field(default_factory=list[Allocation])
    peak: int = 0
    live_bytes: int = 0
    """The most bytes that are live at once, which is a lower bound on `peak`."""
    excess: MemoryLimitError | None = None
    """The error, if `peak` is over the limit."""


def place_module(
    module: ModuleOp, arena: bool, limits: Mapping[str, int] | None = None
) -> dict[func.FuncOp, tuple[Lifetimes, Placement]]:
    """
    Plans each function, callees first, and each memory space by itself.

    `limits` bounds the spaces that it names. Past one, this raises `MemoryLimitError`.
    """
    graph = CallGraph(module)
    plans: dict[func.FuncOp, tuple[Lifetimes, Placement]] = {}
    by_space: dict[func.FuncOp, dict[str, Placement]] = {}
    for aliases in analyze_functions(graph, lambda _: False):
        lifetimes, function = Lifetimes(aliases), aliases.flow.function
        callees = {
            op: by_space.get(callee)
            for op in aliases.flow.order
            if isinstance(op, func.CallOp)
            and (callee := graph.callee.get(op))
            and not callee.is_declaration
        }
        spaces = {*map(_space_of, aliases.allocations), *(limits or ())}
        spaces.update(*(each for each in callees.values() if each))
        found = by_space[function] = {
            space: _place_space(
                lifetimes, callees, arena, space, (limits or {}).get(space)
            )
            for space in sorted(spaces)
        }
        whole = Placement(
            [each for plan in found.values() for each in plan.allocations],
            sum(plan.peak for plan in found.values()),
            sum(plan.live_bytes for plan in found.values()),
        )
        plans[function] = lifetimes, whole
    raise_greatest(
        plan.excess
        for found in by_space.values()
        for plan in found.values()
        if plan.excess
    )
    return plans


def _space_of(buffer: SSAValue) -> str:
    assert is_buffer(buffer.type)
    return space_name(buffer.type.memory_space)


def _place_space(
    lifetimes: Lifetimes,
    callees: Mapping[func.CallOp, Mapping[str, Placement] | None],
    arena: bool,
    space: str,
    limit: int | None,
) -> Placement:
    """
    Plans one memory space of one function.

    `callees` has the plans of each call's function, or None if the call may come back
    to this one.
    """
    flow, body = lifetimes.flow, lifetimes.flow.function.body
    scopes = {r: _Scope(lifetimes, r, limit) for r in lifetimes.scope.values()}

    def scope_of(op: Operation) -> _Scope:
        assert op.parent is not None
        return scopes[lifetimes.scope[op.parent]]

    for buffer in lifetimes.buffers:
        if buffer.op.memref.first_use and _space_of(buffer.op.memref) == space:
            if limit is not None and buffer.max_bytes is None:
                raise unbounded(buffer.op, "memory-limit")
            scope_of(buffer.op).members.append(placed_buffer(lifetimes, buffer, arena))
    for op, span in _unplaced_spans(lifetimes, space, is_limited=limit is not None):
        scope_of(op).add(op, span, span.size)
    for call, callee in callees.items():
        scope, at = scope_of(call), flow.start[call]
        if callee is None:
            # Whatever is held here is held once for each level of the recursion.
            scope.reentries.append(at)
            if limit is not None:
                raise BufferizationError(call, "memory-limit cannot bound a recursion")
        elif inner := callee.get(space):
            scope.add(call, Span(at, at, inner.peak), inner.live_bytes)
    # Inner scopes go first, since each counts as one block of memory in its parent.
    whole = Placement()
    for region in sorted(scopes, key=flow.start.__getitem__, reverse=True):
        found = scopes[region].place()
        whole.allocations += found.allocations
        if region is body:
            whole.peak, whole.live_bytes = found.peak, found.live_bytes
        elif found.peak and region.parent is not None:
            span = Span(flow.start[region], flow.end[region], found.peak)
            scope_of(region.parent).add(region.parent, span, found.live_bytes)
    if limit is not None and whole.peak > limit:
        live = scopes[body].live()
        whole.excess = MemoryLimitError(flow.function, space, limit, whole.peak, live)
    return whole


def _unplaced_spans(
    lifetimes: Lifetimes, space: str, is_limited: bool
) -> Iterator[tuple[Operation, Span]]:
    """
    Yields the memory that counts towards the peak, but that the plan cannot move.

    That is what calls and clones return. A limit must hold in every run, so under one
    this also yields what a function only may hold.
    """
    flow = lifetimes.flow
    allocations = [
        (value.owner, value)
        for value in lifetimes.aliases.allocations
        if isinstance(value.owner, Operation) and _space_of(value) == space
    ]
    for op, value in allocations:
        if isinstance(op, memref.AllocOp):
            continue
        size = lifetimes.max_bytes(value, op)
        if size is None:
            if is_limited:
                raise unbounded(op, "memory-limit")
            size = guessed_bytes(value.type)
        first = flow.defined_at(value) + 1
        yield op, Span(first, max(first, lifetimes.last[value]), size)
    if not is_limited:
        return
    for op, value in allocations:
        for span in _further_instances(lifetimes, value):
            yield op, span
    for op, value in _copied_results(lifetimes.aliases):
        if _space_of(value) == space:
            if (size := lifetimes.max_bytes(value, op)) is None:
                raise unbounded(op, "memory-limit", value)
            yield op, Span(flow.start[op], flow.start[op], size)


def _further_instances(lifetimes: Lifetimes, value: SSAValue) -> Iterator[Span]:
    """
    Yields what an allocation may hold beyond one instance up to its last use.

    A loop may still carry earlier instances, and the program may free one late.
    """
    flow, type_ = lifetimes.flow, value.type
    is_dense = isa(type_, MemRefType) and has_identity_layout(type_)
    if lifetimes.is_stored(value) or not is_dense:
        message = "memory-limit cannot bound a buffer that is stored or has a layout"
        raise BufferizationError(defining_op(value), message)
    size = lifetimes.max_bytes(value, defining_op(value) or flow.function) or 0
    if lifetimes.is_carried(value):
        # Each block argument may hold an earlier instance.
        holders = lifetimes.aliases.ahead([value])
        count = sum(isinstance(holder, BlockArgument) for holder in holders)
        at = flow.defined_at(value)
        yield Span(
            min(map(flow.defined_at, holders)),
            max(at, lifetimes.last[value]),
            count * size,
        )
    if lifetimes.is_freed_by_hand(value):
        yield Span(lifetimes.last[value] + 1, flow.end[flow.function.body], size)


def _copied_results(aliases: Aliases) -> Iterator[tuple[Operation, SSAValue]]:
    """Yields the results that deallocation may copy for the calling convention."""
    function = aliases.flow.function
    if is_private(function):
        return
    borrowed, summary = aliases.ahead(aliases.foreign), aliases.summary().results
    held = set(marked(function, HOLDS).values())
    for op in aliases.returns:
        for index, value in enumerate(op.operands):
            if is_buffer(value.type) and index not in held:
                if aliases.root[value] in borrowed or summary[index].shared:
                    yield op, value


def _accepted_peak(plan: Placement, lowest: Placement) -> float:
    """
    Returns the highest peak at which `plan` is still preferred to `lowest`.

    A plan with 2 allocations in place of 8 has halved them twice, so its peak may be
    higher by `_TOLERANCE` squared.
    """
    ratio = len(lowest.allocations) / max(len(plan.allocations), 2)
    # Peaks that rest on a guess of open sizes are less certain, so they count less.
    is_open = any(each.neighbours is not None for each in plan.allocations)
    tolerance = _TOLERANCE**2 if is_open else _TOLERANCE
    # Alignment alone is no reason to give up an arena.
    return lowest.peak * tolerance ** math.log2(max(ratio, 2)) + 64


class _Scope:
    """Places the buffers of a function's body, or of one parallel region."""

    def __init__(self, lifetimes: Lifetimes, region: Region, limit: int | None) -> None:
        self._flow = lifetimes.flow
        self._limit = limit
        self._region = region
        self.members: list[PlacedBuffer] = []
        self.reentries: list[int] = []
        """The positions of recursive calls, across which no arena may be held."""
        self._others: list[Span] = []
        self._others_live: list[tuple[Operation, Span]] = []

    def add(self, op: Operation, span: Span, live_bytes: int) -> None:
        """
        Counts memory that this scope holds but does not place, such as a callee's.
        """
        self._others.append(span)
        self._others_live.append((op, span._replace(size=live_bytes)))

    def live(self) -> list[tuple[Operation, Span]]:
        """Lists when each piece of memory is live, with the op that asks for it."""
        return [*self._others_live, *((t.buffer.op, t.live) for t in self.members)]

    def place(self) -> Placement:
        """Picks the plan of fewest allocations whose peak is close to the lowest."""
        live_bytes = peak(span for _, span in self.live())
        enough = peak([*self._others, *(t.live for t in self.members)]) * _TOLERANCE
        enough = enough if self._limit is None else min(enough, self._limit)
        plans: list[Placement] = []
        for allocations in self._candidates(enough):
            highest = peak(
                [*self._others, *(allocation.held for allocation in allocations)]
            )
            plans.append(Placement(allocations, highest, live_bytes))
            if highest <= enough and len(allocations) <= 1:
                break
        lowest = min(plans, key=lambda plan: (plan.peak, len(plan.allocations)))
        fitting = (plan for plan in plans if plan.peak <= _accepted_peak(plan, lowest))
        if self._limit is not None:
            fitting = (p for p in plans if p.peak <= max(self._limit, lowest.peak))
        return min(fitting, key=lambda plan: (len(plan.allocations), plan.peak))

    def _candidates(self, enough: float) -> Iterator[list[Allocation]]:
        """Yields the plans to compare. A peak of `enough` needs no further cuts."""
        yield self._reuse(self.members)
        packable = [member for member in self.members if member.packable]
        yield from self._with_arenas(packable, enough)
        # Buffers of open size may be better left out, if their sizes come late.
        fixed = [member for member in packable if not member.extent.sizes]
        if len(fixed) < len(packable):
            yield from self._with_arenas(fixed, enough)

    def _with_arenas(
        self, packable: list[PlacedBuffer], enough: float
    ) -> Iterator[list[Allocation]]:
        """Yields plans that put these buffers in arenas: first whole, and then cut."""
        if len(packable) < 2:
            return
        packed = set(packable)
        rest = self._reuse([member for member in self.members if member not in packed])
        arenas = self._arenas_between_cuts(packable, self.reentries)
        yield arenas + rest
        others = [*self._others, *(allocation.held for allocation in rest)]
        if not others:
            return
        # Cut the arena wherever it would be held on top of too much other memory.
        held = list(profile([*others, *(allocation.held for allocation in arenas)]))
        highest = max(size for _, size in held)
        for limit in (max(enough, highest - 1), enough):
            cuts = [
                position
                for (first, size), (after, _) in pairwise(held)
                if size > limit
                for position in (first, after - 1)
            ]
            if cuts:
                yield (
                    self._arenas_between_cuts(packable, sorted(cuts + self.reentries))
                    + rest
                )

    def _arenas_between_cuts(
        self, members: list[PlacedBuffer], cuts: Sequence[int]
    ) -> list[Allocation]:
        """Makes arenas for each group of buffers that are held across the same cuts."""
        groups: dict[tuple[object, ...], list[PlacedBuffer]] = {}
        for member in members:
            first, last = member.held.first, member.held.last
            space = member.buffer.op.memref.type.memory_space
            key = (
                bisect_left(cuts, first),
                bisect_right(cuts, last),
                member.guard,
                space,
            )
            groups.setdefault(key, []).append(member)
        return [arena for group in groups.values() for arena in self._arenas(group)]

    def _arenas(self, members: list[PlacedBuffer]) -> Iterator[Allocation]:
        """Makes one arena, and starts another for each size that is known too late."""
        if not any(member.extent.sizes for member in members):
            yield self._arena(members)
            return
        first, *others = sorted(members, key=lambda member: member.held.first)
        group, start = [first], self._flow.start
        point = self._arena_point(first.point, first.held.last)
        ready_at = first.ready_at
        for member in others:
            widened = self._arena_point(point, member.held.last)
            if max(ready_at, member.ready_at) < start[widened]:
                group.append(member)
                point, ready_at = widened, max(ready_at, member.ready_at)
            else:
                yield self._arena(group)
                group, ready_at = [member], member.ready_at
                point = self._arena_point(member.point, member.held.last)
        yield self._arena(group)

    def _arena(self, members: list[PlacedBuffer]) -> Allocation:
        """Packs buffers into one arena. A single buffer keeps its own allocation."""
        flow = self._flow
        earliest = min(members, key=lambda member: member.held.first)
        if len(members) == 1 and not earliest.bounded:
            return Allocation(earliest.point, earliest.held, members)
        spans, neighbours = [member.live for member in members], None
        alignment = max(64, *(span.alignment for span in spans))
        if any(member.extent.sizes for member in members):
            offsets, size, neighbours = pack_open(spans, alignment, self._limit)
        else:
            offsets, size = pack_within(spans, self._limit)
        last = max(member.held.last for member in members)
        point = self._arena_point(earliest.point, last)
        held = Span(flow.start[point], last, size, alignment)
        return Allocation(point, held, members, offsets, neighbours)

    def _arena_point(self, point: Operation, last: int) -> Operation:
        """
        Finds the op at or before `point` whose block lasts until the position `last`.
        """
        flow = self._flow
        while (block := point.parent) is not None and not flow.encloses(block, last):
            region = block.parent
            assert region is not None
            assert region.parent is not None
            if region is not self._region and not flow.encloses(region, last):
                point = region.parent
                continue
            if block is not region.first_block:
                point = flow.ops[flow.blocks[region][0]][-1]
            break
        return point

    def _reuse(self, members: list[PlacedBuffer]) -> list[Allocation]:
        """
        Passes each dead buffer on to the next of its kind, if that raises no peak.
        """
        allocations: list[Allocation] = []
        busy: list[tuple[int, int, Allocation]] = []
        idle: dict[object, list[Allocation]] = {}
        # Memory use grows at these positions. A buffer is not kept idle across one.
        growth = sorted([*self.reentries, *(span.first for span in self._others)])
        for number, member in enumerate(sorted(members, key=lambda t: t.live.first)):
            while busy and busy[0][0] < member.live.first:
                allocation = heappop(busy)[2]
                idle.setdefault(_reuse_key(allocation.members[0]), []).append(
                    allocation
                )
            allocation = self._take_idle(
                idle.get(_reuse_key(member), []), member, growth
            )
            if allocation is None:
                allocation = self._arena([member])
                allocations.append(allocation)
                insort(growth, allocation.held.first)
            else:
                allocation.members.append(member)
                last = max(allocation.held.last, member.held.last)
                allocation.held = allocation.held._replace(last=last)
            if member.buffer.local and not member.bounded:
                heappush(busy, (member.live.last, number, allocation))
        return allocations

    def _take_idle(
        self, idle: list[Allocation], member: PlacedBuffer, growth: list[int]
    ) -> Allocation | None:
        """
        Takes an idle allocation that `member` can see, and that adds to no peak.

        `growth` has the positions where memory use grows. An allocation that would sit
        idle across one of them is dropped from `idle`, to be freed instead.
        """
        buffer = member.buffer
        while idle and not (buffer.by_hand or member.bounded):
            allocation = idle.pop()
            block = allocation.point.parent
            assert block is not None
            if buffer.local:
                visible = self._flow.encloses(block, self._flow.start[member.point])
            else:
                visible = member.point.parent is block
            since = bisect_right(growth, allocation.held.last)
            if visible and bisect_left(growth, member.held.first) <= since:
                return allocation
        return None


def _reuse_key(member: PlacedBuffer) -> object:
    """Two buffers with equal keys can use the same allocation."""
    op = member.buffer.op
    extras = tuple(op.symbol_operands), tuple(op.attributes.items()), op.alignment
    return op.memref.type, member.buffer.sizes, extras
