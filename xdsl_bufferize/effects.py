"""The words in which a model says what its op does. See docs/extending.md."""

from xdsl_bufferize.interfaces.effects import (
    Alias,
    Carry,
    Effect,
    Forward,
    New,
    Part,
    Read,
    Runs,
    View,
    Write,
)
from xdsl_bufferize.interfaces.tiling import Rows, Tile, Tiling
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.value_types.slices import Slice

__all__ = [
    "Alias",
    "Carry",
    "Effect",
    "Forward",
    "New",
    "Operand",
    "Part",
    "Read",
    "Rows",
    "Runs",
    "Slice",
    "Tile",
    "Tiling",
    "View",
    "Write",
]
