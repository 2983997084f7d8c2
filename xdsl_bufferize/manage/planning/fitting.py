"""
The search for a target of tiling under which the planned memory fits a limit.

Tiling only estimates a peak, from the tensors. What counts is the plan that the later
steps make, with its copies, its alignment and its packing. So each target is tried to
the end, and the plan's verdict gives the next one.
"""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.memref import DeallocOp

from xdsl_bufferize.driver.passes import restore
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.manage.planning.limits import MemoryLimitError
from xdsl_bufferize.prepare.tiling.lowering_peaks import LowerPeaks

_MARGIN = 63 / 64
"""Tiling aims at this share of a limit, since alignment and packing waste a little."""
_CORRECTIONS = 2
_FEW_BLOCKS = 16
"""A plan that frees more blocks than this leaves holes in the heap that matter."""


class Fitting:
    """Fits one module. `finish` runs the later steps, and returns their output."""

    def __init__(
        self,
        module: ModuleOp,
        finish: Callable[[], ModuleOp],
        limit: int,
        static_memory: bool,
        arena: bool,
    ) -> None:
        self._module, self._finish, self._limit = module, finish, limit
        self._static_memory, self._arena = static_memory, arena
        self._original = module.clone()
        self._is_touched = False

    def run(self) -> None:
        """Leaves the module fitted, or raises an error with a size that does fit."""
        target = int(self._limit * _MARGIN)
        for _ in range(1 + _CORRECTIONS):
            tiling = self._tiling(target)
            try:
                planned = self._attempt(tiling)
            except MemoryLimitError as error:
                if error.space:
                    raise
                if tiling.peak > target:
                    break
                target = int(tiling.peak * self._limit / error.needed * _MARGIN)
            else:
                return self._gather(planned, tiling, target)
        self._try_extremes()

    def _gather(self, planned: ModuleOp, tiling: LowerPeaks, target: int) -> None:
        """
        Lowers the target by the results' bytes, if that lets one arena replace many
        blocks.

        A training step makes its results one by one, while its temporaries are near
        their peak. An arena for those, and the results beside it, can exceed a limit
        that the live bytes meet. The planner then allocates each buffer by itself, and
        the holes between freed blocks take the real heap well over the limit.
        """
        blocks = _freed_blocks(planned)
        lower = target - tiling.result_bytes
        if not self._arena or blocks <= _FEW_BLOCKS or not 0 < lower < tiling.peak:
            return
        try:
            if 2 * _freed_blocks(self._attempt(self._tiling(lower))) <= blocks:
                return
        except MemoryLimitError:
            pass
        self._attempt(self._tiling(target))

    def _try_extremes(self) -> None:
        """
        Tries the most tiling and then none. Neither depends on the limit, so the size
        that their error gives then fits.
        """
        errors: list[MemoryLimitError] = []
        utmost = self._tiling(0)
        for tiling in (utmost, None):
            try:
                self._attempt(tiling)
                return
            except MemoryLimitError as error:
                if error.space:
                    raise
                errors.append(error)
            if not utmost.has_changed or utmost.first_peak > 2 * errors[-1].needed:
                break
        restore(self._module, self._original)
        raise min(errors, key=lambda each: each.needed)

    def _tiling(self, target: int) -> LowerPeaks:
        return LowerPeaks(target, self._static_memory)

    def _attempt(self, tiling: LowerPeaks | None) -> ModuleOp:
        """Starts from the original module, tiles it and plans its memory."""
        if self._is_touched:
            restore(self._module, self._original.clone())
        self._is_touched = True
        if tiling is not None:
            tiling.apply(self._module)
        return self._finish()


def _freed_blocks(module: ModuleOp) -> int:
    return sum(isinstance(op, DeallocOp) for op in all_ops(module))
