"""Says how buffers would pass from tensor to tensor if nothing were ever copied."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.dialects.func import CallOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.interfaces.effects import (
    Alias,
    Carry,
    Effect,
    Forward,
    Share,
    View,
    Write,
)
from xdsl_bufferize.ir.calls import callee_of, returns_of
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.value_types.shaped import is_tensor


class Link(NamedTuple):
    """`target` may be in the buffer of `source`."""

    source: Operand
    target: SSAValue
    effect: Effect


def links(op: Operation, effects: Iterable[Effect]) -> Iterator[Link]:
    """Yields each way in which the op's effects pass a buffer on."""
    for effect in effects:
        match effect:
            case Write(operand, SSAValue() as result) | View(operand, result):
                yield Link(Operand(op, operand), result, effect)
            case Alias(result, operands):
                yield from (Link(Operand(op, i), result, effect) for i in operands)
            case Forward(source, target):
                yield Link(source, target, effect)
            case Carry(init, argument, following, result):
                for target in filter(None, (argument, result)):
                    yield Link(Operand(op, init), target, effect)
                    yield Link(following, target, effect)
            case Share(init, argument, result):
                yield Link(Operand(op, init), argument, effect)
                yield Link(Operand(op, init), result, effect)
            case _:
                pass


def effects_of(op: Operation) -> list[Effect]:
    """Returns the effects that the op's model states, whatever the settings are."""
    has_tensors = any(is_tensor(value.type) for value in (*op.operands, *op.results))
    model = model_of(op) if has_tensors or op.regions else None
    return list(model.effects(op)) if model else []


def destinations_of(op: Operation) -> dict[SSAValue, int]:
    """Maps each result that the op writes in an operand to that operand's number."""
    writes = (effect for effect in effects_of(op) if isinstance(effect, Write))
    return {write.result: write.operand for write in writes if write.result}


def returned_by(call: CallOp) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Yields each value that the callee may return, with the result that it becomes."""
    for op in returns_of(callee) if (callee := callee_of(call)) else ():
        yield from zip(op.operands, call.results, strict=True)
