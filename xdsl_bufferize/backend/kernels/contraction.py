"""
Views a contraction as a batch of matrix products, and chooses the routine for it.

In `C[b, i, j] += A[b, i, k] * B[b, k, j]`, the strides tell the loops apart: `i` does
not move B, and belongs to m; `j` does not move A, and belongs to n; `k` does not move
C; and `b` moves all three, and belongs to the batch. A convolution has several loops in
each group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.contractions import Bytes, Contraction
from xdsl_bufferize.analysis.size_guesses import guess_for_time
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.kernels.direct_product import ByteFactor, DirectProduct
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_kernel import start_of
from xdsl_bufferize.backend.kernels.loop_nest import (
    Loop,
    LoopNest,
    StridedOperand,
    by_stride,
    merged,
)
from xdsl_bufferize.backend.kernels.packed_product import (
    MAX_LOOPS,
    SCRATCH_BYTES,
    PackedProduct,
    part_of,
)
from xdsl_bufferize.backend.kernels.product_arithmetic import ProductArithmetic
from xdsl_bufferize.backend.kernels.register_tile import A, B, C
from xdsl_bufferize.backend.kernels.size_bounds import is_below, likely_iterations
from xdsl_bufferize.backend.lowering.memrefs.pointers import POINTER
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.ir.workspace import may_take_workspace
from xdsl_bufferize.value_types.shaped import is_buffer
from xdsl_bufferize.value_types.slices import Index

_OPERANDS = {"m": (A, C), "n": (B, C), "k": (A, B)}
"""Each group of loops moves these two operands."""
_MIN_SIDE, _MIN_TERMS = 3, 1 << 13
"""Packing does not pay if m, n or k is shorter, or if m * n * k is smaller."""
_MIN_DIRECT_TERMS = 1 << 9
"""With fewer terms, plain loops are as fast as a tile in registers."""
_LONG_SUM = 64
"""From this length on, plain loops vectorize well along a sum in any order."""
_MANY_ROWS, _MANY_TERMS = 64, 1 << 22
"""With this many rows and terms, packing is worth its allocation even in a loop."""


def _iterations(loops: Sequence[Loop]) -> int:
    """Estimates how many iterations the loops make together."""
    return likely_iterations(loop.size for loop in loops)


def _at_least(builder: KernelBuilder, size: Index, limit: int) -> Flag:
    """Emits `size >= limit`, unless a bound on the size rules that out."""
    return False if is_below(size, limit) else builder.compare("sge", size, limit)


def _scattered_share(loops: Sequence[Loop], operand: int, lanes: int) -> float:
    """Estimates the share of an operand's vectors that are not contiguous."""
    contiguous = 1
    for loop in reversed(loops):
        if loop.strides[operand] != contiguous:
            if contiguous % lanes == 0:
                return 0
            return min(1, lanes / contiguous)
        contiguous *= guess_for_time(loop.size)
    return 0


@dataclass(frozen=True)
class Product:
    """A contraction as a batch of matrix products, each index a list of loops."""

    routine: PackedProduct
    operands: Sequence[StridedOperand]
    """The operands are C, A and B, which is also the order of each loop's strides."""
    batch: Sequence[Loop]
    m: Sequence[Loop]
    n: Sequence[Loop]
    k: Sequence[Loop]

    def swapped(self) -> "Product":
        """Returns the same product with A and B exchanged, and so m and n too."""

        def swap(loop: Loop) -> Loop:
            strides = loop.strides[C], loop.strides[B], loop.strides[A]
            return replace(loop, strides=strides)

        groups = (
            [swap(loop) for loop in loops]
            for loops in (self.batch, self.n, self.m, self.k)
        )
        c, a, b = self.operands
        routine = replace(self.routine, arithmetic=self.routine.arithmetic.swapped())
        return Product(routine, (c, b, a), *groups)

    def cost(self) -> float:
        """Estimates the cycles that the packed routine takes for one matrix."""
        routine, lanes = self.routine, self.routine.lanes
        m, n, k = map(_iterations, (self.m, self.n, self.k))
        # Tiles at the edges cost as much as whole ones.
        m, n = m + -m % routine.rows, n + -n % routine.columns
        packing = n * k * (2 / lanes + _scattered_share(self.n, B, lanes))
        # Each block of k loads and stores all of C once.
        passes = 1 + (k - 1) // routine.block_depth(n)
        exchanging = (
            m * n * passes * (2 / lanes + 2 * _scattered_share(self.n, C, lanes))
        )
        reading = m * k * min(abs(guess_for_time(self.k[-1].strides[A])), 8) / 8
        return m * n * k / (2 * lanes) + packing + exchanging + reading

    def pays(self, builder: KernelBuilder) -> Flag:
        """Emits the test of whether the sizes are large enough for packing to pay."""
        m, n, k = (builder.product(x.size for x in g) for g in (self.m, self.n, self.k))
        sides = (_at_least(builder, side, _MIN_SIDE) for side in (m, n, k))
        terms = builder.product([m, n, k])
        return builder.all([*sides, _at_least(builder, terms, _MIN_TERMS)])

    def _emit_tasks(
        self, builder: KernelBuilder, product: str, arguments: Sequence[SSAValue]
    ):
        """
        Emits a kernel that runs a range of tasks by calling the routine `product`.

        Each matrix of the batch is `units` tasks. A task is either `rows` rows or
        `columns` columns, and the other of those two arguments is 0.
        """
        begin, end, _, c, a, b, units, rows, columns, *others = arguments
        rest, totals = iter(others), list[Index]()
        (scratch,) = builder.call(runtime.ALLOC, SCRATCH_BYTES, 64).results
        # Write the loops of m, n and k to the scratch, where the routine reads them.
        for name, loops in zip("mnk", (self.m, self.n, self.k), strict=True):
            numbers = [next(rest) for _ in range(3 * len(loops))]
            table = part_of(builder, scratch, name)
            for position, number in enumerate([len(loops), *numbers]):
                builder.set_word(table, position, number)
            totals.append(builder.product(numbers[::3]))
        # A loop of the batch is a size, and its strides in C, A and B.
        batch = [[next(rest) for _ in range(4)] for _ in self.batch]
        with builder.loop(
            builder.quotient(begin, units), builder.ceil_div(end, units)
        ) as matrix:
            point = builder.unraveled(matrix, [loop[0] for loop in batch])
            c, a, b = (
                builder.pointer_add(
                    start, builder.dot(point, [loop[1 + n] for loop in batch], 0)
                )
                for n, start in enumerate((c, a, b))
            )
            origin = builder.multiply(matrix, units)
            first, last = (
                builder.maximum(builder.subtract(begin, origin), 0),
                builder.subtract(end, origin),
            )
            # Turn this matrix's share of the tasks into a range of m and a range of n.
            bounds: list[Index] = []
            for unit, total in zip((rows, columns), totals, strict=False):
                stop = builder.minimum(builder.multiply(last, unit), total)
                is_whole = builder.compare("eq", unit, 0)
                bounds += [
                    builder.multiply(first, unit),
                    builder.select(is_whole, total, stop),
                ]
            builder.invoke(product, scratch, a, b, c, *bounds, *totals[1:])
        builder.call(runtime.FREE, scratch)

    def call(self, builder: KernelBuilder, kernels: Kernels, op: Operation) -> None:
        """Emits a call of the packed routine. No size may be zero."""
        routine, groups = self.routine, (self.batch, self.m, self.n, self.k)
        batch, m, n, k = (builder.product(loop.size for loop in g) for g in groups)
        # Threads that split the columns each read all of A, and threads that split the
        # rows each pack all of B. So the longer side is split.
        by_columns = _iterations(self.n) >= _iterations(self.m)
        unit = routine.columns if by_columns else routine.rows
        units = builder.ceil_div(n if by_columns else m, unit)
        rows, columns = (0, unit) if by_columns else (unit, 0)
        numbers: list[Index] = [units, rows, columns]
        # The loops of m, n and k are passed innermost first, with strides in bytes.
        for loops, operands in (
            (self.m[::-1], _OPERANDS["m"]),
            (self.n[::-1], _OPERANDS["n"]),
            (self.k[::-1], _OPERANDS["k"]),
            (self.batch, (C, A, B)),
        ):
            for loop in loops:
                steps = (
                    builder.multiply(loop.strides[s], routine.arithmetic.items[s])
                    for s in operands
                )
                numbers += [loop.size, *steps]
        product = routine.function(kernels, op)
        name = kernels.get(
            (routine, *map(len, groups)),
            op,
            [INDEX] * 3 + [POINTER] * 3 + [INDEX] * len(numbers),
            lambda builder, arguments: self._emit_tasks(builder, product, arguments),
        )
        starts = [start_of(builder, op, operand) for operand in self.operands]
        cycles = builder.quotient(builder.product([batch, m, n, k]), 2 * routine.lanes)
        builder.invoke_on_range(
            name, builder.multiply(batch, units), cycles, starts + numbers
        )

    def direct(self) -> DirectProduct | None:
        """Describes the product for the direct routine, or returns None if unsuited."""
        if not self.n:
            return None
        stride = self.n[-1].strides[C]
        if isinstance(stride, int) and stride != 1:
            return None
        groups = self.batch, self.m, self.n, self.k
        routine = self.routine
        return DirectProduct.of(routine.arithmetic, routine.vector_bits, groups)

    def gains_from_tile(self, direct: DirectProduct) -> bool:
        """Whether the direct routine is faster than plain loops."""
        if self.m:
            return True
        # One row reuses nothing, so a tile helps it only by transposing floats whose
        # sums plain loops could not vectorize.
        terms = _iterations(self.k[-1:])
        if self.routine.arithmetic.reorders and terms >= _LONG_SUM:
            return False
        # Windows that overlap lie so close that plain loops vectorize across them.
        stride = direct.loops.columns.strides[B]
        if isinstance(stride, int) and abs(stride) < terms:
            return False
        return direct.transposes and not isinstance(self.routine.element, IntegerType)

    def call_direct(
        self,
        builder: KernelBuilder,
        kernels: Kernels,
        op: Operation,
        direct: DirectProduct,
    ) -> None:
        starts = [start_of(builder, op, operand) for operand in self.operands]
        direct.call(builder, kernels, op, starts)


class Route(NamedTuple):
    """A way to run an op, and the condition on its sizes under which to take it."""

    condition: Flag
    emit: Callable[[], None]


def _as_product(
    builder: KernelBuilder, nest: LoopNest, contraction: Contraction, vector_bits: int
) -> Product | None:
    """Sorts the nest's loops into batch, m, n and k, if it is a product at all."""
    factors = [factor.operand for factor in contraction.factors]
    kept = [0, *(n for n, x in enumerate(nest.operands) if x.number in factors)]
    loops = [replace(x, strides=tuple(x.strides[n] for n in kept)) for x in nest.loops]
    batch, m, n = list[Loop](), list[Loop](), list[Loop]()
    for loop in by_stride((loop for loop in loops if not loop.reduces), C):
        if loop.strides[B] == 0:
            m.append(loop)
        elif loop.strides[A] == 0:
            n.append(loop)
        else:
            batch.append(loop)
    k = [loop for loop in loops if loop.reduces]
    if not k:
        return None
    routine = PackedProduct(ProductArithmetic.of(contraction), vector_bits)
    groups = [merged(builder, loops) for loops in (batch, m, n, k)]
    product = Product(routine, [nest.operands[n] for n in kept], *groups)
    # Where strides are open, the last dimension of C is the likeliest to be contiguous.
    # So it goes in n.
    parallel = by_stride((loop for loop in loops if not loop.reduces), C)
    return product.swapped() if parallel and parallel[-1].strides[B] == 0 else product


def _has_enough_terms(builder: KernelBuilder, nest: LoopNest) -> Flag:
    """
    Whether the direct routine is worth its start.

    With dynamic sizes it always is, since a second kernel for small products would
    take longer to compile than it could save.
    """
    if not all(isinstance(size, int) for size in nest.sizes):
        return True
    return builder.compare("sge", builder.product(nest.sizes), _MIN_DIRECT_TERMS)


def _byte_factor(builder: KernelBuilder, factor: Bytes | None) -> ByteFactor:
    """Emits the zero point of a factor as an index, unless it is a number."""
    assert factor is not None
    value = factor.zero_point
    if isinstance(value, int):
        return ByteFactor(factor.is_signed, value)
    if is_buffer(value.type):
        value = builder.value(memref.LoadOp.get(value, []))
    signed = not factor.has_unsigned_zero_point
    return ByteFactor(factor.is_signed, builder.resize(value, INDEX, signed))


def _byte_routes(
    builder: KernelBuilder,
    kernels: Kernels,
    op: Operation,
    product: Product,
    contraction: Contraction,
    vnni: bool,
) -> list[Route]:
    """Lists the route through a tile of bytes, if the product can take it."""
    if not contraction.multiplies_bytes or (plain := product.direct()) is None:
        return []
    by_number = {factor.operand: factor for factor in contraction.factors}
    a, b = (
        _byte_factor(builder, contraction.bytes_of(by_number[operand.number]))
        for operand in product.operands[A:]
    )
    if (direct := plain.on_bytes((a, b), vnni)) is None:
        return []
    condition = direct.applies(builder)
    return [Route(condition, lambda: product.call_direct(builder, kernels, op, direct))]


def product_routes(
    builder: KernelBuilder,
    kernels: Kernels,
    op: Operation,
    nest: LoopNest,
    contraction: Contraction,
    vector_bits: int,
    vnni: bool,
    is_repeated: bool,
) -> list[Route]:
    """
    Lists the routines that could run a contraction.

    The first whose condition holds is best, and plain loops are best if none holds.
    `is_repeated` says that the op is in a loop, where the packed routine would allocate
    its workspace in each iteration.
    """
    if (product := _as_product(builder, nest, contraction, vector_bits)) is None:
        return []
    is_worthwhile = _has_enough_terms(builder, nest)
    routes: list[Route] = []
    if is_worthwhile:
        routes = _byte_routes(builder, kernels, op, product, contraction, vnni)
    # What a tile of bytes leaves over is too small or too rare for a second tile.
    if routes or not contraction.has_tiled_kernel:
        return routes
    both_ways = product, product.swapped()
    groups = product.m, product.n, product.k
    if may_take_workspace(op) and all(0 < len(g) <= MAX_LOOPS for g in groups):
        packed = min(both_ways, key=Product.cost)
        routes.append(
            Route(packed.pays(builder), lambda: packed.call(builder, kernels, op))
        )
    if not is_worthwhile or (may_take_workspace(op) and not is_repeated):
        return routes
    choices = [
        (each, way)
        for each in both_ways
        if (way := each.direct()) and each.gains_from_tile(way)
    ]
    if not choices:
        return routes
    chosen, direct = choices[0]
    condition = direct.applies(builder)
    if routes:
        # Both routines apply. The packed one keeps the large products that it does
        # better.
        terms = builder.product(nest.sizes)
        rows = builder.product(loop.size for loop in chosen.m)
        wastes_lanes = direct.lanes < chosen.routine.lanes <= _iterations(chosen.n)
        gains = builder.either(wastes_lanes, _at_least(builder, rows, _MANY_ROWS))
        is_large = builder.both(gains, _at_least(builder, terms, _MANY_TERMS))
        packs = builder.both(is_large, routes[0].condition)
        condition = builder.both(condition, builder.negate(packs))
    first = Route(condition, lambda: chosen.call_direct(builder, kernels, op, direct))
    return [first, *routes]
