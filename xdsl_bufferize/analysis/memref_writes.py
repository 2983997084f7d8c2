"""Which memrefs an op may write or free."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

from xdsl.dialects import bufferization, func, memref, vector
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import (
    IsTerminator,
    MemoryEffectKind,
    RecursiveMemoryEffect,
    get_effects,
)

from xdsl_bufferize.analysis.memref_uses import VIEWS, base_of
from xdsl_bufferize.analysis.purity import is_pure
from xdsl_bufferize.dialects.buffer_types import (
    element_of,
    is_buffer,
    is_plain_data,
    is_tensor,
)
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.dialects.memory_traits import WritesMemRefs
from xdsl_bufferize.models.registry import model_of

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


def _origin(base: SSAValue, makers: tuple[type[Operation], ...]) -> _Origin:
    owner = base.owner
    if isinstance(owner, makers):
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


def _leads_nowhere(op: Operation, type_: Attribute) -> bool:
    """Whether an operand of this type gives the op no way to some other buffer."""
    if is_buffer(type_) or is_tensor(type_):
        return isinstance(op, func.CallOp) and not is_buffer(element_of(type_))
    return is_plain_data(type(type_))


def loses_track(op: Operation) -> bool:
    """Whether the op puts a buffer's address where later ops may find it."""
    if isinstance(op, memref.StoreOp):
        return is_buffer(op.value.type)
    return isinstance(op, memref.ExtractAlignedPointerAsIndexOp)


class Writes:
    """Collects ops, and then answers in constant time."""

    def __init__(self, ops: Iterable[Operation] = (), in_place: bool = False) -> None:
        """
        By its meaning, `to_buffer` gives a buffer of its own. With `in_place`, it is
        taken as it will be rewritten: it may be any buffer that held a tensor.
        """
        self._makers = (
            _ALLOCATIONS if in_place else (*_ALLOCATIONS, bufferization.ToBufferOp)
        )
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
            self._origins.add(_origin(base, self._makers))
        if not op.name.startswith(NAME_THEIR_BUFFERS):
            is_contained = all(_leads_nowhere(op, type_) for type_ in op.operand_types)
            self._origins.add(_Origin.OUTSIDE if is_contained else _Origin.UNKNOWN)

    def may_change(self, buffer: SSAValue) -> bool:
        if not self._origins:
            return False
        base = base_of(buffer)
        origin = _origin(base, self._makers)
        if origin is _Origin.UNKNOWN or _Origin.UNKNOWN in self._origins:
            return True
        return base in self._bases if origin is _Origin.OWN else origin in self._origins
