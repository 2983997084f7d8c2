"""The planner of each block of a module. It is valid until the module changes."""

from collections.abc import Iterator, Sequence
from functools import cache

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.analysis.size_guesses import SIZE_FOR_TIME
from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.dialects.scf import ForallOp
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import is_private, trip_count
from xdsl_bufferize.ir.slots import BRANCHES, LOOPS
from xdsl_bufferize.prepare.memory_profile import MemoryGraph, Task
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.prepare.tiling.generated import generated_ops
from xdsl_bufferize.prepare.tiling.measures import FunctionSizes, Measures
from xdsl_bufferize.prepare.tiling.planning import BlockPlanner, Setting
from xdsl_bufferize.value_types.shaped import NO_SPACE, is_tensor


class Planners:
    def __init__(
        self,
        module: ModuleOp,
        guess: int,
        static_memory: bool,
        least_generated: int,
        spares_outgrowing: bool,
    ) -> None:
        """
        `guess` stands for an open size that has no bound. A generated tensor of at
        least `least_generated` bytes is worth making where it is read. `Setting`
        explains `spares_outgrowing`.
        """
        self.graph, self.motion = CallGraph(module), Motion(module)
        self._spaces = MemorySpaces(module)
        self._guess, self._static_memory = guess, static_memory
        self._least_generated = least_generated
        self._measures: dict[FuncOp, Measures] = {}
        self._planners: dict[Block, BlockPlanner] = {}
        self.generated: dict[Operation, list[Operation]] = {}
        """The generated tensors of the blocks that have been planned so far."""
        self._setting = Setting(
            not static_memory,
            self._is_movable,
            self.generated,
            self._inner_of,
            _runs_of,
            spares_outgrowing,
        )

    def outermost(self) -> Iterator[BlockPlanner]:
        """
        Yields the planners of the functions that are public, recursive or never called.
        Any other function is planned as a part of its callers.
        """
        graph = self.graph
        # Callees come first, so that a long chain of calls does not recurse.
        for function in (each for group in graph.groups for each in group):
            planners = list(map(self.of, function.body.blocks))
            is_inner = is_private(function) and graph.calls_to[function]
            if not is_inner or function in graph.recursive:
                yield from planners

    def of(self, block: Block) -> BlockPlanner:
        if block not in self._planners:
            self._planners[block] = self._new(block)
        return self._planners[block]

    def _new(self, block: Block) -> BlockPlanner:
        function = block.parent_op()
        while not isinstance(function, FuncOp):
            assert function is not None
            function = function.parent_op()
        if function not in self._measures:
            self._measures[function] = Measures(FunctionSizes(function, self._guess))
        measures, graph = self._measures[function], MemoryGraph(list(block.ops))
        free = set(graph.elsewhere)
        if self._static_memory and isinstance(block.last_op, ReturnOp):
            if not self.graph.calls_to[function]:
                free.update(map(graph.base, block.last_op.operands))

        @cache
        def bytes_of(value: SSAValue) -> int:
            if value in free or self._spaces[value] != NO_SPACE:
                return 0
            return measures.bytes(value)

        tasks = self._relevant(graph.tasks)
        movable = (task.op for task in tasks if self._is_movable(task.op))
        self.generated |= generated_ops(movable, measures, self._least_generated)
        return BlockPlanner(tasks, measures, self._setting, bytes_of, graph.kept)

    def _relevant(self, tasks: Sequence[Task]) -> list[Task]:
        """
        Returns the tasks that a planner has to place. Constants, sizes and empty
        tensors are left out unless they depend on such a task, since they can stay
        before any loop.
        """
        found: dict[Task, None] = {}
        for task in tasks:
            op = task.op
            touches_tensors = type(op) is not tensor.EmptyOp and any(
                is_tensor(value.type) for value in (*op.operands, *task.makes)
            )
            if (
                touches_tensors
                or op.regions
                or any(need in found for need in task.needs)
                or not self._is_movable(op)
            ):
                found[task] = None
        return list(found)

    def _is_movable(self, op: Operation) -> bool:
        """
        Whether the op may be moved or repeated. A terminator may not, nor an op on a
        tensor that the program has put in a memory space.
        """
        if op.next_op is None or not self.motion.is_movable(op):
            return False
        return all(self._spaces[v] == NO_SPACE for v in (*op.operands, *op.results))

    def _inner_of(self, op: Operation) -> Sequence[BlockPlanner]:
        """Returns the planners of the blocks that a call, a loop or a branch runs."""
        if isinstance(op, CallOp):
            callee = self.graph.callee.get(op)
            if callee is None or callee in self.graph.recursive:
                return ()
            return list(map(self.of, callee.body.blocks))
        if op.name in LOOPS or op.name in BRANCHES or isinstance(op, ForallOp):
            return [self.of(block) for region in op.regions for block in region.blocks]
        return ()


def _runs_of(op: Operation) -> float:
    """Returns how often an op runs its blocks, with a guess for an unknown count."""
    if op.name not in LOOPS and not isinstance(op, ForallOp):
        return 1
    trips = trip_count(op) if isinstance(op, scf.ForOp) else None
    return SIZE_FOR_TIME if trips is None else trips
