"""A scheduled nest as a function, which all ops that differ only in numbers share."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from math import ceil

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
from xdsl_bufferize.backend.kernels.borders import Borders, borders_of
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_nest import Loop, LoopNest, Stream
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
"""For each stream an address or an index, and then where the block starts."""
Values = Sequence[SSAValue]
_UNKNOWN = DYNAMIC_INDEX
"""Stands for a number that a kernel takes as an argument."""


def start_of(code: KernelBuilder, op: Operation, stream: Stream) -> SSAValue:
    assert stream.buffer is not None
    distance = code.multiply(stream.start, item_bytes(op, stream.buffer.type, 64))
    return code.moved(code.value(ptr.ToPtrOp(stream.buffer)), distance)


class _Kernel:
    def __init__(
        self,
        code: KernelBuilder,
        op: Operation,
        nest: LoopNest,
        given: dict[SSAValue, SSAValue],
        messages: Values,
        stages: Stages | None,
    ) -> None:
        """`given` has the captured values, and the arguments for scalar inputs."""
        self.code, self.op, self.nest = code, op, nest
        self.given, self.stages = given, stages
        self.messages = dict[Operation, SSAValue](
            zip(_checks_in(nest), messages, strict=True)
        )
        self.buffers: dict[SSAValue, tuple[SSAValue, int]] = {}
        """For each value that stages pass on, its buffer and the bytes of one."""
        self.known: dict[Operation, bool] = {}
        self.items = [
            item_bytes(op, stream.buffer.type, 64) if stream.buffer else None
            for stream in nest.streams
        ]

    def moved(self, at: Position, loop: Loop, trips: Index) -> Position:
        code, moved = self.code, Position()
        for start, stride, item in zip(
            at, loop.strides, [*self.items, None], strict=True
        ):
            distance = code.multiply(trips, code.multiply(stride, item or 1))
            moved.append(
                code.moved(code.index(start), distance)
                if item
                else code.add(start, distance)
            )
        return moved

    def element(self, n: int, at: Position) -> SSAValue:
        buffer, address = self.nest.streams[n].buffer, self.code.index(at[n])
        if buffer is None:
            return address
        return load_element(self.code, self.op, address, element_of(buffer.type), 64)

    def old_values(self, at: Position, all_: bool) -> dict[int, SSAValue]:
        """Those of the outputs, or of those that the body reads."""
        arguments = self.nest.body.args
        return {
            n: self.element(n, at)
            for n, stream in enumerate(self.nest.streams[: self.nest.outputs])
            if all_ or any(arg.first_use for arg in arguments[stream.number :][:1])
        }

    def store(self, values: Values, at: Position) -> None:
        for value, address in zip(values, at, strict=False):
            store_element(self.code, self.op, value, self.code.index(address), 64)

    def compute(
        self, at: Position, ready: dict[int, SSAValue], slot: Index = 0
    ) -> Values:
        """
        Emits the body, or its last stage, and gives what it yields. `ready` has the
        elements that need no load. `slot` is this iteration's place in the buffers.
        """
        body = self.nest.body
        ops = self.stages.ops[-1] if self.stages else list(body.ops)[:-1]
        values = self._copy(ops, at, ready, slot)
        return [values[value] for value in terminator(body).operands]

    def _place(self, value: SSAValue, slot: Index) -> SSAValue:
        start, item = self.buffers[value]
        return self.code.moved(start, self.code.multiply(slot, item))

    def _make_buffers(self, stages: Stages, rows: int) -> None:
        for value in stages.passed:
            made = memref.AllocaOp.get(value.type, shape=[rows * stages.chunk])
            start = self.code.value(ptr.ToPtrOp(self.code.value(made)))
            self.buffers[value] = start, item_bytes(self.op, made.memref.type, 64)

    def _run_early_stages(
        self, at: Position, loop: Loop, count: Index, first_slot: Index, carries: bool
    ) -> None:
        """Fills the buffers for `count` iterations of the loop from `at` on."""
        assert self.stages is not None
        code = self.code
        for ops in self.stages.ops[:-1]:
            with code.loop(0, count, independent=True) as trips:
                here, slot = self.moved(at, loop, trips), code.add(first_slot, trips)
                old = {} if carries else self.old_values(here, all_=False)
                values = self._copy(ops, here, old, slot)
                for value in self.stages.passed:
                    if value.owner in ops:
                        place = self._place(value, slot)
                        store_element(code, self.op, values[value], place, 64)

    def _copy(
        self,
        ops: Sequence[Operation],
        at: Position,
        ready: dict[int, SSAValue],
        slot: Index,
    ) -> dict[SSAValue, SSAValue]:
        """Copies ops of the body, and maps the body's values to those of the copy."""
        code, nest, values = self.code, self.nest, dict(self.given)
        used = {v for op in ops for inner in op.walk() for v in inner.operands}
        if self.stages and ops is self.stages.ops[-1]:
            used.update(terminator(nest.body).operands)
        for value in self.buffers:
            if value in used and value.owner not in ops:
                place = self._place(value, slot)
                values[value] = load_element(code, self.op, place, value.type, 64)
        indices: dict[int, SSAValue] = {}
        for n, stream in enumerate(nest.streams):
            if stream.buffer is None:
                indices[stream.number] = self.element(n, at)
            elif stream.number < len(nest.body.args) and n in ready:
                values[nest.body.args[stream.number]] = ready[n]
            elif n >= nest.outputs:
                values[nest.body.args[stream.number]] = self.element(n, at)
        for op in ops:
            made = code.builder.insert(op.clone(values), code.point)
            for old, new in list(zip(op.walk(), made.walk(), strict=True)):
                if isinstance(new, IndexOp):
                    index = values[old.results[0]] = indices[new.dim.value.data]
                    new.results[0].replace_all_uses_with(index)
                elif old in self.known:
                    with code.at(InsertPoint.before(new)):
                        flag = values[old.results[0]] = code.flag(self.known[old])
                    new.results[0].replace_all_uses_with(flag)
                elif isinstance(new, cf.AssertOp):
                    with (
                        code.at(InsertPoint.before(new)),
                        code.when(code.negate(new.arg)),
                    ):
                        kind = code.constant(failure_of(new), i32)
                        code.call(runtime.FAIL, kind, self.messages[old])
                else:
                    continue
                new.detach()
                new.erase()
        return values

    def across(
        self, plan: Schedule, across: Loop, borders: Borders | None, at: Position
    ) -> None:
        code, size = self.code, across.size
        if plan.block:
            size = code.least(code.sub(size, at[-1]), plan.block)
        inputs = range(self.nest.outputs, len(self.nest.streams))
        window: list[tuple[Position, dict[int, SSAValue]]] = []
        for point in itertools.product(*(range(_static(x)) for x in plan.unrolled)):
            start = at
            for loop, trips in zip(plan.unrolled, point, strict=True):
                start = self.moved(start, loop, trips)
            fixed = {
                n: self.element(n, start) for n in inputs if across.strides[n] == 0
            }
            window.append((start, fixed))

        def run_in_stages(begin: Index, end: Index, chunk: int) -> None:
            with code.loop(begin, end, chunk) as done:
                start = self.moved(at, across, done)
                count = code.least(code.sub(end, done), chunk)
                self._run_early_stages(start, across, count, 0, carries=False)
                with code.loop(0, count, independent=True) as trips:
                    here = self.moved(start, across, trips)
                    old = self.old_values(here, all_=False)
                    self.store(self.compute(here, old, trips), here)

        def run(begin: Index, end: Index) -> None:
            if self.stages:
                run_in_stages(begin, end, self.stages.chunk)
                return
            with code.loop(begin, end, independent=True) as trips:
                here = self.moved(at, across, trips)
                totals = self.old_values(here, all_=False)
                for start, fixed in window:
                    there = here if start is at else self.moved(start, across, trips)
                    totals = dict(enumerate(self.compute(there, fixed | totals)))
                self.store(list(totals.values()), here)

        if borders is None:
            run(0, size)
            return
        first = at[borders.stream]
        for begin, end, known in borders.stretches:
            self.known = known
            run(
                code.most(code.sub(begin, first), 0),
                code.least(code.sub(end, first), size),
            )

    def carried(self, plan: Schedule, at: Position) -> None:
        code, count = self.code, self.nest.outputs

        def row_at(number: Index) -> Position:
            if plan.across is None or number == 0:
                return at
            # Past the end, the last row is computed again, to the same values.
            last = code.sub(code.sub(plan.across.size, at[-1]), 1)
            return self.moved(at, plan.across, code.least(number, last))

        rows = [row_at(number) for number in range(_rows_of(plan))]
        *outer, inner = plan.carried
        chunk = self.stages.chunk if self.stages else 0

        def run(starts: Sequence[Position], size: Index, totals: Values) -> Values:
            def iteration(point: list[Index], totals: Values) -> Values:
                results: list[SSAValue] = []
                for n, start in enumerate(starts):
                    own = dict(enumerate(totals[len(results) :][:count]))
                    here = self.moved(start, inner, point[0])
                    results += self.compute(here, own, code.add(point[0], n * chunk))
                return results

            return code.fold([(0, size, 1)], totals, iteration)

        def innermost(point: list[Index], totals: Values) -> Values:
            """With stages, `point` ends with the start of a chunk of the inner loop."""

            def at_point(here: Position) -> Position:
                for loop, trips in zip(plan.carried, point, strict=False):
                    here = self.moved(here, loop, trips)
                return here

            size = inner.size
            if self.stages:
                size = code.least(code.sub(size, point[-1]), chunk)
                with code.loop(0, len(rows)) as n:
                    start = at_point(row_at(n))
                    slot = code.multiply(n, chunk)
                    self._run_early_stages(start, inner, size, slot, carries=True)
            return run(list(map(at_point, rows)), size, totals)

        bounds: list[tuple[Index, Index, Index]] = [(0, loop.size, 1) for loop in outer]
        if self.stages:
            bounds.append((0, inner.size, chunk))
        old = [x for row in rows for x in self.old_values(row, all_=True).values()]
        new = code.fold(bounds, old, innermost)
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
        code = self.code
        if self.stages:
            self._make_buffers(self.stages, _rows_of(plan))
        with code.loop(begin, end) as task, ExitStack() as nest:
            point = code.unraveled(task, [loop.size for loop in plan.tasks])
            for loop, trips in zip(plan.tasks, point, strict=True):
                at = self.moved(at, loop, trips)
            for loop in plan.outer:
                at = self.moved(at, loop, nest.enter_context(code.loop(0, loop.size)))
            if plan.carried:
                self.carried(plan, at)
            elif plan.across:
                self.across(plan, plan.across, borders, at)


def _rows_of(plan: Schedule) -> int:
    """How many sums run side by side."""
    return plan.block if plan.carried and plan.across else 1


def _checks_in(nest: LoopNest) -> list[cf.AssertOp]:
    return [op for op in nest.body.walk() if isinstance(op, cf.AssertOp)]


def _stages(nest: LoopNest, plan: Schedule, borders: Borders | None) -> Stages | None:
    inner = plan.carried[-1] if plan.carried else plan.across
    if inner is None or plan.unrolled or guess_for_time(inner.size) < SHORTEST_CHUNK:
        return None
    if not plan.carried:
        return stages_of(nest.body, (), False, 1, has_borders=borders is not None)
    sums = nest.body.args[len(nest.body.args) - nest.outputs :]
    is_ordered = not sums_vectorize(nest)
    return stages_of(nest.body, sums, is_ordered, _rows_of(plan), has_borders=False)


def _static(loop: Loop) -> int:
    assert isinstance(loop.size, int)
    return loop.size


def _message(code: KernelBuilder, check: cf.AssertOp) -> SSAValue:
    made = code.call(runtime.TEXT)
    made.attributes["text"] = StringAttr(f"{place(check)}: error: {check.msg.data}")
    return made.results[0]


def _cycles(code: KernelBuilder, nest: LoopNest) -> Index:
    body = total_cost(nest.body.ops)
    accesses = SIMPLE_OP_CYCLES * len(nest.streams)
    iteration = Cost(body.scalar_cycles + accesses, body.vectorizes)
    # An iteration may take less than a cycle, so this counts in sixteenths of one.
    return code.quotient(code.product([ceil(16 * iteration.cycles), *nest.sizes]), 16)


def call_loop_kernel(
    code: KernelBuilder, kernels: Kernels, op: Operation, nest: LoopNest
) -> None:
    """No size may be zero."""
    plan, numbers = schedule(code, nest), list[Index]()

    def hide(number: Index, is_useful: bool) -> Index:
        if is_useful and isinstance(number, int):
            return number
        numbers.append(number)
        return _UNKNOWN

    borders = plan.across and borders_of(nest, plan.across)
    shape, captured = plan.with_numbers(hide), captured_by(nest.body)
    inputs = {value: value for value in captured if not is_constant(value)}
    inputs |= {nest.body.args[n]: value for n, value in nest.scalars.items()}
    starts = [start_of(code, op, each) for each in nest.streams if each.buffer]
    stages = _stages(nest, plan, borders)
    messages = [_message(code, check) for check in _checks_in(nest)]
    streams = tuple(
        (each.number, each.buffer and element_of(each.buffer.type))
        for each in nest.streams
    )

    def fill(code: KernelBuilder, arguments: Values) -> None:
        rest = iter(arguments[3:])
        own = shape.with_numbers(lambda n, _: next(rest) if n == _UNKNOWN else n)
        at: Position = [next(rest) if each.buffer else 0 for each in nest.streams]
        given = {value: next(rest) for value in inputs}
        for value in captured:
            if value not in given and isinstance(value.owner, Operation):
                given[value] = code.value(value.owner.clone())
        kernel = _Kernel(code, op, nest, given, list(rest), stages)
        kernel.emit(own, borders, arguments[0], arguments[1], [*at, 0])

    types = [INDEX] * (3 + len(numbers)) + [POINTER] * len(starts)
    types += [value.type for value in (*inputs.values(), *messages)]
    cuts = borders and tuple(each.end for each in borders.stretches)
    key = (
        shape,
        cuts,
        stages is None,
        streams,
        nest.outputs,
        tuple(types),
        fingerprint(nest.body),
    )
    code.invoke_on_range(
        kernels.get(key, op, types, fill),
        code.product(loop.size for loop in plan.tasks),
        _cycles(code, nest),
        [*numbers, *starts, *inputs.values(), *messages],
    )
