"""Finds where tensors are headed, while ops may still choose their destinations."""

from collections import defaultdict

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.tensors.program import Node, Program
from xdsl_bufferize.decide.goals import DestinationGoals, Goal
from xdsl_bufferize.decide.liveness import Liveness
from xdsl_bufferize.interfaces.effects import Part, Write


def is_free(write: Write) -> bool:
    """Whether a write overwrites all of its destination, so that any other would do."""
    plain = write.part is Part.ALL and write.source is None and write.result is not None
    return plain and not write.reads and not write.pinned


class OpenGoals(DestinationGoals):
    """Finds the goals as they are while no free destination has been chosen yet."""

    def __init__(self, program: Program, liveness: Liveness) -> None:
        self._ends: dict[SSAValue, int] = {}
        self.claims: dict[Goal, list[int]] = defaultdict(list)
        """The positions at which ops will want to write each goal."""
        super().__init__(program, liveness)
        for positions in self.claims.values():
            positions.reverse()

    def end(self, tensor: SSAValue) -> int:
        """
        Returns the last read of the tensor, or of those that take over its buffer.
        """
        areas = self._liveness.readings.get(tensor, {}).values()
        return max(
            [self._ends.get(tensor, 0), *(readings[-1].until for readings in areas)]
        )

    def _link(
        self, source: SSAValue, target: SSAValue | None, whole: bool = True
    ) -> None:
        super()._link(source, target, whole)
        if target is not None:
            self._ends[source] = max(self._ends.get(source, 0), self.end(target))

    def _link_destination(self, node: Node, write: Write) -> None:
        goals = self.goals.get(write.result, ()) if write.result else ()
        operands = node.op.operands
        if is_free(write) or operands[write.operand] in self._liveness.undefined:
            for goal in goals:
                self.claims[goal].append(node.enter)
        if not is_free(write):
            super()._link_destination(node, write)
            return
        # An input that dies here could be computed where the result is headed.
        dying = [
            operands[i]
            for i in write.elementwise
            if operands[i].type == operands[write.operand].type
            and self.end(operands[i]) == node.enter
        ]
        if dying and goals:
            self._aim(max(dying, key=self._program.position.__getitem__), *goals)
