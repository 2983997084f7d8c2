"""Cuts a function's control flow down to the ops that matter to buffers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import cf, func, memref
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.ir.slots import region_successors
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import is_buffer, is_plain_data


def may_refer(value: SSAValue) -> bool:
    """Whether the value may refer to a buffer, as tensors and foreign types may."""
    return not is_plain_data(type(value.type))


def is_terminator(op: Operation) -> bool:
    return op.next_op is None and op.has_trait(IsTerminator)


@dataclass(eq=False)
class MergePoint:
    """
    A set of values, called slots, that take their contents from one of several edges.
    """

    slots: Sequence[SSAValue]
    block: Block | None = None
    """The block whose last arguments the slots are, if they are not results."""
    op: Operation | None = None
    """The op whose results are the slots, or repeat them when the loop ends."""
    edges: "list[Edge]" = field(default_factory=lambda: list[Edge]())

    @property
    def loop_results(self) -> Sequence[SSAValue]:
        return self.op.results if self.op and self.block else ()


@dataclass(eq=False)
class Edge:
    """A way into a merge point: from a terminator, or from the head of a loop."""

    op: Operation
    operands: Sequence[SSAValue]
    target: MergePoint
    successor: int | None = None


class ControlFlow(Numbering):
    """The reachable ops that touch buffers, and the edges on which they pass them."""

    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function)
        self.function = function
        self.order: list[Operation] = []
        self.ops: dict[Block, list[Operation]] = {}
        self.edges: dict[Operation, list[Edge]] = {}
        self.merges: dict[Block | Operation, MergePoint] = {}
        self.cycles: dict[Block, list[Block]] = {}
        """
        Maps a block in a loop of branches to the run of blocks that holds the loop.
        """
        self.open: set[Operation] = set()
        """The ops in whose regions something touches buffers."""
        self._collect(function.body)
        for graph in self.graphs.values():
            self.cycles |= graph.outermost_cycles()
        self._connect_blocks(function.body)
        for op in self.order:
            if op in self.open:
                self._connect_regions(op)

    def _collect(self, region: Region) -> bool:
        """
        Keeps the region's ops that matter, and returns whether any touches buffers.
        """
        matters = False
        for block in self.blocks[region]:
            kept = self.ops[block] = list[Operation]()
            matters |= any(map(may_refer, block.args))
            for op in block.ops:
                touches = (
                    any(map(may_refer, op.operands))
                    or any(map(may_refer, op.results))
                    or isinstance(op, func.CallOp)
                )
                # The last two ops are kept as places where a life can end.
                closing = op.next_op is None or op.next_op.next_op is None
                if not (touches or closing or op.regions):
                    continue
                kept.append(op)
                self.order.append(op)
                if self.start[op] != self.end[op]:
                    size = len(self.order)
                    if sum(map(self._collect, op.regions)):
                        self.open.add(op)
                        touches = True
                    else:
                        del self.order[size:]
                matters |= touches
        return matters

    def _add_edge(
        self,
        op: Operation,
        operands: Sequence[SSAValue],
        target: MergePoint,
        successor: int | None = None,
    ) -> None:
        edge = Edge(op, operands, target, successor)
        target.edges.append(edge)
        if op in self.start:
            self.edges.setdefault(op, []).append(edge)

    def _connect_regions(self, op: Operation) -> None:
        """Adds the merge points and edges of a structured op."""
        for senders, block, arguments, results in region_successors(op):
            is_exit = block is None or op.regions[-1] is block.parent
            target = MergePoint(arguments or results, block, op if is_exit else None)
            self.merges[block or op] = target
            for sender, first in senders:
                self._add_edge(sender, sender.operands[first:], target)
        for region in op.regions:
            self._connect_blocks(region)

    def _connect_blocks(self, region: Region) -> None:
        """Adds the merge points and edges of a region's branches."""
        for block in region.blocks:
            last = block.last_op
            if last is None:
                continue
            for i, operands in enumerate(branch_operands(last)):
                to = last.successors[i]
                if to not in self.merges:
                    self.merges[to] = MergePoint(to.args, to)
                self._add_edge(last, operands, self.merges[to], i)


def is_allocation(op: Operation) -> bool:
    return isinstance(op, memref.AllocOp) or op.name in (
        "bufferization.clone",
        "memref.realloc",
    )


def branch_operands(op: Operation) -> Sequence[Sequence[SSAValue]]:
    """Returns the values that a branch passes to each of its successors."""
    if not op.successors:
        return ()
    match op:
        case cf.BranchOp():
            return (tuple(op.arguments),)
        case cf.ConditionalBranchOp():
            return tuple(op.then_arguments), tuple(op.else_arguments)
        case cf.SwitchOp():
            groups = [tuple(op.default_operands)]
            operands, at = tuple(op.case_operands), 0
            for size in op.case_operand_segments.get_values():
                groups.append(operands[at : at + size])
                at += size
            return groups
        case _:
            if any(
                is_buffer(arg.type) for block in op.successors for arg in block.args
            ):
                raise BufferizationError(
                    op,
                    "cannot tell which buffers this op passes to its successors",
                    [(op, "only cf.br, cf.cond_br and cf.switch may pass buffers")],
                )
            return [() for _ in op.successors]
