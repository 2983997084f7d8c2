"""
The routine for contractions that reads both factors where they lie, and so needs no
workspace and next to no time to start.

    for each block of k:
      for each tile of columns, and each tile of rows:
        sums = C[rows, columns]
        for k in the block:  sums += A[rows, k] * B[k, columns]
        C[rows, columns] = sums

The columns are the loop along which C is contiguous, and the rows are one loop that
does not move B. All other parallel loops run around the whole. Each element of C adds
its terms in the order of k.

No tile has a mask. Spare rows repeat the last one, and the two vectors of a row overlap
where fewer columns are left. Such copies compute and store the same values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import ptr, vector
from xdsl.dialects.builtin import DenseArrayBase, VectorType, i64
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.size_guesses import guess_for_time, guessed_iterations
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_nest import Loop
from xdsl_bufferize.backend.kernels.product_arithmetic import (
    ProductArithmetic,
    tile_rows,
)
from xdsl_bufferize.backend.lowering.memrefs.pointers import POINTER
from xdsl_bufferize.dialects.verifying import scalar_of
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.value_types.slices import Index

Values = Sequence[SSAValue]

C, A, B = range(3)
"""These number the operands of a product, and the strides of each loop."""
_TRANSPOSED_DEPTH = 4
"""Where B is contiguous along k, this many values of k are loaded and transposed."""
_BLOCK_ROWS = 96
"""This many rows of a block of A stay in the cache while the columns pass."""
_BLOCK_DEPTH, _SHALLOW_BLOCK_DEPTH = 256, 32
"""A block has about this many values of k. See `DirectProduct._block_depth`."""
_LARGE_FACTOR_BYTES = 256 << 10
"""A factor of more bytes than this is assumed not to be in the cache."""


def _shuffle(
    builder: KernelBuilder, x: SSAValue, y: SSAValue, picks: Sequence[int]
) -> SSAValue:
    """Makes a vector of the lanes `picks`, which count through `x` and then `y`."""
    type_ = VectorType(scalar_of(x.type), [len(picks)])
    mask = DenseArrayBase.from_list(i64, picks)
    return builder.value(vector.ShuffleOp(x, y, mask, result_type=type_))


def _transposed(builder: KernelBuilder, columns: Values) -> Values:
    """
    Transposes a matrix that is given as one vector of four values for each column.

    The columns [a0 a1 a2 a3], [b0 b1 b2 b3], ... become the four rows [a0 b0 ...], [a1
    b1 ...], [a2 b2 ...] and [a3 b3 ...].
    """
    lanes, rows = len(columns), list[SSAValue]()
    # Concatenate every fourth column, which gives four vectors of full length.
    for first in range(_TRANSPOSED_DEPTH):
        parts, length = columns[first::_TRANSPOSED_DEPTH], _TRANSPOSED_DEPTH
        while len(parts) > 1:
            length *= 2
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffle(builder, x, y, range(length)) for x, y in pairs]
        rows += parts
    # Each group of four lanes now holds a 4x4 matrix. Interleaving its upper rows with
    # its lower ones twice transposes it, by shuffles that every target has.
    low = [
        group + pick
        for group in range(0, lanes, _TRANSPOSED_DEPTH)
        for pick in (0, lanes, 1, lanes + 1)
    ]
    high = [pick + 2 for pick in low]
    for _ in range(2):
        pairs = zip(rows[:2], rows[2:], strict=True)
        rows = [
            _shuffle(builder, x, y, picks) for x, y in pairs for picks in (low, high)
        ]
    return rows


def _advanced(builder: KernelBuilder, at: Values, loop: Loop, trips: Index) -> Values:
    """Moves the addresses in C, A and B along a loop whose strides are in bytes."""
    pairs = zip(at, loop.strides, strict=True)
    return [
        builder.pointer_add(start, builder.multiply(trips, stride))
        for start, stride in pairs
    ]


class ProductLoops(NamedTuple):
    """The loops of a product, in the roles that the module's docstring gives them."""

    outer: Sequence[Loop]
    rows: Loop
    columns: Loop
    k: Sequence[Loop]


@dataclass(frozen=True)
class _Tile:
    """
    A tile is the part of C that stays in registers: `rows` by `vectors` vectors.

    These fields are all that its code depends on, so equal tiles share a kernel.
    """

    arithmetic: ProductArithmetic
    rows: int
    vectors: int
    lanes: int
    column_stride: int | None
    """The bytes between two columns of B, if that is known."""
    transposes: bool
    """Whether B is loaded along k and transposed, in place of a gather."""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    def _accumulate(
        self,
        builder: KernelBuilder,
        sums: Values,
        a_rows: Values,
        a: Index,
        right: Values,
    ) -> Values:
        """Adds the terms of one value of k, which lies `a` bytes into each row of A."""
        new: list[SSAValue] = []
        for start in a_rows:
            left = self.arithmetic.a.broadcast(
                builder, builder.pointer_add(start, a), self.lanes
            )
            for factor in right:
                total = sums[len(new)]
                new.append(self.arithmetic.multiply_add(builder, total, left, factor))
        return new

    def _sum_along(
        self,
        builder: KernelBuilder,
        k: Loop,
        sums: Values,
        a_rows: Values,
        b_vectors: Values,
        column_stride: Index,
    ) -> Values:
        """
        Emits the innermost loop of k, and returns the tile's new sums.

        `a_rows` has the address of each row of A, and `b_vectors` that of the first
        column of each vector of B.
        """
        reader = self.arithmetic.b

        def lanes_at(start: SSAValue) -> Values:
            """Returns the address in B of each column of a vector."""
            steps = (builder.multiply(n, column_stride) for n in range(self.lanes))
            return [builder.pointer_add(start, step) for step in steps]

        def one_step(point: list[Index], sums: Values) -> Values:
            """Adds the terms of one value of k."""
            a, b = (builder.multiply(point[0], k.strides[each]) for each in (A, B))
            starts = [builder.pointer_add(start, b) for start in b_vectors]
            if self.column_stride == reader.item:
                right = [reader.load(builder, start, self.lanes) for start in starts]
            else:
                right = [reader.gather(builder, lanes_at(start)) for start in starts]
            return self._accumulate(builder, sums, a_rows, a, right)

        def four_steps(point: list[Index], sums: Values) -> Values:
            """Adds the terms of four values of k, which it transposes out of B."""
            b, blocks = builder.multiply(point[0], reader.item), list[Values]()
            for start in b_vectors:
                columns = lanes_at(builder.pointer_add(start, b))
                loaded = [
                    reader.load_stored(builder, at, _TRANSPOSED_DEPTH) for at in columns
                ]
                blocks.append(_transposed(builder, loaded))
            for step in range(_TRANSPOSED_DEPTH):
                a = builder.multiply(builder.add(point[0], step), k.strides[A])
                right = [reader.converted(builder, block[step]) for block in blocks]
                sums = self._accumulate(builder, sums, a_rows, a, right)
            return sums

        done: Index = 0
        if self.transposes:
            done = builder.multiply(
                builder.quotient(k.size, _TRANSPOSED_DEPTH), _TRANSPOSED_DEPTH
            )
            sums = builder.carrying_loops(
                [(0, done, _TRANSPOSED_DEPTH)], sums, four_steps
            )
        return builder.carrying_loops([(done, k.size, 1)], sums, one_step)

    def emit(self, builder: KernelBuilder, at: Values, loops: ProductLoops) -> None:
        """
        Loads a tile of C, adds its terms, and stores it.

        The sizes in `loops` say how many rows and columns are left for this tile.
        """
        _, rows, columns, [*outer_k, inner_k] = loops
        last_row, last_vector = (
            builder.subtract(rows.size, 1),
            builder.subtract(columns.size, self.lanes),
        )
        row_starts = [
            _advanced(builder, at, rows, builder.minimum(row, last_row))
            for row in range(self.rows)
        ]
        first_columns: list[Index] = [0, last_vector][: self.vectors]
        stride = self.column_stride or columns.strides[B]
        item = self.arithmetic.items[C]
        addresses = [
            builder.pointer_add(start[C], builder.multiply(first, item))
            for start in row_starts
            for first in first_columns
        ]

        def innermost(point: list[Index], sums: Values) -> Values:
            a, b = (
                builder.dot(point, [k.strides[n] for k in outer_k], 0) for n in (A, B)
            )
            a_rows = [builder.pointer_add(start[A], a) for start in row_starts]
            b_vectors = [
                builder.pointer_add(at[B], builder.dot([n], [stride], b))
                for n in first_columns
            ]
            return self._sum_along(builder, inner_k, sums, a_rows, b_vectors, stride)

        type_ = VectorType(self.arithmetic.element, [self.lanes])
        old = [builder.value(ptr.LoadOp(place, type_)) for place in addresses]
        new = builder.carrying_loops([(0, k.size, 1) for k in outer_k], old, innermost)
        for place, total in zip(addresses, new, strict=True):
            builder.insert(ptr.StoreOp(place, total))


def _emit_matrix(
    builder: KernelBuilder,
    tile: _Tile,
    at: Values,
    loops: ProductLoops,
    tiles: tuple[Index, Index],
    depth: Index,
) -> None:
    """
    Computes a range of one matrix's tiles of columns.

    The outermost loop of k is cut into blocks of `depth` iterations.
    """
    _, rows, columns, [first_k, *other_k] = loops
    tile_count = builder.ceil_div(columns.size, tile.columns)

    def first_column(number: Index) -> Index:
        # The last tile needs a whole vector, and the one before it makes room for that.
        latest = builder.subtract(columns.size, tile.lanes)
        start = builder.minimum(builder.multiply(number, tile.columns), latest)
        return builder.select(
            builder.compare("eq", number, tile_count), columns.size, start
        )

    block_rows = max(1, _BLOCK_ROWS // tile.rows) * tile.rows
    with (
        builder.loop(0, rows.size, block_rows) as top,
        builder.loop(0, first_k.size, depth) as k,
        builder.loop(*tiles) as number,
        builder.loop(
            top, builder.minimum(builder.add(top, block_rows), rows.size), tile.rows
        ) as row,
    ):
        left, right = first_column(number), first_column(builder.add(number, 1))
        for loop, trips in ((first_k, k), (columns, left), (rows, row)):
            at = _advanced(builder, at, loop, trips)
        remaining = ProductLoops(
            (),
            Loop(builder.subtract(rows.size, row), rows.strides),
            Loop(builder.subtract(right, left), columns.strides),
            [
                Loop(
                    builder.minimum(builder.subtract(first_k.size, k), depth),
                    first_k.strides,
                ),
                *other_k,
            ],
        )
        tile.emit(builder, at, remaining)


@dataclass(frozen=True)
class DirectProduct:
    """Chooses the tile for one product, and calls the direct routine with it."""

    arithmetic: ProductArithmetic
    vector_bits: int
    loops: ProductLoops

    @property
    def lanes(self) -> int:
        """The lanes of a vector, which is narrowed to fit a short row of C."""
        widest = self.vector_bits // (8 * self.arithmetic.items[C])
        columns = guess_for_time(self.loops.columns.size)
        return min(widest, 1 << (columns.bit_length() - 1))

    @property
    def gathers(self) -> bool:
        """
        Whether the columns of B are not contiguous.

        A dynamic stride is taken to be 1, unless B is contiguous along k.
        """
        stride = self.loops.columns.strides[B]
        if isinstance(stride, int):
            return stride != 1
        return any(k.strides[B] == 1 for k in self.loops.k)

    def applies(self, builder: KernelBuilder) -> Flag:
        """
        Emits the test that the dynamic strides and sizes are what the tile assumes.
        """
        columns = self.loops.columns
        contiguous = [C] if self.gathers else [C, B]
        flags = [builder.compare("eq", columns.strides[n], 1) for n in contiguous]
        return builder.all([*flags, builder.compare("sge", columns.size, self.lanes)])

    def _tile(self) -> _Tile:
        """Chooses the shape of the tile, and how it reads B."""
        _, rows, columns, k = self.loops
        height, vectors = tile_rows(self.vector_bits), 2
        is_whole = isinstance(columns.size, int) and columns.size % self.lanes == 0
        if is_whole and self.gathers and guess_for_time(rows.size) > height:
            # A gathered vector is costly, so it serves twice as many rows.
            height, vectors = 2 * height, 1
        elif columns.size == self.lanes:
            vectors = 1
        if isinstance(rows.size, int):
            # Ten rows are two tiles of five, which waste none.
            tiles = -(-rows.size // height)
            height = -(-rows.size // tiles)
        stride = columns.strides[B] if self.gathers else 1
        is_long = min(self.lanes, guess_for_time(k[-1].size)) >= _TRANSPOSED_DEPTH
        return _Tile(
            self.arithmetic,
            height,
            vectors,
            self.lanes,
            stride * self.arithmetic.b.item if isinstance(stride, int) else None,
            self.gathers and k[-1].strides[B] == 1 and is_long,
        )

    def _block_depth(self, tile: _Tile) -> int:
        """Chooses how many iterations of the outermost k loop a block has."""
        _, rows, columns, k = self.loops
        elements = guessed_iterations(loop.size for loop in (columns, *k))
        is_large = elements * self.arithmetic.b.item > _LARGE_FACTOR_BYTES
        depth = _BLOCK_DEPTH
        if self.gathers:
            depth = 4 * _BLOCK_DEPTH
        elif is_large and guess_for_time(rows.size) <= 2 * tile.rows:
            # B comes from memory, and prefetchers follow only a few rows at a time.
            depth = _SHALLOW_BLOCK_DEPTH
        return max(1, depth // guessed_iterations(loop.size for loop in k[1:]))

    def call(
        self, builder: KernelBuilder, kernels: Kernels, op: Operation, starts: Values
    ) -> None:
        """
        Emits the call. `starts` has the addresses of C, A and B.

        A task is one tile of columns, at one point of the outer loops.
        """
        tile, (outer, rows, columns, k) = self._tile(), self.loops
        all_loops = [*outer, rows, columns, *k]
        numbers: list[Index] = [self._block_depth(tile)]
        for loop in all_loops:
            numbers += [
                loop.size,
                *map(builder.multiply, loop.strides, self.arithmetic.items),
            ]

        def fill(builder: KernelBuilder, arguments: Values) -> None:
            begin, end, _, c, a, b, depth, *rest = arguments
            # Each loop arrives as a size and three strides.
            given = [
                Loop(rest[n], tuple(rest[n + 1 : n + 4]))
                for n in range(0, len(rest), 4)
            ]
            own_rows, own_columns, *own_k = given[len(outer) :]
            remaining = ProductLoops(given[: len(outer)], own_rows, own_columns, own_k)
            count = builder.ceil_div(own_columns.size, tile.columns)
            with builder.loop(
                builder.quotient(begin, count), builder.ceil_div(end, count)
            ) as matrix:
                at: Values = c, a, b
                point = builder.unraveled(
                    matrix, [loop.size for loop in remaining.outer]
                )
                for loop, trips in zip(remaining.outer, point, strict=True):
                    at = _advanced(builder, at, loop, trips)
                origin = builder.multiply(matrix, count)
                first = builder.maximum(builder.subtract(begin, origin), 0)
                last = builder.minimum(builder.subtract(end, origin), count)
                _emit_matrix(builder, tile, at, remaining, (first, last), depth)

        types = [INDEX] * 3 + [POINTER] * 3 + [INDEX] * len(numbers)
        name = kernels.get((tile, len(outer), len(k)), op, types, fill)
        matrices = builder.product(loop.size for loop in outer)
        tasks = builder.multiply(matrices, builder.ceil_div(columns.size, tile.columns))
        terms = builder.product(loop.size for loop in all_loops)
        cycles = builder.quotient(terms, 2 * tile.lanes)
        builder.invoke_on_range(name, tasks, cycles, [*starts, *numbers])
