"""
Rewrites a `tensor.reshape` as a `collapse_shape` and an `expand_shape`, which later
passes can see through.

From `batch x length x 768` to `batch * length x 3 x 256`, the first two dimensions are
joined, and the last is split.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.value_types.linear import ZERO, Linear
from xdsl_bufferize.value_types.shaped import (
    dimensions,
    element_of,
    is_ranked,
    shape_of,
    times,
)
from xdsl_bufferize.value_types.slices import Index


def _common_groups(
    source: Sequence[Linear], result: Sequence[Linear]
) -> tuple[list[range], list[range]] | None:
    """
    Cuts both shapes into the shortest runs of dimensions that have equal products.

    For `a x b x 6` and `a * b x 2 x 3`, the runs are [0, 1], [2] and [0], [1, 2].
    Returns None unless the shapes are known to have the same number of elements.
    """
    left = list(accumulate(source, Linear.times))
    right = list(accumulate(result, Linear.times))
    if not left or not right or left[-1] != right[-1] or left[-1] == ZERO:
        return None
    cuts = [(0, 0)]
    for after, count in enumerate(left[:-1], 1):
        later = range(cuts[-1][1] + 1, len(right))
        if found := next((n for n in later if right[n - 1] == count), None):
            cuts.append((after, found))
    pairs = list(zip(cuts, [*cuts[1:], (len(left), len(right))], strict=True))
    return (
        [range(start[0], end[0]) for start, end in pairs],
        [range(start[1], end[1]) for start, end in pairs],
    )


def _joined(shape: Sequence[int | None], groups: Sequence[range]) -> list[int]:
    """Returns the shape in which each group of dimensions has become one."""
    sizes = ([shape[axis] for axis in group] for group in groups)
    return dimensions(reduce(times, each) for each in sizes)


def as_regrouping(
    op: tensor.ReshapeOp,
    sizes: SymbolicSizes,
    builder_for: Callable[[Linear], FormBuilder],
    rewriter: PatternRewriter,
) -> Callable[[], None] | None:
    """
    Returns a change that replaces the reshape, or None unless both sides are known to
    have as many elements. The ops that compute the new sizes are inserted at once.
    """
    type_, position = op.result.type, sizes.numbering.start[op]
    if not (is_ranked(op.source.type) and isa(type_, TensorType)):
        return None
    source, result = (
        [sizes.at(form, position) for form in sizes.shape(each)]
        for each in (op.source, op.result)
    )
    if (groups := _common_groups(source, result)) is None:
        return None
    wanted: list[Index] = [
        builder_for(form).value(form) if static is None else static
        for form, static in zip(result, shape_of(type_), strict=True)
    ]

    def change() -> None:
        builder, value = builder_before(op, rewriter), op.source
        joins, splits = groups
        if len(joins) < len(source):
            value = builder.collapse(value, joins, _joined(shape_of(value.type), joins))
        # An open dimension splits only into a group that has one, and the reverse.
        coarse = TensorType(element_of(type_), _joined(shape_of(type_), splits))
        value = builder.cast(value, coarse)
        if len(splits) < len(result):
            value = builder.expand(value, splits, wanted)
        rewriter.replace(op, (), [builder.cast(value, type_)])

    return change


def restored_by(op: Operation, sizes: SymbolicSizes) -> SSAValue | None:
    """Returns the tensor that an earlier op joined or split, if this op undoes that."""
    kinds = {tensor.CollapseShapeOp, tensor.ExpandShapeOp}
    if type(op) not in kinds or {type(op), type(op.operands[0].owner)} != kinds:
        return None
    first = op.operands[0].owner
    assert isinstance(first, Operation)
    original, position = first.operands[0], sizes.numbering.start[op]
    if original.type != op.result_types[0]:
        return None
    before, after = (
        [sizes.at(form, position) for form in sizes.shape(each)]
        for each in (original, op.results[0])
    )
    return original if before == after else None
