"""Follows the planned buffers through one iteration of a loop."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import Reshape
from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.decide.buffers import AbstractBuffer, CarriedTensor, Storage
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.ir.build.loop_editing import EditableLoop
from xdsl_bufferize.ir.queries import Operand, is_empty


class LoopBufferFlow:
    """
    Knows which buffer each iter_arg gets next, and which buffers drop out.

    An inner loop that shuffles its buffers is taken to hand each back where it got it.
    That is as good as true for buffers that all stay in circulation, so the buffers of
    one shuffle are linked in `_mixed`: if one is yielded, all must be.
    """

    def __init__(self, loop: EditableLoop, state: State, spaces: MemorySpaces) -> None:
        self.spaces = spaces
        self.loop = loop
        self.state = state
        self.slots = state.slots[loop.op]
        self.slot_of = {slot.buffer: slot for slot in self.slots}
        self.latest: dict[AbstractBuffer, SSAValue] = {}
        """Maps each buffer to the iteration's last tensor that covers all of it."""
        self.rotated: set[AbstractBuffer] = set()
        """A spare has replaced each of these buffers."""
        self._same: dict[AbstractBuffer, AbstractBuffer] = {}
        self._mixed: dict[AbstractBuffer, list[AbstractBuffer]] = {}
        for block in dict.fromkeys((loop.head, loop.tail)):
            self._note(block.args)
            for op in block.ops:
                self._note_shuffle(op)
                self._note(op.results)
            if block is loop.head:
                self.latest_in_head = dict(self.latest)
        self.receiver: dict[AbstractBuffer, CarriedTensor] = {}
        """The slot that each buffer is yielded to."""
        for slot in sorted(self.slots, key=lambda slot: slot.next is not None):
            if buffer := self.whole_buffer(slot.next or Storage(slot.buffer)):
                self.receiver.setdefault(buffer, slot)

    def whole_buffer(self, storage: Storage) -> AbstractBuffer | None:
        """Returns the buffer that the storage covers entirely, or None for a part."""
        if all(isinstance(step, Reshape) for step in storage.path):
            return self._same.get(storage.root, storage.root)
        return None

    def allocation(self, buffer: AbstractBuffer) -> Operand | SSAValue | None:
        """
        Returns the `tensor.empty` or operand for which the body allocates a buffer.
        """
        origin = buffer.origin
        op = origin.op if isinstance(origin, Operand) else origin.owner
        if isinstance(op, Operation) and op.parent_op() is self.loop.op and op.next_op:
            return origin if isinstance(origin, Operand) or is_empty(origin) else None
        return None

    def escaping(self) -> Iterator[AbstractBuffer]:
        """Yields the buffers that an iteration allocates, and that the next may get."""
        seen: set[AbstractBuffer] = set()
        waiting = list(reversed(self.receiver))
        while waiting:
            if (buffer := waiting.pop()) not in seen:
                seen.add(buffer)
                waiting += self._mixed.pop(buffer, ())
                if self.allocation(buffer) is not None:
                    yield buffer
                    waiting.append(self.displaced_by(buffer)[0])

    def displaced_by(
        self, fresh: AbstractBuffer
    ) -> tuple[AbstractBuffer, list[CarriedTensor]]:
        """
        Returns the buffer that drops out when `fresh` comes in, and the slots between.

        If `fresh` is yielded to `%a`, and `%a` to `%b`, then the buffer of `%b` drops
        out.
        """
        passed: list[CarriedTensor] = []
        while (slot := self.receiver.get(fresh)) is not None:
            passed.append(slot)
            fresh = slot.buffer
        return fresh, passed

    def _note(self, values: tuple[SSAValue, ...]) -> None:
        """Records the values that cover a whole buffer as its latest tensors."""
        for value in values:
            if (storage := self.state.storages.get(value)) and (
                buffer := self.whole_buffer(storage)
            ):
                self.latest[buffer] = value

    def _note_shuffle(self, op: Operation) -> None:
        """Links the buffers that an inner loop shuffles among its own iter_args."""
        group: list[AbstractBuffer] = []
        for slot in self.state.slots.get(op, ()):
            shuffled = (
                slot.owns and slot.next and slot.final and not slot.final.root.choices
            )
            if shuffled and slot.final and (buffer := self.whole_buffer(slot.start)):
                self._same[slot.final.root] = buffer
                group.append(buffer)
        for buffer, following in zip(group, [*group[1:], *group[:1]], strict=True):
            self._mixed.setdefault(buffer, []).append(following)
