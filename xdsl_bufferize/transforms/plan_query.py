"""Asking what `one-shot-bufferize` would decide."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.decide.answers import buffers_of, decision_at
from xdsl_bufferize.decide.decisions import Action, Decision
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.ir.calls import modules_in
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.rewrite.one_shot import solve
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferizePass
from xdsl_bufferize.value_types.shaped import is_tensor


class Plan:
    """
    Tells what `one-shot-bufferize` would decide for a module, without changing the
    module. The options default to those that `bufferize` uses.
    """

    def __init__(
        self, module: ModuleOp, options: OneShotBufferizePass | None = None
    ) -> None:
        validate(module)
        settings = options.settings() if options else BUFFERIZE_SETTINGS
        plans = [solve(each, settings).plan for each in modules_in(module)]
        self._states = [state for plan in plans for state in plan.states.values()]
        self._state_of: dict[Operation | SSAValue, State] = {
            key: state
            for state in self._states
            for key in (*state.facts.program.node, *state.facts.program.position)
        }

    def decision(self, op: Operation, operand: int) -> Decision:
        """Return whether the op gets that operand's own buffer, and if not, why."""
        return decision_at(self._state(op, op.operands[operand]), Operand(op, operand))

    def out_of_place(self) -> Iterator[tuple[Operand, Decision]]:
        """
        Yield the operands that get another buffer, in program order within each
        function.
        """
        for state in self._states:
            for node in state.facts.program.nodes:
                for use in (Operand(node.op, i) for i in range(len(node.op.operands))):
                    decision = decision_at(state, use)
                    if decision.action is not Action.IN_PLACE:
                        yield use, decision

    def may_share_buffer(self, a: SSAValue, b: SSAValue) -> bool:
        """Return whether two tensors of one function may be in the same buffer."""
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
