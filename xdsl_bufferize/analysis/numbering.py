"""Numbers the ops, blocks and regions of one function."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue

from xdsl_bufferize.analysis.cfg import ControlFlowGraph

UNITS = (FuncOp, ModuleOp)
"""The ops whose bodies are analysed on their own."""


class Numbering:
    """
    Positions rise in an order in which each value is defined before its uses. The
    start and end of each enclose all that is inside it. Unreachable blocks have none.
    """

    def __init__(self, unit: Operation) -> None:
        self.start: dict[Operation | Block | Region, int] = {}
        self.end: dict[Operation | Block | Region, int] = {}
        self.blocks: dict[Region, list[Block]] = {}
        self.graphs: dict[Region, ControlFlowGraph] = {}
        """The graph of each region that has several blocks."""
        self._number(unit.regions[0], 0)

    def defined_at(self, value: SSAValue) -> int:
        """Returns the position of a value's definition, or 0 if that is outside."""
        owner = value.owner
        return (self.start if isinstance(owner, Block) else self.end).get(owner, 0)

    def encloses(self, outer: Operation | Block | Region, position: int) -> bool:
        return self.start[outer] <= position <= self.end[outer]

    def _number(self, region: Region, clock: int) -> int:
        """
        Numbers a region from `clock` on, and returns the last position that it used.
        """
        start, end = self.start, self.end
        clock = start[region] = clock + 1
        blocks = list(region.blocks)
        if len(blocks) > 1:
            graph = self.graphs[region] = ControlFlowGraph(region)
            blocks = graph.blocks
        self.blocks[region] = blocks
        for block in blocks:
            clock = start[block] = clock + 1
            for op in block.ops:
                clock = start[op] = clock + 1
                if op.regions and not isinstance(op, UNITS):
                    for inner in op.regions:
                        clock = self._number(inner, clock)
                    clock += 1
                end[op] = clock
            clock = end[block] = clock + 1
        end[region] = clock + 1
        return clock + 1
