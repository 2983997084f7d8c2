"""Says what an op does besides computing its results. All stages use this answer."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import (
    affine,
    arith,
    bufferization,
    cf,
    func,
    memref,
    scf,
    tensor,
    vector,
)
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.ops import BroadcastOp, IndexOp, ReduceOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import (
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    RecursiveMemoryEffect,
    is_speculatable,
)

from xdsl_bufferize.analysis.write_through_effect import WritesThrough
from xdsl_bufferize.dialects import bufferization as more_bufferization
from xdsl_bufferize.dialects import memref as more_memref
from xdsl_bufferize.dialects.front_ends import FrontEndOperation
from xdsl_bufferize.dialects.linalg import PackOp, SoftmaxOp, UnPackOp, structured
from xdsl_bufferize.dialects.linalg.ops import MapOp
from xdsl_bufferize.dialects.tensor import ParallelInsertSliceOp
from xdsl_bufferize.ir.failures import is_size_check
from xdsl_bufferize.ir.queries import constant_of, has_buffers
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.value_types.shaped import is_buffer


class MemoryEffects(NamedTuple):
    """The effects of an op itself, apart from those of the ops in its regions."""

    written: Sequence[SSAValue] = ()
    """The memrefs that it may write or free. It may read any memref operand."""
    observable: bool = False
    """It matters even with no memrefs and no used results, as a print does."""
    may_stop: bool = False
    """The ops after it may not run, as after an assertion."""
    unknown: bool = False
    """It may write any memory that it can reach, and keep the memrefs it is given."""


_NONE = MemoryEffects()
_OBSERVABLE = MemoryEffects(observable=True)
_MAY_STOP = MemoryEffects(observable=True, may_stop=True)

# xDSL declares no effects for these ops, or does not say which memref is meant. They
# are declared here, since new traits would change what xDSL's own passes do.
_DECLARED: dict[type[Operation], MemoryEffects] = {
    **dict.fromkeys(
        (
            *(affine.ForOp, affine.LoadOp, affine.ParallelOp, affine.VectorLoadOp),
            *(bufferization.AllocTensorOp, bufferization.CloneOp),
            *(bufferization.ToBufferOp, memref.AllocaScopeReturnOp),
            *(arith.RemUIOp, IndexOp, ParallelInsertSliceOp, scf.ExecuteRegionOp),
            *(vector.BitcastOp, vector.CreateMaskOp, vector.ReductionOp),
            *(vector.LoadOp, vector.MaskedLoadOp, vector.TransferReadOp),
        ),
        _NONE,
    ),
    scf.WhileOp: _OBSERVABLE,  # It may never end.
    vector.PrintOp: _OBSERVABLE,
    func.FuncOp: _OBSERVABLE,
    more_bufferization.DeallocTensorOp: _OBSERVABLE,
    cf.AssertOp: _MAY_STOP,
}
_WRITE_THEIR_MEMREFS = frozenset(
    (
        *(affine.StoreOp, affine.VectorStoreOp),
        *(memref.AtomicRMWOp, memref.DmaStartOp, memref.DmaWaitOp, memref.StoreOp),
        *(memref.DeallocOp, more_memref.ReallocOp, more_bufferization.DeallocOp),
        more_memref.GenericAtomicRMWOp,
        *(vector.MaskedStoreOp, vector.StoreOp, vector.TransferWriteOp),
    )
)
_STRUCTURED = (LinalgStructuredOperation, MapOp, BroadcastOp, ReduceOp)
_CHANGES = (MemoryEffectKind.WRITE, MemoryEffectKind.FREE)
# xDSL takes most of these to be safe whatever the divisor is.
_DIVISIONS = (
    *(arith.CeilDivSIOp, arith.CeilDivUIOp, arith.DivSIOp, arith.DivUIOp),
    *(arith.FloorDivSIOp, arith.RemSIOp, arith.RemUIOp),
)


def memory_effects(op: Operation) -> MemoryEffects:
    """Returns an op's effects, from our own tables or else from its traits."""
    kind = type(op)
    if op.successors:
        return _unknown(op) if model_of(op) is None and has_buffers(op) else _MAY_STOP
    if (declared := _DECLARED.get(kind)) is not None:
        # A size check guards nothing, just as the op that it stands for did not.
        return _OBSERVABLE if is_size_check(op) else declared
    if kind in _WRITE_THEIR_MEMREFS:
        return _writes(op.operands)
    if isinstance(op, _STRUCTURED):
        view = structured(op) if has_buffers(op) else None
        return _writes(view.outputs if view else ())
    if isinstance(op, FrontEndOperation):
        return _writes([*op.outputs, *op.workspace])
    if isinstance(op, SoftmaxOp):
        return _writes([op.output])
    if isinstance(op, PackOp | UnPackOp):
        return _writes([op.dest])
    if type(op) is memref.CopyOp:
        return _writes([op.destination])
    if type(op) is bufferization.ToTensorOp:
        return _writes(op.operands if op.writable else ())
    if type(op) is bufferization.MaterializeInDestinationOp:
        return _writes([op.dest])._replace(observable=True)
    return _from_traits(op)


def _writes(values: Sequence[SSAValue]) -> MemoryEffects:
    written = [value for value in values if is_buffer(value.type)]
    return MemoryEffects(written) if written else _NONE


def _unknown(op: Operation) -> MemoryEffects:
    """Returns the worst effects, for an op of which nothing is known."""
    return _MAY_STOP._replace(written=_writes(op.operands).written, unknown=True)


def _from_traits(op: Operation) -> MemoryEffects:
    traits = op.get_traits_of_type(MemoryEffect)
    if not traits:
        model = None if has_buffers(op) else model_of(op)
        if model is not None and any(model.tilings(op)):
            # A model that offers tilings promises that its op only computes results.
            return _NONE
        is_known = op.has_trait(IsTerminator, value_if_unregistered=False) or (
            model is not None and not isinstance(op, func.CallOp)
        )
        return _MAY_STOP if is_known else _unknown(op)
    found = _NONE
    for trait in traits:
        if isinstance(trait, RecursiveMemoryEffect | WritesThrough):
            continue
        if (effects := trait.get_effects(op)) is None:
            return _unknown(op)
        for effect in effects:
            written = found.written
            if effect.kind in _CHANGES:
                if not (
                    isinstance(effect.value, SSAValue) and is_buffer(effect.value.type)
                ):
                    return _unknown(op)
                written = [*written, effect.value]
            found = MemoryEffects(written, observable=True)
    return found


def is_pure(op: Operation) -> bool:
    """
    Whether the op touches no memref, and ends. It may then be moved or dropped, unless
    `WriteThrough` says that it writes a tensor which stands for a memref.
    """
    return all(map(is_pure_itself, op.walk() if op.regions else (op,)))


def is_pure_itself(op: Operation) -> bool:
    """Whether the op is pure, ignoring the ops in its regions."""
    return not (has_buffers(op) or memory_effects(op).observable)


def may_trap(op: Operation) -> bool:
    """Whether an op without regions must stay behind whatever guards it."""
    if isinstance(op, _DIVISIONS):
        return (constant_of(op.rhs) or 0) <= 0
    return not (is_speculatable(op) or isinstance(op, tensor.DimOp | tensor.EmptyOp))
