"""Finding contractions and convolutions by their strides, and calling their routine."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.costs import accumulators, has_flag
from xdsl_bufferize.analysis.size_guesses import guess_for_time
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_kernel import start_of
from xdsl_bufferize.backend.kernels.loop_nest import (
    Loop,
    LoopNest,
    Stream,
    by_stride,
    merged,
)
from xdsl_bufferize.backend.kernels.packed_product import (
    MOST_LOOPS,
    SCRATCH_BYTES,
    PackedProduct,
    part_of,
)
from xdsl_bufferize.backend.lowering.memrefs.pointers import POINTER
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.value_types.slices import Index

_C, _A, _B = range(3)
_OPERANDS = {"m": (_A, _C), "n": (_B, _C), "k": (_A, _B)}
_LEAST_SIDE, _LEAST_TERMS = 3, 1 << 13
"""With fewer rows, columns or terms in all, packing does not pay."""


def _count(loops: Sequence[Loop]) -> int:
    return prod(guess_for_time(loop.size) for loop in loops)


def _broken(loops: Sequence[Loop], stream: int, lanes: int) -> float:
    """The share of the vectors along these loops that are not contiguous."""
    run = 1
    for loop in reversed(loops):
        if loop.strides[stream] != run:
            return min(1, lanes / run) if run % lanes else 0
        run *= guess_for_time(loop.size)
    return 0


@dataclass(frozen=True)
class Contraction:
    routine: PackedProduct
    streams: Sequence[Stream]
    """C, A and B, which is also the order of each loop's strides."""
    batch: Sequence[Loop]
    m: Sequence[Loop]
    n: Sequence[Loop]
    k: Sequence[Loop]

    def swapped(self) -> "Contraction":
        """The same op, with the other factor packed."""
        groups = (
            [Loop(x.size, (x.strides[0], *x.strides[:0:-1]), x.reduces) for x in loops]
            for loops in (self.batch, self.n, self.m, self.k)
        )
        c, a, b = self.streams
        return Contraction(self.routine, (c, b, a), *groups)

    def cost(self) -> float:
        """In cycles, roughly."""
        routine, lanes = self.routine, self.routine.lanes
        m, n, k = map(_count, (self.m, self.n, self.k))
        m, n = m + -m % routine.rows, n + -n % routine.columns
        packing = n * k * (2 / lanes + _broken(self.n, _B, lanes))
        passes = 1 + (k - 1) // routine.block_depth(n)
        exchanging = m * n * passes * (2 / lanes + 2 * _broken(self.n, _C, lanes))
        reading = m * k * min(abs(guess_for_time(self.k[-1].strides[_A])), 8) / 8
        return m * n * k / (2 * lanes) + packing + exchanging + reading

    def pays(self, code: KernelBuilder) -> Flag:
        m, n, k = (code.product(x.size for x in g) for g in (self.m, self.n, self.k))
        sides = (code.compare("sge", side, _LEAST_SIDE) for side in (m, n, k))
        terms = code.product([m, n, k])
        return code.all([*sides, code.compare("sge", terms, _LEAST_TERMS)])

    def _fill(self, code: KernelBuilder, product: str, arguments: Sequence[SSAValue]):
        """Each matrix of the batch is `units` tasks, of some rows or some columns."""
        begin, end, _, c, a, b, units, rows, columns, *others = arguments
        rest, totals = iter(others), list[Index]()
        (scratch,) = code.call(runtime.ALLOC, SCRATCH_BYTES, 64).results
        for name, loops in zip("mnk", (self.m, self.n, self.k), strict=True):
            numbers = [next(rest) for _ in range(3 * len(loops))]
            table = part_of(code, scratch, name)
            for position, number in enumerate([len(loops), *numbers]):
                code.set_word(table, position, number)
            totals.append(code.product(numbers[::3]))
        batch = [[next(rest) for _ in range(4)] for _ in self.batch]
        with code.loop(code.quotient(begin, units), code.pieces(end, units)) as matrix:
            point = code.unraveled(matrix, [loop[0] for loop in batch])
            c, a, b = (
                code.moved(start, code.dot(point, [loop[1 + n] for loop in batch], 0))
                for n, start in enumerate((c, a, b))
            )
            origin = code.multiply(matrix, units)
            first, last = code.most(code.sub(begin, origin), 0), code.sub(end, origin)
            bounds: list[Index] = []
            for unit, total in zip((rows, columns), totals, strict=False):
                stop = code.least(code.multiply(last, unit), total)
                is_whole = code.compare("eq", unit, 0)
                bounds += [
                    code.multiply(first, unit),
                    code.select(is_whole, total, stop),
                ]
            code.invoke(product, scratch, a, b, c, *bounds, totals[-1])
        code.call(runtime.FREE, scratch)

    def call(self, code: KernelBuilder, kernels: Kernels, op: Operation) -> None:
        """No size may be zero."""
        routine, groups = self.routine, (self.batch, self.m, self.n, self.k)
        batch, m, n, k = (code.product(loop.size for loop in g) for g in groups)
        # Threads that share the columns each read all of A, or else each pack all of B.
        by_columns = _count(self.n) >= _count(self.m)
        unit = routine.columns if by_columns else routine.rows
        units = code.pieces(n if by_columns else m, unit)
        numbers: list[Index] = [units, *((0, unit) if by_columns else (unit, 0))]
        for loops, streams in (
            *zip((g[::-1] for g in groups[1:]), _OPERANDS.values(), strict=True),
            (self.batch, (_C, _A, _B)),
        ):
            for loop in loops:
                steps = (code.multiply(loop.strides[s], routine.item) for s in streams)
                numbers += [loop.size, *steps]
        product = routine.function(kernels, op)
        name = kernels.get(
            (routine, *map(len, groups)),
            op,
            [INDEX] * 3 + [POINTER] * 3 + [INDEX] * len(numbers),
            lambda code, arguments: self._fill(code, product, arguments),
        )
        starts = [start_of(code, op, stream) for stream in self.streams]
        cycles = code.quotient(code.product([batch, m, n, k]), 2 * routine.lanes)
        code.invoke_on_range(
            name, code.multiply(batch, units), cycles, starts + numbers
        )


def contraction(
    code: KernelBuilder, nest: LoopNest, vector_bits: int
) -> Contraction | None:
    """A nest whose body is `c + a * b`, with loops that move only `a`, and only `b`."""
    ops, arguments = list(nest.body.ops), nest.body.args
    if len(ops) != 3 or len(nest.streams) != 3 or nest.outputs != 1:
        return None
    multiply, add, _ = ops
    if not (
        isinstance(multiply, arith.MulfOp)
        and isinstance(add, arith.AddfOp)
        and add.result.type in (f32, f64)
        and list(accumulators(nest.body)) == [add]
        and multiply.result in add.operands
        and set(multiply.operands) == {arguments[x.number] for x in nest.streams[1:]}
    ):
        return None
    batch, m, n = list[Loop](), list[Loop](), list[Loop]()
    for loop in by_stride((loop for loop in nest.loops if not loop.reduces), _C):
        (m if loop.strides[_B] == 0 else n if loop.strides[_A] == 0 else batch).append(
            loop
        )
    k = [loop for loop in nest.loops if loop.reduces]
    groups = [merged(code, loops) for loops in (batch, m, n, k)]
    if not all(0 < len(loops) <= MOST_LOOPS for loops in groups[1:]):
        return None
    fused = has_flag(multiply, "contract") and has_flag(add, "contract")
    routine = PackedProduct(add.result.type, vector_bits, fused)
    found = Contraction(routine, nest.streams, *groups)
    return min(found, found.swapped(), key=Contraction.cost)
