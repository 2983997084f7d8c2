"""Bufferizing from Python, and asking what would be decided."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.allocator import Allocator, UseAllocator
from xdsl_bufferize.analysis.answers import buffers_of, decision_at
from xdsl_bufferize.analysis.decisions import Action, Decision
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.buffer_types import is_tensor
from xdsl_bufferize.calls import modules_in
from xdsl_bufferize.dialects import new_context
from xdsl_bufferize.effects import Operand
from xdsl_bufferize.one_shot import solve
from xdsl_bufferize.settings import FRUGAL
from xdsl_bufferize.transforms.bufferize import BufferizePass
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferizePass
from xdsl_bufferize.validation import validate


@dataclass(frozen=True, kw_only=True)
class _WithAllocator(BufferizePass):
    """As one pass, so that the module is restored if the allocator raises."""

    allocator: Allocator | None = None

    def run(self, ctx: Context, module: ModuleOp) -> None:
        super().run(ctx, module)
        if self.allocator is not None:
            UseAllocator(self.allocator).apply(module)
            validate(module)


def bufferize(
    module: ModuleOp,
    *,
    arena: bool = True,
    inline: bool = True,
    allow_unknown_ops: bool = False,
    allocator: Allocator | None = None,
) -> None:
    """Run the pass `bufferize` on a module. If it raises, the module is as it was."""
    _WithAllocator(
        arena=arena,
        inline=inline,
        allow_unknown_ops=allow_unknown_ops,
        allocator=allocator,
    ).apply(new_context(), module)


class Plan:
    """
    What `one-shot-bufferize` would decide for a module as it stands, which is not
    changed. The options default to those that `bufferize` gives it.
    """

    def __init__(
        self, module: ModuleOp, options: OneShotBufferizePass | None = None
    ) -> None:
        validate(module)
        settings = options.settings() if options else FRUGAL
        plans = [solve(each, settings).plan for each in modules_in(module)]
        self._states = [state for plan in plans for state in plan.states.values()]
        self._state_of: dict[Operation | SSAValue, State] = {
            key: state
            for state in self._states
            for key in (*state.facts.program.node, *state.facts.program.position)
        }

    def decision(self, op: Operation, operand: int) -> Decision:
        """Whether the op gets that operand's own buffer, and if not, why."""
        return decision_at(self._state(op, op.operands[operand]), Operand(op, operand))

    def out_of_place(self) -> Iterator[tuple[Operand, Decision]]:
        """The operands that get another buffer, in the order of each function."""
        for state in self._states:
            for node in state.facts.program.nodes:
                for use in (Operand(node.op, i) for i in range(len(node.op.operands))):
                    decision = decision_at(state, use)
                    if decision.action is not Action.IN_PLACE:
                        yield use, decision

    def may_share_buffer(self, a: SSAValue, b: SSAValue) -> bool:
        """For two tensors of one function."""
        first, second = (
            buffers_of(self._state(tensor, tensor), tensor) for tensor in (a, b)
        )
        return not set(first).isdisjoint(second)

    def _state(self, key: Operation | SSAValue, tensor: SSAValue) -> State:
        if not is_tensor(tensor.type):
            raise ValueError(f"expected a tensor, but this is {tensor.type}")
        if key not in self._state_of:
            raise ValueError(
                "this is not in the module that was planned, or never runs"
            )
        return self._state_of[key]
