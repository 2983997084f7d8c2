"""The machine that steps through ops, and the table of their semantics."""

import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator, Pure

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.queries import op_name

from .attributes import attribute, numbers, segments, sizes_of
from .backed import next_iteration
from .faults import Fault, FaultKind
from .late_snapshots import with_late_snapshots
from .memory import Allocation, Buffer, Heap
from .values import Value, check_shape, observe

Semantics: TypeAlias = Callable[["Machine", Operation, list[Value]], Sequence[Value]]
_Step: TypeAlias = tuple[Operation, Semantics, Sequence[SSAValue], Sequence[SSAValue]]
_T = TypeVar("_T")

MAX_CALL_DEPTH = 1000
STRUCTURED = "linalg.generic"
SEMANTICS: dict[str, Semantics] = {}


def semantics(*ops: type[Operation] | str) -> Callable[[Semantics], Semantics]:
    """Register `function(machine, op, operands) -> results`, by class or by name."""

    def register(function: Semantics) -> Semantics:
        for op in ops:
            SEMANTICS[op if isinstance(op, str) else op.name] = function
        return function

    return register


@dataclass(frozen=True)
class Event:
    """Something that the world outside the program saw."""

    op: Operation
    name: str
    values: Sequence[Value]


class Machine:
    """The state of one run."""

    enforces_restrict = False
    """
    If this is true, a `restrict` tensor is undefined once its memref is written or
    freed.
    """

    def __init__(
        self,
        max_steps: int | None = None,
        write: Callable[[str], object] | None = None,
    ) -> None:
        self.heap = Heap()
        self.events: list[Event] = []
        self.output: list[str] = []
        self.write = write or self.output.append
        self.steps = 0
        self.points = 0
        """
        This counts the steps that structured ops would have taken as scalar loops.
        """
        self.max_steps = max_steps
        self.values: dict[SSAValue, Value] = {}
        """This holds the values of the running function."""
        self.functions: dict[int, FuncOp] = {}
        """
        This maps an address to its function, for each function that has become a value.
        """
        self.stack: list[Allocation] = []
        self.stack_bytes: dict[Operation, int] = {}
        """
        This holds the size of the largest buffer that each `memref.alloca` has made.
        """
        self.loop_indices: Sequence[Value] = ()
        """`linalg.index` reads these indices."""
        self.mask: Any = None
        """
        This is the mask of the `vector.mask` around the running op, if there is one.
        """
        self._depth = 0
        self._memo: dict[tuple[object, object], Any] = {}

    def semantics_of(self, op: Operation) -> Semantics:
        if found := SEMANTICS.get(op_name(op)):
            return found
        if structured(op) is not None:
            return SEMANTICS[STRUCTURED]
        if op.has_trait(Pure, value_if_unregistered=False) and _is_dead(op):
            return lambda machine, op, operands: [None] * len(op.results)
        return lambda machine, op, operands: machine.unknown(op, operands)

    def unknown(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        """Run an op that has no semantics."""
        raise Fault(FaultKind.UNSUPPORTED, f"no semantics for {op_name(op)}")

    def external(
        self, call: Operation, function: FuncOp, operands: list[Value]
    ) -> Sequence[Value]:
        """Run a function that has no body."""
        raise Fault(FaultKind.UNSUPPORTED, f"@{function.sym_name.data} has no body")

    def allocate(
        self, op: Operation, type_: Attribute, dynamic_sizes: Sequence[Value] = ()
    ) -> Buffer:
        """Allocate a heap buffer with undefined contents, on behalf of `op`."""
        return self.heap.allocate(op, type_, sizes_of(type_, dynamic_sizes))

    def free(self, op: Operation, buffer: Buffer) -> None:
        self.heap.free(op, buffer.allocation)

    def once(self, node: Any, build: Callable[["Machine", Any], _T]) -> _T:
        """Return `build(self, node)`, which is computed only once in a run."""
        key = (node, build)
        if key not in self._memo:
            self._memo[key] = build(self, node)
        return self._memo[key]

    def symbol(self, user: Operation, name: SymbolRefAttr) -> Operation:
        found = user.parent_op()
        while found is not None and not isinstance(found, ModuleOp):
            found = found.parent_op()
        for part in (name.root_reference, *name.nested_references):
            found = found and self.once(found, _symbols).get(part.data)
        if found is None:
            raise Fault(FaultKind.INVALID, f"there is no symbol {name}")
        return found

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.max_steps is not None and self.steps > self.max_steps:
            raise Fault(FaultKind.LIMIT, f"no end after {self.max_steps} steps")

    def start(self, function: FuncOp, arguments: Sequence[Value]) -> list[Value]:
        """Call a function from outside the program."""
        limit = sys.getrecursionlimit()
        # Each level of the program's recursion takes several Python frames.
        sys.setrecursionlimit(max(limit, 20 * MAX_CALL_DEPTH))
        try:
            with np.errstate(all="ignore"):
                return self.call(function, arguments)
        except Fault as fault:
            fault.op = fault.op or function
            raise
        finally:
            sys.setrecursionlimit(limit)

    def call(self, function: FuncOp, arguments: Sequence[Value]) -> list[Value]:
        if self._depth == MAX_CALL_DEPTH:
            raise Fault(FaultKind.LIMIT, f"calls nest over {MAX_CALL_DEPTH} deep")
        caller, self.values = self.values, {}
        height = len(self.stack)
        self._depth += 1
        results = self.run_region(function.body, arguments)
        self._depth -= 1
        self.unwind(function, height)
        self.values = caller
        return results

    def unwind(self, scope: Operation, height: int) -> None:
        """End the life of the stack buffers above `height`."""
        while len(self.stack) > height:
            self.stack.pop().freed_by = scope

    @contextmanager
    def repeating(self) -> Generator[None]:
        """Count the allocations made meanwhile as made in a loop."""
        self.heap.loop_depth += 1
        yield
        self.heap.loop_depth -= 1

    def run_region(
        self, region: Region, arguments: Sequence[Value] = ()
    ) -> list[Value]:
        """Run a region, and return the operands of the terminator that leaves it."""
        block = region.first_block
        if block is None:
            return []
        if block is region.last_block:
            return self.run_block(block, arguments)
        counts = self.heap.counts
        outside_loops: dict[Block, int] = {}
        while True:
            # A block is known to be in a loop only when it runs again.
            again = block in outside_loops
            if again:
                next_iteration((self.values[value] for value in block.args), arguments)
            counts.loop_allocations += outside_loops.get(block, 0)
            before = counts.allocations - counts.loop_allocations
            self.heap.loop_depth += again
            operands = self.run_block(block, arguments)
            self.heap.loop_depth -= again
            outside_loops[block] = counts.allocations - counts.loop_allocations - before
            branch = block.last_op
            if branch is None or not branch.successors:
                return operands
            try:
                block, arguments = _follow(branch, operands)
            except Fault as fault:
                fault.op = branch
                raise

    def run_block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        steps, terminator = self.once(block, _steps)
        self.spend(len(steps) + 1)
        values = self.values
        values.update(zip(block.args, arguments, strict=True))
        op = None
        try:
            for op, function, operands, results in steps:
                outcome = function(self, op, [values[value] for value in operands])
                if len(results) == 1:
                    (values[results[0]],) = outcome
                else:
                    values.update(zip(results, outcome, strict=True))
            op = terminator
            return [values[value] for value in op.operands] if op else []
        except Fault as fault:
            fault.op = fault.op or op
            raise
        except (RecursionError, MemoryError) as error:
            raise Fault(FaultKind.LIMIT, type(error).__name__, op=op) from None
        except Exception as error:
            if op and any(value not in values for value in op.operands):
                detail = "an operand is used before its definition"
                raise Fault(FaultKind.INVALID, detail, op=op) from None
            if isinstance(error, OSError):
                raise
            detail = f"{type(error).__name__}: {error}"
            raise Fault(FaultKind.UNSUPPORTED, detail, op=op) from error


def _is_dead(op: Operation) -> bool:
    return bool(op.results) and all(each.first_use is None for each in op.results)


def shaped_result(op: Operation, value: Value) -> Sequence[Value]:
    """
    Return `value` as the one result of `op`, after checking it against the static
    shape.
    """
    check_shape(value.shape, op.results[0].type)
    return (value,)


def _symbols(machine: Machine, table: Operation) -> dict[str, Operation]:
    return {
        name.data: op
        for op in table.regions[0].ops
        if (name := attribute(op, "sym_name")) is not None
    }


def _steps(machine: Machine, block: Block) -> tuple[list[_Step], Operation | None]:
    ops = list(block.ops)
    terminator = None
    if ops and ops[-1].has_trait(IsTerminator) and ops[-1].name != "ub.unreachable":
        terminator = ops.pop()
    find, ops = machine.semantics_of, with_late_snapshots(ops)
    return [(op, find(op), tuple(op.operands), op.results) for op in ops], terminator


def _follow(branch: Operation, operands: list[Value]) -> tuple[Block, Sequence[Value]]:
    targets = branch.successors
    if branch.name == "cf.br":
        return targets[0], operands
    if branch.name not in ("cf.cond_br", "cf.switch"):
        raise Fault(FaultKind.UNSUPPORTED, f"no semantics for {op_name(branch)}")
    (flag,), first, rest = segments(branch, operands)
    flag = observe(flag)
    if branch.name == "cf.cond_br":
        return (targets[0], first) if flag else (targets[1], rest)
    cases = numbers(attribute(branch, "case_values"))
    sizes = numbers(attribute(branch, "case_operand_segments"))
    for number, case in enumerate(cases):
        if np.array(case).astype(flag.dtype) == flag:
            start = sum(sizes[:number])
            return targets[number + 1], rest[start : start + sizes[number]]
    return targets[0], first
