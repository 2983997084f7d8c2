"""
Moves reads above the write that would otherwise have to copy for them.

    %new = tensor.insert %x into %t[%i]
    %old = tensor.extract %t[%j]

The insertion has to copy `%t`, since `%t` is read later. With the extraction first, it
can work in place.
"""

from collections.abc import Iterator
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import IRNode, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.decide.decisions import Action
from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.effects import Carry, Forward, Share, View, Write
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.ir.queries import Operand, all_ops, ancestor_in, tensor_operands
from xdsl_bufferize.prepare.destinations.open_goals import is_free
from xdsl_bufferize.prepare.planned import PlannedPattern
from xdsl_bufferize.value_types.shaped import is_tensor

_MAX_OPS = 64
"""At most this many ops move for one conflict."""


def _overwritten_too_early(op: Operation, state: State) -> Iterator[SSAValue]:
    """Yields the tensors whose reads by later ops make this op copy."""
    for index in tensor_operands(op):
        decision = state.decisions.get(Operand(op, index))
        if decision and decision.action is Action.COPY and (cause := decision.cause):
            if cause.value and cause.read not in (None, op):
                yield cause.value


def _may_conflict(root: IRNode) -> bool:
    """Whether some tensor has two users, without which there is nothing to reorder."""
    users: dict[SSAValue, Operation] = {}
    return any(
        users.setdefault(op.operands[index], op) is not op
        for op in all_ops(root)
        for index in tensor_operands(op)
    )


class HoistConflictingReads(PlannedPattern):
    """Moves the later reads that force a write to copy, if all of them can move."""

    def __init__(self) -> None:
        super().__init__()
        self._moved: set[Operation] = set()
        self._may_conflict = cache(_may_conflict)

    def concerns(self, op: Operation) -> bool:
        makes_tensor = any(is_tensor(result.type) for result in op.results)
        return makes_tensor and self._may_conflict(op.get_toplevel_object())

    def make_plan(self, module: ModuleOp) -> ModulePlan:
        # The first pass shows each conflict, before any is settled by another copy.
        return ModulePlan(module, BUFFERIZE_SETTINGS, trials=0)

    def rewrite(self, op: Operation, state: State, rewriter: PatternRewriter) -> None:
        if op in self._moved:
            return
        node = state.facts.program.node
        for tensor in _overwritten_too_early(op, state):
            readers = self._later_readers(op, tensor, state)
            moving = self._with_dependences(op, readers, state)
            for reader in sorted(moving, key=lambda reader: node[reader].enter):
                reader.detach()
                rewriter.insert(reader, InsertPoint.before(op))
                self._moved.add(reader)

    def _is_later(self, op: Operation, write: Operation, state: State) -> bool:
        node = state.facts.program.node
        return op not in self._moved and node[op].enter > node[write].exit

    def _later_readers(
        self, write: Operation, tensor: SSAValue, state: State
    ) -> list[Operation]:
        """
        Lists the later ops of the write's block that read the tensor, or hold a read.

        The list is empty if some read cannot be moved this way.
        """
        program, needed = state.facts.program, state.facts.liveness.needed
        scope = program.node[write].scope
        if scope is not None and program.position[tensor] < scope.start:
            return []  # The next iteration reads it too.
        readers: list[Operation] = []
        views, budget = [tensor], _MAX_OPS * 4
        while views:
            for use in views.pop().uses:
                user = use.operation
                if (budget := budget - 1) < 0 or user not in program.node:
                    return []
                is_read = Operand(user, use.index) in needed
                if not (is_read and self._is_later(user, write, state)):
                    continue
                if (top := ancestor_in(user, write.parent)) is None:
                    return []
                readers.append(top)
                for effect in program.node[user].effects:
                    if isinstance(effect, View) and effect.operand == use.index:
                        views.append(effect.result)
                    elif isinstance(effect, Forward | Carry | Share):
                        return []
        return readers

    def _with_dependences(
        self, write: Operation, waiting: list[Operation], state: State
    ) -> list[Operation]:
        """
        Adds the later ops that the `waiting` ones use. All must be movable, or none is.
        """
        program = state.facts.program
        moving: dict[Operation, None] = {}
        while waiting:
            if (op := waiting.pop()) in moving:
                continue
            moving[op] = None
            if len(moving) > _MAX_OPS or not self._can_move(op, state):
                return []
            for owner in (v.owner for inner in op.walk() for v in inner.operands):
                if owner is write:
                    return []
                if isinstance(owner, Operation) and owner.parent is write.parent:
                    if self._is_later(owner, write, state):
                        waiting.append(owner)
        last = max((program.node[op].enter for op in moving), default=0)
        is_guarded = program.may_stop_between(program.node[write].enter, last)
        return [] if is_guarded else list(moving)

    def _can_move(self, op: Operation, state: State) -> bool:
        """
        Whether the op is small and pure, and would not just cause another conflict.

        It would if it updates a tensor that has other users.
        """
        node = state.facts.program.node[op]
        return (
            op.next_op is not None
            and node.exit - node.enter < _MAX_OPS * 4
            and is_pure(op)
            and not state.facts.write_through.happens_in(op)
            and all(
                is_free(effect)
                or (destination := op.operands[effect.operand]).has_one_use()
                or destination in state.facts.liveness.undefined
                or isinstance(destination.owner, FillOp)
                for effect in node.effects
                if isinstance(effect, Write)
            )
        )
