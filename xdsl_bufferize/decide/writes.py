"""
Decides whether a write may be in place and, if not, what should be copied.

A write is in place unless its buffer is read-only, is shared between iterations, is
also used by another operand of the op, has been given away, or holds a tensor that is
read later. In the last case `eviction.py` may copy that tensor instead.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import (
    Box,
    Path,
    disjoint,
    same_elements,
)
from xdsl_bufferize.analysis.tensors.program import Node
from xdsl_bufferize.decide.buffers import (
    MAX_OCCUPANTS,
    AbstractBuffer,
    BufferPart,
    Conflict,
    Storage,
)
from xdsl_bufferize.decide.decisions import Cause, conflict_cause, describe
from xdsl_bufferize.decide.eviction import Evictor
from xdsl_bufferize.decide.goals import Goal, Insertion
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.effects import Runs, Write
from xdsl_bufferize.ir.queries import Operand, defining_op, op_name

_MAX_CONFLICTS = 8
SKIPPED = Cause(
    "the analysis is skipped, so each write gets its own buffer",
    "drop copy-before-write",
    key="copy-before-write",
)


class Claims:
    """Records what the operands of one op, or of one edge, read or write."""

    def __init__(self) -> None:
        self._claims: dict[AbstractBuffer, list[tuple[Path, Operand]]] = defaultdict(
            list
        )

    def add(self, storage: Storage, use: Operand) -> None:
        for buffer, path in storage.parts():
            self._claims[buffer].append((path, use))

    def overlaps(
        self, storage: Storage, elementwise: Sequence[int] = ()
    ) -> Iterator[Operand]:
        """
        Yields the operands whose claims may overlap the storage.

        An `elementwise` operand does not count if it has exactly the same elements.
        """
        for buffer, path in storage.parts():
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
                self._reads.add(state.operand_storage(use), use)

    def decide(self, write: Write, goals: Sequence[Goal] = ()) -> Storage:
        """Decides one write, and returns where its destination is when the op runs."""
        state = self._state
        use = Operand(self._node.op, write.operand)
        if use in state.copies:
            return state.copies[use]
        storage = state.storage(use.value)
        target = storage.narrowed(state.facts.liveness.paths.get(use, ()))
        if write.source is not None:
            source = Operand(use.op, write.source)
            undefined = source not in state.facts.liveness.needed
            if undefined or state.operand_storage(source).same_as(target):
                state.redundant.add(use)
                return storage
        is_fixed = write.pinned or use in state.facts.write_through.bound
        if state.skips_analysis and not is_fixed:
            return state.move(use, SKIPPED)
        if (cause := self._why_not_in_place(write, use, target, goals)) is not None:
            if write.pinned:
                state.failed_pins.append(replace(cause, write=use))
            storage.root.refused.append((use, cause))
            return state.move(use, cause)
        self._writes.add(target, use)
        return storage

    def fits(
        self, target: Storage, elementwise: Sequence[int], goals: Sequence[Goal]
    ) -> bool:
        """Whether the op could write there, if that were its destination."""
        parts = target.parts()
        return not (
            self._forbidden(parts, goals)
            or any(self._state.future.ban_on(buffer) for buffer, _ in parts)
            or any(self._state.future.conflicts(parts, self._node.enter))
            or any(self._reads.overlaps(target, elementwise))
            or any(self._writes.overlaps(target))
        )

    def claim(self, target: Storage, use: Operand) -> None:
        self._writes.add(target, use)

    def _why_not_in_place(
        self, write: Write, use: Operand, target: Storage, goals: Sequence[Goal]
    ) -> Cause | None:
        """
        Says why a write cannot be in place, or returns None if it can.

        To make room for it, this may copy other tensors, or ask the next pass to.
        """
        state, parts = self._state, target.parts()
        evictor = Evictor(state, use)
        if (cause := self._forbidden(parts, goals)) is not None:
            cause = replace(cause, write=use)
            evictor.copy_outermost_slice(cause, None)
            return cause
        for overlap in self._writes.overlaps(target):
            what = f"{describe(use.value)} through two of its operands"
            if overlap.value is not use.value:
                what = (
                    f"both {describe(use.value)} and {describe(overlap.value)}, "
                    "which may share a buffer"
                )
            return Cause(
                f"{op_name(use.op)} would write {what}",
                "give each its own destination",
                use,
            )
        is_required = write.pinned or any(self._serves(goal, target) for goal in goals)
        overlaps = [
            overlap
            for overlap in islice(
                self._reads.overlaps(target, write.elementwise), MAX_OCCUPANTS
            )
            if overlap not in state.copies
        ]
        for overlap in overlaps:
            if not write.pinned and overlap.number != write.source:
                return conflict_cause(use, overlap.value, use.op)
        if len(overlaps) == MAX_OCCUPANTS:
            return conflict_cause(use, overlaps[0].value, use.op)
        for buffer, _ in parts:
            ban = state.future.ban_on(buffer)
            if ban and not (
                is_required and ban.by and evictor.ask_to_move(ban.by, ban.cause)
            ):
                return replace(ban.cause, write=use)
        found = state.future.conflicts(parts, self._node.enter)
        limit = MAX_OCCUPANTS if write.pinned else _MAX_CONFLICTS
        conflicts = list(islice(found, limit + 1))
        if conflicts and not (
            len(conflicts) <= limit
            and (write.pinned or not self._any_is_yielded(conflicts, target))
            and evictor.evict(conflicts, is_required)
        ):
            worst = evictor.first_immovable(conflicts)
            cause = evictor.cause_of(worst)
            evictor.copy_outermost_slice(cause, worst.reading.until)
            return cause
        for overlap in overlaps:
            state.move(overlap, conflict_cause(use, overlap.value, use.op))
        return None

    def _forbidden(
        self, parts: Sequence[BufferPart], goals: Sequence[Goal]
    ) -> Cause | None:
        """Says why these parts may not be written here, whatever is read later."""
        state = self._state
        for buffer, _ in parts:
            if buffer.read_only is not None:
                return buffer.read_only
        born = min(buffer.born for buffer, _ in parts)
        for loop in reversed(state.repeating):
            if born > loop.enter:
                break
            name = op_name(loop.op)
            if loop.runs is Runs.IN_PARALLEL:
                if state.facts.program.settings.check_parallel_regions:
                    return Cause(
                        f"the destination comes from above {name}, whose iterations "
                        "may run at once and cannot share it",
                        "take the destination from shared_outs, or make it in the body",
                    )
            elif any(
                isinstance(goal, SSAValue) and defining_op(goal) is loop.op
                for goal in goals
            ):
                return Cause(
                    f"the result is yielded to the next iteration of {name}, which "
                    "would overwrite it in the same destination from above the loop",
                    "compute into the iter_arg, or let `bufferize` rotate buffers",
                    key="bufferize",
                )
        return None

    def _any_is_yielded(self, conflicts: Sequence[Conflict], target: Storage) -> bool:
        """Whether a tensor in the way has to stay in this loop argument's buffer."""
        goals = self._state.facts.destinations.goals
        return any(
            isinstance(goal, SSAValue) and self._serves(goal, target)
            for holder, _ in conflicts
            if isinstance(holder, SSAValue)
            for goal in goals.get(holder, ())
        )

    def _serves(self, goal: Goal, target: Storage) -> bool:
        """Whether a result in `target` would arrive at the goal without a copy."""
        storages = self._state.storages
        if not isinstance(goal, Insertion):
            return goal in storages and storages[goal].root is target.root
        destination = storages.get(goal.destination.value)
        if destination is not None:
            wanted = destination.narrowed(goal.path)
            return wanted.root is target.root and not disjoint(wanted.path, target.path)
        return any(isinstance(step, Box) and step in target.path for step in goal.path)
