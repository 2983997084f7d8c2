"""
Moves the reshapes of a concatenation's parts behind it, so that the ops before them can
compute into their places.

    %a = tensor.collapse_shape %x [[0], [1, 2]] : 4x2x8 into 4x16
    %b = tensor.collapse_shape %y [[0], [1, 2]] : 4x3x8 into 4x24
    %c = tensor.concat dim(1) %a, %b

becomes

    %whole = tensor.concat dim(1) %x, %y : 4x5x8
    %c = tensor.collapse_shape %whole [[0], [1, 2]]

This holds if the parts follow each other along the outermost dimension of a group.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.queries import groups_of
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.prepare.destinations.early_sizes import sizes_ahead
from xdsl_bufferize.value_types.shaped import (
    Static,
    dimensions,
    element_of,
    plus,
    shape_of,
    times,
)
from xdsl_bufferize.value_types.slices import Index

_RESHAPES = (tensor.CollapseShapeOp, tensor.ExpandShapeOp)


def is_computed_for(part: SSAValue) -> bool:
    """Whether the tensor is made for this one use, by an op that can write anywhere."""
    if not isinstance(part, OpResult) or not part.has_one_use():
        return False
    return isinstance(part.op, tensor.ConcatOp | tensor.PadOp) or bool(
        structured(part.op)
    )


def hiding_reshape(part: SSAValue) -> Operation | None:
    """The reshape that stands between a part's place and the op that computes it."""
    op = part.owner
    if isinstance(op, _RESHAPES) and part.has_one_use():
        return op if is_computed_for(op.operands[0]) else None
    return None


def only_adds_unit_axes(reshape: Operation) -> bool:
    """Such a reshape needs no moving, since an insertion can add those axes itself."""
    if type(reshape) is not tensor.ExpandShapeOp:
        return False
    old, new = shape_of(reshape.operands[0].type), shape_of(reshape.results[0].type)
    return [n for n in old if n != 1] == [n for n in new if n != 1]


class _Regrouping:
    """One part's reshape, as it would apply to the whole concatenation."""

    def __init__(self, reshape: Operation, concat: tensor.ConcatOp) -> None:
        self._concat, self._groups = concat, groups_of(reshape)
        self._joins = type(reshape) is tensor.CollapseShapeOp
        self._fine = shape_of(
            (reshape.operands if self._joins else reshape.results)[0].type
        )
        dim = concat.dim.value.data
        if self._joins:
            self._coarse_axis, self._fine_axis = dim, self._groups[dim][0]
        else:
            self._coarse_axis = next(n for n, g in enumerate(self._groups) if dim in g)
            self._fine_axis = dim

    def _inner(self, group: Sequence[int]) -> int:
        """The product of a group's sizes, but for the one that parts may differ in."""
        return prod(self._fine[n] or 1 for n in group if n != self._fine_axis)

    def _fine_shape(self, part: SSAValue) -> list[Static] | None:
        """The part's shape with its dimensions split, if it can be split so."""
        shape, fine = shape_of(part.type), list(self._fine)
        if not self._joins:
            fine[self._fine_axis] = shape[self._fine_axis]
            return fine if tuple(fine) == shape else None
        size, inner = (
            shape[self._coarse_axis],
            self._inner(self._groups[self._coarse_axis]),
        )
        if size is None and inner > 1:
            # Only a part that was joined in this way is known to divide.
            source = self._source_of(part)
            size_fits = source and shape_of(source.type)[self._fine_axis] is None
            fine[self._fine_axis] = None
            if not (source and size_fits and shape_of(source.type) == tuple(fine)):
                return None
        elif size is not None and size % inner:
            return None
        fine[self._fine_axis] = size and size // inner
        return fine if self._coarse(fine) == list(shape) else None

    def _coarse(self, fine: Sequence[Static]) -> list[Static]:
        return [reduce(times, (fine[n] for n in group)) for group in self._groups]

    def _source_of(self, part: SSAValue) -> SSAValue | None:
        """What the part was before a reshape of this kind, with these groups."""
        kind = tensor.CollapseShapeOp if self._joins else tensor.ExpandShapeOp
        op = part.owner
        return (
            op.operands[0]
            if type(op) is kind and groups_of(op) == self._groups
            else None
        )

    def _wanted(self, part: SSAValue) -> list[Static] | None:
        """The part's shape in the new concatenation."""
        fine = self._fine_shape(part)
        return fine if fine is None or self._joins else self._coarse(fine)

    def _is_freed(self, part: SSAValue) -> bool:
        source = self._source_of(part)
        return source is not None and list(shape_of(source.type)) == self._wanted(part)

    def gain(self) -> int:
        """How many more parts would then be computed in their places."""
        group = self._groups[self._coarse_axis]
        inner = [self._fine[n] for n in group[1:]]
        if group[0] != self._fine_axis or None in inner or 0 in self._fine:
            return 0
        # Two open sizes with one product could be split differently in each part.
        if any([self._fine[n] for n in each].count(None) > 1 for each in self._groups):
            return 0
        gain = 0
        for part in self._concat.operands:
            if self._wanted(part) is None or 0 in shape_of(part.type):
                return 0
            reshape = hiding_reshape(part)
            was_in_place = (
                only_adds_unit_axes(reshape) if reshape else is_computed_for(part)
            )
            if reshape and self._is_freed(part):
                gain += 1
            if was_in_place:
                gain -= 1
        return gain

    def _split(
        self, builder: TensorBuilder, value: SSAValue, fine: Sequence[Static]
    ) -> SSAValue:
        sizes: list[Index] = []
        for whole, group in zip(sizes_ahead(builder, value), self._groups, strict=True):
            rest = prod(fine[n] or 1 for n in group)
            sizes += (fine[n] or builder.quotient(whole, rest) for n in group)
        return builder.expand(value, self._groups, sizes)

    def build(self, builder: TensorBuilder) -> SSAValue:
        parts: list[SSAValue] = []
        for part in self._concat.operands:
            wanted = self._wanted(part) or []
            if self._is_freed(part):
                parts.append(self._source_of(part) or part)
            elif self._joins:
                parts.append(self._split(builder, part, wanted))
            else:
                parts.append(builder.collapse(part, self._groups, dimensions(wanted)))
        axis = self._fine_axis if self._joins else self._coarse_axis
        shape = list(shape_of(parts[0].type))
        shape[axis] = reduce(plus, (shape_of(part.type)[axis] for part in parts))
        type_ = TensorType(element_of(parts[0].type), dimensions(shape))
        whole = builder.value(tensor.ConcatOp(parts, axis, type_))
        if self._joins:
            return builder.collapse(
                whole, self._groups, dimensions(self._coarse(shape))
            )
        fine = list(self._fine)
        sizes = (shape_of(part.type)[self._fine_axis] for part in self._concat.operands)
        fine[self._fine_axis] = reduce(plus, sizes)
        return self._split(builder, whole, fine)


class ReshapeAfterConcat(RewritePattern):
    """Walk forward, so that a concatenation that feeds the next one is done first."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.ConcatOp, rewriter: PatternRewriter, /
    ) -> None:
        reshapes = filter(None, map(hiding_reshape, op.operands))
        # Many parts are reshaped alike, and each way needs to be tried only once.
        ways = {
            (r.operands[0].type, r.results[0].type): r for r in reshapes if groups_of(r)
        }
        choices = [_Regrouping(reshape, op) for reshape in ways.values()]
        best = max(choices, key=_Regrouping.gain, default=None)
        if best is not None and best.gain() > 0:
            builder, old = builder_before(op, rewriter), list(op.operands)
            rewriter.replace(
                op, (), [builder.cast(best.build(builder), op.result.type)]
            )
            # The old reshapes would count as second uses of their sources.
            for part in dict.fromkeys(old):
                if isinstance(part.owner, _RESHAPES) and part.first_use is None:
                    rewriter.erase(part.owner)
