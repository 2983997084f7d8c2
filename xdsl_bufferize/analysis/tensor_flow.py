"""How buffers would pass from tensor to tensor if nothing were ever copied."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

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
from xdsl_bufferize.ir.queries import Operand


class Link(NamedTuple):
    """`target` may be in the buffer of `source`."""

    source: Operand
    target: SSAValue
    effect: Effect


def links(op: Operation, effects: Iterable[Effect]) -> Iterator[Link]:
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
