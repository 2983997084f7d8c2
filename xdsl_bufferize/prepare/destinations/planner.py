"""Runs the planner, but lets each op that can do so pick its destination first."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.tensor import EmptyOp
from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.analysis.tensors.program import Node
from xdsl_bufferize.decide.buffers import AbstractBuffer, Storage
from xdsl_bufferize.decide.decisions import Hints
from xdsl_bufferize.decide.goals import Goal, Insertion
from xdsl_bufferize.decide.planner import Planner
from xdsl_bufferize.decide.state import Facts
from xdsl_bufferize.decide.writes import Writer
from xdsl_bufferize.interfaces.effects import Carry, Read, Share, Write
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.models.registry import is_in_user_region
from xdsl_bufferize.prepare.destinations.candidates import Candidate, Choice, Request
from xdsl_bufferize.prepare.destinations.dead_buffers import DeadBuffers
from xdsl_bufferize.prepare.destinations.open_goals import OpenGoals, is_free
from xdsl_bufferize.prepare.destinations.slices import SliceDestinations
from xdsl_bufferize.value_types.shaped import NO_SPACE, is_ranked


class DestinationPlanner(Planner):
    """
    Records its picks in `choices`.

    If `empties_only` is set, it only puts a `tensor.empty` where its result goes.
    """

    def __init__(
        self,
        facts: Facts,
        spaces: MemorySpaces,
        owns_arguments: bool,
        empties_only: bool,
    ) -> None:
        super().__init__(facts, Hints(may_borrow=False), may_ask=False)
        self.choices: dict[Operand, Choice] = {}
        self._empties_only, self._spaces = empties_only, spaces
        self._destinations = OpenGoals(facts.program, facts.liveness)
        self._dead_buffers = DeadBuffers(self.state, self._destinations, owns_arguments)
        self._slices = SliceDestinations(
            self.state, self._destinations, self._dead_buffers, empties_only
        )
        self.state.on_define = self._dead_buffers.remember
        # The search may make any iter_arg the destination of its own yield.
        position = facts.program.position
        for node in facts.program.nodes:
            for carry in (c for c in node.closes if isinstance(c, Carry)):
                following, argument = carry.next.value, carry.argument
                is_inside = position[following] >= position[argument]
                if is_inside and following is not argument:
                    facts.destinations.written.add(argument)

    def _visit(self, node: Node) -> None:
        if requests := list(self._requests(node)):
            writer = Writer(self.state, node, list(_read_operands(node)))
            for request in requests:
                self._choose(node, request, writer)
        super()._visit(node)
        for effect in node.effects:
            if isinstance(effect, Write) and effect.pinned:
                parts = self.state.storage(node.op.operands[effect.operand]).parts()
                self._dead_buffers.pinned.update(b for b, _ in parts if b.arguments)

    def _requests(self, node: Node) -> Iterator[Request]:
        """
        Yields a request for each operand of the op that another tensor could replace.
        """
        for effect in node.effects:
            match effect:
                case Write(operand, SSAValue() as result, pinned=False):
                    use = Operand(node.op, operand)
                    request = Request(use, result, effect.elementwise, is_free(effect))
                case Carry(init, argument, _, result):
                    request = Request(Operand(node.op, init), result or argument)
                case Share(init, _, result):
                    request = Request(Operand(node.op, init), result)
                case _:
                    continue
            is_empty = type(request.use.value.owner) is EmptyOp
            is_open = is_empty or (
                request.overwrites
                and not (self._empties_only or is_in_user_region(node.op))
            )
            is_open &= request.use.value not in self.facts.write_through.backed
            if is_open and is_ranked(request.result.type):
                yield request

    def _choose(self, node: Node, request: Request, writer: Writer) -> None:
        """
        Picks a destination, and makes the planner treat it as the operand's storage.
        """
        use, placed = request.use, self._slices.placed
        if (early := placed.pop(use.value, None)) is not None:
            best = Candidate(early.storage, Choice(early.stand_in))
        elif (best := self._best(node, request, writer)) is None:
            if self._empties_only:
                return
            best = Candidate(Storage(AbstractBuffer(node.enter, use)), Choice(None))
        if best.placed is not None:
            placed[best.placed.empty] = best.placed
        self.choices[use] = best.choice
        self.state.copies[use] = best.storage
        writer.claim(best.storage, use)

    def _best(self, node: Node, request: Request, writer: Writer) -> Candidate | None:
        """Returns the first candidate that the op can write without a conflict."""
        goals = self._destinations.goals.get(request.result, ())
        for candidate in self._candidates(node, request, goals, writer):
            if self._is_in_its_space(request, candidate.choice) and writer.fits(
                candidate.storage, request.elementwise, goals
            ):
                return candidate
        return None

    def _is_in_its_space(self, request: Request, choice: Choice) -> bool:
        """
        Whether the choice is in the destination's memory space.

        A tensor with no space of its own may take that of its iter_arg.
        """
        if self._empties_only or choice.base is None:
            return True
        space, offered = self._spaces[request.use.value], self._spaces[choice.base]
        if space != NO_SPACE or choice.part is not None:
            return space == offered
        goals = self._destinations.goals.get(request.result, ())
        arguments = (goal for goal in goals if isinstance(goal, SSAValue))
        return offered in (space, *map(self._spaces.__getitem__, arguments))

    def _candidates(
        self, node: Node, request: Request, goals: Sequence[Goal], writer: Writer
    ) -> Iterator[Candidate]:
        """
        Yields goal iter_args first, then slices to insert in, then any dead buffer.
        """
        old, overwrites = request.use.value, request.overwrites
        if not self._empties_only:
            for name in self._dead_buffers.at_goals(
                node, old, goals, any_name=overwrites
            ):
                yield Candidate(self.state.storage(name), Choice(name))
        for insertion in (goal for goal in goals if isinstance(goal, Insertion)):
            if inside := self._slices.candidate(node, request, insertion, writer):
                yield inside
        if overwrites and not self._empties_only:
            for name in self._dead_buffers.to_borrow(node, request):
                yield Candidate(self.state.storage(name), Choice(name))


def _read_operands(node: Node) -> Iterator[int]:
    """Yields the numbers of the operands whose contents the op reads."""
    for effect in node.effects:
        match effect:
            case Read(operand) | Carry(operand):
                yield operand
            case Write(operand, source=source):
                if source is not None:
                    yield source
                if not is_free(effect):
                    yield operand
            case _:
                pass
