"""Which buffers a stretch of ops may write or free."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

from xdsl.dialects import bufferization, func, memref, vector
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.buffer_types import is_buffer
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.memref_uses import VIEWS, accesses, base_of, may_write_memory
from xdsl_bufferize.purity import is_pure

_MAX_SCANNED = 128
"""A fold looks at no more ops than this, which keeps `canonicalize` linear."""
_NAME_THEIR_BUFFERS = ("memref.", "linalg.", "vector.", "bufferization.", "affine.")
_ONLY_READ = {
    *VIEWS,
    bufferization.ToBufferOp,
    memref.LoadOp,
    vector.LoadOp,
    vector.PrintOp,
    vector.TransferReadOp,
}


class _Origin(Enum):
    OWN = auto()
    """Made here, so it shares no memory with another such buffer or an argument."""
    OUTSIDE = auto()
    UNKNOWN = auto()


def _origin(base: SSAValue) -> _Origin:
    owner = base.owner
    if isinstance(owner, memref.AllocOp | memref.AllocaOp | bufferization.ToBufferOp):
        return _Origin.OWN
    if isinstance(owner, memref.GetGlobalOp) or (
        isinstance(owner, Block)
        and owner.prev_block is None
        and isinstance(owner.parent_op(), func.FuncOp)
    ):
        return _Origin.OUTSIDE
    return _Origin.UNKNOWN


def written_by(op: Operation) -> Sequence[SSAValue] | None:
    """The operands that the op itself may write or free; None if it changes nothing."""
    if type(op) in _ONLY_READ:
        return None
    if type(op) is bufferization.ToTensorOp:
        return op.operands if op.writable else None
    if type(op) is memref.CopyOp or type(op) is memref.StoreOp:
        return [op.operands[1]]
    if (not op.regions and is_pure(op)) or not may_write_memory(op):
        return None
    view = structured(op)
    return [v for v in (view.outputs if view else op.operands) if is_buffer(v.type)]


class Writes:
    """Collects ops, and then answers in constant time."""

    def __init__(self) -> None:
        self._bases: set[SSAValue] = set()
        self._origins: set[_Origin] = set()

    def add(self, op: Operation) -> None:
        """Count the op itself, but not those inside it."""
        if (written := written_by(op)) is None:
            return
        for base in map(base_of, written):
            self._bases.add(base)
            self._origins.add(_origin(base))
        if isinstance(op, func.CallOp):
            self._origins.add(_Origin.OUTSIDE)
        elif not op.name.startswith(_NAME_THEIR_BUFFERS):
            self._origins.add(_Origin.UNKNOWN)

    def may_change(self, buffer: SSAValue) -> bool:
        if not self._origins:
            return False
        base = base_of(buffer)
        origin = _origin(base)
        if origin is _Origin.UNKNOWN or _Origin.UNKNOWN in self._origins:
            return True
        return base in self._bases if origin is _Origin.OWN else origin in self._origins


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


def users_of(buffer: SSAValue) -> list[Operation] | None:
    """The ops that use a buffer or its views; None if it may get another name."""
    known = (*_NAME_THEIR_BUFFERS, "func.call")
    users = accesses(buffer, lambda op: not op.name.startswith(known))
    return None if users is None else [op for op in users if not isinstance(op, VIEWS)]


def is_written_by(users: Iterable[Operation], buffer: SSAValue) -> bool:
    writes = Writes()
    for user in users:
        writes.add(user)
    return writes.may_change(buffer)
