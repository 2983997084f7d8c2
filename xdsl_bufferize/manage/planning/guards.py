"""
Takes a large allocation out of loops, but never makes it where the program would not.

A guard is a branch, or a loop that may not run. If it is known ahead whether the
guarded block runs, the size depends on that:

    %size = arith.select %will_run, %n, %c0
    %m = memref.alloc(%size)
    scf.for ...

Otherwise the first iteration that needs the buffer makes it, and passes it on:

    scf.for ... iter_args(%old = %nothing, %is_made = %false) {
      %m = scf.if %is_made { scf.yield %old } else { scf.yield memref.alloc(%n) }
"""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects import arith, cf, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    MemRefType,
    NoneAttr,
    i32,
)
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.analysis.memrefs.buffer_flow import branch_operands
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.build.loop_editing import append_results
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.queries import ancestor_in, block_of, terminator
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.ir.slots import LOOPS, append_operands
from xdsl_bufferize.manage.deallocation.heap_builder import HeapBuilder
from xdsl_bufferize.manage.planning.lifetimes import Lifetime, Lifetimes, is_guard
from xdsl_bufferize.value_types.linear import Linear


class GuardedMove:
    """
    The move of one allocation past its guards, to just before `point`.

    It reads the analysis when it is made, so make all moves before applying any.
    """

    def __init__(
        self, lifetimes: Lifetimes, buffer: Lifetime, point: Operation
    ) -> None:
        self._buffer, self._point = buffer, point
        self._scope = lifetimes.scope[block_of(buffer.op.memref)]
        self._tests: list[tuple[Block, list[Linear]]] | None = []
        """
        Each guarded block has the forms of the values that decide whether it runs. This
        is None if some of them cannot be computed at `point`.
        """
        sizes = self._sizes = lifetimes.sizes
        start = self._start = lifetimes.flow.start[point]
        # Positions number the function's ops in order. The buffer's size may be invalid
        # until an assertion or a call has checked it, so it is not allocated earlier.
        if lifetimes.asserted_at(buffer) >= start:
            self._tests = None
            return
        for block in filter(is_guard, _blocks_between(buffer.op, point)):
            # A form is a value as a linear expression. It can be computed at `point` if
            # all of its unknowns exist by then.
            forms = list(map(sizes.of, _deciding_values(block)))
            if not forms or max(map(sizes.known_at, forms)) >= start:
                self._tests = None
                break
            self._tests.append((block, forms))

    @property
    def is_known_ahead(self) -> bool:
        """Whether it can be computed at `point` if the allocation will be reached."""
        return self._tests is not None

    def apply(self, rewriter: PatternRewriter) -> None:
        """Moves the allocation, unless it has rank 0 or a layout of its own."""
        op = self._buffer.op
        type_ = op.memref.type
        if not isinstance(op, memref.AllocOp) or not type_.shape:
            return
        if not isinstance(type_.layout, NoneAttr):
            return
        if self._tests is None:
            self._allocate_on_first_use(op, rewriter)
            return
        builder = MemrefBuilder(rewriter, InsertPoint.before(self._point), op.location)
        forms = FormBuilder(self._sizes, builder, self._start)
        will_run = builder.flag(
            builder.all([_will_run(*test, forms) for test in self._tests])
        )
        sizes = list(map(forms.value, self._buffer.sizes))
        shape = list(type_.get_shape())
        if not sizes:
            sizes, shape[0] = [builder.index(shape[0])], DYNAMIC_INDEX
        sizes = [
            builder.value(arith.SelectOp(will_run, n, builder.index(0))) for n in sizes
        ]
        made = memref.AllocOp(sizes, (), _shaped(type_, shape), op.alignment)
        made.attributes.update(op.attributes)
        made.memref.name_hint = op.memref.name_hint
        early = builder.value(made)
        rewriter.replace(
            op, (), [MemrefBuilder.before(op, rewriter).cast(early, type_)]
        )

    def _allocate_on_first_use(
        self, op: memref.AllocOp, rewriter: PatternRewriter
    ) -> None:
        """Carries the buffer through the loops, starting from an empty placeholder."""
        type_, rank = op.memref.type, len(op.memref.type.shape)
        carried = _shaped(type_, [DYNAMIC_INDEX] * rank)
        entry = InsertPoint.at_start(self._scope.blocks[0])
        builder = MemrefBuilder(rewriter, entry, plain_location(op))
        nothing = memref.AllocaOp.get(
            type_.element_type, shape=[0] * rank, memory_space=type_.memory_space
        )
        start = [builder.cast(builder.value(nothing), carried), builder.flag(False)]
        threader = _Threader(op, rewriter)
        if self._point.successors:
            region = self._point.parent_region()
            assert region is not None
            threader.through_region(region, start, returns=False)
        else:
            threader.through_op(self._point, start)


class _Threader:
    """
    Passes a buffer, and a flag that says whether it exists, through control flow.

    That pair is called the state. It is added to each loop, branch and block on the way
    to the allocation and back.
    """

    def __init__(self, allocation: memref.AllocOp, rewriter: PatternRewriter) -> None:
        self._allocation, self._rewriter = allocation, rewriter

    def through_op(
        self, op: Operation, state: Sequence[SSAValue]
    ) -> Sequence[SSAValue]:
        """
        Passes the state through an op around the allocation, and returns the new one.
        """
        if op is self._allocation:
            return self._make_if_missing(*state)
        if op.name in LOOPS:
            append_operands(op, state, self._rewriter)
        for region in op.regions:
            if not region.blocks:
                region.add_block(Block([type(terminator(op.regions[0].block))()]))
            entry = region.blocks[0]
            inside = self._receive(entry, state) if op.name in LOOPS else state
            self.through_region(region, inside, returns=True)
        return append_results(op, [value.type for value in state])

    def through_region(
        self, region: Region, start: Sequence[SSAValue], returns: bool
    ) -> None:
        """Passes the state through each block. If `returns`, the region yields it."""
        for block in list(region.blocks):
            state = (
                start if block is region.first_block else self._receive(block, start)
            )
            if (holder := ancestor_in(self._allocation, block)) is not None:
                state = self.through_op(holder, state)
            last = terminator(block)
            if last.successors:
                self._branch_with(last, state)
            elif returns:
                append_operands(last, state, self._rewriter)

    def _receive(self, block: Block, like: Sequence[SSAValue]) -> list[SSAValue]:
        """Gives the block arguments for the state, and returns them."""
        add = self._rewriter.insert_block_argument
        return [add(block, len(block.args), value.type) for value in like]

    def _branch_with(self, op: Operation, state: Sequence[SSAValue]) -> None:
        """Adds the state to what a `cf` branch passes to each of its successors."""
        groups = [[*group, *state] for group in branch_operands(op)]
        deciders = [] if isinstance(op, cf.BranchOp) else [op.operands[0]]
        op.operands = [*deciders, *(value for group in groups for value in group)]
        first, *others = map(len, groups)
        if deciders:
            sizes = DenseArrayBase.from_list(i32, [1, first, sum(others)])
            op.properties["operandSegmentSizes"] = sizes
        if isinstance(op, cf.SwitchOp):
            op.case_operand_segments = DenseArrayBase.from_list(i32, others)
        self._rewriter.notify_op_modified(op)

    def _make_if_missing(self, old: SSAValue, is_made: SSAValue) -> list[SSAValue]:
        """
        Replaces the allocation by one that runs only if the buffer is not made yet.
        """
        op, rewriter = self._allocation, self._rewriter
        builder = HeapBuilder.before(op, rewriter)

        def make() -> list[SSAValue]:
            made = builder.insert(op.clone())
            made.location = op.location
            return [builder.cast(made.memref, old.type)]

        (buffer,) = builder.if_else(is_made, lambda: [old], make)
        state = [buffer, builder.flag(True)]
        rewriter.replace(op, (), [builder.cast(buffer, op.memref.type)])
        return state


def _shaped(type_: MemRefType, shape: Sequence[int]) -> MemRefType:
    return MemRefType(type_.element_type, shape, type_.layout, type_.memory_space)


def _blocks_between(op: Operation, point: Operation) -> Iterator[Block]:
    """Yields the blocks around `op` that a move to `point` would leave."""
    block = op.parent
    while block is not None and block is not point.parent:
        yield block
        if block.parent is point.parent_region():
            return
        block = block.parent_block()


def _deciding_values(block: Block) -> Sequence[SSAValue]:
    """
    Returns the values that decide whether a block runs, or none if that is unknown.
    """
    match op := block.parent_op():
        case scf.IfOp():
            return [op.cond]
        case scf.ForOp():
            return [op.lb, op.ub]
        case _:
            return []


def _will_run(block: Block, deciding: list[Linear], forms: FormBuilder) -> Flag:
    """Emits the test of whether a block of an `scf.if` or `scf.for` will run."""
    op, builder = block.parent_op(), forms.builder
    types = (value.type for value in _deciding_values(block))
    values = list(map(forms.value, deciding, types))
    if isinstance(op, scf.IfOp):
        return (
            values[0] if block.parent is op.true_region else builder.negate(values[0])
        )
    assert op is not None
    less = "slt" if op.get_attr_or_prop("unsignedCmp") is None else "ult"
    return IndexBuilder.beside(builder).compare(less, values[0], values[1])


def _moves(lifetimes: Lifetimes, buffers: Iterable[Lifetime]) -> list[GuardedMove]:
    """Prepares a move for each of these buffers that only guards keep in a loop."""
    points = ((buffer, lifetimes.beyond_guards(buffer)) for buffer in buffers)
    return [GuardedMove(lifetimes, buffer, point) for buffer, point in points if point]


def hoist_past_guards(lifetimes: Lifetimes, rewriter: PatternRewriter) -> None:
    """Takes out of loops each allocation that only guards keep there."""
    for move in _moves(lifetimes, lifetimes.buffers):
        move.apply(rewriter)


def hoist_open_sizes_past_guards(
    lifetimes: Lifetimes, rewriter: PatternRewriter
) -> None:
    """Hoists the buffers of dynamic size whose guards can be computed ahead."""
    for move in _moves(lifetimes, (each for each in lifetimes.buffers if each.sizes)):
        if move.is_known_ahead:
            move.apply(rewriter)
