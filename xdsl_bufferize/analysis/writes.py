"""Whether a write may be in place, and if not, what should be copied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.areas import Box, Path, disjoint, same_elements
from xdsl_bufferize.analysis.buffers import (
    MAX_OCCUPANTS,
    Buffer,
    Conflict,
    Place,
    Spot,
)
from xdsl_bufferize.analysis.decisions import (
    Cause,
    conflict_cause,
    defining_op,
    describe,
)
from xdsl_bufferize.analysis.eviction import Evictor
from xdsl_bufferize.analysis.intents import Goal, Put
from xdsl_bufferize.analysis.program import Node
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.effects import Operand, Runs, Write
from xdsl_bufferize.interface import op_name

_MAX_CONFLICTS = 8
SKIPPED = Cause(
    "the analysis is skipped, so each write gets its own buffer",
    "drop copy-before-write",
)


class Claims:
    """The spots that the operands of one op, or of one edge, read or write."""

    def __init__(self) -> None:
        self._claims: dict[Buffer, list[tuple[Path, Operand]]] = defaultdict(list)

    def add(self, place: Place, use: Operand) -> None:
        for buffer, path in place.spots():
            self._claims[buffer].append((path, use))

    def rivals(
        self, place: Place, elementwise: Sequence[int] = ()
    ) -> Iterator[Operand]:
        for buffer, path in place.spots():
            claims = self._claims.get(buffer, ())
            for other, use in claims:
                if len(claims) > MAX_OCCUPANTS or not (
                    disjoint(path, other)
                    or (use.number in elementwise and same_elements(path, other))
                ):
                    yield use


class Writer:
    """Decides the writes of one op, or of one edge, in turn."""

    def __init__(self, state: State, node: Node, reads: Sequence[int]) -> None:
        self._state = state
        self._node = node
        self._reads = Claims()
        self._writes = Claims()
        for operand in reads:
            use = Operand(node.op, operand)
            if use in state.facts.liveness.needed:
                self._reads.add(state.operand_place(use), use)

    def decide(self, write: Write, goals: Sequence[Goal] = ()) -> Place:
        """Where the destination is when the op runs."""
        state = self._state
        use = Operand(self._node.op, write.operand)
        if use in state.copies:
            return state.copies[use]
        place = state.place(use.value)
        target = place.narrowed(state.facts.liveness.paths.get(use, ()))
        if write.source is not None:
            source = Operand(use.op, write.source)
            undefined = source not in state.facts.liveness.needed
            if undefined or state.operand_place(source).same_as(target):
                state.redundant.add(use)
                return place
        if state.skips_analysis and not write.pinned:
            return state.move(use, SKIPPED)
        if (cause := self._clear_way(write, use, target, goals)) is not None:
            if write.pinned:
                state.unpinned.append(replace(cause, write=use))
            place.root.refused.append((use, cause))
            return state.move(use, cause)
        self._writes.add(target, use)
        return place

    def fits(
        self, target: Place, elementwise: Sequence[int], goals: Sequence[Goal]
    ) -> bool:
        """Whether the op could write there, if that were its destination."""
        spots = target.spots()
        return not (
            self._forbidden(spots, goals)
            or any(self._state.timeline.loss_of(buffer) for buffer, _ in spots)
            or any(self._state.timeline.conflicts(spots, self._node.enter))
            or any(self._reads.rivals(target, elementwise))
            or any(self._writes.rivals(target))
        )

    def claim(self, target: Place, use: Operand) -> None:
        self._writes.add(target, use)

    def _clear_way(
        self, write: Write, use: Operand, target: Place, goals: Sequence[Goal]
    ) -> Cause | None:
        """None if the write is in place, perhaps because others are copied instead."""
        state, spots = self._state, target.spots()
        evictor = Evictor(state, use)
        if (cause := self._forbidden(spots, goals)) is not None:
            cause = replace(cause, write=use)
            evictor.copy_outermost_slice(cause, None)
            return cause
        for rival in self._writes.rivals(target):
            what = f"{describe(use.value)} through two of its operands"
            if rival.value is not use.value:
                what = (
                    f"both {describe(use.value)} and {describe(rival.value)}, "
                    "which may share a buffer"
                )
            return Cause(
                f"{op_name(use.op)} would write {what}",
                "give each its own destination",
                use,
            )
        insists = write.pinned or any(self._serves(goal, target) for goal in goals)
        rivals = [
            rival
            for rival in islice(
                self._reads.rivals(target, write.elementwise), MAX_OCCUPANTS
            )
            if rival not in state.copies
        ]
        for rival in rivals:
            if not write.pinned and rival.number != write.source:
                return conflict_cause(use, rival.value, use.op)
        if len(rivals) == MAX_OCCUPANTS:
            return conflict_cause(use, rivals[0].value, use.op)
        for buffer, _ in spots:
            loss = state.timeline.loss_of(buffer)
            if loss and not (
                insists and loss.by and evictor.ask_to_move(loss.by, loss.cause)
            ):
                return replace(loss.cause, write=use)
        found = state.timeline.conflicts(spots, self._node.enter)
        limit = MAX_OCCUPANTS if write.pinned else _MAX_CONFLICTS
        conflicts = list(islice(found, limit + 1))
        if conflicts and not (
            len(conflicts) <= limit
            and (write.pinned or not self._any_is_yielded(conflicts, target))
            and evictor.evict(conflicts, insists)
        ):
            worst = evictor.most_stubborn(conflicts)
            cause = evictor.cause_of(worst)
            evictor.copy_outermost_slice(cause, worst.reading.until)
            return cause
        for rival in rivals:
            state.move(rival, conflict_cause(use, rival.value, use.op))
        return None

    def _forbidden(self, spots: Sequence[Spot], goals: Sequence[Goal]) -> Cause | None:
        state = self._state
        for buffer, _ in spots:
            if buffer.read_only is not None:
                return buffer.read_only
        born = min(buffer.born for buffer, _ in spots)
        for loop in reversed(state.repeating):
            if born > loop.enter:
                break
            name = op_name(loop.op)
            if loop.runs is Runs.IN_PARALLEL:
                if state.facts.program.settings.check_parallel_regions:
                    return Cause(
                        f"the destination comes from above {name}, whose trips may "
                        "run at once and cannot share it",
                        "take the destination from shared_outs, or make it in the body",
                    )
            elif any(
                isinstance(goal, SSAValue) and defining_op(goal) is loop.op
                for goal in goals
            ):
                return Cause(
                    f"the result is yielded to the next trip of {name}, which would "
                    "overwrite it in the same destination from above the loop",
                    "compute into the iter_arg, or let `bufferize` rotate buffers",
                )
        return None

    def _any_is_yielded(self, conflicts: Sequence[Conflict], target: Place) -> bool:
        """Whether a tensor in the way has to stay in this loop argument's buffer."""
        goals = self._state.facts.intents.goals
        return any(
            isinstance(goal, SSAValue) and self._serves(goal, target)
            for holder, _ in conflicts
            if isinstance(holder, SSAValue)
            for goal in goals.get(holder, ())
        )

    def _serves(self, goal: Goal, target: Place) -> bool:
        """Whether a result in `target` would arrive at the goal without a copy."""
        places = self._state.places
        if not isinstance(goal, Put):
            return goal in places and places[goal].root is target.root
        destination = places.get(goal.destination.value)
        if destination is not None:
            wanted = destination.narrowed(goal.path)
            return wanted.root is target.root and not disjoint(wanted.path, target.path)
        return any(isinstance(step, Box) and step in target.path for step in goal.path)
