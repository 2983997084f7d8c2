"""Presents one function to the analysis: its ops in order, each with its effects."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from xdsl.ir import Block, Operation, Region, SSAValue

from xdsl_bufferize.analysis.cfg import ControlFlowGraph
from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Call,
    Carry,
    Effect,
    Forward,
    Read,
    Runs,
    Share,
)
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.interfaces.settings import Settings
from xdsl_bufferize.ir.queries import ancestor_in, block_of, op_name, tensor_operands
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.value_types.shaped import is_tensor


@dataclass(eq=False, slots=True)
class LoopRange:
    """A range of positions that may run many times."""

    parent: LoopRange | None
    start: int
    end: int


@dataclass(eq=False, slots=True)
class Node:
    """An op, with its positions, its innermost loop and its effects."""

    op: Operation
    enter: int
    exit: int
    scope: LoopRange | None
    model: Model[Any] | None = None
    opaque: bool = False
    """Whether the op keeps its tensors, because it has no model or is filtered out."""
    effects: list[Effect] = field(default_factory=list[Effect])
    """The effects on its own operands and results. A terminator gets its parent's."""
    closes: tuple[Carry | Share, ...] = ()
    """If the op is a terminator, it hands on these loop-carried tensors."""
    runs: Runs = Runs.ONCE
    sealed: bool = False
    bodies: tuple[NumberedRegion, ...] = ()


@dataclass(eq=False, slots=True)
class NumberedBlock:
    block: Block
    start: int
    scope: LoopRange | None
    nodes: list[Node]


@dataclass(eq=False, slots=True)
class NumberedRegion:
    start: int
    end: int
    blocks: list[NumberedBlock]
    graph: ControlFlowGraph | None


def is_selected(op: Operation, settings: Settings) -> bool:
    """Whether the settings ask for this op to be bufferized."""
    dialect = op_name(op).partition(".")[0]
    if dialect == "func":
        return settings.bufferize_function_boundaries
    return not settings.dialect_filter or dialect in settings.dialect_filter


class Program(Numbering):
    """The nodes of one function, or of the ops that stand directly in a module."""

    def __init__(
        self,
        unit: Operation,
        settings: Settings,
        call_effects: Callable[[Operation], Iterable[Effect]],
    ) -> None:
        super().__init__(unit)
        self.unit = unit
        self.settings = settings
        self.nodes: list[Node] = []
        """The ops that have tensors or regions, each before those inside it."""
        self.node: dict[Operation, Node] = {}
        self.position: dict[SSAValue, int] = {}
        self.headers: set[SSAValue] = set()
        """The block arguments that a back edge feeds."""
        self.sources: dict[SSAValue, list[Forward]] = defaultdict(list)
        """The edges that lead to each block argument or result."""
        self._call_effects = call_effects
        self._handed: dict[Operation, list[Effect]] = defaultdict(list)
        self._closes: dict[Operation, list[Carry | Share]] = defaultdict(list)
        self.body = self._add_region(unit.regions[0], None, None)

    @cached_property
    def irreducible(self) -> bool:
        """Whether branches form a cycle that can be entered in two places."""
        return not all(graph.reducible for graph in self.graphs.values())

    def is_back_edge(self, forward: Forward) -> bool:
        return self.position[forward.target] < self.node[forward.source.op].enter

    def is_visible(self, value: SSAValue, node: Node) -> bool:
        """
        Whether the op could use the value. Dominance between blocks is not counted.
        """
        is_earlier = self.position[value] < node.enter
        return is_earlier and ancestor_in(node.op, block_of(value)) is not None

    def may_stop_between(self, start: int, end: int) -> bool:
        """
        Whether an op in this range, such as an assertion, may guard what follows it.
        """
        return bisect_left(self._stops, start) < bisect_left(self._stops, end)

    @cached_property
    def _stops(self) -> list[int]:
        plain = (node for node in self.node.values() if not node.op.regions)
        return [node.enter for node in plain if memory_effects(node.op).may_stop]

    def _add_region(
        self, region: Region, scope: LoopRange | None, parent: Node | None
    ) -> NumberedRegion:
        graph, order = self.graphs.get(region), self.blocks[region]
        # One branch that keeps its tensors makes all block arguments stay tensors.
        branches = [b.last_op for b in order if b.last_op and b.last_op.successors]
        follow = all(model_of(b) and is_selected(b, self.settings) for b in branches)
        blocks: list[NumberedBlock] = []
        for number, block in enumerate(order):
            start = self.start[block]
            while scope is not None and scope.end < start:
                scope = scope.parent
            if graph is not None and number in graph.cycle_ends:
                last = order[graph.cycle_ends[number]]
                scope = LoopRange(scope, start, self.end[last])
                self.headers.update(block.args)
            self.position.update(dict.fromkeys(block.args, start))
            nodes = [self._add_op(op, scope, parent, follow) for op in block.ops]
            blocks.append(NumberedBlock(block, start, scope, nodes))
        return NumberedRegion(self.start[region], self.end[region], blocks, graph)

    def _add_op(
        self, op: Operation, scope: LoopRange | None, parent: Node | None, follow: bool
    ) -> Node:
        node = self.node[op] = Node(op, self.start[op], self.end[op], scope)
        tensors, has_regions = tensor_operands(op), node.enter != node.exit
        if tensors or has_regions or any(is_tensor(r.type) for r in op.results):
            self.nodes.append(node)
            self._describe(node, tensors, parent, follow)
        if has_regions:
            if node.runs in (Runs.REPEATEDLY, Runs.IN_PARALLEL):
                scope = LoopRange(scope, node.enter, node.exit)
            node.bodies = tuple(self._add_region(r, scope, node) for r in op.regions)
        for result in op.results:
            self.position[result] = node.exit
        return node

    def _describe(
        self, node: Node, tensors: list[int], parent: Node | None, follow: bool
    ) -> None:
        """Gives a node its model and its effects, or marks it as opaque."""
        op = node.op
        model = model_of(op)
        node.sealed = model is not None and model.sealed
        if op in self._handed or op in self._closes:
            node.model = model
            node.effects = self._handed.pop(op, [])
            node.closes = tuple(self._closes.pop(op, ()))
            return
        selected = is_selected(op, self.settings) and (follow or not op.successors)
        if parent is not None and (parent.sealed or (node.sealed and not op.next_op)):
            # Such an op is a part of its parent, and cannot be bufferized without it.
            selected = not parent.opaque
        if model is None or not selected:
            self._describe_opaque(node, tensors, model)
            return
        node.model, node.runs = model, model.runs
        for effect in model.effects(op):
            self._record(node, effect)

    def _describe_opaque(
        self, node: Node, tensors: list[int], model: Model[Any] | None
    ) -> None:
        """Assumes that the op reads all its tensors, and may return any of them."""
        node.opaque = True
        once = model is not None and model.runs in (Runs.ONCE, Runs.ONE_OF)
        node.runs = model.runs if model and once else Runs.IN_PARALLEL
        node.effects += map(Read, tensors)
        node.effects += (
            Alias(r, tensors) for r in node.op.results if is_tensor(r.type)
        )

    def _record(self, node: Node, effect: Effect) -> None:
        """Adds an effect to the node, and to the terminator that it concerns."""
        match effect:
            case Call():
                node.effects += self._call_effects(node.op)
            case Forward():
                self.sources[effect.target].append(effect)
                holder = effect.source.op
                own = holder is node.op
                (node.effects if own else self._handed[holder]).append(effect)
            case Carry():
                self.headers.add(effect.argument)
                self._closes[effect.next.op].append(effect)
                node.effects.append(effect)
            case Share():
                self._closes[effect.writer].append(effect)
                node.effects.append(effect)
            case _:
                node.effects.append(effect)
