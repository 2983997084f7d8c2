"""Which tensors are in memory once views, transposes and broadcasts are folded."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.prepare.footprints import VIEWS
from xdsl_bufferize.prepare.fusion.recipes import uniform_of
from xdsl_bufferize.value_types.shaped import is_tensor

Sources: TypeAlias = dict[SSAValue, list[SSAValue]]
"""Each tensor in memory, with itself and the rearrangements of it that are meant."""

_MAX_STEPS = 8


def _passed_on(op: Operation) -> Sequence[SSAValue] | None:
    """The tensors of which the op only rearranges elements; None if it does more."""
    if not op.regions or len(op.results) != 1 or (view := structured(op)) is None:
        return [] if uniform_of(op) else None
    last = terminator(view.body)
    if any(type(o) is not arith.ConstantOp for o in view.body.ops if o is not last):
        return None
    pairs = zip(op.operands, view.body.args, strict=False)
    return [value for value, arg in pairs if arg.first_use and is_tensor(value.type)]


class Origins:
    def __init__(self, ops: Iterable[Operation]) -> None:
        self._bases: dict[SSAValue, SSAValue] = {}
        self._inputs: dict[SSAValue, SSAValue] = {}
        self._uniform: set[SSAValue] = set()
        for op in ops:
            if type(op) in VIEWS:
                self._bases[op.results[0]] = self.base(op.operands[0])
            elif (inputs := _passed_on(op)) is not None and len(inputs) <= 1:
                if inputs and self.base(inputs[0]) not in self._uniform:
                    self._inputs[op.results[0]] = self.base(inputs[0])
                else:
                    self._uniform.add(op.results[0])

    def base(self, value: SSAValue) -> SSAValue:
        """The tensor that this one is, or is a view of."""
        return self._bases.get(value, value)

    def is_uniform(self, op: Operation) -> bool:
        return op.results[0] in self._uniform

    def sources(self, tensors: Iterable[SSAValue]) -> Sources:
        found: Sources = {}
        for value in tensors:
            path = [self.base(value)]
            while path[-1] in self._inputs and len(path) < _MAX_STEPS:
                path.append(self._inputs[path[-1]])
            if path[-1] not in self._uniform:
                found.setdefault(path[-1], []).extend(path)
        return found
