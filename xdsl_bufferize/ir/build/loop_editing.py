"""One way to see and extend `scf.for` and `scf.while`."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import (
    Attribute,
    Operation,
    OpResult,
    SSAValue,
    SSAValues,
)
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.ir.queries import Operand, block_of, terminator
from xdsl_bufferize.ir.slots import set_operand, slot_of
from xdsl_bufferize.value_types.shaped import is_tensor


def carries_tensors(op: Operation) -> bool:
    return type(op) in (scf.ForOp, scf.WhileOp) and any(
        is_tensor(v.type) for v in op.operands
    )


def append_results(op: Operation, types: Sequence[Attribute]) -> list[SSAValue]:
    """Add results to an op that stays in place, so that analyses of it still hold."""
    added = [OpResult(type_, op, i) for i, type_ in enumerate(types, len(op.results))]
    op.results = SSAValues((*op.results, *added))
    return list(added)


class EditableLoop:
    """
    Edits an `scf.for` or an `scf.while` in place, so that what an analysis knows about
    its values stays true.
    """

    def __init__(self, op: Operation, rewriter: PatternRewriter) -> None:
        self.op = op
        self._rewriter = rewriter
        self.head = op.regions[0].block
        """The arguments of the head block are the carried values."""
        self.tail = op.regions[-1].block
        """
        The tail block yields to the next iteration. In an `scf.for` it is also the
        head.
        """
        self.terminator = terminator(self.tail)
        self.condition = None if self.head is self.tail else terminator(self.head)
        self._passed: dict[SSAValue, int] = {}
        for index, value in enumerate(
            self.condition.operands[1:] if self.condition else ()
        ):
            self._passed.setdefault(value, index)

    def init(self, argument: SSAValue) -> SSAValue:
        return _senders(argument)[0].value

    def next(self, argument: SSAValue) -> SSAValue:
        return self.yield_to(argument).value

    def yield_to(self, argument: SSAValue) -> Operand:
        return _senders(argument)[-1]

    def set_next(self, argument: SSAValue, value: SSAValue) -> None:
        set_operand(self.yield_to(argument), value, self._rewriter)

    def carry(self, init: SSAValue) -> SSAValue:
        """Add a carried value. The caller must then `set_next` it."""
        self.op.operands = (*self.op.operands, init)
        self.terminator.operands = (*self.terminator.operands, init)
        if self.condition is None:
            append_results(self.op, [init.type])
        self._rewriter.notify_op_modified(self.op)
        return self._rewriter.insert_block_argument(
            self.head, len(self.head.args), init.type
        )

    def in_tail(self, value: SSAValue) -> SSAValue:
        """
        Return a value that the tail can use in place of this one. An `scf.while` passes
        it through its condition if necessary.
        """
        if self.condition is None or block_of(value) is not self.head:
            return value
        if value not in self._passed:
            self._passed[value] = len(self.tail.args)
            self.condition.operands = (*self.condition.operands, value)
            self._rewriter.notify_op_modified(self.condition)
            self._rewriter.insert_block_argument(
                self.tail, len(self.tail.args), value.type
            )
            append_results(self.op, [value.type])
        return self.tail.args[self._passed[value]]

    def is_passed_on(self, value: SSAValue) -> bool:
        return value in self._passed

    def pass_instead(self, old: SSAValue, new: SSAValue) -> None:
        index = self._passed[new] = self._passed.pop(old)
        set_operand(_senders(self.tail.args[index])[0], new, self._rewriter)

    def in_head(self, value: SSAValue) -> SSAValue:
        """
        Return the value that the head passes for an argument of the tail. Any other
        value is returned unchanged.
        """
        is_passed = self.condition and value.owner is self.tail
        return _senders(value)[0].value if is_passed else value


def _senders(argument: SSAValue) -> tuple[Operand, ...]:
    slot = slot_of(argument)
    assert slot is not None
    return slot.senders
