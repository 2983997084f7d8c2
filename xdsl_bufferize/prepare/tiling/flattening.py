"""
Runs an elementwise op on joined dimensions, if it stands between two ops that do.

Front ends join an open batch and an open length for each matmul, and split them again:

    %a = tensor.expand_shape %product [[0, 1], [2]]
    %b = linalg.exp ins(%a : tensor<?x?x256xf32>)
    %c = tensor.collapse_shape %b [[0, 1], [2]]

No loop can tile through those reshapes, since one row of the batch is an unknown number
of joined rows. So the op moves to the joined form, and they disappear:

    %c = linalg.exp ins(%product : tensor<?x256xf32>)
"""

from collections.abc import Sequence

from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.queries import all_ops, groups_of
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.prepare.fusion.copies import (
    copy_body,
    has_plain_maps,
    loops_of,
    require_agreeing_sizes,
    size_of,
)
from xdsl_bufferize.prepare.fusion.recipes import Nest, nest_of
from xdsl_bufferize.prepare.sizes.simplifying import simplify_all_sizes
from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.value_types.shaped import shape_of
from xdsl_bufferize.value_types.slices import Index


def flatten_between_reshapes(module: ModuleOp, rewriter: PatternRewriter) -> None:
    has_changed = False
    for op in all_ops(module):
        if type(op) is tensor.CollapseShapeOp and _stops_tiling(op):
            has_changed |= _flatten(op, rewriter)
    if has_changed:
        # The new ops compare sizes that are mostly known to be equal.
        simplify_all_sizes(module, rewriter)
        erase_unused(module)


def _stops_tiling(collapse: tensor.CollapseShapeOp) -> bool:
    """Whether the reshape joins an open size that is not the outermost of its group."""
    shape = shape_of(collapse.src.type)
    return any(shape[axis] is None for each in groups_of(collapse) for axis in each[1:])


def _flatten(collapse: tensor.CollapseShapeOp, rewriter: PatternRewriter) -> bool:
    """
    Replaces the reshape by its source's op on joined operands, if that is possible.
    """
    if (nest := _elementwise_behind(collapse)) is None:
        return False
    axes = loops_of(nest, -1)
    groups = [[axes[axis] for axis in group] for group in groups_of(collapse)]
    joined = [_joined_operand(nest, number, groups) for number in nest.operands]
    operands = [each for each in joined if each is not None]
    if len(operands) < len(joined) or all(
        value in nest.op.operands for value, _ in operands
    ):
        return False
    builder = TensorBuilder.before(nest.op, rewriter)
    require_agreeing_sizes(builder, nest)
    sizes: list[Index] = [1] * len(groups)
    for at, group in enumerate(groups_of(collapse)):
        for axis in group:
            size = size_of(builder, nest.view.outputs[0], axis)
            sizes[at] = builder.multiply(sizes[at], size)
    type_ = collapse.result.type
    open_sizes = [
        builder.index(size) if static is None else static
        for size, static in zip(sizes, shape_of(type_), strict=True)
    ]
    destination = builder.empty(type_, open_sizes)
    builder.location = plain_location(nest.op)
    made = builder.generic(
        [value for value, _ in operands],
        [destination],
        [*(map_ for _, map_ in operands), AffineMap.identity(len(groups))],
        lambda elements: copy_body(
            builder, nest, lambda n: elements[nest.operands.index(n)], _no_index
        ),
    )
    rewriter.replace(collapse, (), made.results)
    return True


def _elementwise_behind(collapse: tensor.CollapseShapeOp) -> Nest | None:
    """Describes the op that makes the source for this reshape alone, from no index."""
    op = collapse.src.owner
    if not isinstance(op, Operation) or len(op.results) != 1 or not is_pure(op):
        return None
    users = {use.operation for use in collapse.src.uses}
    if any(user is not collapse and type(user) is not tensor.DimOp for user in users):
        return None
    nest = nest_of(op, {0})
    if nest is None or not nest.is_pointwise or not has_plain_maps(nest):
        return None
    has_index = any(type(inner) is IndexOp for inner in op.walk())
    return None if has_index or None in loops_of(nest, -1) else nest


def _no_index(loop: int) -> int:
    raise AssertionError("an op that reads its indices is not flattened")


def _joined_operand(
    nest: Nest, number: int, groups: Sequence[Sequence[int | None]]
) -> tuple[SSAValue, AffineMap] | None:
    """
    Returns an operand as the flattened op reads it, with its indexing map.

    That is the source of a reshape which splits just these groups of loops, or the
    operand itself if it has no loop that is joined. Any other gives None.
    """
    value, loops = nest.op.operands[number], loops_of(nest, number)
    own = [[loop] for loop in loops]
    if any(each not in groups for each in own):
        if type(expansion := value.owner) is not tensor.ExpandShapeOp:
            return None
        value = expansion.operands[0]
        own = [[loops[axis] for axis in group] for group in groups_of(expansion)]
    if any(each not in groups for each in own):
        return None
    exprs = tuple(AffineDimExpr(groups.index(each)) for each in own)
    return value, AffineMap(len(groups), 0, exprs)
