"""Lets a caller replace the ops that allocate, free and copy by ops of its own."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.utils.diagnostics import BufferizationError


class Allocator:
    """
    Subclass this to replace the ops that `bufferize` ends up with.

    Each method returns the new ops that stand for the given one, or None to keep it.
    The results of the last new op replace the results of the old one.
    """

    def allocate(self, op: memref.AllocOp) -> Sequence[Operation] | None:
        return None

    def deallocate(self, op: memref.DeallocOp) -> Sequence[Operation] | None:
        return None

    def copy(self, op: memref.CopyOp) -> Sequence[Operation] | None:
        """The two buffers have one shape and do not overlap; either may be strided."""
        return None


class UseAllocator(ModulePattern):
    """Offers each allocation, free and copy of a module to an allocator."""

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for op in list(module.walk()):
            if (ops := self._ask(op)) is not None:
                _check(op, ops)
                for each in ops:
                    each.location = op.location
                rewriter.replace(op, ops, None if op.results else ())

    def _ask(self, op: Operation) -> Sequence[Operation] | None:
        match op:
            case memref.AllocOp():
                return self._allocator.allocate(op)
            case memref.DeallocOp():
                return self._allocator.deallocate(op)
            case memref.CopyOp():
                return self._allocator.copy(op)
            case _:
                return None


def _check(op: Operation, ops: Sequence[Operation] | Operation) -> None:
    """Refuses an allocator's answer that cannot replace the op."""
    if isinstance(ops, Operation) or any(each.parent is not None for each in ops):
        message = "the allocator must give a list of new ops, or None to keep this one"
        raise BufferizationError(op, message)
    given = ops[-1].result_types if ops else ()
    if op.results and given != op.result_types:
        types = ", ".join(map(str, given)) or "nothing"
        message = f"the allocator gives {types} in place of {op.result_types[0]}"
        note = "end its ops with a cast to that type, such as memref.memory_space_cast"
        raise BufferizationError(op, message, [(op, note)])
