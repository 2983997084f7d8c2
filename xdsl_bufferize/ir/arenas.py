"""
The attribute that marks an arena: a block of bytes that the planner has divided among
several buffers.

Each `memref.view` of an arena is a buffer of its own, and none reads what another
wrote, even where their bytes overlap. The offsets cannot show that, so the attribute
says it.
"""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

ARENA = "bufferize.arena"


def is_arena(op: Operation) -> bool:
    return ARENA in op.attributes


def mark_arena(op: Operation) -> None:
    op.attributes[ARENA] = UnitAttr()


def pass_on_mark(old: Operation, new: Operation) -> None:
    """
    Mark `new` as an arena if `old` is one. An arena that becomes part of a larger one
    is still an arena.
    """
    if is_arena(old):
        mark_arena(new)
