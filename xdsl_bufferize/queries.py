"""Small questions about IR that several stages ask."""

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue


def block_of(value: SSAValue) -> Block:
    owner = value.owner
    block = owner if isinstance(owner, Block) else owner.parent
    assert block is not None
    return block


def ancestor_in(op: Operation | None, block: Block | None) -> Operation | None:
    """The op itself or the one around it that is in this block, if there is one."""
    while op is not None and op.parent is not block:
        op = op.parent_op()
    return op


def successors(block: Block) -> list[Block]:
    return list(block.last_op.successors) if block.last_op is not None else []


def reverse_postorder(region: Region) -> list[Block]:
    """The reachable blocks, each before its successors except along back edges."""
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
