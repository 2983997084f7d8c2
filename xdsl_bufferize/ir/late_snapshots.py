"""
A `to_tensor` of an allocation that nothing has written yet means the contents at the
tensor's first use. Moving it there makes it a snapshot like any other:

    %m = memref.alloc()                   %m = memref.alloc()
    %t = to_tensor %m          becomes    memref.store %x, %m[%i]
    memref.store %x, %m[%i]               %t = to_tensor %m
    return %t                             return %t
"""

from bisect import bisect_left
from functools import cache

from xdsl.dialects import memref, tensor
from xdsl.dialects.bufferization import ToTensorOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.traits import is_side_effect_free

from xdsl_bufferize.ir.queries import all_ops, ancestor_in
from xdsl_bufferize.ir.views import VIEWS, base_of
from xdsl_bufferize.utils.diagnostics import BufferizationError

_NEVER_WRITE = (memref.DimOp, memref.LoadOp, memref.DeallocOp)


class _Order:
    """The ops of one block. Those of later blocks count as its terminator."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.ops = list(block.ops)
        self._numbers = {op: index for index, op in enumerate(self.ops)}
        self.writes = cache(self._writes)

    def place(self, op: Operation) -> int:
        holder = ancestor_in(op, self._block) or op
        return self._numbers.get(holder, len(self.ops) - 1)

    def _writes(self, buffer: SSAValue) -> list[int]:
        """Where the memref may be written, also through its views and its address."""
        places: list[int] = []
        waiting = [buffer]
        while waiting:
            for use in waiting.pop().uses:
                op = use.operation
                if type(op) is ToTensorOp:
                    places += [self.place(op)] * bool(op.writable)
                elif op.name in VIEWS or (
                    op.results and not op.regions and is_side_effect_free(op)
                ):
                    waiting += op.results if type(op) is not memref.DimOp else ()
                elif not isinstance(op, _NEVER_WRITE) and not (
                    type(op) is memref.CopyOp and use.index == 0
                ):
                    places.append(self.place(op))
        return sorted(places)


def take_late_snapshots(
    root: Operation, rewriter: PatternRewriter, refuse: bool = True
) -> None:
    """Unless `refuse`, a tensor whose first use is not one place is left as it is."""
    order_of = cache(_Order)
    for op in [op for op in all_ops(root) if type(op) is ToTensorOp]:
        maker = base_of(op.memref).owner
        if isinstance(maker, memref.AllocOp | memref.AllocaOp):
            if op.parent is not None and maker.parent is op.parent:
                _take_late(op, order_of(op.parent), rewriter, refuse)


def _take_late(
    op: ToTensorOp, order: _Order, rewriter: PatternRewriter, refuse: bool
) -> None:
    users = (use.operation for use in op.tensor.uses)
    readers = [user for user in users if not isinstance(user, tensor.DimOp)]
    writes = order.writes(base_of(op.memref))
    if not readers or not writes or writes[0] <= order.place(op):
        return
    first, last = (f(map(order.place, readers)) for f in (min, max))
    later = writes[bisect_left(writes, first) :]
    # A use in a loop or a branch may come after a write in there, or not at all.
    is_unclear = later and (later[0] == first or first < writes[0] <= last)
    if is_unclear and order.ops[first] not in readers:
        if refuse and op.restrict is None:
            raise _no_first_use(op, order.ops[later[0]])
    elif writes[0] < first:
        for use in base_of(op.memref).uses:
            if isinstance(use.operation, memref.DeallocOp):
                first = min(first, order.place(use.operation))
        late = rewriter.insert(op.clone(), InsertPoint.before(order.ops[first]))
        uses = {use for use in op.tensor.uses if order.place(use.operation) >= first}
        rewriter.replace_uses_with_if(op.tensor, late.tensor, uses.__contains__)
        if op.tensor.first_use is None:
            rewriter.erase(op)


def _no_first_use(op: ToTensorOp, write: Operation) -> BufferizationError:
    return BufferizationError(
        op,
        "cannot tell which contents this tensor has: its memref is still unwritten "
        "here, and may be written between the tensor's uses",
        [
            (write, "it is written here"),
            (op, "move the to_tensor below the writes that it should see"),
        ],
    )
