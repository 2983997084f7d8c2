"""
A `to_tensor` of an allocation that nothing has written yet means the contents at the
tensor's first use after a write. Moving it there makes it a snapshot like any other:

    %m = memref.alloc()                   %m = memref.alloc()
    %t = to_tensor %m          becomes    memref.store %x, %m[%i]
    memref.store %x, %m[%i]               %t = to_tensor %m
    return %t                             return %t
"""

from collections.abc import Iterator
from functools import cache

from xdsl.dialects import memref, tensor
from xdsl.dialects.bufferization import ToTensorOp
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.traits import is_side_effect_free

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.queries import all_ops, ancestor_in, block_of
from xdsl_bufferize.ir.slots import BRANCHES
from xdsl_bufferize.ir.views import TENSOR_VIEWS, VIEWS, base_of
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import is_tensor


def take_late_snapshots(
    root: Operation, rewriter: PatternRewriter, refuse: bool = True
) -> None:
    """
    Move each late snapshot to its first use after a write. If there is no single such
    place, raise an error if `refuse` is set, and otherwise leave the snapshot alone.
    """
    mover = _Mover(rewriter, refuse)
    for op in [op for op in all_ops(root) if type(op) is ToTensorOp]:
        if isinstance(base_of(op.memref).owner, memref.AllocOp | memref.AllocaOp):
            mover.move(op)


def _changers(buffer: SSAValue) -> list[Operation]:
    """
    Return the ops that may write or free the memref, also through views and its
    address.
    """
    found: list[Operation] = []
    waiting = [buffer]
    while waiting:
        for use in waiting.pop().uses:
            op = use.operation
            if type(op) is ToTensorOp:
                if op.writable:
                    found.append(op)
            elif op.name in VIEWS or (
                op.results and not op.regions and is_side_effect_free(op)
            ):
                if type(op) is not memref.DimOp:
                    waiting += op.results
            elif not _only_reads(use):
                found.append(op)
    return found


def _only_reads(use: Use) -> bool:
    op = use.operation
    if view := structured(op):
        return use.index < len(view.inputs)
    return isinstance(op, memref.LoadOp) or (
        type(op) is memref.CopyOp and use.index == 0
    )


def _blocks_before(block: Block, start: Block) -> set[Block]:
    """
    Return the blocks that may run between `start` and `block`, with `start` included.
    `block` itself is among them only if it is in a cycle.
    """
    found, waiting = set[Block](), [] if block is start else [block]
    while waiting:
        new = set(waiting.pop().predecessors()) - found
        found |= new
        waiting += new - {start}
    return found


class _Order:
    """
    Numbers the ops of one block. An op in another block gets the terminator's number.
    """

    def __init__(self, block: Block) -> None:
        self._block = block
        self.ops = list(block.ops)
        self._numbers = {op: index for index, op in enumerate(self.ops)}

    def place(self, op: Operation) -> int:
        holder = ancestor_in(op, self._block) or op
        return self._numbers.get(holder, len(self.ops) - 1)


class _Mover:
    def __init__(self, rewriter: PatternRewriter, refuse: bool) -> None:
        self._rewriter, self._refuse = rewriter, refuse
        self._order, self._changers = cache(_Order), cache(_changers)
        self._writes = cache(self._places_of_writes)

    def _writers(self, buffer: SSAValue) -> Iterator[Operation]:
        return (op for op in self._changers(buffer) if type(op) is not memref.DeallocOp)

    def _places_of_writes(self, block: Block, buffer: SSAValue) -> list[int]:
        return sorted(map(self._order(block).place, self._writers(buffer)))

    def _comes_first(self, op: Operation, buffer: SSAValue) -> bool | None:
        """
        Return whether `op` runs before every write to the buffer. Return None if it
        does so the first time, but may run again after a write.
        """
        home, holders = block_of(buffer), list[Operation]([op])
        while holders[0].parent_region() is not home.parent:
            if (outer := holders[0].parent_op()) is None:
                return False
            holders.insert(0, outer)
        if not all(self._precedes(holder, buffer) for holder in holders):
            return False
        top = holders[0]
        assert top.parent is not None
        earlier = _blocks_before(top.parent, home)
        runs_once = top.parent not in earlier and all(
            holder.name in BRANCHES and len(region.blocks) == 1
            for holder in holders[:-1]
            for region in holder.regions
            if region.blocks
        )
        for writer in self._writers(buffer) if earlier or not runs_once else ():
            if ancestor_in(writer, op.parent) is None and (
                any(ancestor_in(writer, block) for block in earlier)
                or (not runs_once and top.is_ancestor(writer))
            ):
                return False
        return runs_once or None

    def _precedes(self, op: Operation, buffer: SSAValue) -> bool:
        """Return whether the block of `op` writes the buffer, but not before `op`."""
        assert op.parent is not None
        writes = self._writes(op.parent, buffer)
        return bool(writes) and self._order(op.parent).place(op) <= writes[0]

    def move(self, op: ToTensorOp) -> None:
        buffer, block = base_of(op.memref), block_of(op.tensor)
        if op.writable or (comes_first := self._comes_first(op, buffer)) is False:
            return
        order, writes = self._order(block), self._writes(block, buffer)
        makers, uses = _until_filled(op, order, writes[0])
        if self._refuse and op.restrict is None:
            self._check_early_uses(op, makers, uses)
        readers = {u.operation for u in uses if type(u.operation) is not tensor.DimOp}
        if not readers:
            return
        first = min(map(order.place, readers))
        # A use inside a loop or a branch may come before or after a write in there, or
        # may not run at all.
        is_nested = first in writes and order.ops[first] not in readers
        if is_nested or (comes_first is None and op.restrict is None):
            if self._refuse and op.restrict is None:
                raise _no_first_use(op, order.ops[first if is_nested else writes[0]])
            return
        frees = (op for op in self._changers(buffer) if type(op) is memref.DeallocOp)
        first = min([first, *map(order.place, frees)])
        if writes[0] < first:
            moved = {use for use in uses if order.place(use.operation) >= first}
            self._repeat(makers, moved, InsertPoint.before(order.ops[first]))

    def _check_early_uses(
        self, op: ToTensorOp, makers: list[Operation], later: list[Use]
    ) -> None:
        """
        Refuse a use before the first write that reads the tensor, or that passes it on
        to be read after the write. Either would get memory that nothing has written.
        """
        buffer, moved = base_of(op.memref), set(later)
        early = [
            use
            for maker in makers
            for use in maker.results[0].uses
            if use not in moved and use.operation not in makers
        ]
        waiting = [(use, use.operation) for use in early if not _ignores_contents(use)]
        seen = set[SSAValue]()
        while waiting:
            use, first = waiting.pop()
            user = use.operation
            is_read = isinstance(user, tensor.ExtractOp) and user.result.first_use
            if self._comes_first(user, buffer) is False or (
                is_read and user is first and user.parent is op.parent
            ):
                raise _used_before_fill(op, first, next(self._writers(buffer)))
            for value in _made_from(use):
                if value not in seen:
                    seen.add(value)
                    waiting += (
                        (u, first) for u in value.uses if not _ignores_contents(u)
                    )

    def _repeat(
        self, makers: list[Operation], uses: set[Use], point: InsertPoint
    ) -> None:
        late: dict[SSAValue, SSAValue] = {}
        made = [self._rewriter.insert(maker.clone(late), point) for maker in makers]
        for old, new in late.items():
            self._rewriter.replace_uses_with_if(old, new, uses.__contains__)
        for op in (*reversed(made), *reversed(makers)):
            if op.results[0].first_use is None:
                self._rewriter.erase(op)


def _until_filled(
    op: ToTensorOp, order: _Order, write: int
) -> tuple[list[Operation], list[Use]]:
    """
    Return the op and the views that are taken of it before the first write, and then
    their uses after that write.
    """
    makers: list[Operation] = [op]
    later: list[Use] = []
    for maker in makers:
        for use in maker.results[0].uses:
            user, place = use.operation, order.place(use.operation)
            is_nested = user.parent is not op.parent
            if place > write or (place == write and is_nested):
                later.append(use)
            elif user.name in TENSOR_VIEWS and use.index == 0 and not is_nested:
                makers.append(user)
    return makers, later


def _ignores_contents(use: Use) -> bool:
    if (view := structured(use.operation)) and use.index < len(view.body.args):
        return view.body.args[use.index].first_use is None
    return type(use.operation) is tensor.DimOp


def _made_from(use: Use) -> list[SSAValue]:
    """Return the tensors that may get elements of the used tensor through this use."""
    op, parent = use.operation, use.operation.parent_op()
    values: list[SSAValue] = [*op.results, *(a for b in op.successors for a in b.args)]
    if not values and op.next_op is None and parent is not None:
        values += parent.results
        if len(op.operands) == len(values):
            values = [values[use.index]]
    return [value for value in values if is_tensor(value.type)]


def _used_before_fill(
    op: ToTensorOp, user: Operation, write: Operation
) -> BufferizationError:
    return BufferizationError(
        user,
        "this uses a tensor before anything is written to its memref",
        [
            (write, "the memref is written here"),
            (
                op,
                "move the to_tensor and its uses below the writes that they should see",
            ),
        ],
    )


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
