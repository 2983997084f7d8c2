"""Following a memref to its base, and to the ops that use it."""

from collections.abc import Callable

from xdsl.dialects import memref
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import (
    IsTerminator,
)

from xdsl_bufferize.dialects.buffer_types import is_buffer

VIEWS = (
    memref.CastOp,
    memref.CollapseShapeOp,
    memref.ExpandShapeOp,
    memref.ReinterpretCastOp,
    memref.SubviewOp,
    memref.ViewOp,
)
_MAX_HOPS = 32


def base_of(buffer: SSAValue) -> SSAValue:
    for _ in range(_MAX_HOPS):
        if not (isinstance(buffer, OpResult) and isinstance(buffer.op, VIEWS)):
            break
        buffer = buffer.op.operands[0]
    return buffer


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
