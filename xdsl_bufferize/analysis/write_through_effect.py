"""
Keeps xDSL's dead code elimination from erasing a write that reaches a memref:

    %t = bufferization.to_tensor %m restrict writable
    %u = tensor.insert %x into %t[%i]

Nothing uses `%u`, and xDSL takes an op on tensors to have no side effects. But this
insertion changes `%m`. So each op that writes a tensor gets the trait `WritesThrough`,
which reports a write whenever the destination may stand for a memref.
"""

from collections.abc import Set as AbstractSet
from functools import cache
from importlib import import_module

from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind

from xdsl_bufferize.compat.patching import set_traits
from xdsl_bufferize.dialects.memory_traits import WritesMemRefs

_TENSOR_WRITERS = ("scf.forall.in_parallel", "tensor.insert", "tensor.insert_slice")
"""These ops write a tensor, and have no form on memrefs that would say so."""


class WritesThrough(MemoryEffect):
    """The op writes memory if its destination tensor may stand for a memref."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance]:
        # `xdsl-opt` loads this module on every start, and the analysis loads slowly.
        analysis = import_module("xdsl_bufferize.analysis.tensors.write_through")
        if analysis.may_write_through(op):
            return {EffectInstance(MemoryEffectKind.WRITE)}
        return set()


@cache
def attach_write_through_effect(op: type[Operation]) -> None:
    """Give the trait to an op class if it writes tensors and has known effects."""
    writes_tensors = op.name in _TENSOR_WRITERS or op.has_trait(
        WritesMemRefs, value_if_unregistered=False
    )
    # An op with unknown effects is never erased, so it needs no help.
    if writes_tensors and issubclass(op, IRDLOperation) and op.has_trait(MemoryEffect):
        set_traits(op, WritesThrough())
