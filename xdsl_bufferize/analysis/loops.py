"""The buffers of loop-carried tensors.

A loop argument that the body writes *owns* its buffer: on every trip it is writable,
and nothing else that is still read lives there. The init and each yield are held to
that, so the body can treat it as a new buffer. Any other argument *borrows*: the body
may not write it, nor anything that a later trip may find in it.
"""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.areas import Box, Somewhere
from xdsl_bufferize.analysis.buffers import (
    MAX_ALTERNATIVES,
    Buffer,
    Loss,
    Place,
    Slot,
    Spot,
)
from xdsl_bufferize.analysis.decisions import Cause, describe
from xdsl_bufferize.analysis.liveness import Reading
from xdsl_bufferize.analysis.program import Node
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.analysis.writes import Claims, Writer
from xdsl_bufferize.effects import Carry, Operand, Share, Write
from xdsl_bufferize.interface import op_name


def unfit_to_own(state: State, place: Place, start: int) -> Cause | None:
    """Why the next trip of the loop that starts there may not write this place."""
    for buffer, _ in place.spots():
        if loss := state.timeline.loss_of(buffer):
            return loss.cause
        if buffer.read_only is not None:
            return buffer.read_only
        if buffer.born < start or not buffer.allocated:
            return Cause(
                "a tensor from above the loop is yielded to an iter_arg that the "
                "next trip overwrites",
                "make the tensor in the body, or write another destination",
            )
    return None


def yielded_twice(use: Operand) -> Cause:
    return Cause(
        f"{describe(use.value)} may share a buffer with another yielded tensor, and "
        "the next trip overwrites one of them",
        "yield tensors that have different buffers",
        use,
    )


class Loop:
    """Made on entering a loop, and closed after its regions."""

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
        self._final: dict[Buffer, Place] = {}
        self._crowd: Place | None = None
        for slot in self._slots:
            if slot.owns:
                held = [Reading.throughout(node)]
                state.timeline.occupy(slot.start, slot.init, held)
        for slot in self._slots:
            state.define(slot.effect.argument, Place(slot.buffer))

    def _owns(self, effect: Carry | Share) -> bool:
        state = self._state
        return isinstance(effect, Share) or (
            effect.argument in state.facts.intents.written
            and state.facts.program.position[effect.next.value] > self._node.enter
            and effect.argument not in state.hints.borrowed
            and not state.skips_analysis
        )

    def _enter(self, effect: Carry | Share, writer: Writer, owns: bool) -> Slot:
        state, argument = self._state, effect.argument
        init = Operand(self._node.op, effect.init)
        buffer = Buffer(self._node.enter + 1, argument)
        if owns:
            goals = state.facts.intents.goals.get(effect.result or init.value, ())
            start = writer.decide(Write(effect.init, effect.result), goals)
        else:
            start = state.operand_place(init)
            text = f"{describe(argument)} may be a buffer that the loop does not own"
            buffer.read_only = Cause(text, value=argument)
            buffer.choices = (*start.spots(), Spot(buffer, ()))
        state.passed_in[buffer] = [start]
        return Slot(effect, init, start, buffer, owns)

    def take_back_edge(self, memory_is_written: bool) -> None:
        """Decide the yields. Tensors made in the body are dead by now, save these."""
        state = self._state
        edges = [(s, s.effect.next) for s in self._slots if isinstance(s.effect, Carry)]
        claims = Claims()
        stays = {slot for slot, use in edges if self._stays(slot, use)}
        for slot, use in sorted(
            edges, key=lambda e: (e[0] not in stays, not e[0].owns)
        ):
            place = state.operand_place(use)
            if slot in stays:
                state.unmoved.add(slot.effect.argument)
            elif cause := self._objection(slot, use, place, claims):
                place = state.move(use, cause)
            if slot not in stays:
                slot.next = place
            if slot.owns:
                claims.add(place, use)
            elif memory_is_written:
                cause = Cause(
                    "the snapshot is read on the next trip, and its memref may be "
                    "written before that"
                )
                for buffer, _ in place.spots():
                    state.take_snapshot(buffer, cause)

    def _stays(self, slot: Slot, use: Operand) -> bool:
        state, argument = self._state, slot.effect.argument
        place = state.operand_place(use)
        if not place.same_as(Place(slot.buffer)):
            return False
        if place.path and not state.facts.sizes.same_shape(use.value, argument):
            return False
        loss = state.timeline.loss_of(slot.buffer) if slot.owns else None
        if loss and loss.by and state.may_ask:
            state.asked.moved[loss.by] = loss.cause
        return loss is None

    def _objection(
        self, slot: Slot, use: Operand, place: Place, claims: Claims
    ) -> Cause | None:
        state, start = self._state, self._node.enter + 1
        if slot.owns:
            if cause := unfit_to_own(state, place, start):
                return cause
        elif use not in state.facts.liveness.needed:
            return None
        elif any(
            (buffer.born < start or not buffer.allocated) and buffer.last_write >= start
            for buffer, _ in place.spots()
        ):
            return Cause(
                f"{describe(use.value)} is yielded in a buffer from above the loop, "
                "which the next trip overwrites",
                "make its destination in the body",
                use,
            )
        return yielded_twice(use) if any(claims.rivals(place)) else None

    def close(self) -> None:
        """Find what the arguments hold when the loop ends, and define its results."""
        state = self._state
        moving = [slot for slot in self._slots if slot.owns and slot.next is not None]
        written = any(slot.buffer.last_write >= 0 for slot in moving)
        for slot in self._slots:
            if slot.owns and (slot.buffer.last_write >= 0 or (written and slot.next)):
                state.record_write(slot.start.spots())
            elif (
                slot.owns
                and slot.init in state.copies
                and isinstance(slot.effect, Carry)
            ):
                if state.hints.may_borrow and slot.init not in state.hints.moved:
                    state.asked.borrowed.add(slot.effect.argument)
                    # They keep their true causes, which borrowing would hide.
                    state.asked.moved.update(slot.buffer.refused)
        if self._is_shuffle(moving):
            self._succeed(moving)
        for slot in self._slots:
            if slot.buffer not in self._final:
                self._final[slot.buffer] = self._resolve(slot)
                if (loss := slot.buffer.loss) is not None:
                    spots = self._final[slot.buffer].spots()
                    state.give_away(spots, loss._replace(position=state.timeline.now))
                    for buffer, _ in spots:
                        state.take_snapshot(buffer, loss.cause)
        state.slots[self._node.op] = self._slots
        for slot in self._slots:
            slot.final = self._final[slot.buffer]
            if (result := slot.effect.result) is not None:
                parent = slot.init if slot.next is None else None
                state.define(result, self._final[slot.buffer], parent)

    def _is_shuffle(self, moving: Sequence[Slot]) -> bool:
        if len(moving) > MAX_ALTERNATIVES or any(slot.buffer.loss for slot in moving):
            return True
        paths = (path for slot in moving for _, path in slot.start.spots())
        sliced = any(isinstance(step, Box) for path in paths for step in path)
        return len(moving) > 1 and not sliced

    def _succeed(self, moving: Sequence[Slot]) -> None:
        """Which result is in which buffer is unknown, but no two share one."""
        state = self._state
        starts = [slot.start for slot in moving]
        spots = [spot for start in starts for spot in start.spots()]
        model = state.successor(moving[0].effect.argument, spots)
        cause = Cause(
            f"{op_name(self._node.op)} passes the buffer on to one of its results"
        )
        exposed = any(slot.buffer.loss and slot.buffer.loss.exposed for slot in moving)
        for slot in moving:
            loss = Loss(state.timeline.now, cause, slot.init, exposed)
            state.give_away(slot.start.spots(), loss)
            self._final[slot.buffer] = Place(
                Buffer(
                    model.born,
                    slot.effect.argument,
                    allocated=model.allocated,
                    arguments=model.arguments,
                    last_write=model.last_write,
                )
            )
            state.passed_in[self._final[slot.buffer].root] = starts

    def _resolve(self, slot: Slot) -> Place:
        if slot.next is None:
            return slot.start
        argument = slot.effect.argument
        vague = (Somewhere(self._node.enter),)
        spots: list[Spot] = []
        seen, waiting = {slot}, [slot]
        while waiting and len(spots) <= MAX_ALTERNATIVES:
            source = waiting.pop()
            spots += (Spot(b, path + vague) for b, path in source.start.spots())
            for buffer, _ in source.next.spots() if source.next else ():
                if (other := self._slot_of.get(buffer)) is None:
                    spots.append(Spot(buffer, vague))
                elif other not in seen:
                    seen.add(other)
                    waiting.append(other)
        if waiting:
            return self._give_up(argument)
        needed = self._state.facts.liveness.needed
        ends = (slot.init, slot.effect.next) if isinstance(slot.effect, Carry) else ()
        if not slot.owns and not all(use in needed for use in ends):
            # Nothing kept it apart from the buffers of the other results.
            spots.append(Spot(slot.buffer, vague))
        return self._state.either(argument, spots)

    def _give_up(self, argument: SSAValue) -> Place:
        """One read-only place for all results that may be any of too many buffers."""
        if self._crowd is None:
            places = (p for slot in self._slots for p in (slot.start, slot.next) if p)
            spots = [spot for place in places for spot in place.spots()]
            self._crowd = self._state.freeze(argument, spots)
        return Place(self._crowd.root, (Somewhere(self._node.enter),))

    def seen_from_outside(self, tensor: SSAValue, place: Place, at: int) -> Place:
        """The place of a tensor that leaves the loop from position `at`."""
        spots: list[Spot] = []
        for buffer, path in place.spots():
            if (final := self._final.get(buffer)) is None:
                spots.append(Spot(buffer, path))
                continue
            if buffer.loss is not None and buffer.loss.position < at:
                spots.append(Spot(buffer, path))
            elif buffer is place.root:
                return final.narrowed(place.path)
            spots += final.narrowed(path).spots()
        if spots == list(place.spots()):
            return place
        return self._state.either(tensor, spots)
