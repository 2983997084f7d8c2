"""Advice on destinations: a trial run of the planner, in which ops may pick theirs.

The advice changes only where results are put. Bad advice costs a copy at most, since
the plan that counts is made afterwards.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.tensor import EmptyOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from xdsl_bufferize.analysis.areas import Box, Reshape, disjoint
from xdsl_bufferize.analysis.buffers import Buffer, Place
from xdsl_bufferize.analysis.decisions import Hints
from xdsl_bufferize.analysis.intents import Goal, Put
from xdsl_bufferize.analysis.open_intents import OpenIntents, is_free
from xdsl_bufferize.analysis.planner import Planner
from xdsl_bufferize.analysis.program import Node
from xdsl_bufferize.analysis.state import Facts
from xdsl_bufferize.analysis.writes import Writer
from xdsl_bufferize.buffer_types import (
    can_reshape,
    is_ranked,
    is_static,
)
from xdsl_bufferize.effects import Carry, Operand, Read, Share, Slice, Write
from xdsl_bufferize.purity import is_pure, may_trap
from xdsl_bufferize.queries import ancestor_in, block_of

_MAX_TRIES = 8
_MAX_HOPS = 64


class Choice(NamedTuple):
    """A destination: `part` of `base`, or a new tensor if there is no base."""

    base: SSAValue | None
    part: Slice | None = None
    hoisted: Sequence[Operation] = ()
    """Ops that have to move above the op for that, in order."""


class Settled(NamedTuple):
    """A `tensor.empty` that is placed early, by an op that fills a part of it."""

    empty: SSAValue
    place: Place
    stand_in: SSAValue


class Candidate(NamedTuple):
    place: Place
    choice: Choice
    settled: Settled | None = None


class Request(NamedTuple):
    """An operand whose contents do not matter."""

    use: Operand
    result: SSAValue
    elementwise: Sequence[int] = ()
    overwrites: bool = False
    """If not, the op is taken to read the tensor that stands in."""


class Chooser(Planner):
    """`empties_only` limits it to putting a `tensor.empty` where its result goes."""

    def __init__(self, facts: Facts, owns_arguments: bool, empties_only: bool) -> None:
        super().__init__(facts, Hints(may_borrow=False), may_ask=False)
        self.choices: dict[Operand, Choice] = {}
        self._owns_arguments = owns_arguments
        self._empties_only = empties_only
        self._names: dict[Buffer, list[SSAValue]] = defaultdict(list)
        self._pinned: set[Buffer] = set()
        """Arguments in which the caller expects what was materialized there."""
        self._early: dict[SSAValue, Settled] = {}
        self._arguments: dict[Attribute, list[SSAValue]] = defaultdict(list)
        self._open = OpenIntents(facts.program, facts.liveness)
        for stretch in facts.program.body.stretches[:1]:
            for argument in stretch.block.args:
                self._arguments[argument.type].append(argument)
        for node in facts.program.nodes:
            for carry in (c for c in node.closes if isinstance(c, Carry)):
                following = carry.next.value
                inside = (
                    facts.program.position[following]
                    >= facts.program.position[carry.argument]
                )
                if inside and following is not carry.argument:
                    facts.intents.written.add(carry.argument)
        self.state.on_define = self._remember

    def _remember(self, tensor: SSAValue, place: Place) -> None:
        if all(isinstance(step, Reshape) for step in place.path):
            self._names[place.root].append(tensor)

    def _visit(self, node: Node) -> None:
        if requests := list(self._requests(node)):
            reads = [e.operand for e in node.effects if isinstance(e, Read)]
            reads += [
                e.source
                for e in node.effects
                if isinstance(e, Write) and e.source is not None
            ]
            reads += [e.init for e in node.effects if isinstance(e, Carry)]
            reads += [
                e.operand
                for e in node.effects
                if isinstance(e, Write) and not is_free(e)
            ]
            writer = Writer(self.state, node, reads)
            for request in requests:
                self._choose(node, request, writer)
        super()._visit(node)
        for effect in node.effects:
            if isinstance(effect, Write) and effect.pinned:
                spots = self.state.place(node.op.operands[effect.operand]).spots()
                self._pinned.update(buffer for buffer, _ in spots if buffer.arguments)

    def _requests(self, node: Node) -> Iterator[Request]:
        for effect in node.effects:
            match effect:
                case Write(operand, SSAValue() as result, pinned=False):
                    request = Request(
                        Operand(node.op, operand),
                        result,
                        effect.elementwise,
                        is_free(effect),
                    )
                case Carry(init, argument, _, result):
                    request = Request(Operand(node.op, init), result or argument)
                case Share(init, _, result):
                    request = Request(Operand(node.op, init), result)
                case _:
                    continue
            is_empty = type(request.use.value.owner) is EmptyOp
            if is_ranked(request.result.type) and (
                is_empty or (request.overwrites and not self._empties_only)
            ):
                yield request

    def _choose(self, node: Node, request: Request, writer: Writer) -> None:
        state, use = self.state, request.use
        goals = self._open.goals.get(request.result, ())
        if (early := self._early.pop(use.value, None)) is not None:
            place, choice = early.place, Choice(early.stand_in)
        else:
            candidates = self._candidates(node, request, goals, writer)
            found = next(
                (
                    c
                    for c in candidates
                    if writer.fits(c.place, request.elementwise, goals)
                ),
                None,
            )
            if found is None and self._empties_only:
                return
            place, choice, settled = found or Candidate(
                Place(Buffer(node.enter, use)), Choice(None)
            )
            if settled is not None:
                self._early[settled.empty] = settled
        self.choices[use] = choice
        state.copies[use] = place
        writer.claim(place, use)

    def _candidates(
        self, node: Node, request: Request, goals: Sequence[Goal], writer: Writer
    ) -> Iterator[Candidate]:
        """From the best to the worst."""
        if not self._empties_only:
            for name in self._goal_names(
                node, request.use.value, goals, request.overwrites
            ):
                yield Candidate(self.state.place(name), Choice(name))
        for goal in goals:
            if isinstance(goal, Put) and (
                found := self._inside(node, request, goal, writer)
            ):
                yield found
        if request.overwrites and not self._empties_only:
            for name in self._spares(node, request):
                place = self.state.place(name)
                if self._may_borrow(
                    place, request.result, node, name is request.use.value
                ):
                    yield Candidate(place, Choice(name))

    def _goal_names(
        self, node: Node, result: SSAValue, goals: Sequence[Goal], any_name: bool
    ) -> Iterator[SSAValue]:
        """Tensors in the buffers of the iter_args that the result is yielded to."""
        for goal in goals:
            if isinstance(goal, SSAValue) and goal in self.state.places:
                if name := self._name_in(
                    self.state.place(goal).root, node, result, any_name, True
                ):
                    yield name

    def _name_in(
        self,
        buffer: Buffer,
        node: Node,
        result: SSAValue,
        any_name: bool,
        reshape: bool = False,
    ) -> SSAValue | None:
        """A tensor that is all of the buffer; unless `any_name`, the latest one."""
        for name in self._names.get(buffer, [])[
            : -(_MAX_TRIES if any_name else 1) - 1 : -1
        ]:
            fits = self.facts.sizes.same_shape(name, result) or (
                reshape and can_reshape(name.type, result.type)
            )
            if fits and self._is_visible(name, node):
                return name
        return None

    def _spares(self, node: Node, request: Request) -> Iterator[SSAValue]:
        """Tensors whose buffers might be dead: inputs first, which may die here."""
        state, destination = self.state, request.use.value
        original = state.place(destination)
        is_own = (
            bool(original.path)
            or not original.root.allocated
            or original.root.is_argument
        )
        keeps = is_own or (
            type(destination.owner) is not EmptyOp and not is_static(destination.type)
        )
        if original.root.is_argument and not self._owns_arguments:
            yield destination
        for index in request.elementwise:
            operand = node.op.operands[index]
            sliced = any(isinstance(step, Box) for step in state.place(operand).path)
            if operand.type == destination.type and not sliced:
                yield operand
        if keeps:
            yield destination
        loop = state.repeating[-1].effects[: 2 * _MAX_TRIES] if state.repeating else ()
        others = [effect.argument for effect in loop if isinstance(effect, Carry)]
        for tensor in (
            *others,
            *self._arguments.get(destination.type, [])[:_MAX_TRIES],
        ):
            if tensor.type == destination.type and tensor in state.places:
                if name := self._name_in(
                    state.place(tensor).root, node, destination, True
                ):
                    yield name

    def _may_borrow(
        self, place: Place, result: SSAValue, node: Node, is_original: bool
    ) -> bool:
        """Whether the result can stay there without getting in anyone's way."""
        for buffer, _ in place.spots():
            foreign = buffer.arguments and not self._owns_arguments
            if (
                foreign or not buffer.allocated or buffer in self._pinned
            ) and not is_original:
                return False
            # A result may not share memory with an argument, so it would be copied.
            if (
                buffer.arguments
                and self._owns_arguments
                and result in self._open.returned
            ):
                return False
            origin = buffer.origin
            claims = (
                self._open.claims.get(origin, ())
                if isinstance(origin, SSAValue)
                else ()
            )
            following = bisect_right(claims, node.enter)
            if following < len(claims) and claims[following] <= self._open.end(result):
                return False
        return True

    def _inside(
        self, node: Node, request: Request, goal: Put, writer: Writer
    ) -> Candidate | None:
        """The part of a destination that the result is later copied into."""
        op, number = goal.destination
        put = self._write_at(op, number)
        if put is None or put.source is None:
            return None
        # On its way there, the result may change its shape while keeping its type.
        old, whole_type = request.use.value, goal.destination.value.type
        if not self.facts.sizes.same_shape(op.operands[put.source], old):
            return None
        part = put.part if isinstance(put.part, Slice) else None
        if part is None and whole_type != old.type:
            return None
        hoisted: list[Operation] = []
        indices = [i for row in part or () for i in row if isinstance(i, SSAValue)]
        if (indices or not is_static(whole_type)) and not self._surely_follows(
            op, node
        ):
            return None  # The slice may be out of bounds unless the put runs.
        base = self._earlier_destination(goal, node)
        if base is None or not all(
            self._can_reach(value, node, hoisted) for value in indices
        ):
            return None
        settled = self._early.get(base)
        is_open = type(base.owner) is EmptyOp and not (
            self._empties_only and base in self.state.places
        )
        if settled is None and is_open:
            settled = self._settle(base, node, writer)
        base = settled.stand_in if settled else base
        if not self._can_reach(base, node, hoisted):
            return None
        whole = settled.place if settled else self.state.place(base)
        return Candidate(
            whole.narrowed(goal.path), Choice(base, part, hoisted), settled
        )

    def _surely_follows(self, put: Operation, node: Node) -> bool:
        program, holder = self.facts.program, put.parent_op()
        if (
            holder is not None
            and holder in program.node
            and program.node[holder].sealed
        ):
            put = holder
        guarded = program.may_stop_between(node.exit + 1, program.node[put].enter)
        return not guarded and ancestor_in(node.op, put.parent) is not None

    def _settle(self, empty: SSAValue, node: Node, writer: Writer) -> Settled:
        goals = () if self._empties_only else self._open.goals.get(empty, ())
        for name in self._goal_names(node, empty, goals, False):
            place = self.state.place(name)
            if name.type == empty.type and writer.fits(place, (), goals):
                return Settled(empty, place, name)
        return Settled(empty, Place(Buffer(self._birth(empty, node), empty)), empty)

    def _birth(self, empty: SSAValue, node: Node) -> int:
        owner = empty.owner
        assert isinstance(owner, Operation)
        above = ancestor_in(node.op, owner.parent)
        return min(
            self.facts.program.position[empty],
            self.facts.program.node[above or node.op].enter,
        )

    def _write_at(self, op: Operation, number: int | None) -> Write | None:
        writes = (
            e for e in self.facts.program.node[op].effects if isinstance(e, Write)
        )
        return next(
            (write for write in writes if number in (None, write.operand)), None
        )

    def _earlier_destination(self, goal: Put, node: Node) -> SSAValue | None:
        """The destination before other parts are put in, as it exists at `node`."""
        base = goal.destination.value
        for _ in range(_MAX_HOPS):
            owner = base.owner
            if self.facts.program.position[base] < node.enter or type(owner) is EmptyOp:
                return base
            write = (
                self._write_at(owner, None) if isinstance(owner, Operation) else None
            )
            if (
                write is None
                or write.source is None
                or not isinstance(owner, Operation)
            ):
                return None
            use = Operand(owner, write.operand)
            if not disjoint(self.facts.liveness.paths[use], goal.path):
                return None
            base = use.value
        return None

    def _is_visible(self, value: SSAValue, node: Node) -> bool:
        defined = self.facts.program.position[value] < node.enter
        return defined and ancestor_in(node.op, block_of(value)) is not None

    def _can_reach(
        self, value: SSAValue, node: Node, hoisted: list[Operation], depth: int = 0
    ) -> bool:
        """Whether the op can use the value, once `hoisted` has been added to."""
        owner = value.owner
        if self._is_visible(value, node) or owner in hoisted:
            return True
        if (
            isinstance(owner, Block)
            or owner.regions
            or max(depth, len(hoisted)) > 2 * _MAX_TRIES
        ):
            return False
        above = ancestor_in(node.op, owner.parent)
        reads_tensor = (
            bool(self.facts.program.node[owner].effects)
            and owner.name not in _SHAPE_OPS
        )
        if (
            above is None
            or above is owner
            or reads_tensor
            or not is_pure(owner)
            or may_trap(owner)
        ):
            return False
        if not all(
            self._can_reach(operand, node, hoisted, depth + 1)
            for operand in owner.operands
        ):
            return False
        hoisted.append(owner)
        return True


_SHAPE_OPS = ("tensor.dim", "tensor.empty")
