"""Whole buffers that a result might be computed into."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.dialects.tensor import EmptyOp
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.analysis.advice.candidates import Request
from xdsl_bufferize.analysis.advice.open_intents import OpenIntents
from xdsl_bufferize.analysis.areas import Box, Reshape
from xdsl_bufferize.analysis.buffers import Buffer, Place
from xdsl_bufferize.analysis.intents import Goal
from xdsl_bufferize.analysis.program import Node
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.buffer_types import can_reshape, is_static
from xdsl_bufferize.effects import Carry

_MAX_TRIES = 8


class Spares:
    """A buffer is offered through a *name*: a tensor that is all of it."""

    def __init__(
        self, state: State, intents: OpenIntents, owns_arguments: bool
    ) -> None:
        self._state = state
        self._intents = intents
        self._owns_arguments = owns_arguments
        self._names: dict[Buffer, list[SSAValue]] = defaultdict(list)
        self.pinned: set[Buffer] = set()
        """Arguments in which the caller expects what was materialized there."""
        self._arguments: dict[Attribute, list[SSAValue]] = defaultdict(list)
        for stretch in state.facts.program.body.stretches[:1]:
            for argument in stretch.block.args:
                self._arguments[argument.type].append(argument)

    def remember(self, tensor: SSAValue, place: Place) -> None:
        if all(isinstance(step, Reshape) for step in place.path):
            self._names[place.root].append(tensor)

    def at_goals(
        self, node: Node, like: SSAValue, goals: Sequence[Goal], any_name: bool
    ) -> Iterator[SSAValue]:
        """Names of the iter_args that are goals; unless `any_name`, only the latest."""
        state = self._state
        for goal in goals:
            if isinstance(goal, SSAValue) and goal in state.places:
                names = self._names_at(goal, node, _MAX_TRIES if any_name else 1)
                for name in names:
                    same = state.facts.sizes.same_shape(name, like)
                    if same or can_reshape(name.type, like.type):
                        yield name
                        break

    def to_borrow(self, node: Node, request: Request) -> Iterator[SSAValue]:
        """Names of buffers in which the result would be in nobody's way."""
        for name in self._maybe_dead(node, request):
            spots = self._state.place(name).spots()
            if all(self._may_hold(b, node, request, name) for b, _ in spots):
                yield name

    def _names_at(self, tensor: SSAValue, node: Node, count: int) -> list[SSAValue]:
        """Those of the last names of a tensor's buffer that the op can use."""
        names = self._names.get(self._state.place(tensor).root, [])[-count:]
        program = self._state.facts.program
        return [name for name in reversed(names) if program.is_visible(name, node)]

    def _maybe_dead(self, node: Node, request: Request) -> Iterator[SSAValue]:
        """Inputs come first, since they may die here."""
        state, destination = self._state, request.use.value
        root, path = state.place(destination)
        if root.is_argument and not self._owns_arguments:
            yield destination
        for operand in (node.op.operands[index] for index in request.elementwise):
            is_slice = any(isinstance(step, Box) for step in state.place(operand).path)
            if operand.type == destination.type and not is_slice:
                yield operand
        is_chosen = path or root.is_argument or not root.allocated
        is_sized = type(destination.owner) is EmptyOp or is_static(destination.type)
        if is_chosen or not is_sized:
            yield destination
        loop = state.repeating[-1].effects[: 2 * _MAX_TRIES] if state.repeating else ()
        others = [effect.argument for effect in loop if isinstance(effect, Carry)]
        others += self._arguments.get(destination.type, [])[:_MAX_TRIES]
        for tensor in others:
            if tensor.type == destination.type and tensor in state.places:
                for name in self._names_at(tensor, node, _MAX_TRIES):
                    if state.facts.sizes.same_shape(name, destination):
                        yield name
                        break

    def _may_hold(
        self, buffer: Buffer, node: Node, request: Request, name: SSAValue
    ) -> bool:
        intents, result = self._intents, request.result
        is_foreign = buffer.arguments and not self._owns_arguments
        is_reserved = is_foreign or not buffer.allocated or buffer in self.pinned
        if is_reserved and name is not request.use.value:
            return False
        # A result may not share memory with an argument, so it would be copied.
        if buffer.arguments and self._owns_arguments and result in intents.returned:
            return False
        origin = buffer.origin
        claims = intents.claims.get(origin, ()) if isinstance(origin, SSAValue) else ()
        following = bisect_right(claims, node.enter)
        return following == len(claims) or claims[following] > intents.end(result)
