"""
Keeping an op's demand that its sizes agree, when a pass takes an operand away from it.

    %r = linalg.add ins(%a, %a) outs(%b)

may become an addition in the buffer of `%a`. Unless `%a` and `%b` are known to have the
same sizes, a `cf.assert` then compares them, since the addition no longer can.
"""

from collections.abc import Hashable
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.tensors.sizes import Sizes
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import constant_of, op_name
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.prepare.fusion.loops import is_plain_view
from xdsl_bufferize.value_types.shaped import all_sizes, is_ranked, shape_of
from xdsl_bufferize.value_types.slices import Index


class Dimension(NamedTuple):
    tensor: SSAValue
    axis: int


def _open_axes(value: SSAValue) -> list[int]:
    return [axis for axis, size in enumerate(shape_of(value.type)) if size is None]


def _taken_from(size: Dimension | Index) -> Dimension | Index | None:
    """What the op that makes a size takes it from, or None if that is not known."""
    if isinstance(size, int):
        return None
    if not isinstance(size, Dimension):
        op = size.owner
        if type(op) is not tensor.DimOp or not is_ranked(op.source.type):
            return None
        axis = constant_of(op.index)
        is_valid = axis is not None and 0 <= axis < len(shape_of(op.source.type))
        return Dimension(op.source, axis or 0) if is_valid else None
    value, axis = size
    if (static := shape_of(value.type)[axis]) is not None:
        return static
    if not isinstance(value, OpResult):
        return None
    op = value.op
    if type(op) is tensor.EmptyOp:
        return all_sizes(value.type, op.operands)[axis]
    if type(op) is tensor.SplatOp:
        return all_sizes(value.type, op.operands[1:])[axis]
    if is_plain_view(op):
        # Such a view keeps each open size whole, and keeps their order.
        source = op.operands[0]
        return Dimension(source, _open_axes(source)[_open_axes(value).index(axis)])
    if op.regions and (view := structured(op)) is not None:
        return Dimension(view.outputs[value.index], axis)
    return None


class SizeChecks:
    def __init__(self) -> None:
        self._origins: dict[Dimension | Index, Dimension | Index] = {}
        self._checked: set[tuple[Block | None, frozenset[Dimension | Index]]] = set()

    def origin(self, size: Dimension | Index) -> Dimension | Index:
        """Where a size first appears. To measure it there keeps no later op alive."""
        path: list[Dimension | Index] = []
        while size not in self._origins and (earlier := _taken_from(size)) is not None:
            path.append(size)
            size = earlier
        size = self._origins.get(size, size)
        self._origins.update(dict.fromkeys(path, size))
        return size

    def form(self, size: Dimension, sizes: Sizes) -> Hashable:
        """Two sizes that have the same form are equal at run time."""
        origin = self.origin(size)
        if isinstance(origin, Dimension):
            return sizes.shape(origin.tensor)[origin.axis]
        return sizes.index(origin)

    def require_equal(
        self, op: Operation, a: Dimension, b: Dimension, rewriter: PatternRewriter
    ) -> None:
        """Compares two sizes before the op, unless its block has compared them."""
        origins = self.origin(a), self.origin(b)
        key = op.parent, frozenset(origins)
        if origins[0] == origins[1] or key in self._checked:
            return
        self._checked.add(key)
        emit = builder_before(op, rewriter)
        left, right = (
            emit.value(tensor.DimOp(origin.tensor, emit.index(origin.axis)))
            if isinstance(origin, Dimension)
            else emit.index(origin)
            for origin in origins
        )
        agree = emit.value(arith.CmpiOp(left, right, "eq"))
        message = f"the sizes of the operands of {op_name(op)} do not fit together"
        require(emit, agree, Failure.SIZE, message)
