"""A function's control flow, cut down to the ops that matter to buffers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import cf, func, memref
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from xdsl_bufferize.dialects.buffer_types import is_buffer, is_plain_data
from xdsl_bufferize.ir.queries import reverse_postorder, successors
from xdsl_bufferize.utils.diagnostics import BufferizationError

BRANCHES = frozenset(
    (
        "affine.if",
        "memref.alloca_scope",
        "scf.execute_region",
        "scf.if",
        "scf.index_switch",
    )
)
"""Ops that run at most one of their regions, once."""
LOOPS = frozenset(("affine.for", "scf.for", "scf.while"))
"""Ops whose iterations run one after another."""
_YIELDS = frozenset(("affine.yield", "memref.alloca_scope.return", "scf.yield"))


def may_refer(value: SSAValue) -> bool:
    """Whether the value may refer to a buffer, as tensors and foreign types may."""
    return not is_plain_data(type(value.type))


def is_terminator(op: Operation) -> bool:
    return op.next_op is None and op.has_trait(IsTerminator)


@dataclass(eq=False)
class MergePoint:
    """Values that take their contents from one of several edges."""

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
    """A way into a junction: from a terminator, or from the head of a loop."""

    op: Operation
    operands: Sequence[SSAValue]
    target: MergePoint
    successor: int | None = None


class ControlFlow:
    """
    Positions and edges of the reachable ops that touch buffers.

    Positions rise in program order, with blocks in reverse post-order. An op has
    a start and an end, which differ if something in its regions touches buffers.
    """

    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.order: list[Operation] = []
        self.ops: dict[Block, list[Operation]] = {}
        self.blocks: dict[Region, list[Block]] = {}
        self.start: dict[Operation | Block | Region, int] = {}
        self.end: dict[Operation | Block | Region, int] = {}
        self.edges: dict[Operation, list[Edge]] = {}
        self.merges: dict[Block | Operation, MergePoint] = {}
        self.cycles: dict[Block, list[Block]] = {}
        """For a block in a loop of branches, the run of blocks that holds the loop."""
        self._clock = 0
        self._number_region(function.body)
        self._connect_blocks(function.body, None)
        for op in self.order:
            if self.is_open(op):
                self._connect_regions(op)

    def is_open(self, op: Operation) -> bool:
        """Whether the op's regions matter."""
        return self.start[op] != self.end[op]

    def defined_at(self, value: SSAValue) -> int:
        owner = value.owner
        return self.start[owner] if isinstance(owner, Block) else self.end[owner]

    def encloses(self, outer: Operation | Block | Region, position: int) -> bool:
        return self.start[outer] <= position <= self.end[outer]

    def _tick(self) -> int:
        self._clock += 1
        return self._clock

    def _number_region(self, region: Region) -> bool:
        self.start[region] = self._tick()
        blocks = self.blocks[region] = reverse_postorder(region)
        matters = [self._number_block(block) for block in blocks]
        self.end[region] = self._tick()
        if len(blocks) > 1:
            self._find_cycles(blocks)
        return any(matters)

    def _number_block(self, block: Block) -> bool:
        self.start[block] = self._tick()
        kept = self.ops[block] = list[Operation]()
        matters = any(map(may_refer, block.args))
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
            self.start[op] = self.end[op] = self._tick()
            kept.append(op)
            self.order.append(op)
            if op.regions and not isinstance(op, func.FuncOp):
                size = len(self.order)
                inside = [self._number_region(region) for region in op.regions]
                if any(inside):
                    self.end[op] = self._tick()
                    touches = True
                else:
                    del self.order[size:]
            matters |= touches
        self.end[block] = self._tick()
        return matters

    def _find_cycles(self, blocks: list[Block]) -> None:
        index = {block: i for i, block in enumerate(blocks)}
        runs: list[tuple[int, int]] = []
        for last, block in enumerate(blocks):
            first = min((index[s] for s in successors(block)), default=last + 1)
            if first <= last:
                while runs and runs[-1][1] >= first:
                    first = min(first, runs.pop()[0])
                runs.append((first, last))
        for first, last in runs:
            run = blocks[first : last + 1]
            self.cycles.update(dict.fromkeys(run, run))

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
        if op.name == "scf.while":
            before, after = (region.block for region in op.regions)
            head = self.merges[before] = MergePoint(before.args, before)
            tail = self.merges[after] = MergePoint(after.args, after, op)
            self._add_edge(op, tuple(op.operands), head)
            condition = self.ops[before][-1]
            self._add_edge(condition, condition.operands[1:], tail)
            self._connect_blocks(op.regions[1], head)
            return
        target = None
        if op.name in LOOPS:
            body = op.regions[0].block
            target = self.merges[body] = MergePoint(body.args[1:], body, op)
            inits = op.operands[len(op.operands) - len(op.results) :]
            self._add_edge(op, inits, target)
        elif op.name in BRANCHES:
            target = self.merges[op] = MergePoint(op.results, None, op)
        for region in op.regions:
            self._connect_blocks(region, target)

    def _connect_blocks(self, region: Region, yields_to: MergePoint | None) -> None:
        for block in region.blocks:
            last = block.last_op
            if last is None:
                continue
            if yields_to is not None and last.name in _YIELDS:
                self._add_edge(last, tuple(last.operands), yields_to)
            for i, operands in enumerate(_branch_operands(last)):
                to = last.successors[i]
                if to not in self.merges:
                    self.merges[to] = MergePoint(to.args, to)
                self._add_edge(last, operands, self.merges[to], i)


def is_allocation(op: Operation) -> bool:
    return isinstance(op, memref.AllocOp) or op.name in (
        "bufferization.clone",
        "memref.realloc",
    )


def _branch_operands(op: Operation) -> Sequence[Sequence[SSAValue]]:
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
