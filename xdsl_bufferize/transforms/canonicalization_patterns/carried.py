"""Takes tensors and memrefs out of the loops and branches that need not carry them."""

from xdsl.dialects import scf
from xdsl.dialects.bufferization import ToBufferOp, ToTensorOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.memrefs.memref_uses import Writes, confined_users
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.queries import trip_count, without_casts
from xdsl_bufferize.ir.slots import (
    Slot,
    drop,
    is_from_above,
    shaped_slots,
    slot_of,
    substitute,
)
from xdsl_bufferize.transforms.canonicalization_patterns.unchanged import (
    is_unchanged,
)


class ForwardUnchangedValues(RewritePattern):
    """
    Drops each iter_arg that is passed on unchanged, and each result that is the same
    value on every path. It also matches a yield, so that a fold of an inner op can
    enable a fold of the op around it.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        owner = op.parent_op() if isinstance(op, scf.YieldOp) else op
        if owner is None or not (owner.results or owner.operands):
            return
        # An `scf.while` needs two rounds, since what it passes to its second region is
        # known only once its first region has been simplified.
        for _ in range(2 if isinstance(owner, scf.WhileOp) else 1):
            known = [
                (slot, value)
                for slot in shaped_slots(owner)
                if (value := self._only_value(owner, slot)) is not None
            ]
            substitute({r: v for slot, v in known for r in slot.receivers}, rewriter)
            drop([slot for slot, _ in known], rewriter)

    @staticmethod
    def _only_value(op: Operation, slot: Slot) -> SSAValue | None:
        first, *others = slot.sent
        same = (without_casts(first), slot.receivers[0])
        for value in map(without_casts, others):
            is_passed = (
                isinstance(op, scf.WhileOp) and value.owner is op.after_region.block
            )
            if is_passed and (passed := slot_of(value)):
                value = without_casts(passed.sent[0])
            if value not in same:
                return None
        return first if is_from_above(first, op) else None


def _last_snapshots(body: Block, wanted: set[Operation]) -> set[Operation]:
    """
    Return the `to_tensor` ops among `wanted` whose memref is not changed between them
    and the yield.
    """
    found, writes = set[Operation](), Writes()
    op = body.last_op
    while wanted and op is not None:
        if op in wanted:
            wanted.remove(op)
            if not writes.may_change(op.operands[0]):
                found.add(op)
        for inner in op.walk():
            writes.add(inner)
        op = op.prev_op
    return found


def _is_own_buffer(argument: SSAValue, snapshot: ToTensorOp) -> bool:
    """
    Return whether the snapshot's memref is the `to_buffer` of the iter_arg, and nothing
    sees it after its iteration.
    """
    source = snapshot.memref.owner
    if not (
        isinstance(source, ToBufferOp)
        and source.tensor is argument
        and argument.has_one_use()
    ):
        return False
    users = confined_users(source.memref)
    return users is not None and not any(
        isinstance(user, ToTensorOp) and user.restrict and user is not snapshot
        for user in users
    )


def _starts_as(buffer: SSAValue, init: SSAValue, loop: scf.ForOp) -> bool:
    """Return whether the buffer holds the init's contents when the loop starts."""
    first = init.owner
    if not isinstance(first, ToTensorOp) or first.memref is not buffer:
        return False
    if first.restrict or first.parent is not loop.parent or loop.prev_op is None:
        return False
    return loop.prev_op is first or is_unchanged(buffer, first, [loop.prev_op])


class SinkLastSnapshots(RewritePattern):
    """
    Drops an iter_arg whose yield is a `to_tensor` of a buffer from above the loop, or
    of the iter_arg's own `to_buffer`. The snapshot is taken once, after the loop:

        %r = scf.for iter_args(%t = %init) {           %m = to_buffer %init
          %m = to_buffer %t                            scf.for {
          memref.store %x, %m[%i]          becomes       memref.store %x, %m[%i]
          scf.yield (to_tensor %m)                     }
        }                                              %r = to_tensor %m
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        body = op.body.block
        candidates = [
            (slot, snapshot)
            for slot in shaped_slots(op)
            if isinstance(snapshot := slot.sent[1].owner, ToTensorOp)
            and snapshot.parent is body
            # The other users of a `restrict` tensor rely on its being the only tensor
            # of that memref.
            and (not snapshot.restrict or snapshot.tensor.has_one_use())
        ]
        last = _last_snapshots(body, {snapshot for _, snapshot in candidates})
        before, inside, after = (
            FoldingBuilder(rewriter, point, op.location)
            for point in (
                InsertPoint.before(op),
                InsertPoint.at_start(body),
                InsertPoint.after(op),
            )
        )
        new: dict[SSAValue, SSAValue] = {}
        done: list[Slot] = []
        if_it_runs: list[tuple[Slot, ToTensorOp]] = []
        hoisted: list[tuple[Operation, SSAValue]] = []
        for slot, snapshot in candidates:
            (argument, result), init = slot.receivers, slot.sent[0]
            buffer = snapshot.memref
            if snapshot not in last:
                continue
            if _is_own_buffer(argument, snapshot):
                assert isinstance(buffer.owner, Operation)
                hoisted.append((buffer.owner, init))
            elif not is_from_above(buffer, op):
                continue
            elif not snapshot.restrict and _starts_as(buffer, init, op):
                new[argument] = inside.value(snapshot.clone())
            elif argument.first_use is not None:
                continue
            elif not trip_count(op):
                if_it_runs.append((slot, snapshot))
                continue
            new[result] = after.value(snapshot.clone())
            done.append(slot)
        for to_buffer, init in hoisted:
            to_buffer.detach()
            to_buffer.operands = [init]
            rewriter.insert(to_buffer, before.point)
        if if_it_runs:
            slots = [slot for slot, _ in if_it_runs]
            guard = _guard(op, after, if_it_runs)
            new.update(zip((s.receivers[1] for s in slots), guard.results, strict=True))
            done += slots
        substitute(new, rewriter)
        drop(done, rewriter)


def _guard(
    loop: scf.ForOp, builder: FoldingBuilder, snapshots: list[tuple[Slot, ToTensorOp]]
) -> scf.IfOp:
    """
    Insert an `scf.if` that gives the snapshots if the loop ran, and its inits
    otherwise.
    """
    less = "ult" if "unsignedCmp" in loop.properties else "slt"
    has_run = IndexBuilder.beside(builder).compare_values(less, loop.lb, loop.ub)
    taken = [snapshot.clone() for _, snapshot in snapshots]
    inits = [slot.sent[0] for slot, _ in snapshots]
    then = Region(Block([*taken, scf.YieldOp(*taken)]))
    otherwise = Region(Block([scf.YieldOp(*inits)]))
    return builder.insert(scf.IfOp(has_run, [v.type for v in inits], then, otherwise))
