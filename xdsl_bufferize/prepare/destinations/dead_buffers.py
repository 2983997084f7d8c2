"""Finds the whole buffers that a result might be computed into."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import Box, Reshape
from xdsl_bufferize.analysis.tensors.program import Node
from xdsl_bufferize.decide.buffers import AbstractBuffer, Storage
from xdsl_bufferize.decide.goals import Goal
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.effects import Carry
from xdsl_bufferize.ir.queries import is_empty
from xdsl_bufferize.prepare.destinations.candidates import Request
from xdsl_bufferize.prepare.destinations.open_goals import OpenGoals
from xdsl_bufferize.value_types.shaped import can_reshape, is_static

_MAX_TRIES = 8


class DeadBuffers:
    """Offers each buffer through a *name*, which is a tensor that covers all of it."""

    def __init__(
        self, state: State, destinations: OpenGoals, owns_arguments: bool
    ) -> None:
        self._state = state
        self._destinations = destinations
        self._owns_arguments = owns_arguments
        self._names: dict[AbstractBuffer, list[SSAValue]] = defaultdict(list)
        self.pinned: set[AbstractBuffer] = set()
        """The caller expects these arguments to keep what was materialized in them."""
        self._arguments: dict[Attribute, list[SSAValue]] = defaultdict(list)
        for numbered in state.facts.program.body.blocks[:1]:
            for argument in numbered.block.args:
                self._arguments[argument.type].append(argument)

    def remember(self, tensor: SSAValue, storage: Storage) -> None:
        """Records a tensor as a name of its buffer, if it covers all of it."""
        if all(isinstance(step, Reshape) for step in storage.path):
            self._names[storage.root].append(tensor)

    def at_goals(
        self, node: Node, like: SSAValue, goals: Sequence[Goal], any_name: bool
    ) -> Iterator[SSAValue]:
        """
        Yields a name for each iter_arg among the goals that is shaped `like` this.

        Unless `any_name` is set, only a buffer's latest name is considered.
        """
        state = self._state
        for goal in goals:
            if isinstance(goal, SSAValue) and goal in state.storages:
                write_through = state.facts.write_through
                if goal in write_through.backed and goal not in write_through.replaced:
                    continue
                names = self._names_at(goal, node, _MAX_TRIES if any_name else 1)
                for name in names:
                    same = state.facts.sizes.same_shape(name, like)
                    if same or can_reshape(name.type, like.type):
                        yield name
                        break

    def to_borrow(self, node: Node, request: Request) -> Iterator[SSAValue]:
        """Yields the names of buffers in which the result would be in nobody's way."""
        for name in self._maybe_dead(node, request):
            parts = self._state.storage(name).parts()
            if all(self._may_hold(b, node, request, name) for b, _ in parts):
                yield name

    def _names_at(self, tensor: SSAValue, node: Node, count: int) -> list[SSAValue]:
        """
        Lists those of the last `count` names of a tensor's buffer that the op can use.
        """
        names = self._names.get(self._state.storage(tensor).root, [])[-count:]
        program = self._state.facts.program
        return [name for name in reversed(names) if program.is_visible(name, node)]

    def _maybe_dead(self, node: Node, request: Request) -> Iterator[SSAValue]:
        """
        Yields tensors that might be dead at the op, with its inputs ahead of others.
        """
        state, destination = self._state, request.use.value
        root, path = state.storage(destination)
        if root.is_argument and not self._owns_arguments:
            yield destination
        for operand in (node.op.operands[index] for index in request.elementwise):
            is_slice = any(
                isinstance(step, Box) for step in state.storage(operand).path
            )
            if operand.type == destination.type and not is_slice:
                yield operand
        is_chosen = path or root.is_argument or not root.allocated
        is_sized = is_empty(destination) or is_static(destination.type)
        if is_chosen or not is_sized:
            yield destination
        loop = state.repeating[-1].effects[: 2 * _MAX_TRIES] if state.repeating else ()
        others = [effect.argument for effect in loop if isinstance(effect, Carry)]
        others += self._arguments.get(destination.type, [])[:_MAX_TRIES]
        for tensor in others:
            if tensor.type == destination.type and tensor in state.storages:
                for name in self._names_at(tensor, node, _MAX_TRIES):
                    if state.facts.sizes.same_shape(name, destination):
                        yield name
                        break

    def _may_hold(
        self, buffer: AbstractBuffer, node: Node, request: Request, name: SSAValue
    ) -> bool:
        """
        Whether the buffer is ours to use, and no other op wants it while the result
        lives.
        """
        destinations, result = self._destinations, request.result
        is_foreign = buffer.arguments and not self._owns_arguments
        is_reserved = is_foreign or not buffer.allocated or buffer in self.pinned
        is_backed = name in self._state.facts.write_through.backed
        if (is_reserved or is_backed) and name is not request.use.value:
            return False
        # A result may not share memory with an argument, so it would be copied.
        if (
            buffer.arguments
            and self._owns_arguments
            and result in destinations.returned
        ):
            return False
        origin = buffer.origin
        claims = (
            destinations.claims.get(origin, ()) if isinstance(origin, SSAValue) else ()
        )
        following = bisect_right(claims, node.enter)
        return following == len(claims) or claims[following] > destinations.end(result)
