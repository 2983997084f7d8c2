"""
Computes a result in the slice that it would later be copied into.

The slice has to exist before the op that computes the result. So the ops that give its
offsets, and the `tensor.empty` that it is a slice of, may have to move up.
"""

from xdsl.dialects.tensor import DimOp, EmptyOp, ExtractSliceOp
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.analysis.memory_effects import is_pure, may_trap
from xdsl_bufferize.analysis.tensors.element_sets import Box, disjoint
from xdsl_bufferize.analysis.tensors.program import Node
from xdsl_bufferize.analysis.tensors.tensor_flow import links
from xdsl_bufferize.decide.buffers import AbstractBuffer, Storage
from xdsl_bufferize.decide.goals import Insertion
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.decide.writes import Writer
from xdsl_bufferize.interfaces.effects import Write
from xdsl_bufferize.ir.queries import Operand, ancestor_in, block_of, defining_op
from xdsl_bufferize.prepare.destinations.candidates import (
    Candidate,
    Choice,
    PlacedEmpty,
    Request,
)
from xdsl_bufferize.prepare.destinations.dead_buffers import DeadBuffers
from xdsl_bufferize.prepare.destinations.open_goals import OpenGoals
from xdsl_bufferize.value_types.shaped import is_static
from xdsl_bufferize.value_types.slices import Slice

_MAX_HOISTED = 16
_MAX_HOPS = 64


class SliceDestinations:
    """Offers an op the slice in which its result is later inserted."""

    def __init__(
        self,
        state: State,
        destinations: OpenGoals,
        dead_buffers: DeadBuffers,
        empties_only: bool,
    ) -> None:
        self._state = state
        self._program = state.facts.program
        self._destinations = destinations
        self._dead_buffers = dead_buffers
        self._empties_only = empties_only
        self.placed: dict[SSAValue, PlacedEmpty] = {}

    def candidate(
        self, node: Node, request: Request, goal: Insertion, writer: Writer
    ) -> Candidate | None:
        """
        Returns the insertion's slice as a destination, if the op can write it early.
        """
        state, (op, number) = self._state, goal.destination
        insertion = self._write_of(op, number)
        if insertion is None or insertion.source is None:
            return None
        # On its way there, the result may change its shape while keeping its type.
        old, whole_type = request.use.value, goal.destination.value.type
        if not state.facts.sizes.same_shape(op.operands[insertion.source], old):
            return None
        part = insertion.part if isinstance(insertion.part, Slice) else None
        if part is None and whole_type != old.type:
            return None
        indices = [i for row in part or () for i in row if isinstance(i, SSAValue)]
        base, hoisted = self._earlier_destination(goal, node), list[Operation]()
        if base is None:
            return None
        is_later = self._program.position[base] >= node.enter
        tile = base.owner if is_later and type(base.owner) is ExtractSliceOp else None
        may_be_out_of_bounds = indices or tile or not is_static(whole_type)
        if may_be_out_of_bounds and not self._surely_follows(op, node):
            return None
        is_backed = goal.destination.value in state.facts.write_through.backed
        if any(isinstance(step, Box) and step.may_repeat for step in goal.path):
            return None
        if is_backed and not (
            state.facts.write_through.has_views
            and self._is_unseen_until(op, request.result)
        ):
            return None
        if not all(self._can_reach(i, node, hoisted) for i in indices):
            return None
        # The destination is itself a slice that is taken later, and has to move up too.
        if tile is not None:
            is_known = tile.source in state.storages and self._program.is_visible(
                tile.source, node
            )
            if not is_known or ancestor_in(node.op, tile.parent) is None:
                return None
            if not all(self._can_reach(i, node, hoisted) for i in tile.operands[1:]):
                return None
            path = state.facts.liveness.paths[Operand(tile, 0)] + goal.path
            storage = state.storage(tile.source).narrowed(path)
            return Candidate(storage, Choice(base, part, [*hoisted, tile]))
        placed = self.placed.get(base)
        stays = self._empties_only and base in state.storages
        if placed is None and type(base.owner) is EmptyOp and not stays:
            placed = self._place_empty(base, node, writer)
        base = placed.stand_in if placed else base
        if not self._can_reach(base, node, hoisted):
            return None
        storage = (placed.storage if placed else state.storage(base)).narrowed(
            goal.path
        )
        return Candidate(storage, Choice(base, part, hoisted), placed)

    def _is_unseen_until(self, insertion: Operation, tensor: SSAValue) -> bool:
        """
        Whether nothing could see that a memref gets the tensor before its insertion.
        """
        op = defining_op(tensor)
        for _ in range(_MAX_HOPS):
            if op is None or (user := tensor.get_user_of_unique_use()) is None:
                return False
            if op is not tensor.owner and op is ancestor_in(user, op.parent):
                if user is insertion:
                    return op is user or self._program.node[op].sealed
                found = links(op, self._program.node[op].effects) if op is user else ()
                results = [
                    t for s, t, _ in found if s.value is tensor and t.owner is op
                ]
                if len(results) != 1:
                    return False
                tensor = results[0]
            if not is_pure(op):
                return False
            op = op.next_op
        return False

    def _surely_follows(self, insertion: Operation, node: Node) -> bool:
        """
        Whether the insertion runs whenever the op does, so that its slice is valid.
        """
        program, holder = self._program, insertion.parent_op()
        if holder and holder in program.node and program.node[holder].sealed:
            insertion = holder
        guarded = program.may_stop_between(node.exit + 1, program.node[insertion].enter)
        return not guarded and ancestor_in(node.op, insertion.parent) is not None

    def _place_empty(self, empty: SSAValue, node: Node, writer: Writer) -> PlacedEmpty:
        """Chooses a buffer for a `tensor.empty` of which the op fills a part."""
        goals = () if self._empties_only else self._destinations.goals.get(empty, ())
        for name in self._dead_buffers.at_goals(node, empty, goals, any_name=False):
            storage = self._state.storage(name)
            if name.type == empty.type and writer.fits(storage, (), goals):
                return PlacedEmpty(empty, storage, name)
        above = ancestor_in(node.op, block_of(empty)) or node.op
        born = min(self._program.position[empty], self._program.node[above].enter)
        return PlacedEmpty(empty, Storage(AbstractBuffer(born, empty)), empty)

    def _write_of(self, op: Operation, number: int | None = None) -> Write | None:
        """Returns the op's write of operand `number`, or its first write."""
        writes = (e for e in self._program.node[op].effects if isinstance(e, Write))
        return next((w for w in writes if number in (None, w.operand)), None)

    def _earlier_destination(self, goal: Insertion, node: Node) -> SSAValue | None:
        """
        Follows the insertion's destination back, past insertions of other parts.

        Returns the version that exists at `node`, or an empty tensor or a slice that
        might move there.
        """
        base = goal.destination.value
        for _ in range(_MAX_HOPS):
            owner = base.owner
            if self._program.position[base] < node.enter or type(owner) is EmptyOp:
                return base
            if isinstance(owner, Block):
                return None
            if type(owner) is ExtractSliceOp:
                return base
            write = self._write_of(owner)
            if write is None or write.source is None:
                return None
            use = Operand(owner, write.operand)
            if not disjoint(self._state.facts.liveness.paths[use], goal.path):
                return None
            base = use.value
        return None

    def _can_reach(
        self, value: SSAValue, node: Node, hoisted: list[Operation], depth: int = 0
    ) -> bool:
        """
        Whether the op can use the value. Ops that must move up are added to `hoisted`.
        """
        owner = value.owner
        if self._program.is_visible(value, node) or owner in hoisted:
            return True
        if isinstance(owner, Block) or max(depth, len(hoisted)) > _MAX_HOISTED:
            return False
        if ancestor_in(node.op, owner.parent) in (None, owner):
            return False
        if not self._can_hoist(owner):
            return False
        if all(self._can_reach(v, node, hoisted, depth + 1) for v in owner.operands):
            hoisted.append(owner)
            return True
        return False

    def _can_hoist(self, op: Operation) -> bool:
        reads_tensor = self._program.node[op].effects and not isinstance(
            op, DimOp | EmptyOp
        )
        return not (op.regions or reads_tensor or may_trap(op)) and is_pure(op)
