"""
Folds of `to_tensor` and `to_buffer`. The first is a snapshot of a buffer; the second
gives a buffer whose changes no reader of the tensor sees.
"""

from xdsl.dialects import memref
from xdsl.dialects.bufferization import ToBufferOp, ToTensorOp
from xdsl.dialects.func import FuncOp
from xdsl.dialects.tensor import DimOp, ExtractOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.memrefs.memref_uses import (
    Writes,
    confined_users,
    is_handed_on,
)
from xdsl_bufferize.dialects.verifying import compatible
from xdsl_bufferize.ir.late_snapshots import take_late_snapshots
from xdsl_bufferize.ir.slots import substitute
from xdsl_bufferize.ir.views import base_of
from xdsl_bufferize.transforms.canonicalization_patterns.unchanged import (
    is_last_use,
    is_seen_to_change,
    is_unchanged,
)
from xdsl_bufferize.value_types.shaped import can_cast, is_buffer


class TakeLateSnapshots(RewritePattern):
    """Moves a `to_tensor` below the writes that fill its memref, before any fold."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: FuncOp, rewriter: PatternRewriter, /) -> None:
        take_late_snapshots(op, rewriter, refuse=False)


class FoldToTensorOfToBuffer(RewritePattern):
    """
    Folds `to_tensor(to_buffer(x))` to `x`, as long as the buffer has not been written.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ToBufferOp, rewriter: PatternRewriter, /) -> None:
        snapshots = [
            user
            for use in op.memref.uses
            if isinstance(user := use.operation, ToTensorOp)
            and user.tensor.type == op.tensor.type
            # Other users of the buffer may read what is written to it through a
            # writable tensor.
            and (user.writable is None or op.memref.has_one_use())
        ]
        if not snapshots:
            return
        users = confined_users(op.memref)
        if users is None or Writes(users).may_change(op.memref):
            snapshots = [s for s in snapshots if is_unchanged(op.memref, op, [s])]
        substitute({each.tensor: op.tensor for each in snapshots}, rewriter)
        for snapshot in snapshots:
            rewriter.erase(snapshot)


def _is_promised(op: ToBufferOp, snapshot: ToTensorOp) -> bool:
    """
    Return whether `restrict` allows `op` to be replaced by the snapshot's memref,
    whatever unknown ops do.
    """
    tensor, base = snapshot.tensor, base_of(snapshot.memref)
    if op.read_only is not None:
        # Other users of a writable tensor may update the memref in place.
        is_allowed = snapshot.writable is None or all(
            _only_reads(use.operation) for use in tensor.uses
        )
    else:
        # What is written to the result must not reach other readers.
        is_allowed = (
            tensor.has_one_use()
            and snapshot.parent is op.parent
            and (snapshot.writable is not None or is_last_use(base, snapshot))
        )
    outlives = isinstance(base.owner, memref.AllocaOp) and is_handed_on(op.memref)
    return is_allowed and not outlives and not is_seen_to_change(snapshot, op)


def _only_reads(op: Operation) -> bool:
    if isinstance(op, ToBufferOp):
        return op.read_only is not None
    return isinstance(op, DimOp | ExtractOp)


class FoldToBufferOfToTensor(RewritePattern):
    """
    Folds `to_buffer(to_tensor(m))` to `m`, if no write to either buffer could be
    observed.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ToBufferOp, rewriter: PatternRewriter, /) -> None:
        snapshot = op.tensor.owner
        if not isinstance(snapshot, ToTensorOp):
            return
        have, want = snapshot.memref.type, op.memref.type
        if not (is_buffer(have) and is_buffer(want)):
            return
        if have != want and not (compatible(have, want) and can_cast(have, want)):
            return
        if not (snapshot.restrict and _is_promised(op, snapshot)):
            readers = self._readers(op, snapshot)
            if readers is None or not is_unchanged(snapshot.memref, snapshot, readers):
                return
        if have == want:
            rewriter.replace(op, (), [snapshot.memref])
        else:
            cast = memref.CastOp.get(snapshot.memref, want)
            cast.location = op.location
            rewriter.replace(op, cast)

    @staticmethod
    def _readers(op: ToBufferOp, snapshot: ToTensorOp) -> list[Operation] | None:
        """
        Return the ops that must find the memref unchanged, or None if it cannot be
        shared.
        """
        users = confined_users(op.memref)
        if (
            users is None
            # The tensor's other users may update the memref in place.
            or (snapshot.writable and not snapshot.tensor.has_one_use())
            or any(isinstance(user, ToTensorOp) and user.restrict for user in users)
            or (op.read_only is None and Writes(users).may_change(op.memref))
        ):
            return None
        return users
