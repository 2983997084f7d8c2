"""
Late snapshots: a plain `to_tensor` of an allocation that nothing has written yet is run
a second time, once the allocation has been filled.
"""

from collections.abc import Iterator

from xdsl.dialects.memref import AllocaOp, AllocOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import is_side_effect_free

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.slots import BRANCHES
from xdsl_bufferize.ir.views import TENSOR_VIEWS, base_of

from .attributes import attribute

_TO_TENSOR = "bufferization.to_tensor"
_ONLY_READ = (_TO_TENSOR, "memref.dim", "memref.load")


def with_late_snapshots(ops: list[Operation]) -> list[Operation]:
    """
    Return a block's ops in the order in which they run. A late snapshot and its views
    appear twice.
    """
    ops = list(ops)
    for op in [op for op in ops if op.name == _TO_TENSOR]:
        if attribute(op, "restrict") is None and (names := _unwritten_names(op)):
            _repeat(op, names, ops)
    return ops


def _may_write(op: Operation, names: set[SSAValue]) -> bool:
    """
    Return whether the op may write the memref that `names` refer to. Any views that the
    op makes of it are added to `names`.
    """
    for inner in op.walk():
        touched = inner.operands[1:] if inner.name == "memref.copy" else inner.operands
        touched = view.outputs if (view := structured(inner)) else touched
        if not names.isdisjoint(touched) and inner.name not in _ONLY_READ:
            if inner.regions or not inner.results or not is_side_effect_free(inner):
                return True
            names.update(inner.results)
    return False


def _unwritten_names(to_tensor: Operation) -> set[SSAValue] | None:
    made = base_of(to_tensor.operands[0]).owner
    if not isinstance(made, AllocOp | AllocaOp):
        return None
    path = [to_tensor]
    while (block := path[-1].parent) is not made.parent:
        outer = block.parent_op() if block and block.prev_block is None else None
        if outer is None or outer.name not in BRANCHES:
            return None
        path.append(outer)
    names = set[SSAValue](made.results)
    before = (op for holder in reversed(path) for op in _before(holder, made))
    return None if any(_may_write(op, names) for op in before) else names


def _before(end: Operation, made: Operation) -> Iterator[Operation]:
    assert end.parent is not None
    op = made.next_op if end.parent is made.parent else end.parent.first_op
    while op is not None and op is not end:
        yield op
        op = op.next_op


def _repeat(to_tensor: Operation, names: set[SSAValue], ops: list[Operation]) -> None:
    again, tensors, is_filled = [to_tensor], set(to_tensor.results), False
    position, buffer = ops.index(to_tensor) + 1, base_of(to_tensor.operands[0])
    for op in ops[position:]:
        inside = list(op.walk())
        frees = (o.operands[0] for o in inside if o.name == "memref.dealloc")
        if buffer in map(base_of, frees):
            break
        reads = any(
            o.name != "tensor.dim" and not tensors.isdisjoint(o.operands)
            for o in inside
        )
        writes = not is_filled and _may_write(op, names)
        if reads and (is_filled or (writes and op.regions)):
            break
        if op.name in TENSOR_VIEWS and op.operands[0] in tensors:
            again.append(op)
            tensors.update(op.results)
        is_filled |= writes
        position += 1
    if is_filled:
        ops[position:position] = again
