"""
Decides the buffers of block arguments, in a region of several blocks.

    cf.br ^head(%init)
    ^head(%x):
      %y = tensor.insert ... into %x
      cf.cond_br %c, ^head(%y), ^exit

The arguments of a loop header, such as `%x`, own their buffers as those of a structured
loop do (see `loops.py`). They only borrow if the back edges pass on nothing but such
arguments and tensors from above the loop.
"""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import BlockArgument, SSAValue

from xdsl_bufferize.analysis.tensors.program import Node, NumberedBlock
from xdsl_bufferize.decide.buffers import AbstractBuffer, Branching, Storage, WriteBan
from xdsl_bufferize.decide.decisions import Cause
from xdsl_bufferize.decide.loops import why_not_ownable, yielded_twice
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.decide.writes import Claims, Writer
from xdsl_bufferize.interfaces.effects import Forward, Write
from xdsl_bufferize.ir.queries import Operand

_MAX_HOPS = 32
_FROM_OUTSIDE = Cause(
    "a loop of branches would overwrite a tensor from outside the loop around it"
)
_TAKEN = Cause("a loop of branches has taken the buffer over")


class Branches:
    """Follows the planner through one region, block by block."""

    def __init__(self, state: State, branching: Branching) -> None:
        self._state = state
        self._branching = branching
        self._incoming: dict[SSAValue, list[Storage]] = defaultdict(list)
        self._lent: dict[SSAValue, list[SSAValue] | None] = {}
        graph = branching.body.graph
        assert graph is not None
        self._graph = graph

    def enter(self, numbered: NumberedBlock) -> None:
        """Gives a block's arguments their storages, from the edges that lead to it."""
        state = self._state
        self._branching.block = self._graph.number[numbered.block]
        arguments = [a for a in numbered.block.args if a in self._incoming]
        owned = [
            part
            for argument in filter(self._owns, arguments)
            for storage in self._incoming[argument]
            for part in storage.parts()
        ]
        model = state.successor(arguments[0], owned) if owned else None
        for argument in arguments:
            if model is not None and self._owns(argument):
                buffer = AbstractBuffer(
                    numbered.start, argument, None, model.allocated, model.arguments
                )
                state.passed_in[buffer] = self._incoming[argument]
                state.define(argument, Storage(buffer))
            else:
                lent = map(state.storage, self._lenders(argument) or ())
                storages = [*self._incoming[argument], *lent]
                state.define(argument, state.join(argument, storages))

    def leave(self, node: Node, forwards: Sequence[Forward]) -> None:
        """Decides the tensors that a branch passes, one edge at a time."""
        edges: dict[int, list[Forward]] = defaultdict(list)
        for forward in forwards:
            edges[forward.edge].append(forward)
        for edge in edges.values():
            if self._state.facts.program.is_back_edge(edge[0]):
                self._take_back_edge(edge)
            else:
                self._take_edge(node, edge)

    def _take_edge(self, node: Node, edge: Sequence[Forward]) -> None:
        """
        Decides a forward edge. To pass a tensor to an owning argument is to write it.
        """
        state, here = self._state, self._branching.block
        borrowed = [f.source.number for f in edge if not self._owns(f.target)]
        writer = Writer(state, node, borrowed)
        taken: list[tuple[Storage, Operand]] = []
        for forward in edge:
            use, target = forward.source, forward.target
            storage = state.operand_storage(use)
            if self._owns(target):
                assert isinstance(target, BlockArgument)
                scope = self._branching.body.blocks[here].scope
                if scope and any(b.born < scope.start for b, _ in storage.parts()):
                    state.move(use, _FROM_OUTSIDE)
                # Only the reads that this edge leads to count.
                self._branching.block = self._graph.number[target.block]
                storage = writer.decide(Write(use.number, target))
                self._branching.block = here
                taken.append((storage, use))
            self._incoming[target].append(storage)
        for storage, use in taken:
            state.record_write(storage.parts())
            state.forbid_writes(
                storage.parts(), WriteBan(state.future.now, _TAKEN, use)
            )

    def _take_back_edge(self, edge: Sequence[Forward]) -> None:
        """
        Copies each tensor that the next iteration could not overwrite in its buffer.
        """
        state, claims = self._state, Claims()
        start = state.facts.program.position[edge[0].target]
        for forward in edge:
            if self._owns(forward.target):
                use, storage = forward.source, state.operand_storage(forward.source)
                cause = why_not_ownable(state, storage, start)
                if cause is None and any(claims.overlaps(storage)):
                    cause = yielded_twice(use)
                claims.add(state.move(use, cause) if cause else storage, use)

    def _owns(self, argument: SSAValue) -> bool:
        return self._lenders(argument) is None

    def _lenders(self, argument: SSAValue) -> list[SSAValue] | None:
        """
        Lists the tensors from above a loop that its back edges hand to this argument.

        Returns None if they may also hand it a tensor that the loop computes.
        """
        if argument not in self._lent:
            self._lent[argument] = self._find_lenders(argument)
        return self._lent[argument]

    def _find_lenders(self, argument: SSAValue) -> list[SSAValue] | None:
        program = self._state.facts.program
        edges = filter(program.is_back_edge, program.sources[argument])
        seen, waiting = {argument}, [forward.source.value for forward in edges]
        lenders: list[SSAValue] = []
        while waiting:
            if (value := waiting.pop()) in seen:
                continue
            seen.add(value)
            if program.position[value] < program.position[argument]:
                lenders.append(value)
            elif not program.sources.get(value) or len(seen) > _MAX_HOPS:
                return None
            else:
                waiting += (forward.source.value for forward in program.sources[value])
        return lenders
