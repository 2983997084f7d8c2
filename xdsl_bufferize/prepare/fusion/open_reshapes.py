"""
Takes a reshape of open sizes from between two ops, by splitting the loops of one.

    %a = linalg.exp ins(%x : tensor<?x?xf32>)
    %flat = tensor.collapse_shape %a [[0, 1]]
    %r = linalg.add ins(%flat, %y)

becomes

    %a = linalg.exp ins(%x)
    %b = linalg.add ins(%a, tensor.expand_shape %y [[0, 1]])
    %r = tensor.collapse_shape %b [[0, 1]]

So a collapse moves down, past its reader. An expansion moves up, past the op that makes
its source. In both cases one op gets more loops, and no index needs a division.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import groups_of
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.prepare.fusion.copies import (
    copy_body,
    loops_of,
    require_agreeing_sizes,
    size_of,
)
from xdsl_bufferize.prepare.fusion.recipes import Nest
from xdsl_bufferize.value_types.shaped import dimensions, element_of, shape_of
from xdsl_bufferize.value_types.slices import Index


def keeps_sizes_open(reshape: Operation) -> bool:
    """Whether each joined dimension is open just if one of its parts is."""
    shapes = shape_of(reshape.operands[0].type), shape_of(reshape.results[0].type)
    coarse, fine = sorted(shapes, key=len)
    return bool(coarse) and all(
        (size is None) == any(fine[axis] is None for axis in group)
        for size, group in zip(coarse, groups_of(reshape), strict=True)
    )


def lift_expansion(
    nest: Nest, expansion: tensor.ExpandShapeOp, rewriter: PatternRewriter
) -> Operation:
    """Replaces the expansion of an op's result by the op on expanded operands."""
    builder = TensorBuilder.before(expansion, rewriter)
    static = expansion.static_output_shape.get_values()
    sizes = join_indices(static, expansion.operands[1:])
    splits = _splits(nest, -1, expansion, sizes)
    # The new op may have no operand that is expanded, and so none that tests this.
    for axis, group in enumerate(groups_of(expansion)):
        count: Index = 1
        for each in group:
            count = builder.multiply(count, sizes[each])
        agree = builder.compare(
            "eq", count, size_of(builder, nest.view.outputs[0], axis)
        )
        require(builder, agree, Failure.SIZE, "the sizes of a reshape disagree")
    made = _with_split_loops(builder, nest, splits, {})
    result = builder.cast(made.results[0], expansion.result.type)
    rewriter.replace(expansion, (), [result])
    return made


def sink_collapse(
    collapse: tensor.CollapseShapeOp, reader: Nest, rewriter: PatternRewriter
) -> list[SSAValue]:
    """Makes the reader take the collapse's source, and returns its new results."""
    builder, op = TensorBuilder.before(reader.op, rewriter), reader.op
    number = op.operands.index(collapse.result)
    splits = _splits(reader, number, collapse, builder.sizes(collapse.src))
    require_agreeing_sizes(builder, reader)
    maps = reader.view.indexing_maps
    given = {
        n: collapse.src
        for n, value in enumerate(op.operands)
        if value is collapse.result and maps[n] == maps[number]
    }
    results: list[SSAValue] = []
    for new in _with_split_loops(builder, reader, splits, given).results:
        shape = shape_of(op.result_types[new.index])
        groups = _groups(loops_of(reader, len(reader.view.inputs) + new.index), splits)
        is_split = len(shape) < len(shape_of(new.type))
        results.append(
            builder.collapse(new, groups, dimensions(shape)) if is_split else new
        )
    rewriter.replace(op, (), results)
    return results


def _splits(
    nest: Nest, operand: int, reshape: Operation, fine: Sequence[Index]
) -> dict[int | None, list[Index]]:
    """Maps each loop that the reshape splits to the sizes of its parts."""
    pairs = zip(loops_of(nest, operand), groups_of(reshape), strict=True)
    return {loop: [fine[n] for n in group] for loop, group in pairs if len(group) > 1}


def _groups(
    loops: Sequence[int | None], splits: Mapping[int | None, Sequence[Index]]
) -> list[range]:
    """The positions that each of these loops takes once it is split."""
    counts = (len(splits[loop]) if loop in splits else 1 for loop in loops)
    return [range(*ends) for ends in pairwise(accumulate(counts, initial=0))]


def _with_split_loops(
    builder: TensorBuilder,
    nest: Nest,
    splits: Mapping[int | None, Sequence[Index]],
    given: Mapping[int, SSAValue],
) -> Operation:
    """Inserts the op with more loops. The `given` operands are expanded already."""
    view, parts = nest.view, _groups(range(len(nest.sizes)), splits)
    expansions: dict[tuple[SSAValue, AffineMap], SSAValue] = {}

    def expanded(number: int) -> SSAValue:
        value, loops = nest.op.operands[number], loops_of(nest, number)
        key = value, view.indexing_maps[number]
        if number in given or splits.keys().isdisjoint(loops):
            return given.get(number, value)
        sizes = [
            size
            for axis, loop in enumerate(loops)
            for size in splits.get(loop) or [size_of(builder, value, axis)]
        ]
        if type(value.owner) is tensor.EmptyOp:
            type_ = TensorType(element_of(value.type), dimensions(sizes))
            return builder.empty(type_, sizes)
        if key not in expansions:
            expansions[key] = builder.expand(value, _groups(loops, splits), sizes)
        return expansions[key]

    def new_map(map_: AffineMap) -> AffineMap:
        exprs: list[AffineExpr] = []
        for expr in map_.results:
            is_loop = isinstance(expr, AffineDimExpr)
            exprs += map(AffineDimExpr, parts[expr.position]) if is_loop else [expr]
        return AffineMap(parts[-1].stop, 0, tuple(exprs))

    def index(loop: int) -> Index:
        total: Index = 0
        for part, size in zip(parts[loop], splits.get(loop, [1]), strict=True):
            before = 0 if total == 0 else builder.multiply(total, size)
            total = builder.add(before, builder.value(IndexOp(part)))
        return total

    operands = list(map(expanded, range(len(nest.op.operands))))
    builder.location = plain_location(nest.op)
    return builder.generic(
        operands[: len(view.inputs)],
        operands[len(view.inputs) :],
        list(map(new_map, view.indexing_maps)),
        lambda elements: copy_body(builder, nest, elements.__getitem__, index),
        [
            kind
            for kind, own in zip(view.iterator_types, parts, strict=True)
            for _ in own
        ],
    )
