"""Erases the carried values and the allocations whose contents nobody reads."""

from collections import defaultdict
from collections.abc import Iterable

from xdsl.dialects import bufferization, func, memref
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import IsTerminator
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from xdsl_bufferize.analysis.memory_effects import is_pure, memory_effects
from xdsl_bufferize.analysis.memrefs.memref_uses import ALLOCATIONS
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.analysis.write_through_effect import WritesThrough
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.ir.slots import (
    Slot,
    is_from_above,
    shaped_slots,
    stop_receiving,
    stop_sending,
)
from xdsl_bufferize.ir.views import base_of

_MAKERS = (
    *ALLOCATIONS,
    bufferization.AllocTensorOp,
    bufferization.ToBufferOp,
    bufferization.ToTensorOp,
)
_ONLY_WRITE = (memref.CopyOp, memref.DeallocOp, memref.StoreOp, FillOp)


def _serves(op: Operation) -> tuple[SSAValue, ...]:
    """
    Return the values that the op exists only to compute or to write. The result is
    empty if the op is needed in any case.
    """
    if isinstance(op, _ONLY_WRITE) and not op.results:
        base = base_of(memory_effects(op).written[-1])
        return (base,) if isinstance(base.owner, ALLOCATIONS) else ()
    if not op.results or op.has_trait(IsTerminator):
        return ()
    is_removable = (
        isinstance(op, _MAKERS)
        or is_pure(op)
        or (not op.regions and would_be_trivially_dead(op))
    )
    return tuple(op.results) if is_removable else ()


class _Liveness:
    """Finds the ops and slots inside an op that no effect depends on."""

    def __init__(self, root: Operation) -> None:
        self._root = root
        self._write_through = WriteThrough(root.get_toplevel_object())
        self._needs = defaultdict[SSAValue, list[list[SSAValue]]](list)
        self._waiting: list[SSAValue] = [r for r in root.results if r.first_use]
        self._sent: set[Operand] = set()
        self._slots: list[Slot] = []
        self._ops: list[tuple[Operation, tuple[SSAValue, ...]]] = []
        self._visit(root)
        live: set[SSAValue] = set()
        while self._waiting:
            value = self._waiting.pop()
            live.add(value)
            for needed in self._needs.pop(value, ()):
                self._waiting += needed
                needed.clear()
        self.dead_slots = [s for s in self._slots if live.isdisjoint(s.receivers)]
        self.dead_ops = [op for op, served in self._ops if live.isdisjoint(served)]

    def _link(self, values: Iterable[SSAValue], needed: list[SSAValue]) -> None:
        for value in values:
            self._needs[value].append(needed)

    def _visit(self, op: Operation) -> None:
        slots = shaped_slots(op)
        served = () if slots or op is self._root else _serves(op)
        if served and self._write_through.happens_in(op):
            served = ()
        if served and not is_from_above(served[0], self._root):
            self._ops.append((op, served))
            self._link(served, [v for inner in op.walk() for v in inner.operands])
            return
        for slot in slots:
            self._sent.update(slot.senders)
            self._link(slot.receivers, slot.sent)
        self._slots += slots
        self._waiting += (
            value
            for i, value in enumerate(op.operands)
            if Operand(op, i) not in self._sent
        )
        for region in op.regions:
            for block in region.blocks:
                for inner in block.ops:
                    self._visit(inner)


def _is_inside_function(op: Operation) -> bool:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, func.FuncOp):
        parent = parent.parent_op()
    return parent is not None


class EraseUnreadValues(RewritePattern):
    """
    Erases tensor and memref iter_args and results that feed only themselves, and
    allocations that are only written and freed, with all that computes them.

    It takes a whole function at once, since one op at a time would need a walk for
    each link of a chain. Outside functions it takes one op.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if _is_inside_function(op):
            return
        if isinstance(op, _MAKERS) and op.results[0].first_use is None:
            rewriter.erase(op)
            return
        found = _Liveness(op)
        if not found.dead_slots and not any(
            isinstance(dead, _MAKERS) or dead.has_trait(WritesThrough)
            for dead in found.dead_ops
        ):
            return
        stop_sending(found.dead_slots, rewriter)
        for dead in reversed(found.dead_ops):
            # Blocks need not be in the order in which they run.
            rewriter.erase(dead, safe_erase=False)
        stop_receiving(found.dead_slots)
