"""Finds the order, the cycles and the reachability of a region's blocks."""

from functools import cached_property

from xdsl.ir import Block, Region

from xdsl_bufferize.ir.queries import reverse_postorder, successors


class ControlFlowGraph:
    """Blocks are numbered in reverse postorder; sets of them are bit masks."""

    def __init__(self, region: Region) -> None:
        self.blocks = reverse_postorder(region)
        self.number = {block: i for i, block in enumerate(self.blocks)}
        self._edges = [[self.number[s] for s in successors(b)] for b in self.blocks]
        self.cycle_ends = self._cycle_ends()
        """Maps each loop header to the last block of a range that holds its cycle."""

    def reaches(self, source: int, target: int) -> bool:
        """Whether `target` is `source`, or follows it without a back edge."""
        return bool(self._reach[source] >> target & 1)

    def outermost_cycles(self) -> dict[Block, list[Block]]:
        """
        Maps each block in a cycle to the run of blocks that holds its outermost loop.
        """
        runs: dict[Block, list[Block]] = {}
        for header, last in sorted(self.cycle_ends.items()):
            if self.blocks[header] not in runs:
                run = self.blocks[header : last + 1]
                runs.update(dict.fromkeys(run, run))
        return runs

    @cached_property
    def reducible(self) -> bool:
        """Whether each back edge goes to a block that dominates its source."""
        dominators = [0] + [-1] * (len(self.blocks) - 1)
        for block, targets in enumerate(self._edges):
            dominators[block] |= 1 << block
            for target in targets:
                if target > block:
                    dominators[target] &= dominators[block]
                elif not dominators[block] >> target & 1:
                    return False
        return True

    def _cycle_ends(self) -> dict[int, int]:
        ends = {
            target: block
            for block, targets in enumerate(self._edges)
            for target in targets
            if target <= block
        }
        # A range grows to hold those that start inside it, so that ranges nest.
        later: list[int] = []
        for header in sorted(ends, reverse=True):
            while later and later[-1] <= ends[header]:
                ends[header] = max(ends[header], ends[later.pop()])
            later.append(header)
        return ends

    @cached_property
    def _reach(self) -> list[int]:
        """
        The set of blocks that each block reaches. In an irreducible graph it is all.
        """
        reach = [0] * len(self.blocks)
        for block in reversed(range(len(self.blocks))):
            for target in self._edges[block]:
                if target > block:
                    reach[block] |= reach[target]
            reach[block] |= 1 << block
        return reach if self.reducible else [-1] * len(self.blocks)
