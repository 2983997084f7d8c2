"""
Chooses the order of a nest's loops, and which of them are blocked or unrolled.

Take `y[j] += x[i, j]`, with `j` as the outer loop. Running `j` innermost reads `x`
contiguously and vectorizes, so the schedule is:

    for each block of j:                 # tasks
      for i:                             # outer
        for j in the block:              # across
          y[j] += x[i, j]

For `y[i] += x[i, j]` the reduction stays innermost, with its sums in registers:

    for each block of four i:            # tasks
      for j:                             # carried
        four sums += x[i, j]             # across, side by side

Reductions keep their order, so each output sees its updates as the op orders them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl_bufferize.analysis.costs import COSTLY_CYCLES, may_reorder, total_cost
from xdsl_bufferize.analysis.size_guesses import guess_for_time
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.kernels.loop_nest import (
    Loop,
    LoopNest,
    by_stride,
    merged,
)
from xdsl_bufferize.backend.kernels.size_bounds import likely
from xdsl_bufferize.backend.kernels.stages import stages_of
from xdsl_bufferize.backend.lowering.numbers.float_formats import is_emulated
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.value_types.slices import Index

_MAX_UNROLLED_OPS = 256
"""An unrolled body may have at most this many ops."""
_LONG_BLOCK = 2048
"""A long innermost loop is cut into blocks of this many iterations."""
_TRANSPOSING_BLOCK = 32
"""An innermost loop that strides through an operand gets blocks this short."""
_INTERLEAVED_ROWS = 4
"""This many ordered sums run side by side, to hide the latency of an addition."""
_CACHE_WAYS = 8
"""The cache holds this many lines whose addresses are a large power of two apart."""
_ENOUGH_TASKS = 64
"""This many tasks keep all threads busy."""
_SHORT = 64
"""The size of an innermost loop is built into its kernel if it is at most this."""


@dataclass(frozen=True)
class Schedule:
    """
    The loops of a kernel, from the outermost to the innermost.

    Inside `tasks` and `outer` comes one of two things: a loop `across` the outputs,
    with the `unrolled` reductions in its body; or the `carried` reductions, which keep
    the outputs in registers.

    If `block` is not zero, only that many iterations of `across` run at a time, and
    under `carried` they run side by side. Each loop has one extra, last stride, which
    says how far it moves the start of the block.
    """

    tasks: Sequence[Loop] = ()
    """These loops are flattened into one range, which threads may share."""
    outer: Sequence[Loop] = ()
    across: Loop | None = None
    block: int = 0
    unrolled: Sequence[Loop] = ()
    carried: Sequence[Loop] = ()

    def with_numbers(self, change: Callable[[Index, bool], Index]) -> "Schedule":
        """
        Returns the schedule with `change` applied to its sizes and strides.

        The second argument of `change` says whether the kernel gets faster if that
        number is a constant.
        """

        def each(loop: Loop, innermost: bool = False) -> Loop:
            size = change(loop.size, innermost and guess_for_time(loop.size) <= _SHORT)
            strides = (change(s, innermost or s in (0, 1)) for s in loop.strides)
            return Loop(size, tuple(strides), loop.reduces)

        return Schedule(
            tuple(map(each, self.tasks)),
            tuple(map(each, self.outer)),
            self.across and each(self.across, innermost=not self.carried),
            self.block,
            tuple(
                Loop(loop.size, tuple(change(s, True) for s in loop.strides), True)
                for loop in self.unrolled
            ),
            tuple(each(loop, loop is self.carried[-1]) for loop in self.carried),
        )


def sums_vectorize(nest: LoopNest) -> bool:
    """Whether LLVM may reorder the reduction, and so vectorize it."""
    sums = terminator(nest.body).operand_types
    return may_reorder(nest.body) and not any(map(is_emulated, sums))


def _cost_as_innermost(nest: LoopNest, loop: Loop) -> float:
    """Estimates, in vector loads, what an iteration costs if the loop is innermost."""
    # A strided access costs a load for each lane, and a vector has about eight.
    accesses = sum(
        min(abs(guess_for_time(stride)), 8)
        for stride, operand in zip(loop.strides, nest.operands, strict=True)
        if operand.buffer is not None
    )
    loop_overhead = 32 / likely(loop.size)
    cost = accesses + loop_overhead
    if loop.reduces and not sums_vectorize(nest):
        cost += 4
    return cost


def _loop_over_blocks(builder: KernelBuilder, loop: Loop, block: int) -> Loop:
    """Returns the loop that steps through `loop` one block at a time."""
    strides = [builder.multiply(stride, block) for stride in loop.strides[:-1]]
    return Loop(builder.ceil_div(loop.size, block), (*strides, block))


def _count_task_loops(loops: Sequence[Loop]) -> int:
    """Counts the leading parallel loops that it takes to make enough tasks."""
    count = 1
    for n, loop in enumerate(loops):
        if loop.reduces or count >= _ENOUGH_TASKS:
            return n
        count *= loop.size if isinstance(loop.size, int) else 8
    return len(loops)


def _count_unrolled(nest: LoopNest, reductions: Sequence[Loop]) -> int:
    """Counts the innermost reductions that are short enough to unroll together."""
    # Some bodies run best in stages, as several loops of which only some vectorize.
    # Unrolling would rule that out.
    if stages_of(nest.body, (), is_ordered=False, rows=1, has_borders=True):
        return 0
    ops = sum(1 for _ in nest.body.walk()) + 3 * len(nest.operands)
    for n, loop in enumerate(reversed(reductions)):
        ops *= guess_for_time(loop.size)
        if ops > _MAX_UNROLLED_OPS:
            return n
    return len(reductions)


def _schedule_reduction(
    builder: KernelBuilder, nest: LoopNest, parallel: list[Loop], reductions: list[Loop]
) -> Schedule:
    """Schedules a nest whose innermost loop is a reduction."""
    plan = Schedule(carried=reductions)
    if parallel and not sums_vectorize(nest):
        *parallel, rows = parallel
        plan = replace(plan, across=rows, block=_INTERLEAVED_ROWS)
        parallel.append(_loop_over_blocks(builder, rows, _INTERLEAVED_ROWS))
    tasks = _count_task_loops(parallel)
    return replace(plan, tasks=parallel[:tasks], outer=parallel[tasks:])


def _transposing_block(nest: LoopNest, far_strides: Sequence[Index]) -> int:
    """Chooses a block so short that the cache lines it touches stay in the cache."""
    # Lines that lie a large power of two apart compete for one set of the cache.
    lines_compete = any(guess_for_time(stride) % 256 == 0 for stride in far_strides)
    # In a costly body, whole vectors matter more than the cache does.
    is_costly = total_cost(nest.body.ops).scalar_cycles >= 2 * COSTLY_CYCLES
    if lines_compete and not is_costly:
        return _CACHE_WAYS
    return _TRANSPOSING_BLOCK


def _schedule_across(
    builder: KernelBuilder,
    nest: LoopNest,
    across: Loop,
    parallel: list[Loop],
    reductions: list[Loop],
    max_block: int | None,
) -> Schedule:
    """
    Schedules a nest whose innermost loop is `across`, beside other `parallel` ones.
    """
    # In a transpose, `across` takes long strides through some operand. The loop that
    # is contiguous in that operand goes further in, where it reuses the cache lines.
    far = [n for n, step in enumerate(across.strides) if abs(guess_for_time(step)) > 8]
    near = [loop for loop in parallel if any(loop.strides[n] == 1 for n in far)][-1:]
    lacks_tasks = prod(guess_for_time(loop.size) for loop in parallel) < _ENOUGH_TASKS
    is_long = not isinstance(across.size, int) or across.size > _LONG_BLOCK

    block = 0
    if near and guess_for_time(across.size) > _TRANSPOSING_BLOCK:
        block = _transposing_block(nest, [across.strides[n] for n in far])
    elif is_long and (lacks_tasks or reductions):
        # Blocks make more tasks, and keep the outputs of a reduction in the cache.
        block = _LONG_BLOCK
    # Only a short loop's size is built into the kernel, and any other needs a block.
    is_built_in = isinstance(across.size, int) and across.size <= _SHORT
    if max_block and not (is_built_in and likely(across.size) <= max_block):
        block = min(block or max_block, max_block)

    leading = [loop for loop in parallel if not any(loop is each for each in near)]
    if block:
        leading.append(_loop_over_blocks(builder, across, block))
    rolled = len(reductions) - _count_unrolled(nest, reductions)
    loops = [*leading, *near, *reductions[:rolled]]
    tasks = min(_count_task_loops(loops), max(len(leading), 1))
    return Schedule(loops[:tasks], loops[tasks:], across, block, reductions[rolled:])


def _with_block_stride(loop: Loop) -> Loop:
    """Appends the stride by which the loop moves the start of a block, which is 0."""
    return replace(loop, strides=(*loop.strides, 0))


def schedule(builder: KernelBuilder, nest: LoopNest, max_block: int | None) -> Schedule:
    """
    Picks the cheapest loop as the innermost, and arranges the others around it.

    If `max_block` is given, at most that many iterations of `across` run at a time.
    """
    parallel = merged(builder, by_stride((x for x in nest.loops if not x.reduces), 0))
    reductions = merged(builder, (loop for loop in nest.loops if loop.reduces))
    # Reductions keep their order, so only the last of them may be innermost.
    candidates = [*reversed(parallel), *reductions[-1:]]
    innermost = min(candidates, key=lambda loop: _cost_as_innermost(nest, loop))

    others = [_with_block_stride(loop) for loop in parallel if loop is not innermost]
    reductions = [_with_block_stride(loop) for loop in reductions]
    if innermost.reduces:
        return _schedule_reduction(builder, nest, others, reductions)
    across = _with_block_stride(innermost)
    return _schedule_across(builder, nest, across, others, reductions, max_block)
