"""
Replacing a group's ops by one `scf.for` over tiles.

    %a = linalg.matmul ins(%x, %w) outs(%zeros : tensor<1024x512xf32>)
    %y = linalg.matmul ins(%a, %v) outs(%zeros : tensor<1024x16xf32>)

becomes

    %y = scf.for %i = 0 to 1024 step 128 iter_args(%so_far = %empty) {
      %rows = tensor.extract_slice %x[%i, 0] [128, 64]
      %a = linalg.matmul ins(%rows, %w) outs(%zeros : tensor<128x512xf32>)
      %b = linalg.matmul ins(%a, %v) outs(%zeros : tensor<128x16xf32>)
      scf.yield tensor.insert_slice %b into %so_far[%i, 0] [128, 16]
    }

The later stages then compute each tile in its place, and hoist the tiles' buffers.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, reduce
from typing import NamedTuple

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import TensorType
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.analysis.tensors.tensor_flow import destinations_of
from xdsl_bufferize.interfaces.tiling import Rows, Tile
from xdsl_bufferize.ir.build.folding_builder import INDEX, unit_slice
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import op_name
from xdsl_bufferize.ir.reasons import Reason, plain_location
from xdsl_bufferize.ir.tiled_loops import is_tiled_loop, mark_tiled_loop
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.tiling.groups import Member
from xdsl_bufferize.prepare.tiling.measures import item_bytes
from xdsl_bufferize.prepare.tiling.planning import PlannedLoop
from xdsl_bufferize.prepare.tiling.ranges import Course, Range, Ranges
from xdsl_bufferize.prepare.tiling.remarks import loop_remark
from xdsl_bufferize.value_types.linear import ZERO, Linear, product
from xdsl_bufferize.value_types.shaped import dimensions, element_of, shape_of
from xdsl_bufferize.value_types.slices import Index, Slice

_WORTHWHILE_BYTES = 1 << 20
"""Tiles of this size are long enough that starting their ops takes next to no time."""
_WINDOW = Reason("a window slides over this tensor, so its tile follows earlier rows")
_CARRIED = Reason("a tiled loop carries the rows that the next window needs again")


class _SharedConstants(TensorBuilder):
    """A builder that makes each constant index once, at `ahead`, before the loop."""

    constants: dict[int, SSAValue]
    ahead: InsertPoint

    def index(self, index: Index) -> SSAValue:
        if not isinstance(index, int):
            return index
        if index not in self.constants:
            with self.at(self.ahead):
                self.constants[index] = super().index(index)
        return self.constants[index]


class _Made(NamedTuple):
    """The rows of a member's result that one iteration has made."""

    tile: SSAValue
    course: Course
    rows: Range


class LoopEmitter:
    """
    Builds one planned loop, with `_outside` inserting before it and `_inside` in its
    body. `groups.py` explains members, beats, rates, leads and histories.
    """

    def __init__(self, plan: PlannedLoop, rewriter: PatternRewriter) -> None:
        self._plan, self._rewriter = plan, rewriter
        self._group, self._sizes = plan.loop.group, plan.loop.measures.sizes
        self._tiled = [member for member in self._group.members.values() if member.rate]
        assert plan.loop.around.last.next_op is not None
        self._point = InsertPoint.before(plan.loop.around.last.next_op)
        self._outside = _SharedConstants(
            rewriter, self._point, plain_location(plan.loop.seed.op)
        )
        self._outside.constants, self._outside.ahead = {}, self._point
        self._body = Block(arg_types=[INDEX])
        self._inside = copy(self._outside)
        self._inside.point = InsertPoint.at_end(self._body)
        self._first_beat = min(-member.lead // member.rate for member in self._tiled)
        self._made: dict[SSAValue, _Made] = {}
        self._windows: dict[SSAValue, SSAValue] = {}
        self._whole: dict[SSAValue, SSAValue] = {}
        """Maps a tensor that is not made in tiles to its stand-in inside the loop."""

    def emit(self) -> scf.ForOp:
        """
        Replaces the group's ops by the loop, and returns it.

        Its iter_args are the outputs as far as they are filled, and then the rows that
        are carried for sliding windows.
        """
        group, outside = self._group, self._outside
        for member in self._tiled:
            self._check_sizes(member)
        ends = (self._beats_of(group.members[each.op]) for each in group.outputs)
        end = reduce(outside.maximum, dict.fromkeys(ends))
        self._step = self._beats_in_iteration(end)
        beat = self._body.args[0]
        self._ranges = Ranges(outside, self._inside, beat, self._step, end)
        inits = [*map(self._output_init, group.outputs)]
        inits += map(self._carried_init, group.history)
        arguments: list[SSAValue] = [
            self._body.insert_arg(v.type, n) for n, v in enumerate(inits, 1)
        ]
        self._so_far: dict[SSAValue, SSAValue] = dict(
            zip(group.outputs, arguments, strict=False)
        )
        self._carried = dict(
            zip(group.history, arguments[len(group.outputs) :], strict=True)
        )
        for output, replaced in self._plan.loop.overwritten.items():
            self._whole[replaced] = self._so_far[output]
        # A tile can be computed in its final place only if that place is known first.
        for member in self._tiled:
            self._ranges.of(self._course(member))
        for member in group.members.values():
            self._inside.location = plain_location(member.op)
            self._run(member)
        # Outputs are inserted last, since an input that they replace is read until
        # then.
        passed = [*map(self._next_output, group.outputs), *self._carried.values()]
        self._inside.insert(scf.YieldOp(*passed))
        start, stop, step = map(outside.index, (0, end, self._step))
        loop = outside.insert(scf.ForOp(start, stop, step, inits, self._body))
        loop.location = loop_remark(self._plan).at(loop.location)
        mark_tiled_loop(loop)
        self._replace_members(loop)
        return loop

    def _replace_members(self, loop: scf.ForOp) -> None:
        """Moves the ops that wait for the loop behind it, and erases the members."""
        rewriter = self._rewriter
        for task in self._group.after:
            task.op.detach()
            rewriter.insert(task.op, self._point)
        for output, result in zip(self._group.outputs, loop.results, strict=False):
            result.name_hint = output.name_hint
            rewriter.replace_all_uses_with(output, result)
        for op in reversed(self._group.members):
            rewriter.erase(op)

    # Before the loop.

    @cached_property
    def _forms(self) -> FormBuilder:
        symbolic = self._sizes.symbolic
        position = symbolic.numbering.end[self._plan.loop.around.last]
        return FormBuilder(symbolic, self._outside, position)

    def _form(self, value: SSAValue, axis: int) -> Linear:
        """Returns the size of one dimension, as a linear form of dynamic sizes."""
        form = self._sizes.form(value, axis)
        return self._forms.simplified(form) if form.terms else form

    def _index(self, form: Linear) -> Index:
        """Returns a form as a number, or as a value computed before the loop."""
        return self._forms.index(form) if form.terms else form.constant

    def _all_sizes(self, value: SSAValue) -> list[Index]:
        """Returns the value's sizes, with a number exactly where its type has one."""
        return [
            self._outside.index(self._index(self._form(value, axis)))
            if size is None
            else size
            for axis, size in enumerate(shape_of(value.type))
        ]

    def _sizes_with(self, value: SSAValue, axis: int, size: Index) -> list[Index]:
        sizes = self._all_sizes(value)
        sizes[axis] = size
        return sizes

    def _steps(self, member: Member) -> Index:
        """Returns how many steps the member's op has in all."""
        value, measured = member.tiling.measure(member.op)
        axis, step = measured.dimension, measured.step
        form = self._form(value, axis)
        if (exact := form.exact_quotient(Linear(step))) is not None:
            return self._index(exact)
        return self._outside.quotient(self._index(form), step)

    def _course(self, member: Member) -> Course:
        """
        Returns the member's course. Leads are shifted so that the loop can count from
        0, even if it has to start early for a member that runs ahead.
        """
        lead = member.lead + self._first_beat * member.rate
        return Course(member.rate, lead, self._steps(member))

    def _beats_of(self, member: Member) -> Index:
        """Returns how many beats the loop needs to finish this member."""
        rate, lead, length = self._course(member)
        return self._outside.ceil_div(self._outside.subtract(length, lead), rate)

    def _check_sizes(self, member: Member) -> None:
        """
        Emits a run-time check of each sliced operand that is not known to fit.

        The whole op would fail on an operand with the wrong number of rows, but its
        tiles are cut to size and would not notice.
        """
        builder, op = self._outside, member.op
        value, measured = member.tiling.measure(op)
        axis, step = measured.dimension, measured.step
        for number, rows in member.tiling.operands.items():
            have = self._form(op.operands[number], rows.dimension)
            taken = self._form(value, axis).scaled(rows.step)
            taken = taken.plus(Linear(rows.offset + rows.halo), step)
            spare = have.scaled(step).plus(taken, -1)
            if rows.clipped or spare == ZERO:
                continue
            if not rows.is_exact and spare.value is not None and spare.value > 0:
                continue
            predicate, steps = "eq" if rows.is_exact else "sge", self._steps(member)
            needed = builder.add(
                builder.multiply(steps, rows.step), rows.offset + rows.halo
            )
            fits = builder.compare(predicate, self._index(have), needed)
            if not rows.is_exact:
                fits = builder.either(fits, builder.compare("eq", steps, 0))
            message = (
                f"the sizes of operand {number} of {op_name(op)} do not fit the others"
            )
            require(builder, fits, Failure.SIZE, message)

    def _beats_in_iteration(self, end: Index) -> Index:
        """
        Returns the loop's step, which is normally the planned number of beats.

        If the bytes of a row have no static bound, the plan rests on a guess. The step
        is then computed at run time, as the number of beats that fit the planned bytes.
        """
        plan, builder, in_beat = self._plan, self._outside, ZERO
        for each in plan.loop.tensors_at_peak():
            assert isinstance(each, OpResult)
            if (rows := self._group.rows_of(each)) is not None:
                axes = range(len(shape_of(each.type)))
                row = product(self._most(each, n) for n in axes if n != rows.dimension)
                count = self._group.members[each.op].rate * rows.step
                in_beat = in_beat.plus(row, count * item_bytes(each))
        if self._sizes.is_bounded(in_beat):
            return plan.beats
        room = plan.room if plan.is_nested else plan.loop.tile_bytes(plan.beats)
        beat_bytes = builder.maximum(self._index(in_beat), 1)
        fitting = builder.quotient(room, beat_bytes)
        length = self._form(plan.loop.seed, self._axis(plan.loop.seed))
        if not plan.is_nested and {*length.symbols} & {*in_beat.symbols}:
            # The rows of a square tensor are far shorter than guessed in most runs,
            # and more of them than were planned would save no time.
            worthwhile = builder.quotient(_WORTHWHILE_BYTES, beat_bytes)
            fitting = builder.minimum(fitting, builder.maximum(worthwhile, plan.beats))
        return builder.maximum(builder.minimum(fitting, end), 1)

    def _most(self, value: SSAValue, axis: int) -> Linear:
        """
        Returns a size, or its greatest value in any iteration of the tiled loops around
        this one. A step that follows from it is known ahead of the whole nest, where
        the buffers of the tiles are reserved.
        """
        form, last = self._form(value, axis), self._plan.loop.around.last
        outermost = last
        while is_tiled_loop(around := outermost.parent_op()):
            assert around is not None
            outermost = around
        if outermost is last:
            return form
        symbolic = self._sizes.symbolic
        start = symbolic.numbering.start
        return symbolic.early_bound(form, start[last], start[outermost]) or form

    def _new(
        self, builder: TensorBuilder, like: SSAValue, sizes: Sequence[Index]
    ) -> SSAValue:
        return builder.empty(_type_with(like, sizes), sizes)

    def _output_init(self, output: OpResult) -> SSAValue:
        """
        Returns the tensor that the loop fills for an output: the destination in which
        tiles accumulate, an input that may be overwritten, or else a new one.
        """
        if self._group.members[output.op].accumulates:
            return output.op.operands[destinations_of(output.op)[output]]
        if (replaced := self._plan.loop.overwritten.get(output)) is not None:
            return replaced
        cause = (
            f"the result of {op_name(output.op)} leaves its tiled loop, so it is whole"
        )
        builder = copy(self._outside)
        builder.location = Reason(cause, write=output.op.location).at(
            plain_location(output.op)
        )
        return builder.empty(output.type, self._all_sizes(output))

    def _carried_init(self, value: OpResult) -> SSAValue:
        """
        Returns the first value of a tensor's carried rows. It can be uninitialized,
        since no window reaches before row 0.
        """
        sizes = self._sizes_with(value, self._axis(value), self._group.history[value])
        return self._new(self._outside.because(_CARRIED), value, sizes)

    def _axis(self, value: OpResult) -> int:
        rows = self._group.rows_of(value)
        assert rows is not None
        return rows.dimension

    # Inside the loop.

    def _part(self, value: SSAValue, axis: int, start: Index, count: Index) -> Slice:
        """Returns the slice of `count` rows of `axis`, with all of each other axis."""
        offsets: list[Index] = [0] * len(shape_of(value.type))
        offsets[axis] = start
        return unit_slice(offsets, self._sizes_with(value, axis, count))

    def _run(self, member: Member) -> None:
        """Emits one tile of the member, or all of its op if its rate is 0."""
        op, tiling, builder = member.op, member.tiling, self._inside
        operands = [self._whole.get(value, value) for value in op.operands]
        if not member.rate:
            made = builder.insert(op.clone())
            made.operands = operands
            self._whole.update(zip(op.results, made.results, strict=True))
            return
        course = self._course(member)
        steps = self._ranges.of(course)
        sizes: dict[SSAValue, Sequence[Index]] = {}
        for number, rows in tiling.operands.items():
            value = op.operands[number]
            operands[number], count = self._sliced(value, rows, course, steps)
            sizes[value] = self._sizes_with(value, rows.dimension, count)
        if member.accumulates:
            for result, number in destinations_of(op).items():
                operands[number] = self._so_far[result]
        made_rows: dict[OpResult, tuple[Course, Range]] = {}
        for number, rows in tiling.results.items():
            result = op.results[number]
            own = self._course_of_rows(result, rows, course)
            made_rows[result] = own, self._ranges.scaled(own, steps, rows.step)
            count = made_rows[result][1].count
            sizes[result] = self._sizes_with(result, rows.dimension, count)
        types = [_type_with(r, sizes[r]) if r in sizes else r.type for r in op.results]
        tile = Tile(
            op, operands, types, steps.first, steps.count, sizes.__getitem__, builder
        )
        for result, new in zip(op.results, tiling.build(tile), strict=True):
            if member.accumulates:
                self._so_far[result] = new
                continue
            self._made[result] = _Made(new, *made_rows[result])
            if result in self._carried:
                self._slide_window(result)

    def _course_of_rows(self, value: SSAValue, rows: Rows, steps: Course) -> Course:
        """Converts an op's course, in steps, to that of one of its tensors, in rows."""
        length = self._index(self._form(value, rows.dimension))
        return Course(
            steps.rate * rows.step, steps.lead * rows.step + rows.offset, length
        )

    def _sliced(
        self, value: SSAValue, rows: Rows, course: Course, steps: Range
    ) -> tuple[SSAValue, Index]:
        """
        Returns the slice of an operand that these steps take, and its number of rows.

        An empty or filled tensor is made anew, and any other from outside the loop is
        sliced. A member's result comes from its sliding window if it has one, and
        otherwise from the tile that this iteration has made.
        """
        builder, axis = self._inside, rows.dimension
        wanted = self._course_of_rows(value, rows, course)
        taken = self._ranges.of(wanted) if rows.clipped else self._taken(rows, steps)
        made = self._made.get(value)
        if made is None and (blank := _blank_behind(value)) is not None:
            return self._remade(blank, value, axis, taken.count), taken.count
        if made is None:
            source, start = self._whole.get(value, value), taken.first
            if not rows.is_exact:
                start = self._unless_empty(taken, start)
        elif value in self._windows:
            assert isinstance(value, OpResult)
            behind = self._group.history[value] + wanted.lead - made.course.lead
            source, start = self._windows[value], builder.add(taken.skipped, behind)
        elif not rows.halo and not rows.partial and wanted == made.course:
            type_ = _type_with(value, self._sizes_with(value, axis, taken.count))
            return builder.cast(made.tile, type_), taken.count
        else:
            start = builder.subtract(taken.first, made.rows.first) if rows.offset else 0
            source, start = made.tile, self._unless_empty(taken, start)
        part = self._part(value, axis, start, taken.count)
        return builder.extract_slice(source, part), taken.count

    def _taken(self, rows: Rows, steps: Range) -> Range:
        """Returns the rows of an operand that these steps read, with their halo."""
        builder = self._inside
        first, count, skipped = (builder.multiply(n, rows.step) for n in steps.numbers)
        if rows.halo:
            count = self._unless_empty(steps, builder.add(count, rows.halo))
        return Range(
            builder.add(first, rows.offset), count, skipped, steps.may_be_empty
        )

    def _unless_empty(self, rows: Range, number: Index) -> Index:
        """
        Returns `number`, or 0 in an iteration where `rows` is empty. The offsets and
        sizes of an empty tile could otherwise be out of bounds.
        """
        if not rows.may_be_empty or number == 0:
            return number
        builder = self._inside
        return builder.select(builder.compare("sgt", rows.count, 0), number, 0)

    def _remade(
        self, blank: Operation, like: SSAValue, axis: int, count: Index
    ) -> SSAValue:
        """An empty or filled tensor is made anew at the size of the tile."""
        reason = Reason("one tile of a tensor that a tiled loop never holds whole")
        sizes = self._sizes_with(like, axis, count)
        empty = self._new(self._inside.because(reason), like, sizes)
        if isinstance(blank, FillOp):
            return self._inside.fill(blank.inputs[0], empty).results[0]
        return empty

    def _slide_window(self, value: OpResult) -> None:
        """
        Joins the carried rows and the new tile into the window that readers slice.

        With a history of 2 and tiles of 4, the carried rows 2 and 3 and the new rows 4
        to 7 make a window of 6. Its last rows, 6 and 7, are carried to the next
        iteration.
        """
        builder, axis, made = self._inside, self._axis(value), self._made[value]
        history = self._group.history[value]
        advance = self._outside.multiply(self._step, made.course.rate)
        sizes = self._sizes_with(value, axis, self._outside.add(advance, history))
        window = self._new(builder.because(_WINDOW), value, sizes)
        start = builder.add(made.rows.skipped, history)
        fresh = self._part(value, axis, start, made.rows.count)
        window = builder.because(_WINDOW).insert_slice(made.tile, window, fresh)
        builder, earliest = (
            builder.because(_CARRIED),
            self._part(value, axis, 0, history),
        )
        window = self._windows[value] = builder.insert_slice(
            self._carried[value], window, earliest
        )
        latest = builder.extract_slice(
            window, self._part(value, axis, advance, history)
        )
        self._carried[value] = builder.insert_slice(
            latest, self._carried[value], earliest
        )

    def _next_output(self, output: OpResult) -> SSAValue:
        """Returns what the loop yields for an output, with the new tile inserted."""
        if (made := self._made.get(output)) is None:
            return self._so_far[output]
        self._inside.location = plain_location(output.op)
        part = self._part(output, self._axis(output), made.rows.first, made.rows.count)
        return self._inside.insert_slice(made.tile, self._so_far[output], part)


def _type_with(like: SSAValue, sizes: Sequence[Index]) -> TensorType:
    return TensorType(element_of(like.type), dimensions(sizes))


def _blank_behind(value: SSAValue) -> Operation | None:
    """
    Returns the `tensor.empty` or `linalg.fill` that the value is or views, if any.
    """
    while isinstance(op := value.owner, Operation) and op.name in TENSOR_VIEWS:
        value = op.operands[0]
    return op if isinstance(op, tensor.EmptyOp | FillOp) else None
