"""Small questions about IR that several stages ask."""

from itertools import islice
from typing import NamedTuple, cast

from xdsl.dialects import arith, func, memref, scf, tensor
from xdsl.dialects.bufferization import AllocTensorOp
from xdsl.dialects.builtin import (
    IntegerAttr,
    UnrankedMemRefType,
    UnregisteredOp,
)
from xdsl.ir import Block, IRNode, Operation, OpResult, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.value_types.shaped import (
    is_buffer,
    is_ranked,
    is_tensor,
    kept_dimensions,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index, Slice

CASTS = (memref.CastOp, tensor.CastOp)
_SCALAR_DIALECTS = ("arith", "complex", "math")
_MAX_CASTS = 32
_MAX_USERS = 64


def has_buffers(op: Operation) -> bool:
    return any(is_buffer(value.type) for value in (*op.operands, *op.results))


def all_ops(root: IRNode) -> list[Operation]:
    """
    List the ops in the order of `walk`, whose nested generators take several times as
    long.
    """
    found: list[Operation] = []

    def add(op: Operation | None) -> None:
        while op is not None:
            found.append(op)
            for region in op.regions:
                for block in region.blocks:
                    add(block.first_op)
            op = None if op is root else op.next_op

    add(root if isinstance(root, Operation) else None)
    return found


def block_of(value: SSAValue) -> Block:
    owner = value.owner
    block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    return block


def ancestor_in(op: Operation | None, block: Block | None) -> Operation | None:
    """Return the op in `block` that is `op` or contains it, if there is one."""
    while op is not None and op.parent is not block:
        op = op.parent_op()
    return op


def successors(block: Block) -> list[Block]:
    return list(block.last_op.successors) if block.last_op is not None else []


def reverse_postorder(region: Region) -> list[Block]:
    """
    Return the reachable blocks, each before its successors except along back edges.
    """
    entry = region.first_block
    if entry is None:
        return []
    order: list[Block] = []
    seen = {entry}
    stack = [(entry, successors(entry))]
    while stack:
        block, waiting = stack[-1]
        if not waiting:
            order.append(block)
            stack.pop()
        # Taking the last successor first keeps a loop's body ahead of its exit.
        elif (successor := waiting.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, successors(successor)))
    return order[::-1]


def is_private(function: func.FuncOp) -> bool:
    visibility = function.sym_visibility
    return visibility is not None and visibility.data == "private"


def constant_of(value: SSAValue) -> int | None:
    if isinstance(value, OpResult) and isinstance(op := value.op, arith.ConstantOp):
        return op.value.value.data if isinstance(op.value, IntegerAttr) else None
    return None


def trip_count(loop: scf.ForOp) -> int | None:
    lower, upper, step = map(constant_of, loop.operands[:3])
    if lower is None or upper is None or step is None or step <= 0:
        return None
    if loop.get_attr_or_prop("unsignedCmp") is not None and min(lower, upper) < 0:
        return None
    return max(0, -((lower - upper) // step))


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def point_after(value: SSAValue) -> InsertPoint:
    """Return the first place where the value can be used."""
    if isinstance(owner := value.owner, Block):
        return InsertPoint.at_start(owner)
    return InsertPoint.after(owner)


def without_casts(value: SSAValue) -> SSAValue:
    for _ in range(_MAX_CASTS):
        if not isinstance(value.owner, CASTS):
            break
        value = value.owner.source
    return value


def has_tensor_signature(function: func.FuncOp) -> bool:
    signature = function.function_type
    return any(map(is_tensor, (*signature.inputs, *signature.outputs)))


def visits_each_once(indexing: AffineMap) -> bool:
    """
    Return whether the loops and the elements of the operand correspond one to one.
    """
    dims = {r.position for r in indexing.results if isinstance(r, AffineDimExpr)}
    return len(dims) == len(indexing.results) == indexing.num_dims


def is_elementwise_on_tensors(op: Operation) -> bool:
    """Return whether a scalar op is applied to each element of ranked tensors."""
    if not (op.results and op.operands and is_tensor(op.results[0].type)):
        return False
    return (
        op.dialect_name() in _SCALAR_DIALECTS
        and all(
            is_ranked(t) for t in (*op.operand_types, *op.result_types) if is_tensor(t)
        )
        and is_tensor(op.operands[0].type)
    )


def is_empty(value: SSAValue) -> bool:
    """Return whether the op that makes the tensor leaves its contents undefined."""
    op = value.owner
    return type(op) is tensor.EmptyOp or (type(op) is AllocTensorOp and not op.copy)


def few_users(value: SSAValue) -> list[Operation] | None:
    """Return the users of a value, or None if it has too many to examine cheaply."""
    users = [use.operation for use in islice(value.uses, _MAX_USERS)]
    return users if len(users) < _MAX_USERS else None


def groups_of(op: Operation) -> list[list[int]]:
    """Return the dimensions that a tensor or memref op joins, or splits into."""
    groups = cast(tensor.CollapseShapeOp, op).reassociation
    return [[dimension.value.data for dimension in group] for group in groups]


def slice_of(op: Operation) -> Slice:
    """
    Return the slice that an op extracts or inserts; all such ops have the same fields.
    """
    op = cast(tensor.ExtractSliceOp, op)
    return Slice(
        join_indices(op.static_offsets.get_values(), op.offsets),
        join_indices(op.static_sizes.get_values(), op.sizes),
        join_indices(op.static_strides.get_values(), op.strides),
    )


def padding(op: tensor.PadOp) -> tuple[list[Index], list[Index]]:
    """Return how much is added before and after the source, in each dimension."""
    return (
        join_indices(op.static_low.get_values(), op.low),
        join_indices(op.static_high.get_values(), op.high),
    )


def uniform_element(body: Block) -> SSAValue | None:
    """
    Return the value that a body yields for every index, if the body does nothing else.
    """
    last = terminator(body)
    element = last.operands[0]
    return element if last is body.first_op and element.owner is not body else None


def slice_sizes(op: tensor.ExtractSliceOp | memref.SubviewOp) -> list[Index]:
    """
    Return the sizes of a slice op's result, which may have fewer dimensions than the
    slice.
    """
    sizes = slice_of(op).sizes
    return [sizes[i] for i in kept_dimensions(sizes, shape_of(op.result.type))]


def given_size(buffer: SSAValue, dimension: int) -> Index | None:
    """Return a size of a memref, if its type or the op that made it states it."""
    shape = shape_of(buffer.type)
    if (static := shape[dimension]) is not None:
        return static
    match op := buffer.owner:
        case memref.AllocOp():
            return op.dynamic_sizes[shape[:dimension].count(None)]
        case memref.ViewOp():
            return op.sizes[shape[:dimension].count(None)]
        case memref.SubviewOp():
            return slice_sizes(op)[dimension]
        case _:
            return None


class Operand(NamedTuple):
    """One use of a value."""

    op: Operation
    number: int

    @property
    def value(self) -> SSAValue:
        return self.op.operands[self.number]


def op_name(op: Operation) -> str:
    """Return the name of an op, whether or not it is registered with xDSL."""
    if op.name == "builtin.unregistered":
        return cast(UnregisteredOp, op).op_name.data
    return op.name


def tensor_operands(op: Operation) -> list[int]:
    return [i for i, operand in enumerate(op.operands) if is_tensor(operand.type)]


def defining_op(value: SSAValue) -> Operation | None:
    owner = value.owner
    return owner if isinstance(owner, Operation) else owner.parent_op()


def ranked_source(value: SSAValue) -> SSAValue:
    """
    Return the value before it was cast to an unranked type, as far as that is known.
    """
    while isinstance(value.type, UnrankedMemRefType) and isinstance(
        value.owner, memref.CastOp
    ):
        value = value.owner.source
    return value
