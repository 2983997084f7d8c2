"""Whether a fold can rely on a buffer's contents staying as they are."""

from collections.abc import Iterable

from xdsl.dialects import bufferization
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.memref_uses import Writes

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
