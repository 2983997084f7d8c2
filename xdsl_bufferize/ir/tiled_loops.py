"""
The attribute that marks a loop that tiling has made. The buffers in such a loop reach
the upper bounds of their sizes, so the planner may allocate them ahead of the loop at
those bounds, however large they are.
"""

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

TILED = "bufferize.tiled"


def is_tiled_loop(op: Operation | None) -> bool:
    return op is not None and TILED in op.attributes


def mark_tiled_loop(op: Operation) -> None:
    op.attributes[TILED] = UnitAttr()
