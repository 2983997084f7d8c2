"""
Finds the layers that a traced graph repeats, so that each is compiled only once.

Tracing unrolls a model's loop over its layers. This cuts the graph into *pieces*, and
gives one function to all pieces that do the same:

    h0 = embedding(table, ids)              h0 = piece0(table, ids)
    h1 = relu(mm(h0, t(w1)))                h1 = piece1(h0, w1)
    h2 = relu(mm(h1, t(w2)))                h2 = piece1(h1, w2)
    return sum(h2)                          return piece2(h2)

Only *steps*, the ops that compute tensors, are divided among the pieces. A view or a
size is made again in each piece that uses it, since a function's result is a copy.
"""

# pyright: basic, reportMissingImports=false

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import numpy as np
import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from xdsl_bufferize.pytorch.splitting import base_of

_MIN_PERIOD = 8
"""Ops do not fuse across a cut, so a repeated piece has at least this many steps."""
_MIN_SAVING = 150
"""A repeat is worth its cuts if it saves compiling this many steps."""


@dataclass(frozen=True)
class Piece:
    """A call of `function`. Its inputs and outputs are nodes of the whole graph."""

    function: Graph
    inputs: Sequence[Node]
    outputs: Sequence[Node]


def pieces_of(graph: Graph) -> list[Piece]:
    """Return the calls that compute the graph, or none if it repeats too little."""
    # This op depends on how its operand lies in memory, which a call does not keep.
    if graph.find_nodes(op="call_function", target=torch.ops.aten.as_strided.default):
        return []
    steps = list(filter(_is_step, graph.nodes))
    numbers: dict[str, int] = {}
    kinds = [numbers.setdefault(_describe(step), len(numbers)) for step in steps]
    cuts = _cuts(steps, np.array(kinds))
    if not cuts:
        return []
    groups = [steps[a:b] for a, b in pairwise(sorted({0, *cuts, len(steps)}))]
    home = {step: number for number, group in enumerate(groups) for step in group}
    # No function can return a tuple of results, so its items stay with it.
    for node in graph.nodes:
        if node.target is operator.getitem and node.all_input_nodes[0] in home:
            home[node] = home[node.all_input_nodes[0]]

    wanted = defaultdict[int, list[Node]](list)
    for result in graph.output_node().all_input_nodes:
        if result.op != "placeholder":
            # A view may also need sizes from a later piece than that of its base.
            sources = (home.get(each, 0) for each in _sources(result))
            wanted[max(sources, default=0)].append(result)
    # Going backwards, each piece knows what the later ones need from it.
    pieces, functions = list[Piece](), dict[str, Graph]()
    order = {node: position for position, node in enumerate(graph.nodes)}
    for number in reversed(range(len(groups))):
        outputs = sorted(set(wanted[number]), key=order.__getitem__)
        inside, waiting = set[Node](), list(outputs)
        while waiting:
            node = waiting.pop()
            is_own = node.op != "placeholder" and home.get(node, number) == number
            if is_own and node not in inside:
                inside.add(node)
                waiting += node.all_input_nodes
        nodes = sorted(inside, key=order.__getitem__)
        used = (each for node in nodes for each in node.all_input_nodes)
        inputs = [each for each in dict.fromkeys(used) if each not in inside]
        for each in inputs:
            if each in home:
                wanted[home[each]].append(each)
        if outputs:
            function = _function(inputs, nodes, outputs)
            function = functions.setdefault(_fingerprint(function), function)
            pieces.append(Piece(function, inputs, outputs))
    return pieces[::-1] if len(functions) < len(pieces) else []


def _tensors(node: Node) -> list[torch.Tensor]:
    values = tree_leaves(node.meta.get("val"))
    return [value for value in values if isinstance(value, torch.Tensor)]


def _is_step(node: Node) -> bool:
    if node.op != "call_function" or node.target is operator.getitem:
        return False
    return bool(_tensors(node)) and base_of(node) is node


def _sources(node: Node) -> set[Node]:
    """The steps that a view or a size is made from. A step is its own source."""
    if _is_step(node):
        return {node}
    return {source for each in node.all_input_nodes for source in _sources(each)}


def _describe(node: Node, names: Mapping[Node, str] | None = None) -> str:
    """The node's op, settings and types. With `names`, its operands are there too."""
    arguments = map_arg((node.args, node.kwargs), (names or {}).get)
    types = [(each.dtype, each.shape) for each in _tensors(node)]
    target = node.target if node.op == "call_function" else node.op
    return f"{target} {arguments} {types or node.meta.get('val')}"


def _fingerprint(function: Graph) -> str:
    """Two functions with the same fingerprint compute the same."""
    names = {node: f"%{number}" for number, node in enumerate(function.nodes)}
    return "\n".join(_describe(node, names) for node in function.nodes)


def _function(
    inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]
) -> Graph:
    graph, copies = Graph(), dict[Node, Node]()
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = {"val": node.meta["val"]}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in outputs))
    return graph


def _cuts(steps: Sequence[Node], kinds: np.ndarray) -> list[int]:
    """Cut around each copy of the best repeat, and then in the rest on each side."""
    saving, start, end, period = _best_repeat(kinds)
    if saving < _MIN_SAVING:
        return []
    first = start + _narrowest_place(steps[start : start + 2 * period], period)
    cuts = range(first, end + 1, period)
    before = _cuts(steps[:start], kinds[:start])
    after = _cuts(steps[end:], kinds[end:])
    return [*before, *cuts, *(end + cut for cut in after)]


def _best_repeat(kinds: np.ndarray) -> tuple[int, int, int, int]:
    """
    Find the stretch in which the most steps only repeat its first `period` ones.

    Returns how many those are, and the stretch's start, end and period.
    """
    best = 0, 0, 0, 0
    for period in range(_MIN_PERIOD, len(kinds) // 2 + 1):
        if len(kinds) - period <= best[0]:
            break
        differs = np.flatnonzero(kinds[period:] != kinds[:-period])
        borders = np.concatenate([[-1], differs, [len(kinds) - period]])
        longest = np.diff(borders).argmax()
        start, stop = int(borders[longest]) + 1, int(borders[longest + 1])
        if (saving := (stop - start) // period * period) > best[0]:
            best = saving, start, stop + period, period
    return best


def _narrowest_place(steps: Sequence[Node], period: int) -> int:
    """Given two periods, find the first place at which the fewest bytes cross a cut."""
    positions = {step: position for position, step in enumerate(steps)}
    last_reads = {
        positions[source]: position
        for position, step in enumerate(steps)
        for operand in step.all_input_nodes
        for source in _sources(operand)
        if positions.get(source, period) < period
    }
    crossing = np.zeros(2 * period)
    for made, last_read in last_reads.items():
        crossing[made + 1 : last_read + 1] += sum(map(_bytes, _tensors(steps[made])))
    return int((crossing[:period] + crossing[period:]).argmin())


def _bytes(tensor: torch.Tensor) -> int:
    """An open size counts as what it was in the traced call."""
    sizes = (
        n.node.hint or 1 if isinstance(n, torch.SymInt) else n for n in tensor.shape
    )
    return prod(sizes) * tensor.dtype.itemsize
