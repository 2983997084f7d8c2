"""Tests of whether a fold can rely on a buffer's contents staying as they are."""

from collections.abc import Iterable
from itertools import islice

from xdsl.dialects import bufferization
from xdsl.dialects.memref import AllocOp, CopyOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.analysis.memrefs.memref_uses import (
    Writes,
    escapes,
    is_foreign,
    is_handed_on,
)
from xdsl_bufferize.ir.views import VIEWS, base_of
from xdsl_bufferize.transforms.canonicalization_patterns.memref import is_same_view

_MAX_SCANNED = 128
"""A fold looks at no more ops than this, which keeps `canonicalize` linear."""


def is_unchanged(
    buffer: SSAValue, start: Operation, readers: Iterable[Operation]
) -> bool:
    """
    Return whether all of `readers` surely find the buffer as it was after `start`.
    """
    waiting, writes, scanned = set(readers), Writes(), 0
    op = start.next_op
    while waiting and op is not None:
        # What is written through a `writable` tensor comes after its snapshot.
        if type(op) is bufferization.ToTensorOp and waiting == {op}:
            return not writes.may_change(buffer)
        # Every op inside a region counts, even after the reader, since the region may
        # run again.
        for inner in op.walk() if op.regions else (op,):
            waiting.discard(inner)
            writes.add(inner)
            scanned += 1
            if scanned > _MAX_SCANNED:
                return False
        op = op.next_op
    return not waiting and not writes.may_change(buffer)


def is_seen_to_change(
    snapshot: bufferization.ToTensorOp, exposed: bufferization.ToBufferOp
) -> bool:
    """
    Return whether a nearby op plainly writes or frees the memref of a `restrict`
    snapshot while the buffer that `exposed` makes of it is in use. For all other ops we
    rely on the promise of `restrict`.
    """
    base, buffer = base_of(snapshot.memref), exposed.memref
    users = [use.operation for use in buffer.uses]
    # If the buffer gets another name, it may be in use for the rest of the block.
    is_renamed = is_handed_on(buffer) or any(
        isinstance(user, bufferization.ToTensorOp) for user in users
    )
    waiting = {exposed, *users}
    op, scanned = snapshot.next_op, 0
    while op is not None and scanned < _MAX_SCANNED and (waiting or is_renamed):
        for inner in islice(op.walk(), _MAX_SCANNED):
            waiting.discard(inner)
            scanned += 1
            effects = memory_effects(inner)
            copies_onto_itself = (
                isinstance(inner, CopyOp)
                and inner.source is buffer
                and is_same_view(inner.destination, snapshot.memref)
            )
            if not (effects.unknown or copies_onto_itself):
                if base in map(base_of, effects.written):
                    return True
        op = op.next_op
    return False


def is_last_use(buffer: SSAValue, last: Operation) -> bool:
    """
    Return whether `last` is the last use of a buffer that is allocated in the same
    block. All other uses of the buffer and its views must come shortly before `last`,
    and none may visibly make another alias of it.
    """
    if not isinstance(buffer.owner, AllocOp) or buffer.owner.parent is not last.parent:
        return False
    others, waiting = set[Operation](), [buffer]
    while waiting and len(others) < _MAX_SCANNED:
        for use in waiting.pop().uses:
            if (op := use.operation).name in VIEWS:
                waiting.append(op.results[0])
            elif op is not last and (
                (escapes(use) and not is_foreign(op))
                or type(op) is bufferization.ToTensorOp
            ):
                return False
            others.add(op)
    above: Operation | None = last
    for _ in range(_MAX_SCANNED):
        if above is not None:
            others.difference_update(islice(above.walk(), _MAX_SCANNED))
            above = above.prev_op
    return not others and not waiting
