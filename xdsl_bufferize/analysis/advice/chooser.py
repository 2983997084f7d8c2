"""The planner's pass, in which each op that can do so picks its destination first."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.tensor import EmptyOp
from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.advice.candidates import Candidate, Choice, Request
from xdsl_bufferize.analysis.advice.open_intents import OpenIntents, is_free
from xdsl_bufferize.analysis.advice.slices import Slices
from xdsl_bufferize.analysis.advice.spares import Spares
from xdsl_bufferize.analysis.buffers import Buffer, Place
from xdsl_bufferize.analysis.decisions import Hints
from xdsl_bufferize.analysis.intents import Goal, Put
from xdsl_bufferize.analysis.planner import Planner
from xdsl_bufferize.analysis.program import Node
from xdsl_bufferize.analysis.state import Facts
from xdsl_bufferize.analysis.writes import Writer
from xdsl_bufferize.buffer_types import is_ranked
from xdsl_bufferize.effects import Carry, Operand, Read, Share, Write


class Chooser(Planner):
    """`empties_only` limits it to putting a `tensor.empty` where its result goes."""

    def __init__(self, facts: Facts, owns_arguments: bool, empties_only: bool) -> None:
        super().__init__(facts, Hints(may_borrow=False), may_ask=False)
        self.choices: dict[Operand, Choice] = {}
        self._empties_only = empties_only
        self._intents = OpenIntents(facts.program, facts.liveness)
        self._spares = Spares(self.state, self._intents, owns_arguments)
        self._slices = Slices(self.state, self._intents, self._spares, empties_only)
        self.state.on_define = self._spares.remember
        # Whatever a trip computes for an iter_arg may come to be computed into it.
        position = facts.program.position
        for node in facts.program.nodes:
            for carry in (c for c in node.closes if isinstance(c, Carry)):
                following, argument = carry.next.value, carry.argument
                is_inside = position[following] >= position[argument]
                if is_inside and following is not argument:
                    facts.intents.written.add(argument)

    def _visit(self, node: Node) -> None:
        if requests := list(self._requests(node)):
            writer = Writer(self.state, node, list(_read_operands(node)))
            for request in requests:
                self._choose(node, request, writer)
        super()._visit(node)
        for effect in node.effects:
            if isinstance(effect, Write) and effect.pinned:
                spots = self.state.place(node.op.operands[effect.operand]).spots()
                self._spares.pinned.update(b for b, _ in spots if b.arguments)

    def _requests(self, node: Node) -> Iterator[Request]:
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
            is_open = is_empty or (request.overwrites and not self._empties_only)
            if is_open and is_ranked(request.result.type):
                yield request

    def _choose(self, node: Node, request: Request, writer: Writer) -> None:
        use, settled = request.use, self._slices.settled
        if (early := settled.pop(use.value, None)) is not None:
            best = Candidate(early.place, Choice(early.stand_in))
        elif (best := self._best(node, request, writer)) is None:
            if self._empties_only:
                return
            best = Candidate(Place(Buffer(node.enter, use)), Choice(None))
        if best.settled is not None:
            settled[best.settled.empty] = best.settled
        self.choices[use] = best.choice
        self.state.copies[use] = best.place
        writer.claim(best.place, use)

    def _best(self, node: Node, request: Request, writer: Writer) -> Candidate | None:
        goals = self._intents.goals.get(request.result, ())
        for candidate in self._candidates(node, request, goals, writer):
            if writer.fits(candidate.place, request.elementwise, goals):
                return candidate
        return None

    def _candidates(
        self, node: Node, request: Request, goals: Sequence[Goal], writer: Writer
    ) -> Iterator[Candidate]:
        """From the best to the worst."""
        old, overwrites = request.use.value, request.overwrites
        if not self._empties_only:
            for name in self._spares.at_goals(node, old, goals, any_name=overwrites):
                yield Candidate(self.state.place(name), Choice(name))
        for put in (goal for goal in goals if isinstance(goal, Put)):
            if inside := self._slices.candidate(node, request, put, writer):
                yield inside
        if overwrites and not self._empties_only:
            for name in self._spares.to_borrow(node, request):
                yield Candidate(self.state.place(name), Choice(name))


def _read_operands(node: Node) -> Iterator[int]:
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
