"""
Says what a use does with a memref: it views it, accesses it, or lets it escape.

`Aliases` builds a function's graph of buffers on these rules. This file applies them to
one memref at a time.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache
from operator import itemgetter
from typing import TypeAlias

from xdsl.dialects import bufferization, func, memref
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.traits import IsTerminator

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.compat.context import EXTENDED
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.calls import callee_of
from xdsl_bufferize.ir.views import VIEWS, base_of
from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

STORES = frozenset(("affine.store", "llvm.store", "memref.store", "ptr_xdsl.store"))
"""Each of these ops puts its first operand in memory."""
ALLOCATIONS = (memref.AllocOp, memref.AllocaOp, bufferization.CloneOp)
_Write: TypeAlias = tuple[int, Operation]


def escapes(use: Use) -> bool:
    """Whether a use may give the memref's memory another name."""
    op = use.operation
    return (
        (op.name in STORES and use.index == 0)
        or isinstance(op, memref.ExtractAlignedPointerAsIndexOp)
        or (op.next_op is None and op.has_trait(IsTerminator))
        or any(is_buffer(result.type) for result in op.results)
        or (bool(op.regions) and structured(op) is None)
    )


def is_foreign(op: Operation) -> bool:
    """Whether the op is of another compiler's dialect, and makes no memref."""
    return op.dialect_name() not in EXTENDED and not any(
        is_buffer(result.type) for result in op.results
    )


def is_handed_on(buffer: SSAValue) -> bool:
    """Whether the memref may get another name, apart from what foreign ops do."""
    return any(
        (escapes(use) or isinstance(use.operation, func.CallOp))
        and not is_foreign(use.operation)
        for use in buffer.uses
    )


def confined_users(buffer: SSAValue, lent: bool = False) -> list[Operation] | None:
    """
    Lists the ops that access a memref, also through views, if it is confined.

    It is confined if no op gives the memory another name, and each has declared effects
    or calls a function in which the memref is confined too. Otherwise this returns
    None. External functions are trusted not to keep a memref that is `lent`.
    """
    users: list[Operation] = []
    waiting, arguments = [(buffer, False)], set[SSAValue]()
    while waiting:
        value, is_in_callee = waiting.pop()
        for use in value.uses:
            op = use.operation
            if op.name in VIEWS and use.index == 0:
                waiting.append((op.results[0], is_in_callee))
            elif escapes(use):
                return None
            elif isinstance(op, func.CallOp) and (callee := callee_of(op)):
                if callee.is_declaration:
                    if not lent or any(map(is_tensor, op.result_types)):
                        return None
                elif (argument := callee.args[use.index]) not in arguments:
                    arguments.add(argument)
                    waiting.append((argument, True))
            elif memory_effects(op).unknown or (
                is_in_callee
                and isinstance(op, bufferization.ToTensorOp)
                and op.restrict
            ):
                return None
            if not is_in_callee:
                users.append(op)
    return users


def borrowers(lent: SSAValue | None) -> list[Operation] | None:
    """Lists the ops that use a tensor's buffer as `lent`, or None if others may too."""
    users = lent and confined_users(lent, lent=True)
    if users and any(isinstance(user, bufferization.ToTensorOp) for user in users):
        return None
    return users


def may_be_on_stack(buffer: SSAValue) -> bool:
    """Whether the memory may end with the function, or with a scope within it."""
    base = base_of(buffer)
    is_heap = isinstance(base.owner, memref.AllocOp | bufferization.CloneOp)
    return not (is_heap or _is_from_outside(base))


def _is_from_outside(base: SSAValue) -> bool:
    """Whether the memref is a function's argument or a global."""
    owner = base.owner
    if isinstance(owner, Block):
        return owner.prev_block is None and isinstance(owner.parent_op(), func.FuncOp)
    return isinstance(owner, memref.GetGlobalOp)


class Writes:
    """Collects ops in order, and then says which of them may write or free a memref."""

    def __init__(self, ops: Iterable[Operation] = (), in_place: bool = False) -> None:
        """
        Starts with the writes of `ops`.

        By its meaning, `to_buffer` gives a buffer of its own. With `in_place`, it is
        taken as it will be rewritten: it may be any buffer that held a tensor.
        """
        self._makers = ALLOCATIONS + (() if in_place else (bufferization.ToBufferOp,))
        self._own: dict[SSAValue, list[_Write]] = {}
        self._any_own: list[_Write] = []
        self._outside: list[_Write] = []
        self._anywhere: list[_Write] = []
        self._users = cache(confined_users)
        for op in ops:
            self.add(op)

    def add(self, op: Operation, position: int = 0) -> None:
        """Records the writes of the op itself, but not of those inside it."""
        effects, write = memory_effects(op), (position, op)
        if effects.unknown:
            self._anywhere.append(write)
        for base in map(base_of, effects.written):
            if isinstance(base.owner, self._makers):
                self._own.setdefault(base, []).append(write)
                self._any_own.append(write)
            elif _is_from_outside(base):
                self._outside.append(write)
            else:
                self._anywhere.append(write)

    def may_change(self, buffer: SSAValue) -> bool:
        return any(self._suspects(buffer))

    def between(self, first: int, last: int, buffer: SSAValue) -> Operation | None:
        """Returns an op between these positions that may change the memref, if any."""
        for writes in self._suspects(buffer):
            index = bisect_left(writes, first, key=itemgetter(0))
            if index < len(writes) and writes[index][0] <= last:
                return writes[index][1]
        return None

    def _suspects(self, buffer: SSAValue) -> Iterator[list[_Write]]:
        """Yields the lists of writes that may reach the memref."""
        base = base_of(buffer)
        if isinstance(base.owner, self._makers):
            yield self._own.get(base, [])
            if self._anywhere and self._users(base) is None:
                yield self._anywhere
            return
        yield from (self._anywhere, self._outside)
        if not _is_from_outside(base):
            yield self._any_own
