"""
How the sizes of an op's result follow from its operands.

A rule is a sum of products. For a dimension of `tensor.pad` it is `low + high + the
source's size`, and for one of `tensor.collapse_shape` the product of its group.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects import arith, bufferization, memref, scf, tensor
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from xdsl_bufferize.dialects.memref import ReshapeOp
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.interfaces.effects import Alias, New, Share, Write
from xdsl_bufferize.ir.queries import (
    CASTS,
    block_of,
    constant_of,
    defining_op,
    few_users,
    given_size,
    groups_of,
    padding,
    slice_sizes,
)
from xdsl_bufferize.ir.slots import slot_of
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.value_types.shaped import all_sizes, is_ranked, is_tensor
from xdsl_bufferize.value_types.slices import Index

_MAX_ROTATED = 4
"""A shape is followed around a cycle of at most this many iter_args."""
_MAX_LINKS = 256
"""An iter_arg is followed through this many ops, to see that it keeps its shape."""


class Dimension(NamedTuple):
    """The size of a tensor or a memref along one axis."""

    value: SSAValue
    axis: int


SizeRule: TypeAlias = Sequence[Sequence[Index | Dimension]]
"""A size is the sum of the products of these lists: `[[a, b], [c]]` is `a * b + c`."""


def same_shaped(value: SSAValue) -> SSAValue | None:
    """Returns the operand from which an op's result takes its whole shape, if any."""
    op = value.owner
    if not isinstance(op, Operation):
        return None
    if isinstance(op, (*CASTS, bufferization.ToTensorOp, bufferization.ToBufferOp)):
        return op.operands[0] if is_ranked(op.operand_types[0]) else None
    model = model_of(op) if is_tensor(value.type) else None
    for effect in model.effects(op) if model else ():
        match effect:
            case Write(operand, result) | Share(operand, _, result) if result is value:
                return op.operands[operand]
            case New(result, like=like) | Alias(result, like=like) if result is value:
                return like if like and is_ranked(like.type) else None
            case _:
                pass
    return None


def size_rule(value: SSAValue, axis: int) -> SizeRule | None:
    """Returns the rule for a dynamic size of a result, or None if its op has none."""
    if (given := given_size(value, axis)) is not None:
        return [[given]]
    match op := value.owner:
        case tensor.ExtractSliceOp():
            return [[slice_sizes(op)[axis]]]
        case tensor.CollapseShapeOp() | memref.CollapseShapeOp():
            return [[Dimension(op.operands[0], each) for each in groups_of(op)[axis]]]
        case tensor.ExpandShapeOp() | memref.ExpandShapeOp():
            static = op.static_output_shape.get_values()
            return [[join_indices(static, op.operands[1:])[axis]]]
        case memref.ReinterpretCastOp():
            return [[join_indices(op.static_sizes.get_values(), op.sizes)[axis]]]
        case tensor.ReshapeOp() if type(op.shape.owner) is tensor.FromElementsOp:
            return [[op.shape.owner.operands[axis]]]
        case ReshapeOp() if (stored := _stored_at(op.shape, axis)) is not None:
            return [[stored]]
        case tensor.PadOp():
            low, high = padding(op)
            return [[low[axis]], [high[axis]], [Dimension(op.source, axis)]]
        case tensor.ConcatOp():
            pieces = op.operands if axis == op.dim.value.data else op.operands[:1]
            return [[Dimension(piece, axis)] for piece in pieces]
        case Operation() if is_tensor(value.type) and (model := model_of(op)):
            for effect in model.effects(op):
                if isinstance(effect, New) and effect.result is value and effect.sizes:
                    return [[all_sizes(value.type, effect.sizes)[axis]]]
        case _:
            pass
    return None


def _stored_at(shape: SSAValue, index: int) -> SSAValue | None:
    """
    Returns the value at `index` in the shape operand of a `memref.reshape`, or None.

    It is known if the shape is a local buffer that only the reshape reads, and exactly
    one store writes that entry, earlier in the same block.
    """
    users = few_users(shape) or []
    stores = [op for op in users if type(op) is memref.StoreOp and op.memref is shape]
    others = [
        op for op in users if op not in stores and type(op) is not memref.DeallocOp
    ]
    is_private = isinstance(shape.owner, memref.AllocOp | memref.AllocaOp)
    if not is_private or len(others) != 1 or others[0].parent is not block_of(shape):
        return None
    entries = {constant_of(store.indices[0]): store for store in stores}
    if None in entries or len(entries) < len(stores) or index not in entries:
        return None
    earlier = others[0].prev_op
    for _ in range(_MAX_LINKS):
        if earlier is None or earlier is entries[index]:
            break
        earlier = earlier.prev_op
    return entries[index].value if earlier is entries[index] else None


def shape_origins(value: SSAValue) -> list[SSAValue]:
    """
    Returns the values whose shapes a result of a branch or of an `scf.for`, or an
    iter_arg, may have. It has the shape of one of them.

    For an `scf.if` or a select these are the two choices. For an iter_arg that keeps
    its shape it is the init, and for two that swap it is both inits. The list is empty
    if a loop may change the shape.
    """
    slot, op = slot_of(value), defining_op(value)
    if isinstance(op, arith.SelectOp):
        return [op.lhs, op.rhs]
    if slot is None or not isinstance(op, scf.ForOp):
        is_branch = isinstance(op, scf.IfOp) and isinstance(value, OpResult)
        return slot.sent if slot and is_branch else []
    inits: dict[SSAValue, SSAValue] = {}
    while slot is not None and len(inits) < _MAX_ROTATED:
        argument, (init, passed) = slot.receivers[0], slot.sent
        inits[argument] = init
        passed = first_of_its_shape(passed)
        if passed in inits:
            return list(inits.values())
        is_iter_arg = isinstance(passed, BlockArgument) and defining_op(passed) is op
        slot = slot_of(passed) if is_iter_arg else None
    return []


def first_of_its_shape(value: SSAValue) -> SSAValue:
    """Follows a value back through the ops and the loops that keep its shape."""
    for _ in range(_MAX_LINKS):
        earlier = same_shaped(value)
        if earlier is None and isinstance(value.owner, scf.ForOp):
            origins = shape_origins(value)
            earlier = origins[0] if len(origins) == 1 else None
        if earlier is None:
            break
        value = earlier
    return value
