"""Finds which blocks of a region dominate which."""

from functools import reduce

from xdsl.ir import Block, Region

from xdsl_bufferize.ir.queries import reverse_postorder, successors


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """
    Map each reachable block to the blocks that it immediately dominates.

    xDSL's `DominanceInfo` keeps a set for each block, which is quadratic.
    """
    entry, *others = order = reverse_postorder(region)
    number = {block: i for i, block in enumerate(order)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in order}
    # Listing the deepest predecessor first lets many exits to one block share a single
    # climb of the tree.
    for block in reversed(order):
        for successor in successors(block):
            predecessors[successor].append(block)
    parent = {entry: entry}

    def common_dominator(first: Block, second: Block) -> Block:
        while first is not second:
            if number[first] > number[second]:
                first = parent[first]
            else:
                second = parent[second]
        return first

    changed = True
    while changed:
        changed = False
        for block in others:
            known = (each for each in predecessors[block] if each in parent)
            dominator = reduce(common_dominator, known)
            changed |= parent.get(block) is not dominator
            parent[block] = dominator
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for block in others:
        children[parent[block]].append(block)
    return children
