"""
Settles a conflict by copying the tensor that is in the way, not the destination.

    %row = tensor.extract_slice %t ...
    %u = tensor.insert %x into %t[%i]
    use %row

Copying `%row` is cheaper than copying all of `%t`. The planner has passed the
definition of `%row` already, so this is a request for its next pass.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from xdsl.ir import OpResult, SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import Box
from xdsl_bufferize.decide.buffers import Conflict
from xdsl_bufferize.decide.decisions import Cause, conflict_cause, describe
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.effects import View, Write
from xdsl_bufferize.ir.queries import Operand, op_name

_MAX_ANCESTORS = 48


class Evictor:
    """Makes those requests on behalf of the write to one operand."""

    def __init__(self, state: State, write: Operand) -> None:
        self._state = state
        self._write = write
        self._lineage: set[SSAValue] | None = None

    def cause_of(self, conflict: Conflict) -> Cause:
        holder, reader = conflict.holder, conflict.reading.reader
        if isinstance(holder, SSAValue):
            return conflict_cause(self._write, holder, reader)
        return Cause(
            f"{op_name(self._write.op)} would overwrite the buffer of "
            f"{describe(holder.value)}, which {op_name(holder.op)} has taken over",
            "give the write another destination",
            self._write,
            reader,
            holder.value,
        )

    def first_immovable(self, conflicts: Sequence[Conflict]) -> Conflict:
        """Returns the first conflict that no eviction can settle, or else the first."""
        return next(
            (c for c in conflicts if self._tensor_to_copy(c) is None), conflicts[0]
        )

    def ask_to_move(self, use: Operand, cause: Cause) -> bool:
        """
        Asks the next pass to copy an operand, and returns whether there will be one.
        """
        if self._state.may_ask:
            self._state.asked.moved[use] = cause
        return self._state.may_ask

    def evict(self, conflicts: Sequence[Conflict], is_required: bool) -> bool:
        """
        Asks for the tensors in the way to be copied, and returns whether it did.

        It does so if the write is required to be in place, or if that copies less.
        """
        state = self._state
        if not state.may_ask or not (
            is_required or self._write in state.facts.liveness.needed
        ):
            return False
        victims = {self._tensor_to_copy(conflict): conflict for conflict in conflicts}
        if None in victims:
            return False
        if not is_required and (
            len(victims) > 1 or not all(map(self._is_cheap, victims))
        ):
            return False
        for victim, conflict in victims.items():
            if isinstance(victim, Operand):
                state.asked.moved[victim] = self.cause_of(conflict)
            elif victim is not None:
                state.asked.detached[victim] = self.cause_of(conflict)
        return True

    def copy_outermost_slice(self, cause: Cause, read_at: int | None) -> None:
        """
        Asks that nested slices which are put back be copied once, not at each level.
        """
        state, outermost = self._state, None
        if not state.may_ask:
            return
        for tensor in self._ancestors(self._write.value):
            if (parent := state.parents.get(tensor)) and self._is_slice(tensor):
                path = state.facts.liveness.paths[parent]
                insertion = state.facts.destinations.insertions.get(
                    (parent.value, path)
                )
                if insertion and (
                    not read_at or state.facts.program.node[insertion].enter < read_at
                ):
                    outermost = tensor
        if outermost is not None and outermost is not self._write.value:
            state.asked.detached[outermost] = cause

    def _ancestors(self, tensor: SSAValue) -> Iterator[SSAValue]:
        """Yields the tensor, and then those from which it has its buffer."""

        def chain(value: SSAValue) -> Iterator[SSAValue]:
            yield value
            while (parent := self._state.parents.get(value)) is not None:
                value = parent.value
                yield value

        return islice(chain(tensor), _MAX_ANCESTORS)

    def _tensor_to_copy(self, conflict: Conflict) -> SSAValue | Operand | None:
        """
        Finds what to copy: the point where the reader's lineage leaves the
        destination's.

        Returns None if no copy would separate the two.
        """
        state, holder = self._state, conflict.holder
        if isinstance(holder, Operand):
            return None if holder.op.regions else holder
        if self._lineage is None:
            self._lineage = set(self._ancestors(self._write.value))
        if holder in self._lineage or holder in state.facts.program.headers:
            return None
        for tensor in self._ancestors(holder):
            parent = state.parents.get(tensor)
            if parent is not None and parent.value in self._lineage:
                return parent if self._is_written(parent) else tensor
        # Copying a buffer's first tensor would take the destination along with it.
        root = state.storage(holder).root
        return None if root.origin is holder and root.choices is None else holder

    def _is_written(self, use: Operand) -> bool:
        return use not in self._state.redundant and any(
            isinstance(effect, Write)
            and effect.operand == use.number
            and not effect.pinned
            for effect in self._state.facts.program.node[use.op].effects
        )

    def _is_slice(self, tensor: SSAValue) -> bool:
        if not isinstance(tensor, OpResult):
            return False
        facts = self._state.facts
        return any(
            isinstance(effect, View)
            and effect.result is tensor
            and any(
                isinstance(s, Box)
                for s in facts.liveness.paths[Operand(tensor.op, effect.operand)]
            )
            for effect in facts.program.node[tensor.op].effects
        )

    def _is_cheap(self, victim: SSAValue | Operand | None) -> bool:
        """Whether evicting the victim copies less than moving the destination would."""
        state = self._state
        if isinstance(victim, Operand):
            return victim not in state.facts.liveness.needed
        if not isinstance(victim, OpResult) or not self._is_slice(victim):
            return False
        node = state.facts.program.node
        return not state.storage(self._write.value).path and (
            node[victim.op].scope is node[self._write.op].scope
        )
