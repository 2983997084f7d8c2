"""
Finds where a tensor that `to_tensor` makes needs a copy.

    %t = bufferization.to_tensor %m
    memref.store %x, %m[%i]
    tensor.extract %t[%i]

Without `restrict`, `%t` is a snapshot, and must not see the store. So it shares its
memref only if nothing can change that memory while it is read. This is settled before
planning.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from xdsl.dialects import memref
from xdsl.dialects.bufferization import MaterializeInDestinationOp, ToTensorOp
from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.analysis.memrefs.memref_uses import (
    Writes,
    borrowers,
    confined_users,
    is_handed_on,
    may_be_on_stack,
)
from xdsl_bufferize.analysis.tensors.program import Node, Program
from xdsl_bufferize.analysis.tensors.tensor_flow import links
from xdsl_bufferize.decide.decisions import Cause
from xdsl_bufferize.decide.liveness import Liveness, live_until
from xdsl_bufferize.interfaces.effects import Expose, Forward, New, Return, Write
from xdsl_bufferize.ir.queries import Operand, op_name, tensor_operands
from xdsl_bufferize.ir.slots import LOOPS
from xdsl_bufferize.ir.views import base_of
from xdsl_bufferize.utils.graphs import components, reachable

_RESTRICT = "mark the to_tensor `restrict` if nothing else uses its memref"
_EXPOSED = Cause("the snapshot of a memref becomes a memref again")
_OUTLIVES = "the tensor may outlive the memref that it is made of"


@dataclass
class _Reach:
    """Records when, and how far, a tensor and those that share its buffer are used."""

    first: int
    last: int = -1
    reader: Operation | None = None
    is_exposed: bool = False
    """Whether it becomes a memref whose uses cannot be followed."""
    is_returned: bool = False
    leaves_scope: bool = False
    """Whether it leaves a `memref.alloca_scope`."""

    def read(self, node: Node, defined: int) -> None:
        if (until := max(live_until(node, defined)[0], node.exit)) > self.last:
            self.last, self.reader = until, node.op
        self.first = min(self.first, defined)

    def include(self, other: "_Reach") -> None:
        if other.last > self.last:
            self.last, self.reader = other.last, other.reader
        self.first = min(self.first, other.first)
        self.is_exposed |= other.is_exposed
        self.is_returned |= other.is_returned
        self.leaves_scope |= other.leaves_scope


def _overwritten(writer: Operation, reach: _Reach) -> Cause:
    assert reach.reader is not None
    text = (
        f"{op_name(writer)} may write the memref before "
        f"{op_name(reach.reader)} reads its snapshot"
    )
    return Cause(text, _RESTRICT, read=reach.reader)


class Boundaries:
    """Holds the copies that one function needs where tensors and memrefs meet."""

    def __init__(self, program: Program, liveness: Liveness) -> None:
        self.detached: dict[SSAValue, Cause] = {}
        """The snapshots that are copied as soon as they are taken."""
        self.outliving: dict[Operand, Cause] = {}
        """The uses at which a `restrict` tensor must leave its memref."""
        self._program, self._liveness = program, liveness
        self._confined, self._targets = cache(confined_users), cache(self._find_targets)
        snapshots: dict[SSAValue, SSAValue] = {}
        restricted: list[ToTensorOp] = []
        for node in program.nodes:
            for new in node.effects:
                if isinstance(new, New) and new.snapshot_of is not None:
                    snapshots[new.result] = new.snapshot_of
                elif isinstance(new, New) and isinstance(node.op, ToTensorOp):
                    restricted.append(node.op)
        if snapshots:
            self._check_snapshots(snapshots)
        if restricted:
            self._check_restricted(restricted)
        if writable := [op for op in restricted if op.writable]:
            self._check_loop_results(writable)

    def _is_ours_alone(self, buffer: SSAValue) -> bool:
        """Whether the function allocates the memref, and nothing else can reach it."""
        base = base_of(buffer)
        return isinstance(base.owner, memref.AllocOp) and bool(self._confined(base))

    def _find_targets(self, writable: bool) -> dict[SSAValue, list[SSAValue]]:
        """Maps each tensor to those that may take over its buffer."""
        targets = defaultdict[SSAValue, list[SSAValue]](list)
        for node in self._program.nodes:
            for source, target, effect in links(node.op, node.effects):
                # A write keeps a read-only buffer only if it has nothing to do there.
                if (
                    writable
                    or not isinstance(effect, Write)
                    or effect.source is not None
                ):
                    targets[source.value].append(target)
        return targets

    def _check_loop_results(self, origins: list[ToTensorOp]) -> None:
        """
        Copies the loop results that a later write to a memref could change.

        A loop that starts from a writable memref may leave its result there, even if
        the program computes it elsewhere. So that result is like a snapshot.
        """
        program = self._program
        changers = defaultdict[SSAValue, list[Node]](list)
        for op, node in program.node.items():
            for buffer in (
                memory_effects(op).written if type(op) is not ToTensorOp else ()
            ):
                changers[base_of(buffer)].append(node)
        targets = self._targets(writable=True)
        for origin in origins:
            start = program.node[origin].enter
            later = [n for n in changers[base_of(origin.memref)] if n.enter > start]
            if not later:
                continue
            derived, writes = reachable([origin.tensor], targets), Writes(in_place=True)
            for node in later:
                # Storing the tensor where it already is changes nothing.
                if not (
                    isinstance(node.op, MaterializeInDestinationOp)
                    and node.op.source in derived
                ):
                    writes.add(node.op, node.enter)
            results = [
                t for t in derived if isinstance(t, OpResult) and t.op.name in LOOPS
            ]
            for tensor, reach in self._reaches(results, targets):
                writer = writes.between(*self._span(tensor, reach), origin.memref)
                if writer is not None:
                    self.detached[tensor] = _overwritten(writer, reach)

    def _check_snapshots(self, snapshots: dict[SSAValue, SSAValue]) -> None:
        """Copies each snapshot whose memref may change, or end, while it is in use."""
        writes, through_tensors = Writes(in_place=True), Writes(in_place=True)
        for op, node in self._program.node.items():
            (through_tensors if type(op) is ToTensorOp else writes).add(op, node.enter)
        for tensor, reach in self._reaches(snapshots, self._targets(writable=False)):
            buffer, (first, last) = snapshots[tensor], self._span(tensor, reach)
            writer = writes.between(first, last, buffer)
            if writer := writer or through_tensors.between(0, last, buffer):
                self.detached[tensor] = _overwritten(writer, reach)
            elif reach.is_exposed:
                self.detached[tensor] = _EXPOSED
            elif (reach.is_returned and not self._is_ours_alone(buffer)) or (
                reach.leaves_scope and may_be_on_stack(buffer)
            ):
                self.detached[tensor] = Cause(_OUTLIVES)

    def _reaches(
        self, tensors: Collection[SSAValue], targets: dict[SSAValue, list[SSAValue]]
    ) -> list[tuple[SSAValue, _Reach]]:
        """Finds the reach of each of these tensors, and leaves out the unread ones."""
        reaches: dict[SSAValue, _Reach] = {}
        for group in components(tensors, targets.__getitem__):
            reach = _Reach(self._program.end[self._program.unit.regions[0]])
            for tensor in group:
                self._add_uses(tensor, reach)
                for target in targets[tensor]:
                    reach.include(reaches.get(target, reach))
            reaches.update(dict.fromkeys(group, reach))
        return [(t, reaches[t]) for t in tensors if reaches[t].reader is not None]

    def _span(self, tensor: SSAValue, reach: _Reach) -> tuple[int, int]:
        """
        Returns the positions between which a write to the tensor's memory would show.
        """
        if self._program.irreducible:
            return 0, self._program.body.end
        first = min(reach.first, self._program.position[tensor])
        return first, reach.last

    def _add_uses(self, tensor: SSAValue, reach: _Reach) -> None:
        """Extends a reach by the uses of one tensor."""
        program = self._program
        defined = program.position.get(tensor, 0)
        for use in tensor.uses:
            node, operand = (
                program.node.get(use.operation),
                Operand(use.operation, use.index),
            )
            if node is None or operand not in self._liveness.needed:
                continue
            reach.read(node, defined)
            reach.leaves_scope |= isinstance(node.op, memref.AllocaScopeReturnOp)
            own = [e for e in node.effects if getattr(e, "operand", None) == use.index]
            reach.is_returned |= any(isinstance(e, Return) for e in node.effects)
            if any(isinstance(effect, Write) for effect in own):
                continue  # It gets a copy of its own.
            for expose in (effect for effect in own if isinstance(effect, Expose)):
                users = borrowers(expose.memref)
                reach.is_exposed |= users is None
                for user in filter(None, map(program.node.get, users or ())):
                    reach.read(user, defined)

    def _check_restricted(self, origins: list[ToTensorOp]) -> None:
        """
        Finds the uses that take a `restrict` tensor beyond its promise.

        That promise is about one function, and about memory that lasts.
        """
        targets = self._targets(writable=True)
        shared = (op.tensor for op in origins if not self._is_ours_alone(op.memref))
        fleeting = (op.tensor for op in origins if may_be_on_stack(op.memref))
        may_change, may_end = reachable(shared, targets), reachable(fleeting, targets)
        # An op of another compiler might keep a buffer of our stack. But the buffer
        # of a writable tensor is its memref, whoever gets it.
        has_stack = any(isinstance(op, memref.AllocaOp) for op in self._program.node)
        unwritable = (
            op.tensor
            for op in origins
            if has_stack and op.writable is None and may_be_on_stack(op.memref)
        )
        may_end_if_kept = reachable(unwritable, targets)
        for node in self._program.nodes:
            op = node.op
            for effect in node.effects:
                match effect:
                    case Return():
                        leaving, unsafe = tensor_operands(op), may_change
                    case Forward(source) if isinstance(op, memref.AllocaScopeReturnOp):
                        leaving, unsafe = [source.number], may_end
                    case Expose(operand, buffer) if borrowers(buffer) is None:
                        may_leave = buffer is None or is_handed_on(buffer)
                        leaving = [operand]
                        unsafe = may_end if may_leave else may_end_if_kept
                    case _:
                        continue
                for index in leaving:
                    if op.operands[index] in unsafe:
                        self.outliving[Operand(op, index)] = Cause(_OUTLIVES)
