"""
Emits a scheduled loop nest as a kernel, and the call of that kernel.

Most sizes and strides are arguments, so ops that differ only in those share a kernel.
An addition of two vectors becomes:

    def kernel(begin, end, cycles, sizes and strides..., c, a, b):
        for task in range(begin, end):
            for i in the task's block:
                c[i] = a[i] + b[i]

The innermost loop may be cut up in two ways, so that more of it vectorizes. *Stages*
are parts of the body. Each gets its own loop over a chunk of iterations, and passes
values on in buffers: `sum += exp(x[i])` computes a chunk of `exp`, and then adds it up.
*Borders* are the iterations at which a test of the loop's index changes its outcome, as
in a fused pad. Each *stretch* between them gets a loop without that test.
"""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from math import ceil, prod

from xdsl.dialects import cf, memref, ptr
from xdsl.dialects.builtin import DYNAMIC_INDEX, StringAttr, i32
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.costs import SIMPLE_OP_CYCLES, Cost, total_cost
from xdsl_bufferize.analysis.size_guesses import guess_for_time
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.loop_bodies import (
    captured_by,
    fingerprint,
    is_constant,
)
from xdsl_bufferize.backend.kernels import long_sums
from xdsl_bufferize.backend.kernels.borders import Borders, borders_of
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_nest import Loop, LoopNest, StridedOperand
from xdsl_bufferize.backend.kernels.schedule import Schedule, schedule, sums_vectorize
from xdsl_bufferize.backend.kernels.stages import SHORTEST_CHUNK, Stages, stages_of
from xdsl_bufferize.backend.lowering.memrefs.descriptors import item_bytes
from xdsl_bufferize.backend.lowering.memrefs.pointers import (
    POINTER,
    load_element,
    store_element,
)
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.ir.failures import failure_of
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.utils.diagnostics import place
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index

Position = list[Index]
"""
A position in the nest has an address for each memref and a value for each
`linalg.index`. Its last entry is the first iteration of the current block.
"""
Values = Sequence[SSAValue]
_UNKNOWN = DYNAMIC_INDEX
"""This placeholder stands for a number that the kernel takes as an argument."""


def start_of(
    builder: KernelBuilder, op: Operation, operand: StridedOperand
) -> SSAValue:
    """Returns the address of the element that the nest's first iteration touches."""
    assert operand.buffer is not None
    distance = builder.multiply(operand.start, item_bytes(op, operand.buffer.type, 64))
    return builder.pointer_add(builder.value(ptr.ToPtrOp(operand.buffer)), distance)


class _KernelEmitter:
    """Emits the loops of one kernel, with copies of the op's body inside them."""

    def __init__(
        self,
        builder: KernelBuilder,
        op: Operation,
        nest: LoopNest,
        given: dict[SSAValue, SSAValue],
        messages: Values,
        stages: Stages | None,
        in_runs: bool,
    ) -> None:
        """
        `given` maps the body's captured values and scalar inputs to the kernel's own
        values. `messages` has the error text for each assertion in the body.
        `in_runs` says that the outputs are summed as `long_sums` describes.
        """
        self.builder, self.op, self.nest = builder, op, nest
        self.given, self.stages, self.in_runs = given, stages, in_runs
        self.messages = dict[Operation, SSAValue](
            zip(_checks_in(nest), messages, strict=True)
        )
        self.buffers: dict[SSAValue, tuple[SSAValue, int]] = {}
        """
        Each value that passes between stages has a buffer, given here as its address
        and the bytes of an element.
        """
        self.known: dict[Operation, bool] = {}
        """
        These comparisons have a known outcome in the stretch that is being emitted.
        """
        self.items = [
            item_bytes(op, operand.buffer.type, 64) if operand.buffer else None
            for operand in nest.operands
        ]

    def advance(self, at: Position, loop: Loop, trips: Index) -> Position:
        """Returns the position that lies `trips` iterations of `loop` after `at`."""
        builder, position = self.builder, Position()
        for start, stride, item in zip(
            at, loop.strides, [*self.items, None], strict=True
        ):
            distance = builder.multiply(trips, builder.multiply(stride, item or 1))
            if item:
                position.append(builder.pointer_add(builder.index(start), distance))
            else:
                position.append(builder.add(start, distance))
        return position

    def element(self, n: int, at: Position) -> SSAValue:
        """Loads the element of operand `n`, or returns its value if it is an index."""
        buffer, address = self.nest.operands[n].buffer, self.builder.index(at[n])
        if buffer is None:
            return address
        return load_element(self.builder, self.op, address, element_of(buffer.type), 64)

    def load_outputs(self, at: Position, even_unread: bool) -> dict[int, SSAValue]:
        """Loads the outputs that the body reads, or all of them if `even_unread`."""
        arguments = self.nest.body.args
        return {
            n: self.element(n, at)
            for n, operand in enumerate(self.nest.operands[: self.nest.outputs])
            if even_unread
            or any(arg.first_use for arg in arguments[operand.number :][:1])
        }

    def store(self, values: Values, at: Position) -> None:
        """Stores one value in each output."""
        for value, address in zip(values, at, strict=False):
            store_element(self.builder, self.op, value, self.builder.index(address), 64)

    def compute(
        self, at: Position, loaded: dict[int, SSAValue], offset: Index = 0
    ) -> Values:
        """
        Emits the body, or its last stage, and returns what it yields.

        `loaded` has the elements that need no load, by operand. `offset` is this
        iteration's place in the buffers between stages.
        """
        body = self.nest.body
        ops = self.stages.ops[-1] if self.stages else list(body.ops)[:-1]
        values = self._clone_ops(ops, at, loaded, offset)
        return [values[value] for value in terminator(body).operands]

    def _buffer_address(self, value: SSAValue, offset: Index) -> SSAValue:
        """Returns where the buffer between stages keeps `value` for one iteration."""
        start, item = self.buffers[value]
        return self.builder.pointer_add(start, self.builder.multiply(offset, item))

    def _make_buffers(self, stages: Stages, rows: int) -> None:
        """Allocates a buffer on the stack for each value that passes between stages."""
        for value in stages.passed:
            made = memref.AllocaOp.get(value.type, shape=[rows * stages.chunk])
            start = self.builder.value(ptr.ToPtrOp(self.builder.value(made)))
            self.buffers[value] = start, item_bytes(self.op, made.memref.type, 64)

    def _run_early_stages(
        self, at: Position, loop: Loop, count: Index, first_offset: Index, carries: bool
    ) -> None:
        """
        Runs all stages but the last for `count` iterations, which fills the buffers.

        `carries` says that the outputs are running sums, which these stages never read.
        """
        assert self.stages is not None
        builder = self.builder
        for ops in self.stages.ops[:-1]:
            with builder.loop(0, count, independent=True) as trips:
                here, offset = (
                    self.advance(at, loop, trips),
                    builder.add(first_offset, trips),
                )
                old = {} if carries else self.load_outputs(here, even_unread=False)
                values = self._clone_ops(ops, here, old, offset)
                for value in self.stages.passed:
                    if value.owner in ops:
                        place = self._buffer_address(value, offset)
                        store_element(builder, self.op, values[value], place, 64)

    def _clone_ops(
        self,
        ops: Sequence[Operation],
        at: Position,
        loaded: dict[int, SSAValue],
        offset: Index,
    ) -> dict[SSAValue, SSAValue]:
        """Copies ops of the body, and maps the body's values to those of the copy."""
        builder, nest, values = self.builder, self.nest, dict(self.given)
        used = {v for op in ops for inner in op.walk() for v in inner.operands}
        if self.stages and ops is self.stages.ops[-1]:
            used.update(terminator(nest.body).operands)
        for value in self.buffers:
            if value in used and value.owner not in ops:
                place = self._buffer_address(value, offset)
                values[value] = load_element(builder, self.op, place, value.type, 64)
        # Bind the body's arguments, and find the value of each `linalg.index`.
        indices: dict[int, SSAValue] = {}
        for n, operand in enumerate(nest.operands):
            if operand.buffer is None:
                indices[operand.number] = self.element(n, at)
            elif operand.number < len(nest.body.args) and n in loaded:
                values[nest.body.args[operand.number]] = loaded[n]
            elif n >= nest.outputs:
                values[nest.body.args[operand.number]] = self.element(n, at)
        # Three kinds of op are replaced in the copy: an index by its value, a
        # comparison with a known outcome by that outcome, and an assertion by a call of
        # the runtime.
        for op in ops:
            made = builder.builder.insert(op.clone(values), builder.point)
            for old, new in list(zip(op.walk(), made.walk(), strict=True)):
                if isinstance(new, IndexOp):
                    index = values[old.results[0]] = indices[new.dim.value.data]
                    new.results[0].replace_all_uses_with(index)
                elif old in self.known:
                    with builder.at(InsertPoint.before(new)):
                        flag = values[old.results[0]] = builder.flag(self.known[old])
                    new.results[0].replace_all_uses_with(flag)
                elif isinstance(new, cf.AssertOp):
                    with (
                        builder.at(InsertPoint.before(new)),
                        builder.when(builder.negate(new.arg)),
                    ):
                        kind = builder.constant(failure_of(new), i32)
                        builder.call(runtime.FAIL, kind, self.messages[old])
                else:
                    continue
                new.detach()
                new.erase()
        return values

    def emit_across(
        self, plan: Schedule, across: Loop, borders: Borders | None, at: Position
    ) -> None:
        """
        Emits an innermost loop that computes one output element in each iteration.
        """
        builder, size = self.builder, across.size
        inputs = range(self.nest.outputs, len(self.nest.operands))
        # Each point of the unrolled reductions has a start, and inputs that `across`
        # does not move. Those are loaded once, ahead of the loop.
        window: list[tuple[Position, dict[int, SSAValue]]] = []
        for point in itertools.product(
            *(range(_static_size(x)) for x in plan.unrolled)
        ):
            start = at
            for loop, trips in zip(plan.unrolled, point, strict=True):
                start = self.advance(start, loop, trips)
            fixed = {
                n: self.element(n, start) for n in inputs if across.strides[n] == 0
            }
            window.append((start, fixed))

        def run_in_stages(begin: Index, end: Index, chunk: int) -> None:
            with builder.loop(begin, end, chunk) as done:
                start = self.advance(at, across, done)
                count = builder.minimum(builder.subtract(end, done), chunk)
                self._run_early_stages(start, across, count, 0, carries=False)
                with builder.loop(0, count, independent=True) as trips:
                    here = self.advance(start, across, trips)
                    old = self.load_outputs(here, even_unread=False)
                    self.store(self.compute(here, old, trips), here)

        def run(begin: Index, end: Index) -> None:
            if self.stages:
                run_in_stages(begin, end, self.stages.chunk)
                return
            with builder.loop(begin, end, independent=True) as trips:
                here = self.advance(at, across, trips)
                totals = self.load_outputs(here, even_unread=False)
                for start, fixed in window:
                    there = here if start is at else self.advance(start, across, trips)
                    totals = dict(enumerate(self.compute(there, fixed | totals)))
                self.store(list(totals.values()), here)

        if borders is None:
            run(0, size)
            return
        # The loop is split at the borders, and each stretch is clipped to this block.
        first = at[borders.operand]
        for begin, end, known in borders.stretches:
            self.known = known
            run(
                builder.maximum(builder.subtract(begin, first), 0),
                builder.minimum(builder.subtract(end, first), size),
            )

    def _emit_column_sums(
        self,
        plan: Schedule,
        across: Loop,
        borders: Borders | None,
        at: Position,
        sums: long_sums.ColumnSums,
    ) -> None:
        """Emits the reductions around `across`, which then adds to parts of sums."""
        count = self.nest.outputs
        reductions = [loop for loop in plan.outer if loop.reduces]
        in_parts = replace(across, strides=(1,) * count + across.strides[count:])

        def add_terms(point: list[Index]) -> None:
            here = at
            for loop, trips in zip(reductions, point, strict=True):
                here = self.advance(here, loop, trips)
            self.emit_across(plan, in_parts, borders, [*sums.parts, *here[count:]])

        outputs = [self.builder.index(address) for address in at[:count]]
        run = max(long_sums.RUN // prod(map(_static_size, plan.unrolled)), 1)
        sums.emit(outputs, across, reductions, run, add_terms)

    def emit_carried(self, plan: Schedule, at: Position) -> None:
        """Emits reductions that load their outputs once, and store them at the end."""
        builder, count = self.builder, self.nest.outputs

        def row_at(number: Index) -> Position:
            """Returns the position of one of the rows that are summed side by side."""
            if plan.across is None or number == 0:
                return at
            # Past the end, the last row is computed again, to the same values.
            last = builder.subtract(builder.subtract(plan.across.size, at[-1]), 1)
            return self.advance(at, plan.across, builder.minimum(number, last))

        rows = [row_at(number) for number in range(_interleaved_rows(plan))]
        *outer, inner = plan.carried
        chunk = self.stages.chunk if self.stages else 0
        if self.in_runs and not chunk:
            chunk = _run_length(inner)

        def run(starts: Sequence[Position], size: Index, totals: Values) -> Values:
            """Emits the innermost reduction, for the rows that begin at `starts`."""

            def iteration(point: list[Index], totals: Values) -> Values:
                results: list[SSAValue] = []
                for n, start in enumerate(starts):
                    own = dict(enumerate(totals[len(results) :][:count]))
                    here = self.advance(start, inner, point[0])
                    results += self.compute(here, own, builder.add(point[0], n * chunk))
                return results

            return builder.carrying_loops([(0, size, 1)], totals, iteration)

        def innermost(point: list[Index], totals: Values) -> Values:
            """
            Emits what lies inside the outer reductions, whose indices are `point`.

            If the inner loop is cut into chunks, `point` ends with the start of one.
            """

            def at_point(here: Position) -> Position:
                for loop, trips in zip(plan.carried, point, strict=False):
                    here = self.advance(here, loop, trips)
                return here

            size = inner.size
            if chunk:
                size = builder.minimum(builder.subtract(size, point[-1]), chunk)
            if self.stages:
                with builder.loop(0, len(rows)) as n:
                    start = at_point(row_at(n))
                    offset = builder.multiply(n, chunk)
                    self._run_early_stages(start, inner, size, offset, carries=True)
            starts = list(map(at_point, rows))
            if not self.in_runs:
                return run(starts, size, totals)
            parts = run(starts, size, [long_sums.no_terms(builder)] * len(totals))
            pairs = zip(totals, parts, strict=True)
            return [long_sums.plus_run(builder, *pair) for pair in pairs]

        bounds: list[tuple[Index, Index, Index]] = [(0, loop.size, 1) for loop in outer]
        if chunk:
            bounds.append((0, inner.size, chunk))
        old = [
            x for row in rows for x in self.load_outputs(row, even_unread=True).values()
        ]
        if self.in_runs:
            old = [long_sums.widened(builder, value) for value in old]
        new = builder.carrying_loops(bounds, old, innermost)
        if self.in_runs:
            new = [long_sums.narrowed(builder, total) for total in new]
        for n, row in enumerate(rows):
            self.store(new[n * count :][:count], row)

    def emit(
        self,
        plan: Schedule,
        borders: Borders | None,
        begin: Index,
        end: Index,
        at: Position,
    ) -> None:
        """Emits the whole kernel, which runs the tasks from `begin` to `end`."""
        builder = self.builder
        if self.stages:
            self._make_buffers(self.stages, _interleaved_rows(plan))
        sums = None
        if self.in_runs and plan.across and not plan.carried:
            columns = plan.block or _static_size(plan.across)
            sums = long_sums.ColumnSums(builder, self.nest.outputs, columns)
        with builder.loop(begin, end) as task, ExitStack() as nest:
            point = builder.unraveled(task, [loop.size for loop in plan.tasks])
            for loop, trips in zip(plan.tasks, point, strict=True):
                at = self.advance(at, loop, trips)
            for loop in plan.outer:
                if not (sums and loop.reduces):
                    trips = nest.enter_context(builder.loop(0, loop.size))
                    at = self.advance(at, loop, trips)
            if plan.carried:
                self.emit_carried(plan, at)
            elif across := plan.across:
                if plan.block:
                    left = builder.subtract(across.size, at[-1])
                    across = replace(across, size=builder.minimum(left, plan.block))
                if sums:
                    self._emit_column_sums(plan, across, borders, at, sums)
                else:
                    self.emit_across(plan, across, borders, at)


def _run_length(inner: Loop) -> int:
    """Returns the iterations in a run of a long sum's inner loop, or 0 for all."""
    is_contiguous = all(stride in (0, 1) for stride in inner.strides)
    length = long_sums.VECTOR_RUN if is_contiguous else long_sums.RUN
    return 0 if isinstance(inner.size, int) and inner.size <= length else length


def _interleaved_rows(plan: Schedule) -> int:
    """Returns how many sums run side by side."""
    return plan.block if plan.carried and plan.across else 1


def _checks_in(nest: LoopNest) -> list[cf.AssertOp]:
    return [op for op in nest.body.walk() if isinstance(op, cf.AssertOp)]


def _stages(nest: LoopNest, plan: Schedule, borders: Borders | None) -> Stages | None:
    """
    Splits the body into stages, if the innermost loop is long enough for that.

    Returns None if the loop is short, if it has unrolled reductions, or if the body
    runs best in one piece.
    """
    inner = plan.carried[-1] if plan.carried else plan.across
    if inner is None or plan.unrolled or guess_for_time(inner.size) < SHORTEST_CHUNK:
        return None
    if not plan.carried:
        return stages_of(nest.body, (), False, 1, has_borders=borders is not None)
    sums = nest.body.args[len(nest.body.args) - nest.outputs :]
    is_ordered = not sums_vectorize(nest)
    return stages_of(
        nest.body, sums, is_ordered, _interleaved_rows(plan), has_borders=False
    )


def _static_size(loop: Loop) -> int:
    assert isinstance(loop.size, int)
    return loop.size


def _message(builder: KernelBuilder, check: cf.AssertOp) -> SSAValue:
    """Emits the text that a failed assertion reports, and returns its address."""
    made = builder.call(runtime.TEXT)
    made.attributes["text"] = StringAttr(f"{place(check)}: error: {check.msg.data}")
    return made.results[0]


def _cycles(builder: KernelBuilder, nest: LoopNest) -> Index:
    """Emits an estimate of the whole nest's cycles, which decides on threads."""
    body = total_cost(nest.body.ops)
    # A nest that is worth sharing outgrows the first cache, so an access counts double.
    accesses = 2 * SIMPLE_OP_CYCLES * len(nest.operands)
    iteration = Cost(body.scalar_cycles + accesses, body.vectorizes)
    # An iteration may take less than a cycle, so this counts in sixteenths of one.
    # The constant comes last, so that nests of one shape share the product of sizes.
    return builder.quotient(
        builder.product([*nest.sizes, ceil(16 * iteration.cycles)]), 16
    )


def call_loop_kernel(
    builder: KernelBuilder, kernels: Kernels, op: Operation, nest: LoopNest
) -> None:
    """Schedules the nest, and calls a kernel that runs it. No size may be zero."""
    in_runs = long_sums.is_long_sum(nest)
    max_block = long_sums.most_columns(op, nest) if in_runs else None
    plan, numbers = schedule(builder, nest, max_block), list[Index]()

    def as_argument(number: Index, is_useful: bool) -> Index:
        """Makes a number an argument of the kernel, unless it helps as a constant."""
        if is_useful and isinstance(number, int):
            return number
        numbers.append(number)
        return _UNKNOWN

    borders = plan.across and borders_of(nest, plan.across)
    template, captured = plan.with_numbers(as_argument), captured_by(nest.body)
    inputs = {value: value for value in captured if not is_constant(value)}
    inputs |= {nest.body.args[n]: value for n, value in nest.scalars.items()}
    starts = [start_of(builder, op, each) for each in nest.operands if each.buffer]
    stages = _stages(nest, plan, borders)
    messages = [_message(builder, check) for check in _checks_in(nest)]
    operands = tuple(
        (each.number, each.buffer and element_of(each.buffer.type))
        for each in nest.operands
    )

    def fill(builder: KernelBuilder, arguments: Values) -> None:
        """Emits the kernel. It takes its arguments in the order of the call below."""
        rest = iter(arguments[3:])
        own = template.with_numbers(lambda n, _: next(rest) if n == _UNKNOWN else n)
        at: Position = [next(rest) if each.buffer else 0 for each in nest.operands]
        given = {value: next(rest) for value in inputs}
        for value in captured:
            if value not in given and isinstance(value.owner, Operation):
                given[value] = builder.value(value.owner.clone())
        kernel = _KernelEmitter(builder, op, nest, given, list(rest), stages, in_runs)
        kernel.emit(own, borders, arguments[0], arguments[1], [*at, 0])

    types = [INDEX] * (3 + len(numbers)) + [POINTER] * len(starts)
    types += [value.type for value in (*inputs.values(), *messages)]
    # The key holds all that the kernel's code depends on.
    cuts = borders and tuple(each.end for each in borders.stretches)
    key = (
        template,
        cuts,
        stages is None,
        in_runs,
        operands,
        nest.outputs,
        tuple(types),
        fingerprint(nest.body),
    )
    builder.invoke_on_range(
        kernels.get(key, op, types, fill),
        builder.product(loop.size for loop in plan.tasks),
        _cycles(builder, nest),
        [*numbers, *starts, *inputs.values(), *messages],
    )
