"""
Finds the tensors that are in memory once views, transposes and broadcasts are folded.

If `%t` is a transpose of a slice of `%x`, then to read `%t` is to read `%x`. So it is
`%x` that has to stay alive and unchanged until the reader runs.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.fusion.recipes import uniform_of
from xdsl_bufferize.value_types.shaped import is_tensor

Sources: TypeAlias = dict[SSAValue, list[SSAValue]]
"""Maps each tensor in memory to the tensors through which it is read, and itself."""

_MAX_STEPS = 8


def _passed_on(op: Operation) -> Sequence[SSAValue] | None:
    """Returns the tensors whose elements the op rearranges, or None if it computes."""
    if not op.regions or len(op.results) != 1 or (view := structured(op)) is None:
        return [] if uniform_of(op) else None
    last = terminator(view.body)
    if any(type(o) is not arith.ConstantOp for o in view.body.ops if o is not last):
        return None
    pairs = zip(op.operands, view.body.args, strict=False)
    return [value for value, arg in pairs if arg.first_use and is_tensor(value.type)]


class Origins:
    """Records which tensors are views, rearrangements of another, or uniform."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._bases: dict[SSAValue, SSAValue] = {}
        self._inputs: dict[SSAValue, SSAValue] = {}
        self._uniform: set[SSAValue] = set()
        for op in ops:
            if op.name in TENSOR_VIEWS:
                self._bases[op.results[0]] = self.base(op.operands[0])
            elif (inputs := _passed_on(op)) is not None and len(inputs) <= 1:
                if inputs and self.base(inputs[0]) not in self._uniform:
                    self._inputs[op.results[0]] = self.base(inputs[0])
                else:
                    self._uniform.add(op.results[0])

    def base(self, value: SSAValue) -> SSAValue:
        """Returns the tensor that `value` is a view of, or else `value` itself."""
        return self._bases.get(value, value)

    def is_uniform(self, op: Operation) -> bool:
        """Whether all elements of the op's result are known to be the same."""
        return op.results[0] in self._uniform

    def sources(self, tensors: Iterable[SSAValue]) -> Sources:
        """Finds the tensors in memory that a read of these tensors would touch."""
        found: Sources = {}
        for value in tensors:
            path = [self.base(value)]
            while path[-1] in self._inputs and len(path) < _MAX_STEPS:
                path.append(self._inputs[path[-1]])
            if path[-1] not in self._uniform:
                found.setdefault(path[-1], []).extend(path)
        return found
