"""Holds what is known part-way through a function, and the choices made so far."""

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.analysis.tensors.program import Node, Program
from xdsl_bufferize.analysis.tensors.sizes import Sizes
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.decide.boundaries import Boundaries
from xdsl_bufferize.decide.buffers import (
    MAX_ALTERNATIVES,
    AbstractBuffer,
    BufferPart,
    CarriedTensor,
    FutureReads,
    Storage,
    WriteBan,
)
from xdsl_bufferize.decide.decisions import Action, Cause, Decision, Hints, describe
from xdsl_bufferize.decide.goals import DestinationGoals
from xdsl_bufferize.decide.liveness import Liveness
from xdsl_bufferize.ir.queries import Operand, defining_op


class Facts:
    """All that is known of a function before any decision is taken."""

    def __init__(self, program: Program, write_through: WriteThrough) -> None:
        self.program = program
        self.write_through = write_through
        self.sizes = Sizes(program)
        self.liveness = Liveness(program, self.sizes)
        self.boundaries = Boundaries(program, self.liveness)
        self.destinations = DestinationGoals(program, self.liveness)


class State:
    """The state of one pass over a function."""

    def __init__(self, facts: Facts, hints: Hints, may_ask: bool) -> None:
        self.facts = facts
        self.hints = hints
        self.may_ask = may_ask
        """Whether there will be another pass, which makes this one a trial."""
        self.asked = Hints()
        """This pass's requests for the next one."""
        self.future = FutureReads()
        self.repeating: list[Node] = []
        """These ops enclose the current position, and their regions run many times."""
        self.skips_analysis = False
        self.on_define: Callable[[SSAValue, Storage], None] | None = None

        self.storages: dict[SSAValue, Storage] = {}
        self.parents: dict[SSAValue, Operand] = {}
        """The operand from which a tensor has its buffer."""
        self.decisions: dict[Operand, Decision] = {}
        """The decision for each operand that is not in place."""
        self.copies: dict[Operand, Storage] = {}
        """The new storage of each operand that is not in place."""
        self.detached: dict[SSAValue, Cause] = {}
        """These tensors are copied as soon as they are defined."""
        self.redundant: set[Operand] = set()
        """These destinations already hold their source, or have an undefined source."""
        self.unmoved: set[SSAValue] = set()
        """These loop arguments stay in one buffer in all iterations."""
        self.passed_in: dict[AbstractBuffer, list[Storage]] = {}
        """
        A buffer that stands for a loop's argument or result starts in these storages.
        """
        self.slots: dict[Operation, list[CarriedTensor]] = {}
        """The tensors that each structured loop carries."""
        self.failed_pins: list[Cause] = []
        """The causes of the writes that had to be in place, and could not be."""
        self.written_arguments: set[int] = set()
        self.exposed_arguments: set[int] = set()

    def storage(self, tensor: SSAValue) -> Storage:
        """
        Returns a tensor's storage.

        A tensor that no effect defines comes from an op that keeps its tensors.
        """
        if (storage := self.storages.get(tensor)) is None:
            storage = self.storages[tensor] = Storage(self.foreign_buffer(tensor))
        return storage

    def operand_storage(self, use: Operand) -> Storage:
        """Returns where an operand is when its op runs, which may be in a copy."""
        return self.copies.get(use) or self.storage(use.value)

    def causes(self) -> list[Cause]:
        """Lists the causes of all copies and new buffers."""
        moved = (decision.cause for decision in self.decisions.values())
        return [*filter(None, moved), *self.detached.values()]

    def foreign_buffer(self, tensor: SSAValue) -> AbstractBuffer:
        """Makes the read-only buffer of a tensor that is not bufferized here."""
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
                key="bufferize-function-boundaries",
                value=tensor,
            )
        born = self.facts.program.position.get(tensor, 0)
        return AbstractBuffer(born, tensor, cause, allocated=False)

    def define(
        self, tensor: SSAValue, storage: Storage, parent: Operand | None = None
    ) -> None:
        """Puts a tensor in a storage, which it then occupies until its last read."""
        snapshots = self.facts.boundaries.detached
        if cause := snapshots.get(tensor) or self.hints.detached.get(tensor):
            self.detached[tensor] = cause
            storage = Storage(AbstractBuffer(self.future.now, tensor))
        elif parent is not None and parent not in self.copies:
            self.parents[tensor] = parent
        self.storages[tensor] = storage
        if self.on_define is not None:
            self.on_define(tensor, storage)
        for area, readings in self.facts.liveness.readings.get(tensor, {}).items():
            self.future.occupy(storage, tensor, readings, area)

    def move(self, use: Operand, cause: Cause) -> Storage:
        """
        Gives an operand a buffer of its own, with a copy if its contents are needed.
        """
        if use not in self.copies:
            needed = use in self.facts.liveness.needed
            self.decisions[use] = Decision(
                Action.COPY if needed else Action.NEW_BUFFER, cause
            )
            self.copies[use] = Storage(AbstractBuffer(self.future.now, use))
        return self.copies[use]

    def record_write(self, parts: Iterable[BufferPart]) -> None:
        for buffer, _ in parts:
            buffer.last_write = self.future.now
            self.written_arguments |= buffer.arguments

    def forbid_writes(self, parts: Sequence[BufferPart], ban: WriteBan) -> None:
        self.future.forbid_writes(parts, ban)
        if ban.exposed:
            self.exposed_arguments.update(*(buffer.arguments for buffer, _ in parts))

    def join(self, tensor: SSAValue, storages: Sequence[Storage]) -> Storage:
        """Returns the storage of a tensor that is in any one of these."""
        first = storages[0]
        if all(
            storage.root is first.root and storage.path == first.path
            for storage in storages
        ):
            return first
        if self._has_one_shape(tensor) and all(map(first.same_as, storages)):
            return first
        return self.either(
            tensor, [part for storage in storages for part in storage.parts()]
        )

    def either(self, tensor: SSAValue, parts: Sequence[BufferPart]) -> Storage:
        """Returns a storage that may be any of these parts."""
        choices = tuple(dict.fromkeys(parts))
        if len(choices) <= MAX_ALTERNATIVES:
            return Storage(AbstractBuffer(self.future.now, tensor, choices=choices))
        return self.freeze(tensor, choices)

    def freeze(self, tensor: SSAValue, choices: Sequence[BufferPart]) -> Storage:
        """Forbids all writes to these buffers, so that none of them needs tracking."""
        cause = Cause(
            f"{describe(tensor)} may be any of too many buffers", value=tensor
        )
        self.forbid_writes(choices, WriteBan(self.future.now, cause))
        frozen = self.successor(tensor, choices, cause)
        if any(buffer in self.passed_in for buffer, _ in choices):
            frozen.born = 0  # A loop's argument may be any buffer from above.
        return Storage(frozen)

    def successor(
        self,
        tensor: SSAValue,
        parts: Sequence[BufferPart],
        read_only: Cause | None = None,
    ) -> AbstractBuffer:
        """Makes a buffer that takes the place of others, which are being given away."""
        buffers = [buffer for buffer, _ in parts]
        return AbstractBuffer(
            min(buffer.born for buffer in buffers),
            tensor,
            read_only,
            all(buffer.allocated for buffer in buffers),
            frozenset[int]().union(*(buffer.arguments for buffer in buffers)),
            last_write=self.future.now,
        )

    def _has_one_shape(self, tensor: SSAValue) -> bool:
        sizes, sources = self.facts.sizes, self.facts.program.sources[tensor]
        return all(sizes.same_shape(tensor, edge.source.value) for edge in sources)
