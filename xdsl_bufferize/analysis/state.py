"""What is known part-way through a function, and the choices made so far."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.analysis.buffers import (
    MAX_ALTERNATIVES,
    Buffer,
    Loss,
    Place,
    Slot,
    Spot,
    Timeline,
)
from xdsl_bufferize.analysis.decisions import (
    Action,
    Cause,
    Decision,
    Hints,
    defining_op,
    describe,
)
from xdsl_bufferize.analysis.intents import Intents
from xdsl_bufferize.analysis.liveness import Liveness
from xdsl_bufferize.analysis.program import Node, Program
from xdsl_bufferize.analysis.sizes import Sizes
from xdsl_bufferize.effects import Operand


class Facts:
    """All that is known of a function before any decision is taken."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sizes = Sizes(program)
        self.liveness = Liveness(program, self.sizes)
        self.intents = Intents(program, self.liveness)


class State:
    def __init__(self, facts: Facts, hints: Hints, may_ask: bool) -> None:
        self.facts = facts
        self.hints = hints
        self.may_ask = may_ask
        """Whether there will be another pass, which makes this one a trial."""
        self.asked = Hints()
        self.timeline = Timeline()
        self.repeating: list[Node] = []
        """The ops around the position whose regions run many times."""
        self.skips_analysis = False
        self.on_define: Callable[[SSAValue, Place], None] | None = None

        self.places: dict[SSAValue, Place] = {}
        self.parents: dict[SSAValue, Operand] = {}
        """The operand from which a tensor has its buffer."""
        self.decisions: dict[Operand, Decision] = {}
        """Only those that are not in place."""
        self.copies: dict[Operand, Place] = {}
        self.detached: dict[SSAValue, Cause] = {}
        self.redundant: set[Operand] = set()
        """Destinations that already hold their source, or whose source is undefined."""
        self.unmoved: set[SSAValue] = set()
        """Loop arguments that are in one buffer on all trips."""
        self.passed_in: dict[Buffer, list[Place]] = {}
        """For a buffer that stands for a loop's argument or result, where it starts."""
        self.slots: dict[Operation, list[Slot]] = {}
        """The tensors that each structured loop carries."""
        self.unpinned: list[Cause] = []
        self.written_arguments: set[int] = set()
        self.exposed_arguments: set[int] = set()

    def place(self, tensor: SSAValue) -> Place:
        """A tensor that no effect defines comes from an op that keeps its tensors."""
        if (place := self.places.get(tensor)) is None:
            place = self.places[tensor] = Place(self.foreign_buffer(tensor))
        return place

    def operand_place(self, use: Operand) -> Place:
        return self.copies.get(use) or self.place(use.value)

    def causes(self) -> list[Cause]:
        """Of all that is not in place."""
        moved = (decision.cause for decision in self.decisions.values())
        return [*filter(None, moved), *self.detached.values()]

    def foreign_buffer(self, tensor: SSAValue) -> Buffer:
        cause = Cause(
            f"{describe(tensor)} is not bufferized here, so it may not be overwritten",
            "bufferize the op or function that it comes from",
            value=tensor,
        )
        if isinstance(tensor.owner, Block) and isinstance(defining_op(tensor), FuncOp):
            cause = Cause(
                f"{describe(tensor)} belongs to the caller, and may not be overwritten "
                "while the function keeps its tensor signature",
                "pass bufferize-function-boundaries",
                value=tensor,
            )
        born = self.facts.program.position.get(tensor, 0)
        return Buffer(born, tensor, cause, allocated=False)

    def define(
        self, tensor: SSAValue, place: Place, parent: Operand | None = None
    ) -> None:
        if (cause := self.hints.detached.get(tensor)) is not None:
            self.detached[tensor] = cause
            place = Place(Buffer(self.timeline.now, tensor))
        elif parent is not None and parent not in self.copies:
            self.parents[tensor] = parent
        self.places[tensor] = place
        if self.on_define is not None:
            self.on_define(tensor, place)
        for area, readings in self.facts.liveness.readings.get(tensor, {}).items():
            self.timeline.occupy(place, tensor, readings, area)

    def move(self, use: Operand, cause: Cause) -> Place:
        """Give an operand a buffer of its own."""
        if use not in self.copies:
            needed = use in self.facts.liveness.needed
            self.decisions[use] = Decision(
                Action.COPY if needed else Action.NEW_BUFFER, cause
            )
            self.copies[use] = Place(Buffer(self.timeline.now, use))
        return self.copies[use]

    def record_write(self, spots: Iterable[Spot]) -> None:
        for buffer, _ in spots:
            buffer.last_write = self.timeline.now
            self.written_arguments |= buffer.arguments

    def give_away(self, spots: Sequence[Spot], loss: Loss) -> None:
        self.timeline.give_away(spots, loss)
        if loss.exposed:
            self.exposed_arguments.update(*(buffer.arguments for buffer, _ in spots))

    def join(self, tensor: SSAValue, places: Sequence[Place]) -> Place:
        """The place of a tensor that is in any one of these."""
        first = places[0]
        if all(
            place.root is first.root and place.path == first.path for place in places
        ):
            return first
        if self._has_one_shape(tensor) and all(map(first.same_as, places)):
            return first
        return self.either(tensor, [spot for place in places for spot in place.spots()])

    def either(self, tensor: SSAValue, spots: Sequence[Spot]) -> Place:
        choices = tuple(dict.fromkeys(spots))
        if len(choices) <= MAX_ALTERNATIVES:
            return Place(Buffer(self.timeline.now, tensor, choices=choices))
        return self.freeze(tensor, choices)

    def freeze(self, tensor: SSAValue, choices: Sequence[Spot]) -> Place:
        """Let nobody write these buffers again, so that none needs tracking."""
        cause = Cause(
            f"{describe(tensor)} may be any of too many buffers", value=tensor
        )
        self.give_away(choices, Loss(self.timeline.now, cause))
        for buffer, _ in choices:
            self.take_snapshot(buffer, cause)
        frozen = self.successor(tensor, choices, cause)
        if any(buffer in self.passed_in for buffer, _ in choices):
            frozen.born = 0  # A loop's argument may be any buffer from above.
        return Place(frozen)

    def successor(
        self, tensor: SSAValue, spots: Sequence[Spot], read_only: Cause | None = None
    ) -> Buffer:
        """A buffer that takes the place of others, which are being given away."""
        buffers = [buffer for buffer, _ in spots]
        return Buffer(
            min(buffer.born for buffer in buffers),
            tensor,
            read_only,
            all(buffer.allocated for buffer in buffers),
            frozenset[int]().union(*(buffer.arguments for buffer in buffers)),
            last_write=self.timeline.now,
        )

    def take_snapshot(self, buffer: Buffer, cause: Cause) -> None:
        """If the buffer is a memref that may yet change, have it copied."""
        if buffer.snapshot is not None and isinstance(buffer.origin, SSAValue):
            buffer.snapshot = None
            self.detached[buffer.origin] = self.asked.detached[buffer.origin] = cause

    def _has_one_shape(self, tensor: SSAValue) -> bool:
        sizes, sources = self.facts.sizes, self.facts.program.sources[tensor]
        return all(sizes.same_shape(tensor, edge.source.value) for edge in sources)
