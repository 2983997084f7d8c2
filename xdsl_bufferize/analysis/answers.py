"""What a finished plan says of one operand or one tensor."""

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.buffers import Buffer
from xdsl_bufferize.analysis.decisions import Action, Decision
from xdsl_bufferize.analysis.state import State
from xdsl_bufferize.effects import Operand, View


def decision_at(state: State, use: Operand) -> Decision:
    """A view that is copied as soon as it is defined counts against its source."""
    for effect in state.facts.program.node[use.op].effects if state.detached else ():
        if isinstance(effect, View) and effect.operand == use.number:
            if (cause := state.detached.get(effect.result)) is not None:
                is_read = state.facts.liveness.is_read(effect.result)
                return Decision(Action.COPY if is_read else Action.NEW_BUFFER, cause)
    return state.decisions.get(use, Decision())


def buffers_of(state: State, tensor: SSAValue) -> list[Buffer]:
    """The buffers that a tensor may be in; loop arguments count as their inits."""
    found: dict[Buffer, None] = {}
    waiting = [state.place(tensor)]
    while waiting:
        for buffer, _ in waiting.pop().spots():
            if buffer not in found:
                found[buffer] = None
                waiting += state.passed_in.get(buffer, ())
    return [buffer for buffer in found if buffer not in state.passed_in]
