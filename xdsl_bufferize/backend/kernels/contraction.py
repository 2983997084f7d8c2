"""Sorting a contraction's loops by their strides, and choosing its routine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.contractions import Contraction
from xdsl_bufferize.analysis.size_guesses import guess_for_time
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.kernels.direct_product import (
    A,
    B,
    C,
    DirectProduct,
    ProductLoops,
)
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
from xdsl_bufferize.backend.kernels.product_arithmetic import ProductArithmetic
from xdsl_bufferize.backend.lowering.memrefs.pointers import POINTER
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.ir.workspace import may_take_workspace
from xdsl_bufferize.value_types.slices import Index

_OPERANDS = {"m": (A, C), "n": (B, C), "k": (A, B)}
_LEAST_SIDE, _LEAST_TERMS = 3, 1 << 13
"""With fewer rows, columns or terms in all, packing does not pay."""
_LEAST_DIRECT_TERMS = 1 << 9
"""With fewer terms, plain loops are as fast as a tile in registers."""
_MANY_ROWS, _MANY_TERMS = 64, 1 << 22
"""With this many, packing is worth its allocation even in a loop."""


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
class Product:
    """A contraction as a batch of matrix products, each index a list of loops."""

    routine: PackedProduct
    streams: Sequence[Stream]
    """C, A and B, which is also the order of each loop's strides."""
    batch: Sequence[Loop]
    m: Sequence[Loop]
    n: Sequence[Loop]
    k: Sequence[Loop]

    def swapped(self) -> "Product":
        """The same op, with the other factor packed."""
        groups = (
            [Loop(x.size, (x.strides[0], *x.strides[:0:-1]), x.reduces) for x in loops]
            for loops in (self.batch, self.n, self.m, self.k)
        )
        c, a, b = self.streams
        routine = replace(self.routine, arithmetic=self.routine.arithmetic.swapped())
        return Product(routine, (c, b, a), *groups)

    def cost(self) -> float:
        """In cycles, roughly."""
        routine, lanes = self.routine, self.routine.lanes
        m, n, k = map(_count, (self.m, self.n, self.k))
        m, n = m + -m % routine.rows, n + -n % routine.columns
        packing = n * k * (2 / lanes + _broken(self.n, B, lanes))
        passes = 1 + (k - 1) // routine.block_depth(n)
        exchanging = m * n * passes * (2 / lanes + 2 * _broken(self.n, C, lanes))
        reading = m * k * min(abs(guess_for_time(self.k[-1].strides[A])), 8) / 8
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
            (self.batch, (C, A, B)),
        ):
            for loop in loops:
                steps = (
                    code.multiply(loop.strides[s], routine.arithmetic.items[s])
                    for s in streams
                )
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

    def direct(self) -> DirectProduct | None:
        """The same op for the routine that packs nothing, if its columns suit that."""
        if not self.n:
            return None
        stride = self.n[-1].strides[C]
        if isinstance(stride, int) and stride != 1:
            return None
        # The longest loop fills the rows of a tile best.
        *others, rows = sorted(self.m, key=lambda loop: _count([loop])) or [
            Loop(1, (0, 0, 0))
        ]
        outer = [*self.batch, *others, *self.n[:-1]]
        loops = ProductLoops(outer, rows, self.n[-1], self.k)
        direct = DirectProduct(self.routine.arithmetic, self.routine.vector_bits, loops)
        # One row reuses nothing, so a tile helps it only by transposing floats, whose
        # sums plain loops could not vectorize.
        is_integer = isinstance(self.routine.element, IntegerType)
        if not self.m and (is_integer or not direct.gathers):
            return None
        return direct


class Route(NamedTuple):
    """A way to run an op, and the condition on its sizes under which to take it."""

    condition: Flag
    emit: Callable[[], None]


def _as_product(
    code: KernelBuilder, nest: LoopNest, contraction: Contraction, vector_bits: int
) -> Product | None:
    """The loops that move only A are m, and those that move only B are n."""
    batch, m, n = list[Loop](), list[Loop](), list[Loop]()
    for loop in by_stride((loop for loop in nest.loops if not loop.reduces), C):
        if loop.strides[B] == 0:
            m.append(loop)
        elif loop.strides[A] == 0:
            n.append(loop)
        else:
            batch.append(loop)
    k = [loop for loop in nest.loops if loop.reduces]
    if not k or len(nest.streams) != 3:
        return None
    routine = PackedProduct(ProductArithmetic.of(contraction), vector_bits)
    groups = [merged(code, loops) for loops in (batch, m, n, k)]
    return Product(routine, nest.streams, *groups)


def product_routes(
    code: KernelBuilder,
    kernels: Kernels,
    op: Operation,
    nest: LoopNest,
    contraction: Contraction,
    vector_bits: int,
    is_repeated: bool,
) -> list[Route]:
    """
    The routines that could run a contraction. The first whose condition holds is best,
    and plain loops are best if none does. `is_repeated` says that the op is in a loop.
    """
    if (product := _as_product(code, nest, contraction, vector_bits)) is None:
        return []
    both_ways = product, product.swapped()
    routes: list[Route] = []
    groups = product.m, product.n, product.k
    if may_take_workspace(op) and all(0 < len(g) <= MOST_LOOPS for g in groups):
        packed = min(both_ways, key=Product.cost)
        routes.append(Route(packed.pays(code), lambda: packed.call(code, kernels, op)))
    if may_take_workspace(op) and not is_repeated:
        return routes
    choices = [(each, way) for each in both_ways if (way := each.direct())]
    if not choices:
        return routes
    # Where strides are open, the last dimension of C is the likeliest to be contiguous.
    last = by_stride((loop for loop in nest.loops if not loop.reduces), C)[-1]
    chosen, direct = choices[-1] if last.strides[B] == 0 else choices[0]
    terms, rows = code.product(nest.sizes), code.product(x.size for x in chosen.m)
    conditions = [direct.applies(code), code.compare("sge", terms, _LEAST_DIRECT_TERMS)]
    if routes:
        wastes_lanes = direct.lanes < chosen.routine.lanes <= _count(chosen.n)
        gains = code.either(wastes_lanes, code.compare("sge", rows, _MANY_ROWS))
        is_large = code.both(gains, code.compare("sge", terms, _MANY_TERMS))
        conditions.append(code.negate(code.both(is_large, routes[0].condition)))

    def call_direct() -> None:
        starts = [start_of(code, op, stream) for stream in chosen.streams]
        direct.call(code, kernels, op, starts)

    return [Route(code.all(conditions), call_direct), *routes]
