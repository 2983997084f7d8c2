"""Whether a fold can rely on a buffer's contents staying as they are."""

from collections.abc import Iterable
from itertools import islice

from xdsl.dialects import bufferization
from xdsl.dialects.memref import AllocOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.memrefs.memref_uses import Writes, escapes
from xdsl_bufferize.ir.views import VIEWS

_MAX_SCANNED = 128
"""A fold looks at no more ops than this, which keeps `canonicalize` linear."""


def is_unchanged(
    buffer: SSAValue, start: Operation, readers: Iterable[Operation]
) -> bool:
    """Whether all of `readers` surely find the buffer as it was after `start`."""
    waiting, writes, scanned = set(readers), Writes(), 0
    op = start.next_op
    while waiting and op is not None:
        # What is written through a `writable` tensor comes after its snapshot.
        if type(op) is bufferization.ToTensorOp and waiting == {op}:
            return not writes.may_change(buffer)
        # All of an op counts, since its regions may run again.
        for inner in op.walk() if op.regions else (op,):
            waiting.discard(inner)
            writes.add(inner)
            scanned += 1
            if scanned > _MAX_SCANNED:
                return False
        op = op.next_op
    return not waiting and not writes.may_change(buffer)


def is_last_use(buffer: SSAValue, last: Operation) -> bool:
    """Whether all other uses, also of its views, are just above and give it no name."""
    if buffer.has_one_use():
        return True
    if not isinstance(buffer.owner, AllocOp) or buffer.owner.parent is not last.parent:
        return False
    others, waiting = set[Operation](), [buffer]
    while waiting and len(others) < _MAX_SCANNED:
        for use in waiting.pop().uses:
            if (op := use.operation).name in VIEWS:
                waiting.append(op.results[0])
            elif op is not last and (
                escapes(use) or type(op) is bufferization.ToTensorOp
            ):
                return False
            others.add(op)
    above: Operation | None = last
    for _ in range(_MAX_SCANNED):
        if above is not None:
            others.difference_update(islice(above.walk(), _MAX_SCANNED))
            above = above.prev_op
    return not others and not waiting
