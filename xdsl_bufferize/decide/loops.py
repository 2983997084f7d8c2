"""
Decides the buffers of loop-carried tensors.

    scf.for ... iter_args(%x = %a, %y = %b) {
      %z = linalg.add ins(%x, %y) outs(%x)
      scf.yield %z, %y

A loop argument that the body writes, such as `%x`, *owns* its buffer: in every
iteration it is writable, and nothing else that is still read lives there. The init and
each yield are held to that, so the body can treat it as a new buffer. Any other
argument, such as `%y`, *borrows*: the body may not write it, nor anything that a later
iteration may find in it.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import Box, Somewhere
from xdsl_bufferize.analysis.tensors.program import Node
from xdsl_bufferize.decide.buffers import (
    MAX_ALTERNATIVES,
    AbstractBuffer,
    BufferPart,
    CarriedTensor,
    Storage,
    WriteBan,
)
from xdsl_bufferize.decide.decisions import Cause, describe
from xdsl_bufferize.decide.liveness import Reading
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.decide.writes import Claims, Writer
from xdsl_bufferize.interfaces.effects import Carry, Share, Write
from xdsl_bufferize.ir.queries import Operand, op_name


def why_not_ownable(state: State, storage: Storage, start: int) -> Cause | None:
    """Says why the next iteration of the loop at `start` may not write this storage."""
    for buffer, _ in storage.parts():
        if ban := state.future.ban_on(buffer):
            return ban.cause
        if buffer.read_only is not None:
            return buffer.read_only
        if buffer.born < start or not buffer.allocated:
            return Cause(
                "a tensor from above the loop is yielded to an iter_arg that the "
                "next iteration overwrites",
                "make the tensor in the body, or write another destination",
            )
    return None


def yielded_twice(use: Operand) -> Cause:
    return Cause(
        f"{describe(use.value)} may share a buffer with another yielded tensor, and "
        "the next iteration overwrites one of them",
        "yield tensors that have different buffers",
        use,
    )


class Loop:
    """
    Decides one loop's slots. It is made on entering the loop, and closed after it.
    """

    def __init__(
        self, state: State, node: Node, carried: Sequence[Carry | Share]
    ) -> None:
        self._state = state
        self._node = node
        owning = {effect.init for effect in carried if self._owns(effect)}
        borrowed = [effect.init for effect in carried if effect.init not in owning]
        writer = Writer(state, node, borrowed)
        self._slots = [self._enter(e, writer, e.init in owning) for e in carried]
        self._slot_of = {slot.buffer: slot for slot in self._slots}
        self._final: dict[AbstractBuffer, Storage] = {}
        self._merged_result: Storage | None = None
        for slot in self._slots:
            if slot.owns:
                held = [Reading.throughout(node)]
                state.future.occupy(slot.start, slot.init, held)
        for slot in self._slots:
            state.define(slot.effect.argument, Storage(slot.buffer))

    def _owns(self, effect: Carry | Share) -> bool:
        """Whether an iter_arg should own its buffer, because the body may write it."""
        state = self._state
        return isinstance(effect, Share) or (
            effect.argument in state.facts.destinations.written
            and state.facts.program.position[effect.next.value] > self._node.enter
            and effect.argument not in state.hints.borrowed
            and not state.skips_analysis
        )

    def _enter(
        self, effect: Carry | Share, writer: Writer, owns: bool
    ) -> CarriedTensor:
        """Decides an init. To pass it to an owning argument counts as a write."""
        state, argument = self._state, effect.argument
        init = Operand(self._node.op, effect.init)
        buffer = AbstractBuffer(self._node.enter + 1, argument)
        if owns:
            goals = state.facts.destinations.goals.get(effect.result or init.value, ())
            start = writer.decide(Write(effect.init, effect.result), goals)
        else:
            start = state.operand_storage(init)
            text = f"{describe(argument)} may be a buffer that the loop does not own"
            buffer.read_only = Cause(text, value=argument)
            buffer.choices = (*start.parts(), BufferPart(buffer, ()))
        state.passed_in[buffer] = [start]
        return CarriedTensor(effect, init, start, buffer, owns)

    def take_back_edge(self) -> None:
        """Decides the yields. All other tensors of the body are dead by now."""
        state = self._state
        edges = [(s, s.effect.next) for s in self._slots if isinstance(s.effect, Carry)]
        claims = Claims()
        stays = {slot for slot, use in edges if self._stays(slot, use)}
        # Slots that keep their buffer claim it first, and then the other owning ones.
        for slot, use in sorted(
            edges, key=lambda e: (e[0] not in stays, not e[0].owns)
        ):
            storage = state.operand_storage(use)
            if slot in stays:
                state.unmoved.add(slot.effect.argument)
            elif cause := self._why_copy_yield(slot, use, storage, claims):
                storage = state.move(use, cause)
            if slot not in stays:
                slot.next = storage
            if slot.owns:
                claims.add(storage, use)

    def _stays(self, slot: CarriedTensor, use: Operand) -> bool:
        """Whether the slot gets its own buffer back, and may still write it."""
        state, argument = self._state, slot.effect.argument
        storage = state.operand_storage(use)
        if not storage.same_as(Storage(slot.buffer)):
            return False
        if storage.path and not state.facts.sizes.same_shape(use.value, argument):
            return False
        ban = state.future.ban_on(slot.buffer) if slot.owns else None
        if ban and ban.by and state.may_ask:
            state.asked.moved[ban.by] = ban.cause
        return ban is None

    def _why_copy_yield(
        self, slot: CarriedTensor, use: Operand, storage: Storage, claims: Claims
    ) -> Cause | None:
        """Says why a yielded tensor needs a copy, or returns None if it does not."""
        state, start = self._state, self._node.enter + 1
        if slot.owns:
            if cause := why_not_ownable(state, storage, start):
                return cause
        elif use not in state.facts.liveness.needed:
            return None
        elif any(
            (buffer.born < start or not buffer.allocated) and buffer.last_write >= start
            for buffer, _ in storage.parts()
        ):
            return Cause(
                f"{describe(use.value)} is yielded in a buffer from above the loop, "
                "which the next iteration overwrites",
                "make its destination in the body",
                use,
            )
        return yielded_twice(use) if any(claims.overlaps(storage)) else None

    def close(self) -> None:
        """Finds what the arguments hold when the loop ends, and defines its results."""
        state = self._state
        moving = [slot for slot in self._slots if slot.owns and slot.next is not None]
        written = any(slot.buffer.last_write >= 0 for slot in moving)
        for slot in self._slots:
            if slot.owns and (slot.buffer.last_write >= 0 or (written and slot.next)):
                state.record_write(slot.start.parts())
            elif (
                slot.owns
                and slot.init in state.copies
                and isinstance(slot.effect, Carry)
            ):
                if state.hints.may_borrow and slot.init not in state.hints.moved:
                    state.asked.borrowed.add(slot.effect.argument)
                    # Keep each write's conflict as its cause: a borrowed argument is
                    # read-only, and that would be given as the cause instead.
                    state.asked.moved.update(slot.buffer.refused)
        if self._is_shuffle(moving):
            self._rename_shuffled(moving)
        for slot in self._slots:
            if slot.buffer not in self._final:
                self._final[slot.buffer] = self._resolve(slot)
                if (ban := slot.buffer.ban) is not None:
                    parts = self._final[slot.buffer].parts()
                    state.forbid_writes(parts, ban._replace(position=state.future.now))
        state.slots[self._node.op] = self._slots
        for slot in self._slots:
            slot.final = self._final[slot.buffer]
            if (result := slot.effect.result) is not None:
                parent = slot.init if slot.next is None else None
                state.define(result, self._final[slot.buffer], parent)

    def _is_shuffle(self, moving: Sequence[CarriedTensor]) -> bool:
        """Whether the slots that change buffers are best tracked as one group."""
        if len(moving) > MAX_ALTERNATIVES or any(slot.buffer.ban for slot in moving):
            return True
        paths = (path for slot in moving for _, path in slot.start.parts())
        sliced = any(isinstance(step, Box) for path in paths for step in path)
        return len(moving) > 1 and not sliced

    def _rename_shuffled(self, moving: Sequence[CarriedTensor]) -> None:
        """
        Gives each shuffled result a new abstract buffer, and bans the old ones.

        Which result is in which buffer is unknown, but no two share one.
        """
        state = self._state
        starts = [slot.start for slot in moving]
        parts = [part for start in starts for part in start.parts()]
        model = state.successor(moving[0].effect.argument, parts)
        cause = Cause(
            f"{op_name(self._node.op)} passes the buffer on to one of its results"
        )
        exposed = any(slot.buffer.ban and slot.buffer.ban.exposed for slot in moving)
        for slot in moving:
            ban = WriteBan(state.future.now, cause, slot.init, exposed)
            state.forbid_writes(slot.start.parts(), ban)
            self._final[slot.buffer] = Storage(
                AbstractBuffer(
                    model.born,
                    slot.effect.argument,
                    allocated=model.allocated,
                    arguments=model.arguments,
                    last_write=model.last_write,
                )
            )
            state.passed_in[self._final[slot.buffer].root] = starts

    def _resolve(self, slot: CarriedTensor) -> Storage:
        """Returns the storage of a slot after any number of iterations."""
        if slot.next is None:
            return slot.start
        argument = slot.effect.argument
        vague = (Somewhere(self._node.enter),)
        parts: list[BufferPart] = []
        seen, waiting = {slot}, [slot]
        while waiting and len(parts) <= MAX_ALTERNATIVES:
            source = waiting.pop()
            parts += (BufferPart(b, path + vague) for b, path in source.start.parts())
            for buffer, _ in source.next.parts() if source.next else ():
                if (other := self._slot_of.get(buffer)) is None:
                    parts.append(BufferPart(buffer, vague))
                elif other not in seen:
                    seen.add(other)
                    waiting.append(other)
        if waiting:
            return self._merge_results(argument)
        needed = self._state.facts.liveness.needed
        ends = (slot.init, slot.effect.next) if isinstance(slot.effect, Carry) else ()
        if not slot.owns and not all(use in needed for use in ends):
            # Nothing kept it apart from the buffers of the other results.
            parts.append(BufferPart(slot.buffer, vague))
        return self._state.either(argument, parts)

    def _merge_results(self, argument: SSAValue) -> Storage:
        """
        Returns one read-only storage for all results that may be in too many buffers.
        """
        if self._merged_result is None:
            storages = (p for slot in self._slots for p in (slot.start, slot.next) if p)
            parts = [part for storage in storages for part in storage.parts()]
            self._merged_result = self._state.freeze(argument, parts)
        return Storage(self._merged_result.root, (Somewhere(self._node.enter),))

    def seen_from_outside(self, tensor: SSAValue, storage: Storage, at: int) -> Storage:
        """Returns the storage of a tensor that leaves the loop from position `at`."""
        parts: list[BufferPart] = []
        for buffer, path in storage.parts():
            if (final := self._final.get(buffer)) is None:
                parts.append(BufferPart(buffer, path))
                continue
            if buffer.ban is not None and buffer.ban.position < at:
                parts.append(BufferPart(buffer, path))
            elif buffer is storage.root:
                return final.narrowed(storage.path)
            parts += final.narrowed(path).parts()
        if parts == list(storage.parts()):
            return storage
        return self._state.either(tensor, parts)
