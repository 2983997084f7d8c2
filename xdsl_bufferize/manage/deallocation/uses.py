"""Finds where the roots of a function are used, and where they are live."""

from collections.abc import Iterable

from xdsl.ir import Block, Operation, Region, SSAValue

from xdsl_bufferize.analysis.memrefs.aliases import Aliases
from xdsl_bufferize.ir.queries import block_of, successors
from xdsl_bufferize.utils.graphs import bits


class RootSets:
    """Represents sets of roots as integers, with a bit for each root."""

    def __init__(self) -> None:
        self.roots: list[SSAValue] = []
        """The root that each bit stands for."""
        self._numbers: dict[SSAValue, int] = {}

    def bit(self, root: SSAValue) -> int:
        if root not in self._numbers:
            self._numbers[root] = len(self.roots)
            self.roots.append(root)
        return 1 << self._numbers[root]

    def members(self, mask: int) -> list[SSAValue]:
        return [self.roots[number] for number in bits(mask)]


class Uses:
    """Records the last use of each root in each block, and liveness between blocks."""

    def __init__(self, aliases: Aliases, sets: RootSets) -> None:
        self.last: dict[Block, dict[SSAValue, int]] = {}
        """Each block maps its roots to the index of the last op that uses them."""
        self.captured: dict[Operation, list[SSAValue]] = {}
        """The regions of each op use these roots from above."""
        self.live: dict[Block, tuple[int, int]] = {}
        """
        The roots that are live into and out of each block, where a region has several.
        """
        self._aliases = aliases
        self._sets = sets
        self._addressed = aliases.roots(aliases.addressed)
        self._arenas = aliases.roots(aliases.shifted)
        self._visit_region(aliases.flow.function.body)

    def _visit_region(self, region: Region) -> list[SSAValue]:
        """Records the uses in a region, and returns the roots that it uses."""
        blocks = self._aliases.flow.blocks[region]
        used = [root for block in blocks for root in self._visit_block(block, region)]
        if len(blocks) > 1:
            self._find_live(blocks)
        return used

    def _visit_block(self, block: Block, region: Region) -> Iterable[SSAValue]:
        flow, root = self._aliases.flow, self._aliases.root
        last = self.last[block] = dict[SSAValue, int]()
        ops = flow.ops[block]
        for index, op in enumerate(ops):
            for operand in op.operands:
                if operand in root:
                    last[root[operand]] = index
            if op in flow.open:
                inner = (v for part in op.regions for v in self._visit_region(part))
                self.captured[op] = [
                    value
                    for value in dict.fromkeys(inner)
                    if flow.defined_at(value) < flow.start[op]
                ]
                last.update(dict.fromkeys(self.captured[op], index))
        # Nobody knows for how long a raw address is used.
        for value in self._addressed:
            if value in last:
                last[value] = max(last[value], len(ops) - 2)
        # The views of an arena cannot own it, so it outlives branches that pass them.
        if block is not region.first_block and not successors(block):
            for value in self._arenas:
                is_passed_on = value in self._aliases.derived
                if is_passed_on and block_of(value) is region.first_block:
                    last[value] = len(ops) - 1
        return last

    def _find_live(self, blocks: list[Block]) -> None:
        """Solves backward liveness over the blocks, by iterating to a fixed point."""
        used, defined = dict.fromkeys(blocks, 0), dict.fromkeys(blocks, 0)
        for block in blocks:
            for root in self.last[block]:
                used[block] |= self._sets.bit(root)
                if (home := block_of(root)) in defined:
                    defined[home] |= self._sets.bit(root)
            self.live[block] = 0, 0
        changed = True
        while changed:
            changed = False
            for block in reversed(blocks):
                out = 0
                for successor in successors(block):
                    out |= self.live[successor][0]
                live = (used[block] | out) & ~defined[block], out
                changed |= live != self.live[block]
                self.live[block] = live
