from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.decisions import Action
from xdsl_bufferize.analysis.open_intents import is_free
from xdsl_bufferize.analysis.plan import ModulePlan
from xdsl_bufferize.analysis.program import tensor_operands
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.buffer_types import is_tensor
from xdsl_bufferize.effects import Carry, Forward, Operand, Share, View, Write
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.planned import PlannedPattern
from xdsl_bufferize.purity import is_pure
from xdsl_bufferize.queries import ancestor_in
from xdsl_bufferize.settings import FRUGAL
from xdsl_bufferize.walking import rewrite_once

_MAX_OPS = 64


class HoistConflictingReads(PlannedPattern):
    """Moves the later reads that force a write to copy, if all of them can move."""

    def __init__(self) -> None:
        super().__init__()
        self._moved_to: dict[Operation, int] = {}

    def concerns(self, op: Operation) -> bool:
        return any(is_tensor(result.type) for result in op.results)

    def make_plan(self, module: ModuleOp) -> ModulePlan:
        # The first pass shows each conflict, before any is settled by another copy.
        return ModulePlan(module, FRUGAL, trials=0)

    def rewrite(self, op: Operation, state: State, rewriter: PatternRewriter) -> None:
        for index in tensor_operands(op):
            decision = state.decisions.get(Operand(op, index))
            cause = (
                decision.cause if decision and decision.action is Action.COPY else None
            )
            if (
                cause
                and cause.value
                and cause.read not in (None, op)
                and op not in self._moved_to
            ):
                node = state.facts.program.node
                moving = self._ops_to_move(op, cause.value, state)
                for reader in sorted(moving, key=lambda reader: node[reader].enter):
                    reader.detach()
                    rewriter.insert(reader, InsertPoint.before(op))
                    self._moved_to[reader] = node[op].enter

    def _ops_to_move(
        self, write: Operation, tensor: SSAValue, state: State
    ) -> list[Operation]:
        """The later readers and what they depend on; nothing unless all can move."""
        program, liveness = state.facts.program, state.facts.liveness
        here = program.node[write]
        if here.scope is not None and program.position[tensor] < here.scope.start:
            return []  # The next trip reads it too.

        def is_later(op: Operation) -> bool:
            return op not in self._moved_to and program.node[op].enter > here.exit

        waiting: list[Operation] = []
        views, budget = [tensor], _MAX_OPS * 4
        while views:
            for use in views.pop().uses:
                user = use.operation
                if (budget := budget - 1) < 0 or user not in program.node:
                    return []
                if Operand(user, use.index) not in liveness.needed or not is_later(
                    user
                ):
                    continue
                if (top := ancestor_in(user, write.parent)) is None:
                    return []
                waiting.append(top)
                for effect in program.node[user].effects:
                    if isinstance(effect, View) and effect.operand == use.index:
                        views.append(effect.result)
                    elif isinstance(effect, Forward | Carry | Share):
                        return []
        moving: dict[Operation, None] = {}
        while waiting:
            if (op := waiting.pop()) in moving:
                continue
            moving[op] = None
            if len(moving) > _MAX_OPS or not self._can_move(op, state):
                return []
            for operand in (
                operand for inner in op.walk() for operand in inner.operands
            ):
                if (owner := operand.owner) is write:
                    return []
                if (
                    isinstance(owner, Operation)
                    and owner.parent is write.parent
                    and is_later(owner)
                ):
                    waiting.append(owner)
        last = max((program.node[op].enter for op in moving), default=0)
        return [] if program.may_stop_between(here.enter, last) else list(moving)

    def _can_move(self, op: Operation, state: State) -> bool:
        """An op that updates a tensor with other users would only trade conflicts."""
        node = state.facts.program.node[op]
        return (
            op.next_op is not None
            and node.exit - node.enter < _MAX_OPS * 4
            and is_pure(op)
            and all(
                is_free(effect)
                or (destination := op.operands[effect.operand]).has_one_use()
                or destination in state.facts.liveness.undefined
                or isinstance(destination.owner, FillOp)
                for effect in node.effects
                if isinstance(effect, Write)
            )
        )


@dataclass(frozen=True)
class HoistConflictingReadsPass(CheckedPass):
    """
    Where a write has to copy its destination because the old contents are read later
    in the same block, moves those reads above the write, with what they depend on. It
    moves only ops without side effects, none that depends on the write, and none
    above an assertion or a call, which may guard it.
    """

    name = "hoist-conflicting-reads"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, HoistConflictingReads())
