"""Which memrefs an op may write or free."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

from xdsl.dialects import bufferization, func, memref, vector
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import (
    IsTerminator,
    MemoryEffectKind,
    RecursiveMemoryEffect,
    get_effects,
)

from xdsl_bufferize.buffer_types import is_buffer
from xdsl_bufferize.dialects.effects import WritesMemRefs
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.interface import model_of
from xdsl_bufferize.memref_uses import VIEWS, base_of
from xdsl_bufferize.purity import is_pure

NAME_THEIR_BUFFERS = (
    *("affine.", "bufferization.", "linalg.", "memref.", "vector."),
    *("arith.", "cf.", "complex.", "math."),
)
"""The ops of these dialects touch no memory but that of their operands."""
_ONLY_READ = {
    *VIEWS,
    bufferization.ToBufferOp,
    memref.LoadOp,
    vector.LoadOp,
    vector.PrintOp,
    vector.TransferReadOp,
}
_ALLOCATIONS = (memref.AllocOp, memref.AllocaOp)
_CHANGES = (MemoryEffectKind.WRITE, MemoryEffectKind.FREE)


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
        if model_of(op) is not None or op.name.startswith(NAME_THEIR_BUFFERS):
            return False
    effects = get_effects(op)
    return effects is None or any(effect.kind in _CHANGES for effect in effects)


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


def _written_by(op: Operation) -> Sequence[SSAValue] | None:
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

    def __init__(self, ops: Iterable[Operation] = ()) -> None:
        self._bases: set[SSAValue] = set()
        self._origins: set[_Origin] = set()
        for op in ops:
            self.add(op)

    def add(self, op: Operation) -> None:
        """Count the op itself, but not those inside it."""
        if (written := _written_by(op)) is None:
            return
        for base in map(base_of, written):
            self._bases.add(base)
            self._origins.add(_origin(base))
        if isinstance(op, func.CallOp):
            self._origins.add(_Origin.OUTSIDE)
        elif not op.name.startswith(NAME_THEIR_BUFFERS):
            self._origins.add(_Origin.UNKNOWN)

    def may_change(self, buffer: SSAValue) -> bool:
        if not self._origins:
            return False
        base = base_of(buffer)
        origin = _origin(base)
        if origin is _Origin.UNKNOWN or _Origin.UNKNOWN in self._origins:
            return True
        return base in self._bases if origin is _Origin.OWN else origin in self._origins
