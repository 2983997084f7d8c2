"""Memory effects of ops that work on tensors and on memrefs alike."""

from collections.abc import Sequence
from collections.abc import Set as AbstractSet

from xdsl.ir import Operation, SSAValue
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from xdsl_bufferize.value_types.shaped import is_buffer


def _effects(kind: MemoryEffectKind, values: Sequence[SSAValue]) -> set[EffectInstance]:
    return {EffectInstance(kind, value) for value in values if is_buffer(value.type)}


class ReadsMemRefs(MemoryEffect):
    """The op may read each of its memref operands."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance]:
        return _effects(MemoryEffectKind.READ, op.operands)


class WritesMemRefs(MemoryEffect):
    """The op may write each of its memref operands."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance]:
        return _effects(MemoryEffectKind.WRITE, op.operands)
