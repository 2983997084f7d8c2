"""Answers questions about one operand or one tensor of a finished plan."""

from xdsl.ir import SSAValue

from xdsl_bufferize.decide.buffers import AbstractBuffer
from xdsl_bufferize.decide.decisions import Action, Decision
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.effects import View
from xdsl_bufferize.ir.queries import Operand


def decision_at(state: State, use: Operand) -> Decision:
    """
    Returns the decision for an operand.

    If a view is copied as soon as it is defined, that counts as a copy of its source.
    """
    for effect in state.facts.program.node[use.op].effects if state.detached else ():
        if isinstance(effect, View) and effect.operand == use.number:
            if (cause := state.detached.get(effect.result)) is not None:
                is_read = state.facts.liveness.is_read(effect.result)
                return Decision(Action.COPY if is_read else Action.NEW_BUFFER, cause)
    return state.decisions.get(use, Decision())


def buffers_of(state: State, tensor: SSAValue) -> list[AbstractBuffer]:
    """
    Lists the buffers that a tensor may be in. Loop arguments count as their inits.
    """
    found: dict[AbstractBuffer, None] = {}
    waiting = [state.storage(tensor)]
    while waiting:
        for buffer, _ in waiting.pop().parts():
            if buffer not in found:
                found[buffer] = None
                waiting += state.passed_in.get(buffer, ())
    return [buffer for buffer in found if buffer not in state.passed_in]
