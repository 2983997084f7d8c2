"""
The values that scf ops pass into, around and out of their regions. xDSL takes linear
time to change one operand or argument, so these functions change many at once.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue, SSAValues
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.dialects.buffer_types import is_buffer, is_tensor

_T = TypeVar("_T")


class Slot(NamedTuple):
    """Each of `receivers` gets its value from one of the operands in `senders`."""

    senders: tuple[tuple[Operation, int], ...]
    receivers: tuple[SSAValue, ...]

    @property
    def sent(self) -> list[SSAValue]:
        return [op.operands[index] for op, index in self.senders]


def shaped_slots(op: Operation) -> list[Slot]:
    """The slots of tensors and memrefs. xDSL's tests expect other ones to stay."""
    if not isinstance(op, scf.ForOp | scf.WhileOp | scf.IfOp | scf.IndexSwitchOp):
        return []
    ends = [
        end
        for region in op.regions
        for block in region.blocks
        if (end := block.last_op) is not None
    ]
    if isinstance(op, scf.ForOp):
        pairs = enumerate(zip(op.body.block.args[1:], op.results, strict=True))
        slots = [Slot(((op, 3 + i), (ends[0], i)), pair) for i, pair in pairs]
    elif isinstance(op, scf.WhileOp):
        before, after = (region.block.args for region in op.regions)
        slots = [Slot(((op, i), (ends[1], i)), (arg,)) for i, arg in enumerate(before)]
        pairs = enumerate(zip(after, op.results, strict=True))
        slots += [Slot(((ends[0], 1 + i),), pair) for i, pair in pairs]
    else:
        slots = [
            Slot(tuple((end, result.index) for end in ends), (result,))
            for result in op.results
        ]
    return [
        slot
        for slot in slots
        if is_tensor(type_ := slot.receivers[0].type) or is_buffer(type_)
    ]


def is_from_above(value: SSAValue, op: Operation) -> bool:
    return not op.is_ancestor(value.owner)


def substitute(values: Mapping[SSAValue, SSAValue], rewriter: PatternRewriter) -> None:
    """Replace all uses of each key by its value."""
    for user in dict.fromkeys(use.operation for old in values for use in old.uses):
        user.operands = [values.get(operand, operand) for operand in user.operands]
        rewriter.notify_op_modified(user)


def stop_sending(slots: Iterable[Slot], rewriter: PatternRewriter) -> None:
    dropped: dict[Operation, set[int]] = {}
    for slot in slots:
        for op, index in slot.senders:
            dropped.setdefault(op, set()).add(index)
    for op, indices in dropped.items():
        op.operands = _without(op.operands, indices)
        rewriter.notify_op_modified(op)


def stop_receiving(slots: Iterable[Slot]) -> None:
    """Remove results and block arguments, which must have no uses."""
    receivers = [value for slot in slots for value in slot.receivers]
    dropped = set(receivers)
    for owner in dict.fromkeys(value.owner for value in receivers):
        kept: Sequence[OpResult | BlockArgument]
        if isinstance(owner, Operation):
            results = tuple(value for value in owner.results if value not in dropped)
            kept = owner.results = SSAValues(results)
        else:
            arguments = tuple(value for value in owner.args if value not in dropped)
            kept = owner._args = arguments  # pyright: ignore[reportPrivateUsage]
        for index, value in enumerate(kept):
            value.index = index


def drop(slots: Sequence[Slot], rewriter: PatternRewriter) -> None:
    stop_sending(slots, rewriter)
    stop_receiving(slots)


def _without(items: Iterable[_T], indices: set[int]) -> list[_T]:
    return [item for index, item in enumerate(items) if index not in indices]
