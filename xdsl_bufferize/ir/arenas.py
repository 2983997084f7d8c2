"""
The mark of a block of bytes that the planner has divided into slots. Each `memref.view`
of such a block is a buffer of its own: none reads what another wrote, even where their
bytes overlap. That cannot be told from the offsets, so an attribute says it.
"""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

ARENA = "bufferize.arena"


def is_arena(op: Operation) -> bool:
    return ARENA in op.attributes


def mark_arena(op: Operation) -> None:
    op.attributes[ARENA] = UnitAttr()


def pass_on_mark(old: Operation, new: Operation) -> None:
    """An arena that becomes a slot of a larger one is still an arena."""
    if is_arena(old):
        mark_arena(new)
