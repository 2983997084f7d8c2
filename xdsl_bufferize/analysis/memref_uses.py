"""
What a use does with a memref: views it, accesses it, or lets it escape. `Aliases`
builds a function's graph of buffers on these rules; this file asks them of one memref.
"""

from collections.abc import Iterable
from functools import cache

from xdsl.dialects import bufferization, func, memref
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.traits import IsTerminator

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.dialects.buffer_types import is_buffer, is_tensor
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.calls import callee_of

CASTS = frozenset(("memref.assume_alignment", "memref.cast"))
VIEWS = CASTS | {
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.extract_strided_metadata",
    "memref.memory_space_cast",
    "memref.reinterpret_cast",
    "memref.reshape",
    "memref.subview",
    "memref.transpose",
    "memref.view",
    "vector.type_cast",
}
"""The first result of each is memory of its first operand."""
STORES = frozenset(("affine.store", "llvm.store", "memref.store", "ptr_xdsl.store"))
"""Each puts its first operand in memory."""
ALLOCATIONS = (memref.AllocOp, memref.AllocaOp, bufferization.CloneOp)
_MAX_HOPS = 32


def viewed(buffer: SSAValue) -> SSAValue | None:
    """The memref that this one is a view of."""
    op = buffer.owner
    return op.operands[0] if isinstance(op, Operation) and op.name in VIEWS else None


def base_of(buffer: SSAValue) -> SSAValue:
    for _ in range(_MAX_HOPS):
        if (source := viewed(buffer)) is None:
            break
        buffer = source
    return buffer


def _escapes(use: Use) -> bool:
    op = use.operation
    return (
        (op.name in STORES and use.index == 0)
        or isinstance(op, memref.ExtractAlignedPointerAsIndexOp)
        or op.has_trait(IsTerminator)
        or any(is_buffer(result.type) for result in op.results)
        or (bool(op.regions) and structured(op) is None)
    )


def confined_users(buffer: SSAValue, lent: bool = False) -> list[Operation] | None:
    """
    The ops that access a memref, also through views. None unless it is confined: none
    gives the memory another name, and each has declared effects or calls a function in
    which the memref is confined too.

    A memref that is `lent` is not the program's to keep, so external functions do not.
    """
    users: list[Operation] = []
    waiting, arguments = [(buffer, False)], set[SSAValue]()
    while waiting:
        value, is_in_callee = waiting.pop()
        for use in value.uses:
            op = use.operation
            if op.name in VIEWS and use.index == 0:
                waiting.append((op.results[0], is_in_callee))
            elif _escapes(use):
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


def _is_from_outside(base: SSAValue) -> bool:
    owner = base.owner
    if isinstance(owner, Block):
        return owner.prev_block is None and isinstance(owner.parent_op(), func.FuncOp)
    return isinstance(owner, memref.GetGlobalOp)


class Writes:
    """Collects ops, and then says which memrefs they may write or free."""

    def __init__(self, ops: Iterable[Operation] = (), in_place: bool = False) -> None:
        """
        By its meaning, `to_buffer` gives a buffer of its own. With `in_place`, it is
        taken as it will be rewritten: it may be any buffer that held a tensor.
        """
        self._makers = ALLOCATIONS + (() if in_place else (bufferization.ToBufferOp,))
        self._own: set[SSAValue] = set()
        self._outside = self._anywhere = False
        self._users = cache(confined_users)
        for op in ops:
            self.add(op)

    def add(self, op: Operation) -> None:
        """Count the op itself, but not those inside it."""
        effects = memory_effects(op)
        self._anywhere |= effects.unknown
        for base in map(base_of, effects.written):
            if isinstance(base.owner, self._makers):
                self._own.add(base)
            elif _is_from_outside(base):
                self._outside = True
            else:
                self._anywhere = True

    def may_change(self, buffer: SSAValue) -> bool:
        base = base_of(buffer)
        if isinstance(base.owner, self._makers):
            return base in self._own or (self._anywhere and self._users(base) is None)
        return (
            self._anywhere
            or self._outside
            or (bool(self._own) and not _is_from_outside(base))
        )
