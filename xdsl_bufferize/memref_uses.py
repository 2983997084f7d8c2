"""What can happen to a memref that a tensor shares its memory with."""

from collections.abc import Callable

from xdsl.dialects import bufferization, func, memref
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import (
    IsTerminator,
    MemoryEffectKind,
    RecursiveMemoryEffect,
    get_effects,
)

from xdsl_bufferize.buffer_types import is_buffer
from xdsl_bufferize.dialects.effects import WritesMemRefs
from xdsl_bufferize.interface import model_of

VIEWS = (
    memref.CastOp,
    memref.CollapseShapeOp,
    memref.ExpandShapeOp,
    memref.ReinterpretCastOp,
    memref.SubviewOp,
    memref.ViewOp,
)
_ALLOCATIONS = (memref.AllocOp, memref.AllocaOp)
_CHANGES = (MemoryEffectKind.WRITE, MemoryEffectKind.FREE)
_MAX_HOPS = 32


def base_of(buffer: SSAValue) -> SSAValue:
    for _ in range(_MAX_HOPS):
        if not (isinstance(buffer, OpResult) and isinstance(buffer.op, VIEWS)):
            break
        buffer = buffer.op.operands[0]
    return buffer


def is_on_heap(base: SSAValue) -> bool:
    return isinstance(base.owner, memref.AllocOp)


def _is_allocation(base: SSAValue) -> bool:
    return isinstance(base.owner, _ALLOCATIONS)


def _is_argument(base: SSAValue) -> bool:
    return isinstance(base, BlockArgument) and (
        isinstance(base.block.parent_op(), func.FuncOp)
        and base.block.prev_block is None
    )


def may_alias(a: SSAValue, b: SSAValue) -> bool:
    a, b = base_of(a), base_of(b)
    return a is b or not any(
        _is_allocation(x)
        and (
            _is_allocation(y)
            or _is_argument(y)
            or isinstance(y.owner, memref.GetGlobalOp)
        )
        for x, y in ((a, b), (b, a))
    )


def may_write_memory(op: Operation) -> bool:
    """Whether the op itself, apart from those inside it, may write or free a memref."""
    if isinstance(op, (*_ALLOCATIONS, bufferization.ToTensorOp, bufferization.CloneOp)):
        return False
    if op.has_trait(IsTerminator, value_if_unregistered=False):
        return False
    if op.has_trait(RecursiveMemoryEffect, value_if_unregistered=False):
        # Some linalg ops have their body's effects as well as their own.
        writes = op.has_trait(WritesMemRefs)
        return writes and any(is_buffer(operand.type) for operand in op.operands)
    has_buffers = any(is_buffer(operand.type) for operand in op.operands)
    if not has_buffers and not isinstance(op, func.CallOp):
        if model_of(op) is not None or op.name == "vector.print":
            return False
    effects = get_effects(op)
    return effects is None or any(effect.kind in _CHANGES for effect in effects)


def may_write(op: Operation, buffer: SSAValue) -> bool:
    """Whether an op that may write memory may write this buffer."""
    written = [op.destination] if isinstance(op, memref.CopyOp) else op.operands
    if any(is_buffer(value.type) and may_alias(value, buffer) for value in written):
        return True
    # A callee may also reach globals, and so whatever was passed in.
    names_its_buffers = op.name.startswith(
        ("memref.", "linalg.", "vector.", "bufferization.")
    )
    return not names_its_buffers and not _is_allocation(base_of(buffer))


def accesses(
    buffer: SSAValue, keeps: Callable[[Operation], bool]
) -> list[Operation] | None:
    """The ops that use a memref or its views; None if it may be used after them.

    `keeps` names further ops that the caller takes to hold on to the memref.
    """
    users: list[Operation] = []
    waiting = [buffer]
    while waiting:
        for use in waiting.pop().uses:
            op = use.operation
            if isinstance(op, VIEWS):
                waiting += op.results
            elif (
                keeps(op)
                or isinstance(op, memref.ExtractAlignedPointerAsIndexOp)
                or op.has_trait(IsTerminator)
                or (isinstance(op, memref.StoreOp) and use.index == 0)
                or any(is_buffer(result.type) for result in op.results)
                or (op.regions and not op.name.startswith("linalg."))
            ):
                return None
            users.append(op)
    return users
