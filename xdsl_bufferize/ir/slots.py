"""
Finds what loops and branches pass into, around and out of their regions. xDSL takes
linear time to change one operand or argument, so the functions that edit change many at
once.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import DenseArrayBase, IntegerType, i32
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue, SSAValues
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.hints import isa

from xdsl_bufferize.ir.queries import Operand, defining_op, terminator, trip_count
from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

_T = TypeVar("_T")

BRANCHES = frozenset(
    (
        "affine.if",
        "memref.alloca_scope",
        "scf.execute_region",
        "scf.if",
        "scf.index_switch",
        "shape.assuming",
    )
)
"""These ops run at most one of their regions, once."""
LOOPS = frozenset(("affine.for", "scf.for", "scf.while"))
"""The iterations of these ops run one after another."""
_YIELDS = frozenset(
    ("affine.yield", "memref.alloca_scope.return", "scf.yield", "shape.assuming_yield")
)
_RUN_ONCE = frozenset(
    ("func.func", "shape.assuming", "memref.alloca_scope", "scf.execute_region")
)


class Slot(NamedTuple):
    """
    One position in the values that a loop or a branch passes on. Each of `receivers`
    gets its value from one of `senders`:

        %r = scf.for ... iter_args(%a = %init) {
          scf.yield %next
        }

    Here the senders are the uses of `%init` and `%next`, and the receivers are `%a` and
    `%r`.
    """

    senders: tuple[Operand, ...]
    receivers: tuple[SSAValue, ...]

    @property
    def sent(self) -> list[SSAValue]:
        return [sender.value for sender in self.senders]


class RegionSuccessor(NamedTuple):
    """
    A place to which a loop or a branch passes control: a block, the op's results, or
    either.
    """

    senders: Sequence[Operand]
    """Each op that passes control here is given by the first operand that it passes."""
    block: Block | None
    arguments: Sequence[SSAValue] = ()
    results: Sequence[SSAValue] = ()

    def slot(self, index: int) -> Slot:
        return Slot(
            tuple(Operand(op, first + index) for op, first in self.senders),
            tuple(row[index] for row in (self.arguments, self.results) if row),
        )

    def slots(self) -> list[Slot]:
        return list(map(self.slot, range(len(self.arguments or self.results))))


def region_successors(op: Operation) -> list[RegionSuccessor]:
    """
    Return the places to which the op passes control, or an empty list unless it is one
    of `LOOPS` or `BRANCHES`.
    """
    if op.name not in LOOPS and op.name not in BRANCHES:
        return []
    ends = (block.last_op for region in op.regions for block in region.blocks)
    yields = [Operand(end, 0) for end in ends if end and end.name in _YIELDS]
    if op.name in BRANCHES:
        return [RegionSuccessor(yields, None, results=op.results)]
    head, tail = op.regions[0].block, op.regions[-1].block
    if head is tail:
        inits = Operand(op, len(op.operands) - len(op.results))
        return [RegionSuccessor([inits, *yields], head, head.args[1:], op.results)]
    return [
        RegionSuccessor([Operand(op, 0), *yields], head, head.args),
        RegionSuccessor([Operand(terminator(head), 1)], tail, tail.args, op.results),
    ]


def may_be_skipped(block: Block) -> bool:
    """Return False if the block runs whenever the op around it does."""
    region, op = block.parent, block.parent_op()
    if region is None or op is None or block is not region.first_block:
        return True
    match op:
        case scf.ForOp():
            return not trip_count(op)
        case scf.WhileOp():
            return region is op.after_region
        case _:
            return op.name not in _RUN_ONCE


def slot_of(value: SSAValue) -> Slot | None:
    """Return the slot through which a result or a block argument gets its value."""
    op = defining_op(value)
    for successor in region_successors(op) if op else ():
        if isinstance(value, OpResult) and successor.results:
            return successor.slot(value.index)
        if isinstance(value, BlockArgument) and value.block is successor.block:
            index = value.index + len(successor.arguments) - len(value.block.args)
            return successor.slot(index) if index >= 0 else None
    return None


def receivers_of(use: Operand) -> Sequence[SSAValue]:
    """
    Return the results and block arguments that a loop or a branch passes an operand to.
    """
    for op in filter(None, (use.op, use.op.parent_op())):
        for successor in region_successors(op):
            for sender, first in successor.senders:
                if sender is use.op and use.number >= first:
                    return successor.slot(use.number - first).receivers
    return ()


def shaped_slots(op: Operation) -> list[Slot]:
    """
    Return the op's tensor and memref slots, which folds may drop. xDSL's tests expect
    the other slots to stay.
    """
    if not isinstance(op, scf.ForOp | scf.WhileOp | scf.IfOp | scf.IndexSwitchOp):
        return []
    return [
        slot
        for successor in region_successors(op)
        for slot in successor.slots()
        if is_tensor(type_ := slot.receivers[0].type) or is_buffer(type_)
    ]


def is_from_above(value: SSAValue, op: Operation) -> bool:
    return not op.is_ancestor(value.owner)


def set_operand(use: Operand, value: SSAValue, rewriter: PatternRewriter) -> None:
    use.op.operands[use.number] = value
    rewriter.notify_op_modified(use.op)


def append_operands(
    op: Operation, values: Sequence[SSAValue], rewriter: PatternRewriter
) -> None:
    """Append values to the op's last group of operands."""
    op.operands = [*op.operands, *values]
    sizes = op.properties.get("operandSegmentSizes")
    if sizes is not None and isa(sizes, DenseArrayBase[IntegerType]):
        *others, last = sizes.get_values()
        sizes = DenseArrayBase.from_list(i32, [*others, last + len(values)])
        op.properties["operandSegmentSizes"] = sizes
    rewriter.notify_op_modified(op)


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
