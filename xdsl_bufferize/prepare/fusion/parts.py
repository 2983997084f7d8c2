"""
Computes only that part of an elementwise result which a slice or a gather takes.

    %all = linalg.exp ins(%x)
    %few = tensor.extract_slice %all[%i] [%n] [1]

becomes

    %part = tensor.extract_slice %x[%i] [%n] [1]
    %few = linalg.exp ins(%part)

In the same way, a `tensor.extract %all[%i]` in the body of a gather becomes the `exp`
of `tensor.extract %x[%i]`.
"""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.hints import isa

from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import slice_of
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.prepare.fusion.copies import copy_body, loops_of, size_of
from xdsl_bufferize.prepare.fusion.recipes import Nest
from xdsl_bufferize.value_types.shaped import (
    dimensions,
    element_of,
    is_tensor,
    kept_dimensions,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index, Slice


def unread_axes(nest: Nest) -> list[int]:
    """
    The axes of the result along which the op reads no operand, as in a broadcast. No
    operand would then notice an index that is out of bounds there.
    """
    read = {loop for number in nest.operands for loop in loops_of(nest, number)}
    return [axis for axis, loop in enumerate(loops_of(nest, -1)) if loop not in read]


def share_taken(part: tensor.ExtractSliceOp) -> float:
    """The greatest fraction of its source that the slice may take."""
    pairs = zip(slice_of(part).sizes, shape_of(part.source.type), strict=True)
    return prod(
        size / whole for size, whole in pairs if whole and isinstance(size, int)
    )


def compute_slice(
    nest: Nest, part: tensor.ExtractSliceOp, rewriter: PatternRewriter
) -> Operation:
    """Replaces the slice by the op on slices of its operands, and returns that op."""
    builder, taken = TensorBuilder.before(part, rewriter), slice_of(part)
    for axis in unread_axes(nest):
        whole = size_of(builder, nest.view.outputs[0], axis)
        offset, size = taken.offsets[axis], taken.sizes[axis]
        starts_inside = builder.compare("ule", offset, whole)
        ends_inside = builder.compare("ule", size, builder.subtract(whole, offset))
        fits = builder.both(starts_inside, ends_inside)
        require(builder, fits, Failure.BOUNDS, "a slice is out of bounds")
    ranges = dict(zip(loops_of(nest, -1), zip(*taken, strict=True), strict=True))
    sliced: dict[tuple[SSAValue, tuple[int | None, ...]], SSAValue] = {}

    def part_of(number: int) -> SSAValue:
        value, loops = nest.op.operands[number], tuple(loops_of(nest, number))
        if all(loop is None for loop in loops):
            return value
        rows = [
            (0, size_of(builder, value, axis), 1) if loop is None else ranges[loop]
            for axis, loop in enumerate(loops)
        ]
        own = Slice(*zip(*rows, strict=True))
        if number not in nest.operands:
            type_ = TensorType(element_of(value.type), dimensions(own.sizes))
            return builder.empty(type_, own.sizes)
        if (value, loops) not in sliced:
            sliced[value, loops] = builder.extract_slice(value, own)
        return sliced[value, loops]

    def index(loop: int) -> Index:
        offset, _, stride = ranges[loop]
        return builder.add(
            offset, builder.multiply(builder.value(IndexOp(loop)), stride)
        )

    *inputs, output = map(part_of, range(len(nest.op.operands)))
    builder.location = plain_location(nest.op)
    made = builder.generic(
        inputs,
        [output],
        nest.view.indexing_maps,
        lambda elements: copy_body(builder, nest, elements.__getitem__, index),
    )
    rewriter.replace(part, (), [_rank_reduced(builder, made.results[0], part)])
    return made


def _rank_reduced(
    builder: TensorBuilder, value: SSAValue, part: tensor.ExtractSliceOp
) -> SSAValue:
    """Drops the dimensions of size 1 that the slice drops."""
    type_, shape = part.result.type, shape_of(value.type)
    assert isa(type_, TensorType)
    kept = kept_dimensions(slice_of(part).sizes, shape_of(type_))
    if len(kept) < len(shape):
        starts = [0, *kept[1:], len(shape)]
        groups = [range(starts[n], starts[n + 1]) for n in range(len(kept))]
        value = builder.collapse(
            value, groups, dimensions(shape[axis] for axis in kept)
        )
    return builder.cast(value, type_)


def compute_element(
    nest: Nest,
    read: tensor.ExtractOp,
    checked: dict[Operation, set[int]],
    rewriter: PatternRewriter,
) -> None:
    """
    Replaces the read of one element by its computation.

    `checked` has, for each read that was made here, the axes on which it alone keeps an
    index within bounds. A later broadcast can be computed in place of the others.
    """
    builder, loops = TensorBuilder.before(read, rewriter), loops_of(nest, -1)
    indices = dict(zip(loops, read.indices, strict=True))
    unchecked = {loops[axis] for axis in checked.get(read, range(len(loops)))}
    elements: dict[int, SSAValue] = {}
    made: dict[tuple[SSAValue, Sequence[object]], SSAValue] = {}
    # The checks go to the operands with most axes, which are least likely broadcasts.
    for number in sorted(nest.operands, key=lambda n: -len(loops_of(nest, n))):
        value, exprs = nest.op.operands[number], nest.view.indexing_maps[number].results
        own = loops_of(nest, number)
        if is_tensor(value.type) and (value, exprs) not in made:
            at = [
                builder.index(e.value)
                if isinstance(e, AffineConstantExpr)
                else indices[n]
                for e, n in zip(exprs, own, strict=True)
            ]
            new = builder.insert(tensor.ExtractOp(value, at, element_of(value.type)))
            checked[new] = {axis for axis, loop in enumerate(own) if loop in unchecked}
            unchecked.difference_update(own)
            made[value, exprs] = new.result
        elements[number] = made.get((value, exprs), value)
    results = copy_body(builder, nest, elements.__getitem__, indices.__getitem__)
    rewriter.replace(read, (), results)
