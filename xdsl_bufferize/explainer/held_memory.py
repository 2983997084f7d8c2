"""
Finds which buffers a bufferized function holds at each line, and when it holds the
most.

It interprets one run abstractly. Memrefs, constants and ownership flags have their
values, and all other values are unknown. A loop of unknown length is followed for a few
iterations, and an unknown condition takes the branch that holds more memory.

    %a = memref.alloc() : memref<8xi8>      8 bytes are held
    scf.if %unknown {
      %b = memref.alloc() : memref<4xi8>   12 bytes are held, which is the peak
      memref.dealloc %b                     8 bytes are held
    }
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeAlias

from xdsl.dialects import arith, bufferization, cf, func, memref, scf
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Block, Operation, Region, SSAValue

from xdsl_bufferize.dialects.memref import ReallocOp
from xdsl_bufferize.explainer.findings import is_slot
from xdsl_bufferize.explainer.listing import Listing
from xdsl_bufferize.ir.calls import callee_of
from xdsl_bufferize.ir.queries import constant_of, trip_count
from xdsl_bufferize.ir.signature_marks import SCRATCH, marked
from xdsl_bufferize.ir.slots import BRANCHES, LOOPS
from xdsl_bufferize.ir.views import VIEWS
from xdsl_bufferize.manage.planning.lifetimes import Lifetimes, all_lifetimes
from xdsl_bufferize.value_types.element_sizes import element_bytes, static_bytes
from xdsl_bufferize.value_types.shaped import element_of, is_buffer, shape_of

_ALLOCATIONS = (memref.AllocOp, bufferization.CloneOp, ReallocOp)
_MATTER = (*_ALLOCATIONS, memref.AllocaOp, memref.DeallocOp, memref.ViewOp, func.CallOp)
_LOGIC: dict[type[Operation], Callable[[int, int], int]] = {
    arith.AndIOp: int.__and__,
    arith.OrIOp: int.__or__,
    arith.XOrIOp: int.__xor__,
}
_STEPS_PER_LINE = 64
"""Past this much work each loop is followed once, which keeps deep nests linear."""


@dataclass(eq=False)
class Buffer:
    """One allocation of the run, a slot of an arena, or a buffer from outside."""

    value: SSAValue
    size: int | None = None
    arena: Buffer | None = None
    offset: int | None = None
    """A slot starts at this byte of its arena."""

    def overlaps(self, other: Buffer) -> bool:
        """Whether two slots of one arena are known to have bytes in common."""
        if self.offset is None or other.offset is None:
            return False
        ends = self.offset + (self.size or 0), other.offset + (other.size or 0)
        return max(self.offset, other.offset) < min(ends)


Value: TypeAlias = Buffer | int | None
Held: TypeAlias = dict[Buffer, None]


class Peak(NamedTuple):
    size: int
    op: Operation
    buffers: Sequence[Buffer]
    in_callee: int = 0
    """If `op` is a call, its callee holds this many bytes in addition."""


@dataclass
class HeldMemory:
    function: func.FuncOp
    peak: Peak
    """This is the peak of the heap alone."""
    stack: dict[SSAValue, Buffer] = field(default_factory=dict[SSAValue, Buffer])
    """Stack buffers, including those of callees, count as held throughout."""
    scratch: dict[SSAValue, Buffer] = field(default_factory=dict[SSAValue, Buffer])
    """Scratch arguments count as held throughout too, but not those of callees."""
    spans: dict[SSAValue, tuple[Buffer, int, int]] = field(
        default_factory=dict[SSAValue, tuple[Buffer, int, int]]
    )
    """This gives the first and the last row of each allocation and each slot."""
    at_row: dict[int, int] = field(default_factory=dict[int, int])
    """This maps a row to the bytes that are held from that row on."""
    during_row: dict[int, int] = field(default_factory=dict[int, int])
    results: Sequence[Value] = ()
    kept: Held = field(default_factory=Held)
    has_dynamic_sizes: bool = False
    has_bounded_sizes: bool = False
    is_recursive: bool = False
    grows: bool = False
    """This is true if a loop of unknown length holds more memory on each iteration."""


def _total(held: Held) -> int:
    return sum(buffer.size or 0 for buffer in held)


class MemoryTracer:
    """Follows each function of a module once."""

    def __init__(self, module: ModuleOp, listing: Listing) -> None:
        self._module, self.listing = module, listing
        self._done: dict[func.FuncOp, HeldMemory | None] = {}
        self._matters: dict[Operation, bool] = {}

    def of(self, function: func.FuncOp) -> HeldMemory | None:
        """
        Return the memory that a function holds, or None for a declaration or a
        recursive call.
        """
        if function not in self._done:
            self._done[function] = None
            if not function.is_declaration:
                self._done[function] = _Run(self, function).finish()
        return self._done[function]

    @cached_property
    def lifetimes(self) -> dict[func.FuncOp, Lifetimes]:
        return {each.flow.function: each for each in all_lifetimes(self._module)}

    def matters(self, op: Operation) -> bool:
        if op not in self._matters:
            inner = (o for r in op.regions for block in r.blocks for o in block.ops)
            self._matters[op] = (
                isinstance(op, _MATTER)
                or (bool(op.regions) and any(map(is_buffer, op.result_types)))
                or any(map(self.matters, inner))
            )
        return self._matters[op]


class _Run:
    def __init__(self, tracer: MemoryTracer, function: func.FuncOp) -> None:
        self.tracer, self.listing = tracer, tracer.listing
        self.found = HeldMemory(function, Peak(0, function, ()))
        self.values: dict[SSAValue, Value] = {}
        self.held: Held = {}
        self.total = 0
        self.row = self.listing.row_of[function]
        self.steps_left = _STEPS_PER_LINE * (self.listing.end_of[function] - self.row)
        self.touched: list[Buffer] = []

    def finish(self) -> HeldMemory:
        function = self.found.function
        given = [Buffer(arg) if is_buffer(arg.type) else None for arg in function.args]
        for index in marked(function, SCRATCH):
            value = function.args[index]
            given[index] = scratch = Buffer(value, static_bytes(value.type))
            self.found.scratch[value] = scratch
            self.touch(scratch, is_new=True)
        self.found.results = self.region(function.body, given)
        self.found.kept, self.row = self.held, self.listing.end_of[function]
        for buffer in (*self.held, *self.found.scratch.values()):
            self.touch(buffer)
        return self.found

    def touch(self, buffer: Buffer, is_new: bool = False) -> None:
        if is_new or buffer.value in self.found.spans:
            alone = buffer, self.row, self.row
            earliest, first, last = self.found.spans.get(buffer.value, alone)
            span = earliest, min(first, self.row), max(last, self.row)
            self.found.spans[buffer.value] = span
            self.touched.append(buffer)

    def note(self, op: Operation, in_callee: int = 0) -> None:
        found, total = self.found, self.total + in_callee
        found.at_row[self.row] = self.total
        found.during_row[self.row] = max(found.during_row.get(self.row, 0), total)
        if total > found.peak.size:
            found.peak = Peak(total, op, tuple(self.held), in_callee)

    def hold(self, buffer: Buffer) -> None:
        self.held[buffer] = None
        self.total += buffer.size or 0
        self.found.has_dynamic_sizes |= buffer.size is None
        self.touch(buffer, is_new=True)

    def free(self, value: Value, op: Operation) -> None:
        if isinstance(value, Buffer) and value in self.held:
            self.note(op)
            del self.held[value]
            self.total -= value.size or 0
            self.note(op)

    def resume(self, held: Held) -> None:
        self.held, self.total = dict(held), _total(held)

    def region(self, region: Region, arguments: Sequence[Value]) -> Sequence[Value]:
        """
        Follow a region, and return what it yields at the exit that leaves the most
        bytes held.
        """
        if region.first_block is None:
            return ()
        if region.first_block is region.last_block:
            return self.block(region.first_block, arguments)
        waiting = [(region.first_block, arguments, self.held)]
        visits, exits = dict[Block, int](), list[tuple[Held, Sequence[Value]]]()
        while waiting:
            block, arguments, held = waiting.pop()
            visits[block] = visits.get(block, 0) + 1
            # A second visit shows what a cycle keeps, if the work limit allows it.
            if visits[block] > (2 if self.steps_left > 0 else 1):
                continue
            self.resume(held)
            passed, end = self.block(block, arguments), block.last_op
            if end is None or not end.successors:
                exits.append((self.held, passed))
            else:
                waiting += [(*edge, self.held) for edge in self.edges(end)]
        return self.costliest(exits)

    def costliest(self, ways: list[tuple[Held, Sequence[Value]]]) -> Sequence[Value]:
        held, values = max(ways, key=lambda w: _total(w[0]), default=(self.held, ()))
        self.resume(held)
        return values

    def edges(self, branch: Operation) -> list[tuple[Block, Sequence[Value]]]:
        passed: Sequence[Sequence[SSAValue]] = [()] * len(branch.successors)
        taken: Sequence[int] = range(len(passed))
        if isinstance(branch, cf.BranchOp):
            passed = [branch.arguments]
        elif isinstance(branch, cf.SwitchOp):
            passed = [branch.default_operands, *branch.case_operand]
        elif isinstance(branch, cf.ConditionalBranchOp):
            passed = [branch.then_arguments, branch.else_arguments]
            if (flag := self.values.get(branch.cond)) is not None:
                taken = [0 if flag else 1]
        return [(branch.successors[i], self.all(passed[i])) for i in taken]

    def all(self, values: Sequence[SSAValue]) -> list[Value]:
        return [self.values.get(value) for value in values]

    def bind(self, names: Sequence[SSAValue], values: Sequence[Value]) -> None:
        """
        Bind the values to the last of the names. Any names before those are a loop's
        induction variables, which stay unknown.
        """
        padded = [*[None] * len(names), *values][len(values) :]
        self.values.update(zip(names, padded, strict=True))

    def block(self, block: Block, arguments: Sequence[Value]) -> Sequence[Value]:
        self.bind(block.args, arguments)
        operands: list[Value] = []
        for op in block.ops:
            self.steps_left -= 1
            self.row = self.listing.row_of.get(op, self.row)
            operands = self.all(op.operands)
            for operand in operands:
                if isinstance(operand, Buffer):
                    self.touch(operand)
            step = self.nested if op.regions else self.plain
            self.bind(op.results, step(op, operands))
        return operands

    def size(self, op: Operation, operands: list[Value]) -> int | None:
        type_ = op.results[0].type
        if (size := static_bytes(type_)) is not None:
            return size
        given = [each for each in operands if not isinstance(each, Buffer)]
        known = [each for each in given if each is not None]
        if len(known) < len(given) or isinstance(op, bufferization.CloneOp):
            return self.bound(op)
        element = element_bytes(element_of(type_))
        static = (size for size in shape_of(type_) if size is not None)
        return element and element * prod(static) * prod(known)

    def bound(self, op: Operation) -> int | None:
        """Return the most bytes that the op's buffer of open size may have."""
        lifetimes = self.tracer.lifetimes.get(self.found.function)
        size = lifetimes and lifetimes.max_bytes(op.results[0], op)
        self.found.has_bounded_sizes |= size is not None
        return size

    def slot(self, op: memref.ViewOp, arena: Buffer) -> Buffer:
        size = static_bytes(op.result.type)
        if size is None:
            size = self.bound(op)
        return Buffer(op.result, size, arena, constant_of(op.byte_shift))

    def plain(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        first = operands[0] if operands else None
        if isinstance(op, _ALLOCATIONS):
            self.hold(made := Buffer(op.results[0], self.size(op, operands)))
            self.note(op)
            self.free(first if isinstance(op, ReallocOp) else None, op)
            return [made]
        match op:
            case memref.AllocaOp():
                made = Buffer(op.memref, self.size(op, operands))
                self.found.stack[op.memref] = made
                self.found.has_dynamic_sizes |= made.size is None
                self.touch(made, is_new=True)
                return [made]
            case memref.DeallocOp():
                self.free(first, op)
            case memref.ViewOp() if isinstance(first, Buffer) and is_slot(op):
                self.touch(made := self.slot(op, first), is_new=True)
                return [made]
            case func.CallOp():
                return self.call(op, operands)
            case arith.ConstantOp():
                number = constant_of(op.result)
                if op.result.type == i1:
                    return [1 if number else 0]
                return [number]
            case memref.ExtractAlignedPointerAsIndexOp() if first is not None:
                return [id(first)]
            case arith.SelectOp():
                flag, yes, no = operands
                return [
                    no if flag == 0 else yes if flag or yes == no else _held(yes, no)
                ]
            case arith.CmpiOp() if None not in operands and op.predicate.value.data < 2:
                # The predicates 0 and 1 are `eq` and `ne`.
                wants_equal = op.predicate.value.data == 0
                return [1 if (operands[0] == operands[1]) == wants_equal else 0]
            case _ if op.name in VIEWS:
                return [first, *[None] * (len(op.results) - 1)]
            case _ if type(op) in _LOGIC:
                a, b = operands
                if isinstance(a, int) and isinstance(b, int):
                    return [_LOGIC[type(op)](a, b)]
            case _:
                pass
        return [Buffer(each) if is_buffer(each.type) else None for each in op.results]

    def call(self, op: func.CallOp, operands: list[Value]) -> Sequence[Value]:
        function = callee_of(op)
        if function is None or (callee := self.tracer.of(function)) is None:
            self.found.is_recursive |= bool(function and not function.is_declaration)
            return [Buffer(r) if is_buffer(r.type) else None for r in op.results]
        self.found.stack |= callee.stack
        self.found.has_dynamic_sizes |= callee.has_dynamic_sizes
        self.found.has_bounded_sizes |= callee.has_bounded_sizes
        self.found.is_recursive |= callee.is_recursive
        self.found.grows |= callee.grows
        self.note(op, callee.peak.size)
        mine: dict[object, Value] = dict(zip(function.args, operands, strict=True))
        results: list[Value] = []
        for result, value in zip(op.results, callee.results, strict=False):
            if isinstance(value, Buffer):
                key = value if value in callee.kept else value.value
                if key not in mine:
                    mine[key] = made = Buffer(result, value.size)
                    if value in callee.kept:
                        self.hold(made)
                value = mine[key]
            results.append(value)
        for leaked in callee.kept:
            if leaked not in mine:
                self.hold(Buffer(leaked.value, leaked.size))
        self.note(op)
        return results

    def nested(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        start, before = self.row, len(self.touched)
        results: Sequence[Value] = ()
        if not self.tracer.matters(op):
            for inner in op.walk():
                used = self.all(inner.operands)
                self.touched += (each for each in used if isinstance(each, Buffer))
        elif op.name in BRANCHES:
            return self.branch(op, operands)
        elif op.name in LOOPS:
            results = self.loop(op, operands)
        else:
            total = self.total
            for region in op.regions:
                self.region(region, ())
            self.found.grows |= self.total > total
        # A buffer that a loop uses from above is live until the loop ends.
        self.row, used = self.listing.end_of.get(op, start), self.touched[before:]
        del self.touched[before:]
        for buffer in dict.fromkeys(used):
            if self.found.spans.get(buffer.value, (buffer, start))[1] < start:
                self.touch(buffer)
        return results

    def branch(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, scf.IfOp) and operands[0] is not None:
            return self.region(op.regions[0 if operands[0] else 1], ())
        if isinstance(op, scf.IfOp) and _only_frees(op):
            # Each buffer is freed once, whichever ownership flag holds, so take the
            # branch.
            return self.region(op.true_region, ())
        held, ways = self.held, list[tuple[Held, Sequence[Value]]]()
        for region in op.regions:
            self.resume(held)
            values = self.region(region, ())
            ways.append((self.held, values))
        return self.costliest(ways)

    def skip(self, growth: int, iterations: int | None) -> None:
        """Count what the iterations that are not followed would leave behind."""
        if growth > 0 and iterations is None:
            self.found.grows = True
        elif growth > 0 and iterations:
            self.hold(Buffer(next(reversed(self.held)).value, growth * iterations))

    def loop(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        count = trip_count(op) if isinstance(op, scf.ForOp) else None
        # Ownership takes a few iterations to pass round the iter_args, and where it
        # ends depends on whether the trip count is odd.
        followed = 4 if count is None else min(count, 4 + count % 2)
        is_while = isinstance(op, scf.WhileOp)
        carried = operands if is_while else operands[len(operands) - len(op.results) :]
        totals: list[int] = []
        for iteration in range(followed):
            if iteration and self.steps_left <= 0:
                break
            totals.append(self.total)
            if iteration == followed - 1 > 2:
                self.skip(
                    min(totals[-1] - totals[-2], totals[-2] - totals[-3]),
                    count and count - followed,
                )
            if is_while:
                carried = self.region(op.regions[0], carried)[1:]
            carried = self.region(op.regions[-1], carried)
        if is_while and self.steps_left > 0:
            return self.region(op.regions[0], carried)[1:]
        return carried if len(carried) == len(op.results) else ()


def _held(*values: Value) -> Value:
    return next((value for value in values if isinstance(value, Buffer)), None)


def _only_frees(op: scf.IfOp) -> bool:
    kinds = {type(inner) for inner in op.true_region.walk()}
    return (
        not op.results and memref.DeallocOp in kinds and kinds.isdisjoint(_ALLOCATIONS)
    )
