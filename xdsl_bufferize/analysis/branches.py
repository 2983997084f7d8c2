"""The buffers of block arguments, in a region of several blocks.

The arguments of a loop header own their buffers, as those of a structured loop do,
unless every back edge merely hands them on.
"""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import BlockArgument, SSAValue

from xdsl_bufferize.analysis.buffers import Branching, Buffer, Loss, Place
from xdsl_bufferize.analysis.decisions import Cause
from xdsl_bufferize.analysis.loops import unfit_to_own, yielded_twice
from xdsl_bufferize.analysis.program import Node, Stretch
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.analysis.writes import Claims, Writer
from xdsl_bufferize.effects import Forward, Operand, Write

_MAX_HOPS = 32
_FROM_OUTSIDE = Cause(
    "a loop of branches would overwrite a tensor from outside the loop around it"
)
_TAKEN = Cause("a loop of branches has taken the buffer over")


class Branches:
    def __init__(self, state: State, branching: Branching) -> None:
        self._state = state
        self._branching = branching
        self._incoming: dict[SSAValue, list[Place]] = defaultdict(list)
        self._owning: dict[SSAValue, bool] = {}
        graph = branching.body.graph
        assert graph is not None
        self._graph = graph

    def enter(self, stretch: Stretch) -> None:
        state = self._state
        self._branching.block = self._graph.number[stretch.block]
        arguments = [a for a in stretch.block.args if a in self._incoming]
        owned = [
            spot
            for argument in filter(self._owns, arguments)
            for place in self._incoming[argument]
            for spot in place.spots()
        ]
        model = state.successor(arguments[0], owned) if owned else None
        for argument in arguments:
            if model is not None and self._owns(argument):
                buffer = Buffer(
                    stretch.start, argument, None, model.allocated, model.arguments
                )
                state.passed_in[buffer] = self._incoming[argument]
                state.define(argument, Place(buffer))
            else:
                state.define(argument, state.join(argument, self._incoming[argument]))

    def leave(self, node: Node, forwards: Sequence[Forward]) -> None:
        edges: dict[int, list[Forward]] = defaultdict(list)
        for forward in forwards:
            edges[forward.edge].append(forward)
        for edge in edges.values():
            if self._state.facts.program.is_back_edge(edge[0]):
                self._take_back_edge(edge)
            else:
                self._take_edge(node, edge)

    def _take_edge(self, node: Node, edge: Sequence[Forward]) -> None:
        state, here = self._state, self._branching.block
        borrowed = [f.source.number for f in edge if not self._owns(f.target)]
        writer = Writer(state, node, borrowed)
        taken: list[tuple[Place, Operand]] = []
        for forward in edge:
            use, target = forward.source, forward.target
            place = state.operand_place(use)
            if self._owns(target):
                assert isinstance(target, BlockArgument)
                scope = self._branching.body.stretches[here].scope
                if scope and any(b.born < scope.start for b, _ in place.spots()):
                    state.move(use, _FROM_OUTSIDE)
                # Only the reads that this edge leads to count.
                self._branching.block = self._graph.number[target.block]
                place = writer.decide(Write(use.number, target))
                self._branching.block = here
                taken.append((place, use))
            self._incoming[target].append(place)
        for place, use in taken:
            state.record_write(place.spots())
            state.give_away(place.spots(), Loss(state.timeline.now, _TAKEN, use))

    def _take_back_edge(self, edge: Sequence[Forward]) -> None:
        state, claims = self._state, Claims()
        start = state.facts.program.position[edge[0].target]
        for forward in edge:
            if self._owns(forward.target):
                use, place = forward.source, state.operand_place(forward.source)
                cause = unfit_to_own(state, place, start)
                if cause is None and any(claims.rivals(place)):
                    cause = yielded_twice(use)
                claims.add(state.move(use, cause) if cause else place, use)

    def _owns(self, argument: SSAValue) -> bool:
        if (owns := self._owning.get(argument)) is None:
            program = self._state.facts.program
            owns = self._owning[argument] = argument in program.headers and not all(
                self._is_just(forward.source.value, argument)
                for forward in program.sources[argument]
                if program.is_back_edge(forward)
            )
        return owns

    def _is_just(self, tensor: SSAValue, argument: SSAValue) -> bool:
        """Whether the tensor is the argument, handed on by branches alone."""
        sources = self._state.facts.program.sources
        seen, waiting = {argument}, [tensor]
        while waiting:
            if (value := waiting.pop()) not in seen:
                if not sources.get(value) or len(seen) > _MAX_HOPS:
                    return False
                seen.add(value)
                waiting += (forward.source.value for forward in sources[value])
        return True
