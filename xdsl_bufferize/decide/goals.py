"""
Finds where each tensor is headed. This only steers choices, and never a result.

    %t = linalg.exp ...
    %r = tensor.insert_slice %t into %x[0][8][1]
    scf.yield %r

The goal of `%t` is that slice of `%x`, and the goal of `%r` is the loop's iter_arg.
"""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import Path
from xdsl_bufferize.analysis.tensors.program import Node, Program
from xdsl_bufferize.decide.liveness import Liveness
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Carry,
    Forward,
    Part,
    Return,
    Share,
    View,
    Write,
)
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.utils.graphs import reachable

_MAX_GOALS = 4


class Insertion(NamedTuple):
    """The goal of a tensor that is copied into `path` of a destination."""

    destination: Operand
    path: Path


Goal: TypeAlias = SSAValue | Insertion
"""
A goal is a loop argument that a tensor is yielded to, or a place that it is put in.
"""


class DestinationGoals:
    """Collects the goals in one backward walk over a function."""

    def __init__(self, program: Program, liveness: Liveness) -> None:
        self._program = program
        self._liveness = liveness
        self.goals: dict[SSAValue, list[Goal]] = defaultdict(list)
        """The goals of each tensor and of those that take over its buffer."""
        self.insertions: dict[tuple[SSAValue, Path], Operation] = {}
        """The op that writes a given part of a tensor from a source."""
        self._written: list[SSAValue] = []
        self._returned: list[SSAValue] = []
        self._feeds: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for node in reversed(program.nodes):
            self._visit(node)
        self.written = reachable(self._written, self._feeds)
        """
        Some op would write these tensors' buffers; for an iter_arg, within its loop.
        """
        self.returned = reachable(self._returned, self._feeds)

    def _aim(self, tensor: SSAValue, *goals: Goal) -> None:
        known = self.goals[tensor]
        known += [goal for goal in goals if goal not in known]
        del known[_MAX_GOALS:]

    def _link(
        self, source: SSAValue, target: SSAValue | None, whole: bool = True
    ) -> None:
        """
        Records that `target` takes over the buffer of `source`.

        If it takes the `whole` buffer, `source` inherits its goals.
        """
        if target is not None:
            self._feeds[target].append(source)
            if whole and (goals := self.goals.get(target)):
                self._aim(source, *goals)

    def _visit(self, node: Node) -> None:
        op, operands = node.op, node.op.operands
        for closed in node.closes:
            if isinstance(closed, Carry):
                self._aim(closed.next.value, closed.argument)
                self._feeds[closed.argument].append(closed.next.value)
        for effect in node.effects:
            match effect:
                case Write(operand, source=source):
                    self._written.append(operands[operand])
                    self._link_destination(node, effect)
                    if source is not None:
                        use = Operand(op, operand)
                        path = self._liveness.paths[use]
                        self._aim(operands[source], Insertion(use, path))
                        self.insertions[operands[operand], path] = op
                case View(operand, result, part):
                    whole = part in (Part.ALL, Part.RESHAPED)
                    self._link(operands[operand], result, whole)
                case Alias(result, sources, exact=exact) if not node.opaque:
                    for operand in sources:
                        self._link(operands[operand], result, exact)
                case Forward(source, target) if self._program.is_back_edge(effect):
                    self._aim(source.value, target)
                    self._feeds[target].append(source.value)
                case Forward(source, target):
                    whole = target not in self._program.headers
                    self._link(source.value, target, whole)
                case Carry(init, argument, _, result):
                    self._link(operands[init], argument, whole=False)
                    self._link(operands[init], result)
                    if result is None:
                        self._aim(operands[init], *self._beyond(node, argument))
                case Share(init, _, result):
                    self._written.append(operands[init])
                    self._link(operands[init], result)
                case Return():
                    self._returned += operands
                case _:
                    pass

    def _link_destination(self, node: Node, write: Write) -> None:
        self._link(node.op.operands[write.operand], write.result)

    def _beyond(self, loop: Node, argument: SSAValue) -> list[Goal]:
        """Returns the goals of a loop's argument that lie outside the loop."""
        goals = self.goals.get(argument, ())
        return [g for g in goals if not loop.enter < self._position(g) < loop.exit]

    def _position(self, goal: Goal) -> int:
        if isinstance(goal, Insertion):
            return self._program.node[goal.destination.op].enter
        return self._program.position[goal]
