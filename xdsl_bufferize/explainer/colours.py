"""Numbers for buffers, which stay the same from pass to pass where they can."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from math import cos, dist, radians, sin
from typing import NamedTuple

from xdsl.dialects import arith, bufferization
from xdsl.ir import BlockArgument, Operation, SSAValue

from xdsl_bufferize.decide.answers import buffers_of
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.explainer.findings import function_name, is_slot
from xdsl_bufferize.explainer.sites import origin_of
from xdsl_bufferize.ir.queries import Operand, defining_op
from xdsl_bufferize.ir.reasons import reason_of
from xdsl_bufferize.ir.slots import slot_of
from xdsl_bufferize.ir.views import viewed
from xdsl_bufferize.value_types.shaped import (
    is_buffer,
    is_ranked,
    is_tensor,
    shape_of,
)

PALETTE = (
    *((0, hue) for hue in (250, 70, 150, 340, 200, 25, 295, 110)),
    *((1, hue) for hue in (250, 70, 150, 340, 200, 25, 295, 110)),
)
"""Each shade is a strength, 0 or 1, and a hue in OKLCH."""
_POINTS = [(strong, cos(radians(hue)), sin(radians(hue))) for strong, hue in PALETTE]
_DISTINCT = 1.0
"""
Two shades are easy to tell apart at this distance, which is that of hues 60 degrees
apart, or of the two strengths.
"""


class Colour(NamedTuple):
    buffer: int
    is_unsure: bool = False
    """This is true if the value may also be in another buffer."""


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    """
    Return the values whose buffer this one has. For an iter_arg, the init comes first.
    """
    op = defining_op(value)
    if isinstance(op, bufferization.ToTensorOp | bufferization.ToBufferOp):
        return () if reason_of(op) else op.operands
    if is_tensor(value.type) or is_slot(op):
        return ()
    if isinstance(op, arith.SelectOp):
        return op.lhs, op.rhs
    if slot := slot_of(value):
        return slot.sent
    return [source] if (source := viewed(value)) else ()


class Colours:
    """
    Numbers buffers. A buffer is identified by its shape and the place in the input that
    it comes from, which an allocation shares with the tensor that it was made for.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def _number(self, origin: SSAValue | Operand, seen: Counter[Hashable]) -> int:
        if isinstance(origin, Operand):
            op, value, argument = origin.op, origin.value, None
        else:
            op, value = defining_op(origin), origin
            argument = origin.index if isinstance(origin, BlockArgument) else None
        shape = shape_of(value.type) if is_ranked(value.type) else None
        key = (function_name(op), origin_of(op), argument, shape)
        seen[key] += 1
        return self._numbers.setdefault((key, seen[key]), len(self._numbers))

    def of(self, module: Operation, states: list[State]) -> dict[SSAValue, Colour]:
        """
        Return the colour of each value. One that may be in several buffers gets the
        colour of the first.
        """
        origins: dict[SSAValue, list[SSAValue | Operand]] = {
            tensor: [buffer.origin for buffer in buffers_of(state, tensor)]
            for state in states
            for tensor in state.facts.program.position
            if is_tensor(tensor.type)
        }
        seen, found = Counter[Hashable](), dict[SSAValue | Operand, Colour]()

        def sources(value: SSAValue | Operand) -> Sequence[SSAValue | Operand]:
            if isinstance(value, Operand):
                return ()
            others = origins.get(value, [value])
            return _sources(value) if others == [value] else others

        values = [
            value
            for op in module.walk()
            for value in (
                *(a for region in op.regions for b in region.blocks for a in b.args),
                *op.results,
            )
            if is_buffer(value.type) or value in origins
        ]
        for value in values:
            chain: dict[SSAValue | Operand, None] = {}
            end: SSAValue | Operand = value
            while end not in found and end not in chain and (behind := sources(end)):
                chain[end] = None
                end = behind[0]
            if end not in found:
                found[end] = Colour(self._number(end, seen))
            found.update(dict.fromkeys(chain, found[end]))
        for value in values:
            mine = found[value]
            if any(found.get(each, mine) != mine for each in sources(value)):
                found[value] = Colour(mine.buffer, is_unsure=True)
        return {value: found[value] for value in values}


def choose_shades(lines: Iterable[Sequence[int]]) -> dict[int, int]:
    """
    Give each buffer a shade. Buffers that share a line get shades that are far apart,
    and ties go to the least used shade.
    """
    neighbours = defaultdict[int, set[int]](set)
    for line in lines:
        for position, buffer in enumerate(line):
            # No palette tells the operands of a very long list apart.
            neighbours[buffer].update(line[max(position - 8, 0) : position + 9])
    shades, uses = dict[int, int](), Counter[int]()
    for buffer, others in neighbours.items():
        taken = [_POINTS[shade] for shade in {shades[n] for n in others if n in shades}]
        gaps = [min([_DISTINCT, *(dist(p, t) for t in taken)]) for p in _POINTS]
        best = min(range(len(PALETTE)), key=lambda i: (-round(gaps[i], 2), uses[i]))
        shades[buffer] = best
        uses[best] += 1
    return shades
