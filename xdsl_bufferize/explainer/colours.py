"""Numbers for buffers, which stay the same from pass to pass where they can."""

from collections import Counter
from collections.abc import Hashable

from xdsl.dialects import memref
from xdsl.ir import BlockArgument, Operation, SSAValue

from xdsl_bufferize.decide.answers import buffers_of
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.dialects.buffer_types import (
    is_buffer,
    is_ranked,
    is_tensor,
    shape_of,
)
from xdsl_bufferize.explainer.findings import function_name
from xdsl_bufferize.ir.queries import Operand, defining_op
from xdsl_bufferize.ir.reasons import reason_of
from xdsl_bufferize.ir.slots import LOOPS, slot_of
from xdsl_bufferize.ir.views import viewed
from xdsl_bufferize.utils.diagnostics import place


def _source(buffer: SSAValue) -> SSAValue | None:
    """The memref that this one is a view of, or that it starts as in a loop."""
    op = defining_op(buffer)
    if op and op.name in LOOPS and (slot := slot_of(buffer)):
        return slot.sent[0]
    is_in_arena = isinstance(op, memref.ViewOp) and reason_of(op)
    return None if is_in_arena else viewed(buffer)


class Colours:
    """
    A buffer is known by where in the input it comes from and by its shape, which an
    allocation has in common with the tensor that it was made for.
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
        key = (function_name(op), place(op), argument, shape)
        seen[key] += 1
        return self._numbers.setdefault((key, seen[key]), len(self._numbers))

    def of_tensors(self, states: list[State]) -> dict[SSAValue, int]:
        """A tensor that may be in several buffers gets the number of the first."""
        seen = Counter[Hashable]()
        numbers: dict[SSAValue | Operand, int] = {}
        found: dict[SSAValue, int] = {}
        for state in states:
            for tensor in state.facts.program.position:
                if is_tensor(tensor.type) and (buffers := buffers_of(state, tensor)):
                    if (origin := buffers[0].origin) not in numbers:
                        numbers[origin] = self._number(origin, seen)
                    found[tensor] = numbers[origin]
        return found

    def of_memrefs(self, module: Operation) -> dict[SSAValue, int]:
        seen = Counter[Hashable]()
        found: dict[SSAValue, int] = {}
        for op in module.walk():
            blocks = (block for region in op.regions for block in region.blocks)
            for value in (*(a for block in blocks for a in block.args), *op.results):
                if not is_buffer(value.type):
                    continue
                chain: list[SSAValue] = [value]
                while chain[-1] not in found and (source := _source(chain[-1])):
                    chain.append(source)
                if chain[-1] not in found:
                    found[chain[-1]] = self._number(chain[-1], seen)
                found.update(dict.fromkeys(chain, found[chain[-1]]))
        return found
