"""
Bringing each function's peak down, as far as that is free or as far as a target asks.

With no target, a search finds the lowest peak that tiling reaches at no cost in time.
If a target is below that, tiling may cost time. If tiling cannot reach it, tensors that
are held across the peak are computed again later.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.ir.tiled_loops import is_tiled_loop
from xdsl_bufferize.prepare.footprints import nominal_bytes
from xdsl_bufferize.prepare.tiling.emitting import LoopEmitter
from xdsl_bufferize.prepare.tiling.flattening import flatten_between_reshapes
from xdsl_bufferize.prepare.tiling.generated import give_each_reader_its_own
from xdsl_bufferize.prepare.tiling.measures import FunctionSizes
from xdsl_bufferize.prepare.tiling.planners import Planners
from xdsl_bufferize.prepare.tiling.planning import MAX_NESTING, BlockPlanner, Fit, Goal
from xdsl_bufferize.prepare.tiling.recomputation import Recomputation
from xdsl_bufferize.prepare.tiling.remarks import peak_remark
from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.value_types.shaped import is_ranked, is_static, is_tensor, shape_of

_MOST_IN_TILES = 4_000_000
"""With no target, the tiles of a loop take at most this many bytes together."""
_LEAST_SAVING = 1024
"""A saving of fewer bytes than this is not worth a loop."""
_FREE = 0.04
"""An estimate of this much more time is within the noise of the estimates."""
_PRECISION = 15 / 16
"""The search for the lowest peak ends when it is known to within this factor."""
_MAX_ROUNDS = 6
"""Recomputation lowers at most this many peaks, one after another."""
_SHORT, _LONG = 256, 8192
"""
These are the guesses for an open size, which is one that is known only at run time.

It counts as long if no tensor depends on more than one, and otherwise as short. In a
second look all count as long, which finds the tensors that outgrow the inputs, such as
the scores of attention.
"""
_OUTGROWN = 4
"""In that second look, the peak is lowered by this factor at a time."""


class LowerPeaks(ModulePattern):
    def __init__(self, target: int | None = None, static_memory: bool = False) -> None:
        """With `static_memory`, results are the caller's and no threads share an op."""
        self._target, self._static_memory = target, static_memory
        self.has_changed = False
        self.first_peak = self.peak = 0
        """The estimate of the highest function's peak, before and after."""
        self.result_bytes = 0
        """The most that a function still holds when it returns."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        types = {r.type: r for op in all_ops(module) for r in op.results}
        tensors = [result for type_, result in types.items() if is_tensor(type_)]
        is_open = not all(is_static(each.type) for each in tensors)
        largest = max(map(nominal_bytes, tensors), default=0)
        if not is_open and self._target is None and largest <= _LEAST_SAVING // 2:
            return
        if is_open:
            flatten_between_reshapes(module, rewriter)
        guess = _SHORT if is_open and _has_several_open_sizes(module) else _LONG
        looks_again = is_open and self._target is None
        work = _Work(
            module, rewriter, guess, self._static_memory, self._target, looks_again
        )
        work.run()
        if looks_again:
            second = _Work(module, rewriter, _LONG, self._static_memory, None, False)
            second.tile_what_outgrows()
        self.has_changed = work.has_changed
        self.first_peak, self.peak = work.first_peak, work.peak
        self.result_bytes = work.result_bytes


def _has_several_open_sizes(module: ModuleOp) -> bool:
    """Whether some tensor has open sizes that may differ from each other."""
    for function in (op for op in all_ops(module) if isinstance(op, FuncOp)):
        sizes = FunctionSizes(function, _LONG)
        for op in all_ops(function):
            for result in op.results:
                if is_tensor(result.type) and is_ranked(result.type):
                    axes = range(len(shape_of(result.type)))
                    forms = (sizes.form(result, axis) for axis in axes)
                    if len({each for form in forms for each in form.symbols}) > 1:
                        return True
    return False


@dataclass
class _Work:
    """
    One pass over the module, in which an open size without a bound counts as `guess`.
    """

    module: ModuleOp
    rewriter: PatternRewriter
    guess: int
    static_memory: bool
    target: int | None
    looks_again: bool
    """Whether `tile_what_outgrows` will follow."""
    has_changed: bool = False
    first_peak: int = 0
    peak: int = 0
    result_bytes: int = 0
    _depth: int = 1

    def run(self) -> None:
        """Tiles each function, and recomputes tensors if the target is still missed."""
        self._survey()
        roots = list(self._planners.outermost())
        self.first_peak = max((root.peak for root in roots), default=0)
        if give_each_reader_its_own(self._planners.generated, self.rewriter):
            self._after_change()
            roots = list(self._planners.outermost())
        fits = [self._by_tiling(root) for root in roots]
        self._emit(list(zip(roots, fits, strict=True)))
        if self.target is not None and any(fit.peak > self.target for fit in fits):
            self._recompute(self.target)
            roots = list(self._planners.outermost())
            self._emit([(root, _nearest(root, self.target)) for root in roots])
        for root in self._planners.outermost():
            self.peak = max(self.peak, root.peak)
            self.result_bytes = max([self.result_bytes, *root.held[-1:]])
            self._remark_on_peak(root)

    def tile_what_outgrows(self) -> None:
        """
        Tiles the tensors that grow with the square of an open size, first inside each
        tiled loop and then outside of them.
        """
        self._survey()
        loops = [op for op in all_ops(self.module) if is_tiled_loop(op)]
        outer = (op for op in loops if not is_tiled_loop(op.parent_op()))
        bodies = [self._planners.of(op.regions[0].block) for op in outer]
        self._emit([(body, _without_squares(body)) for body in bodies])
        self._emit(
            [(root, _without_squares(root)) for root in self._planners.outermost()]
        )
        if self.has_changed:
            for root in self._planners.outermost():
                self._remark_on_peak(root)

    def _survey(self) -> None:
        """Makes new planners, since any change to the module outdates the old ones."""
        room = min(_MOST_IN_TILES, self.target or _MOST_IN_TILES)
        least = max(room // 8, _LEAST_SAVING)
        self._planners = Planners(
            self.module, self.guess, self.static_memory, least, self.looks_again
        )

    def _after_change(self) -> None:
        self.has_changed = True
        erase_unused(self.module)
        self._survey()

    def _by_tiling(self, planner: BlockPlanner) -> "_Reached":
        """Chooses the loops to build before any recomputation. There may be none."""
        target = self.target
        if target is None or _free_fit(planner, target) is not None:
            return _lowest_for_free(planner, target)
        nearest = _nearest(planner, target)
        if nearest.peak <= max(target, planner.peak // 2):
            return nearest
        # Recomputation has to do most of the work. It goes first, since it can only
        # repeat a loop as a whole, and chooses better among single ops.
        return _Reached(planner.peak, Fit())

    def _emit(self, fits: Sequence[tuple[BlockPlanner, "_Reached"]]) -> None:
        """
        Builds the planned loops, and then tiles the bodies that are still too large.
        """
        chosen: dict[BlockPlanner, _Reached] = {}
        waiting = list(fits)
        for planner, reached in waiting:
            # A function that is called from several places meets the lowest target.
            if planner not in chosen or reached.peak < chosen[planner].peak:
                chosen[planner] = reached
                for inner, target, fit in reached.fit.inner:
                    waiting.append((inner, _Reached(target, fit)))
        # A plan refers to the tensors that earlier ops make, so later ops go first.
        bodies: list[tuple[Block, int]] = []
        plans = [plan for each in chosen.values() for plan in each.fit.loops]
        order = {op: at for at, op in enumerate(all_ops(self.module))} if plans else {}
        for plan in sorted(plans, key=lambda plan: -order[plan.loop.around.last]):
            loop = LoopEmitter(plan, self.rewriter).emit()
            if plan.is_nested:
                bodies.append((loop.body.block, plan.room))
        if plans:
            self._after_change()
        if bodies and self._depth < MAX_NESTING:
            self._depth += 1
            planners = [(self._planners.of(body), room) for body, room in bodies]
            self._emit([(each, _nearest(each, room)) for each, room in planners])
            self._depth -= 1

    def _recompute(self, target: int) -> None:
        for _ in range(_MAX_ROUNDS):
            # Lowering one function may change another, which then waits a round.
            roots = [root for root in self._planners.outermost() if root.peak > target]
            changed: set[BlockPlanner] = set()
            for root in roots:
                self._recompute_in(root, target, changed)
            if not changed:
                return
            self._after_change()

    def _recompute_in(
        self, planner: BlockPlanner, target: int, changed: set[BlockPlanner]
    ) -> bool:
        """
        Recomputes tensors in the block, or else in the regions or the callee of the op
        at its peak. Returns whether one of those blocks has changed in this round.
        """
        if planner in changed or planner.peak <= target:
            return planner in changed
        is_fence = self._planners.motion.is_fence
        fences = (at for at, task in enumerate(planner.tasks[:-1]) if is_fence(task.op))
        if Recomputation(planner, max(fences, default=-1)).apply(target, self.rewriter):
            changed.add(planner)
            return True
        top = planner.heights.index(planner.peak)
        room = max(target - planner.held[top], 0)
        inner = planner.setting.inner_of(planner.tasks[top].op)
        return any(self._recompute_in(each, room, changed) for each in inner)

    def _remark_on_peak(self, planner: BlockPlanner) -> None:
        """Records for `explain` where the peak is, and why it is no lower."""
        function = planner.measures.sizes.function
        if planner.peak < _LEAST_SAVING or function.body.first_block is None:
            return
        if self.target is None:
            obstacle = "No loop over tiles that lowers it is free of cost in time"
            remedy = "name a memory-limit, which allows slower loops and recomputation"
        elif planner.peak <= self.target:
            obstacle, remedy = "That is within the limit, so no more is done", ""
        else:
            obstacle, remedy = "Neither tiling nor recomputation lowers it further", ""
        if planner.measures.sizes.has_guessed:
            obstacle += f". An open size counts as {self.guess} here"
        remark = peak_remark(planner, obstacle, remedy)
        function.location = remark.at(plain_location(function))


class _Reached(NamedTuple):
    peak: int
    """A target that the fit meets."""
    fit: Fit


def _free_fit(planner: BlockPlanner, target: int) -> Fit | None:
    """Returns a fit for the target, if there is one that adds next to no time."""
    found = planner.fit(Goal(target, _MOST_IN_TILES))
    return found if found and found.overhead <= _FREE * planner.cycles else None


def _lowest_for_free(planner: BlockPlanner, target: int | None) -> _Reached:
    """
    Finds the lowest peak that costs next to no time. If `target` is given, the caller
    has checked that it can be met so.
    """
    highest = min(int(planner.peak * _PRECISION), planner.peak - _LEAST_SAVING)
    if target is not None and target < planner.peak:
        highest = target
    return _lowest(planner, partial(_free_fit, planner), 0, highest)


def _without_squares(planner: BlockPlanner) -> _Reached:
    """
    Plans loops for a block that has a tensor with two long dimensions, even if they
    cost time. Such a tensor grows with the square of the input.
    """
    best = _Reached(planner.peak, Fit())
    shapes = (planner.measures.shape(value) for value in planner.lives)
    if not any(sum(size >= _LONG for size in shape) > 1 for shape in shapes):
        return best
    while best.peak > _LONG * _LONG:
        target = best.peak // _OUTGROWN
        if (found := planner.fit(Goal(target, _MOST_IN_TILES))) is None:
            break
        best = _Reached(target, found)
    return best


def _nearest(planner: BlockPlanner, target: int) -> _Reached:
    """Returns the cheapest fit for the target, or else the fit with the lowest peak."""
    if (fit := planner.fit(Goal(target))) is not None:
        return _Reached(target, fit)
    highest = int(planner.peak * _PRECISION)
    return _lowest(planner, lambda each: planner.fit(Goal(each)), target, highest)


def _lowest(
    planner: BlockPlanner, fit: Callable[[int], Fit | None], missed: int, highest: int
) -> _Reached:
    """Bisects between a target that is missed and the highest one worth meeting."""
    if highest <= missed or (found := fit(highest)) is None:
        return _Reached(planner.peak, Fit())
    best = _Reached(highest, found)
    while missed + 1 < best.peak * _PRECISION:
        # Most programs end near where they start, so it goes down in short steps.
        middle = max(isqrt(missed * best.peak), best.peak // 4, missed + 1)
        if (found := fit(middle)) is None:
            missed = middle
        else:
            best = _Reached(middle, found)
    return best
