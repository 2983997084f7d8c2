"""The order of a nest's loops. Each output sees its updates in the op's own order."""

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
from xdsl_bufferize.backend.kernels.stages import stages_of
from xdsl_bufferize.backend.lowering.numbers.float_formats import is_emulated
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.value_types.slices import Index

_MOST_UNROLLED = 256
"""Of the ops of a body, times its copies."""
_LONG_BLOCK, _TRANSPOSING_BLOCK, _INTERLEAVED_ROWS = 2048, 32, 4
_CACHE_WAYS = 8
_ENOUGH_TASKS = 64
_SHORT = 64


@dataclass(frozen=True)
class Schedule:
    """
    Inside `tasks` and `outer` comes either a loop `across` outputs, with the `unrolled`
    reductions in its body; or the `carried` reductions, with the outputs in registers.

    If there is a `block`, only so many iterations of `across` run at a time, and the
    last stride of each loop moves their start. They run side by side in `carried`.
    """

    tasks: Sequence[Loop] = ()
    """They are counted as one range, which threads may share."""
    outer: Sequence[Loop] = ()
    across: Loop | None = None
    block: int = 0
    unrolled: Sequence[Loop] = ()
    carried: Sequence[Loop] = ()

    def with_numbers(self, change: Callable[[Index, bool], Index]) -> "Schedule":
        """`change` is also told whether knowing the number makes for better code."""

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
    """Whether LLVM may reorder the reduction."""
    sums = terminator(nest.body).operand_types
    return may_reorder(nest.body) and not any(map(is_emulated, sums))


def _cost(nest: LoopNest, loop: Loop) -> float:
    """Of one iteration if the loop is innermost, in vector loads."""
    moving = (
        abs(guess_for_time(stride))
        for stride, stream in zip(loop.strides, nest.streams, strict=True)
        if stream.buffer is not None
    )
    cost = sum(min(stride, 8) for stride in moving) + 32 / guess_for_time(loop.size)
    return cost + 4 * (loop.reduces and not sums_vectorize(nest))


def _blocks(code: KernelBuilder, loop: Loop, block: int) -> Loop:
    strides = [code.multiply(stride, block) for stride in loop.strides[:-1]]
    return Loop(code.pieces(loop.size, block), (*strides, block))


def _tasks(loops: Sequence[Loop]) -> int:
    """How many of the leading loops make enough tasks."""
    count = 1
    for n, loop in enumerate(loops):
        if loop.reduces or count >= _ENOUGH_TASKS:
            return n
        count *= loop.size if isinstance(loop.size, int) else 8
    return len(loops)


def _window(nest: LoopNest, reductions: Sequence[Loop]) -> int:
    """How many of the last reductions are short enough to unroll."""
    if stages_of(nest.body, (), is_ordered=False, rows=1, has_borders=True):
        return 0
    ops = sum(1 for _ in nest.body.walk()) + 3 * len(nest.streams)
    for n, loop in enumerate(reversed(reductions)):
        ops *= guess_for_time(loop.size)
        if ops > _MOST_UNROLLED:
            return n
    return len(reductions)


def schedule(code: KernelBuilder, nest: LoopNest) -> Schedule:
    free = merged(code, by_stride((x for x in nest.loops if not x.reduces), 0))
    reductions = merged(code, (loop for loop in nest.loops if loop.reduces))
    inner = min([*free[::-1], *reductions[-1:]], key=lambda loop: _cost(nest, loop))
    side_by_side = inner.reduces and free and not sums_vectorize(nest)
    chosen = len(free) - 1 if inner.reduces else [x is inner for x in free].index(True)
    free, reductions = (
        [replace(loop, strides=(*loop.strides, 0)) for loop in loops]
        for loops in (free, reductions)
    )
    if inner.reduces:
        plan = Schedule(carried=reductions)
        if side_by_side:
            plan = replace(plan, across=free.pop(), block=_INTERLEAVED_ROWS)
            free.append(_blocks(code, plan.across or inner, plan.block))
        return replace(plan, tasks=free[: _tasks(free)], outer=free[_tasks(free) :])
    across, block = free.pop(chosen), 0
    far = [n for n, s in enumerate(across.strides) if abs(guess_for_time(s)) > 8]
    near = [x for x in free if any(x.strides[n] == 1 for n in far)][-1:]
    if near and guess_for_time(across.size) > _TRANSPOSING_BLOCK:
        # The cache lines that one pass over a block touches serve the next ones.
        # Those that lie a large power of two apart compete for a few places.
        compete = any(guess_for_time(across.strides[n]) % 256 == 0 for n in far)
        block = min(_TRANSPOSING_BLOCK, _CACHE_WAYS) if compete else _TRANSPOSING_BLOCK
        if total_cost(nest.body.ops).scalar_cycles >= 2 * COSTLY_CYCLES:
            # Whole vectors then matter more than the cache.
            block = _TRANSPOSING_BLOCK
    elif prod(guess_for_time(x.size) for x in free) < _ENOUGH_TASKS or reductions:
        is_long = not isinstance(across.size, int) or across.size > _LONG_BLOCK
        block = _LONG_BLOCK * is_long
    free = [loop for loop in free if not any(loop is each for each in near)]
    kept = len(reductions) - _window(nest, reductions)
    blocks = [_blocks(code, across, block)] if block else []
    loops = [*free, *blocks, *near, *reductions[:kept]]
    tasks = min(_tasks(loops), len(free) + len(blocks) or 1)
    return Schedule(loops[:tasks], loops[tasks:], across, block, reductions[kept:])
