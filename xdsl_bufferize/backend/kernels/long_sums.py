"""
Keeps long sums of `f32` accurate, where their terms may be added in any order.

In one chain of two million terms, each term is rounded to the last digit of a sum that
is a million times larger. So a kernel adds short runs of terms in `f32`, each from
zero, and adds the runs up in `f64`:

    total = f64(out)
    for each run:
      part = 0
      for each term of the run:  part += term
      total += f64(part)
    out = f32(total)

The runs depend only on the op's sizes, and so not on the number of threads.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, memref, ptr
from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.analysis.costs import accumulators, has_flag
from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.kernels.loop_nest import Loop, LoopNest
from xdsl_bufferize.backend.kernels.size_bounds import likely_iterations
from xdsl_bufferize.ir.workspace import may_take_workspace
from xdsl_bufferize.value_types.slices import Index

Values = Sequence[SSAValue]

RUN, VECTOR_RUN = 128, 2048
"""A run has this many terms. It has more if the lanes of vectors share them."""
_MIN_TERMS = 64
"""A sum of at most this many terms stays one chain."""
_COLUMNS, _COLUMNS_WITHOUT_WORKSPACE = 1024, 128
"""So many sums are on the stack at once, and each takes 12 bytes."""


def is_long_sum(nest: LoopNest) -> bool:
    """Whether all the nest's outputs are long sums of `f32`, in any order."""
    terms = likely_iterations(loop.size for loop in nest.loops if loop.reduces)
    return terms > _MIN_TERMS and all(
        isinstance(op, arith.AddfOp)
        and op.result.type == f32
        and has_flag(op, "reassoc")
        for op in accumulators(nest.body)
    )


def most_columns(op: Operation, nest: LoopNest) -> int:
    """Returns how many elements of each output `ColumnSums` may hold."""
    room = _COLUMNS if may_take_workspace(op) else _COLUMNS_WITHOUT_WORKSPACE
    return max(room // nest.outputs, 1)


def no_terms(builder: KernelBuilder) -> SSAValue:
    """Returns -0.0, which changes no float that it is added to, not even a zero."""
    return builder.constant(-0.0, f32)


def widened(builder: KernelBuilder, value: SSAValue) -> SSAValue:
    return builder.convert(arith.ExtFOp, value, f64)


def narrowed(builder: KernelBuilder, total: SSAValue) -> SSAValue:
    return builder.convert(arith.TruncFOp, total, f32)


def plus_run(builder: KernelBuilder, total: SSAValue, part: SSAValue) -> SSAValue:
    return builder.value(arith.AddfOp(total, widened(builder, part)))


class ColumnSums:
    """Holds the parts and totals of sums that run side by side, on the stack."""

    def __init__(self, builder: KernelBuilder, outputs: int, columns: int) -> None:
        def on_stack(element: Attribute) -> SSAValue:
            made = memref.AllocaOp.get(element, alignment=64, shape=[columns])
            return builder.value(ptr.ToPtrOp(builder.value(made)))

        self._builder = builder
        self.parts = [on_stack(f32) for _ in range(outputs)]
        self._totals = [on_stack(f64) for _ in range(outputs)]

    def _address(self, start: SSAValue, position: Index, type_: Attribute) -> SSAValue:
        distance = self._builder.multiply(position, width_of(type_) // 8)
        return self._builder.pointer_add(start, distance)

    def _load(self, start: SSAValue, position: Index, type_: Attribute) -> SSAValue:
        address = self._address(start, position, type_)
        return self._builder.value(ptr.LoadOp(address, type_))

    def _store(self, start: SSAValue, position: Index, value: SSAValue) -> None:
        address = self._address(start, position, value.type)
        self._builder.insert(ptr.StoreOp(address, value))

    def _sum_so_far(self, output: int, column: Index) -> SSAValue:
        total = self._load(self._totals[output], column, f64)
        part = self._load(self.parts[output], column, f32)
        return plus_run(self._builder, total, part)

    def _start_run(self, output: int, column: Index, total: SSAValue) -> None:
        self._store(self._totals[output], column, total)
        self._store(self.parts[output], column, no_terms(self._builder))

    def emit(
        self,
        outputs: Values,
        across: Loop,
        reductions: Sequence[Loop],
        run: int,
        add_terms: Callable[[list[Index]], None],
    ) -> None:
        """
        Sums the columns that `across` steps through, from the addresses `outputs` on.

        `add_terms` emits one iteration of the `reductions`, which adds to `parts`. A
        run is `run` such iterations.
        """
        builder = self._builder
        with builder.loop(0, across.size, independent=True) as column:
            for n, start in enumerate(outputs):
                old = self._load(
                    start, builder.multiply(column, across.strides[n]), f32
                )
                self._start_run(n, column, widened(builder, old))

        def iteration(point: list[Index], carried: Values) -> Values:
            add_terms(point)
            count = builder.add(carried[0], 1)
            is_full = builder.compare("eq", count, run)
            with (
                builder.when(is_full),
                builder.loop(0, across.size, independent=True) as column,
            ):
                for n in range(len(outputs)):
                    self._start_run(n, column, self._sum_so_far(n, column))
            return [builder.select(is_full, 0, count)]

        bounds = [(0, loop.size, 1) for loop in reductions]
        builder.carrying_loops(bounds, [builder.index(0)], iteration)
        with builder.loop(0, across.size, independent=True) as column:
            for n, start in enumerate(outputs):
                new = narrowed(builder, self._sum_so_far(n, column))
                self._store(start, builder.multiply(column, across.strides[n]), new)
