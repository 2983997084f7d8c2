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
"""The order of the operands of a product, and of each loop's strides."""
_TURNED = 4
"""Where B is contiguous along k, this many values of k are loaded and transposed."""
_BLOCK_ROWS = 96
"""So many rows of a block of A stay in the cache while the columns pass."""
_BLOCK_DEPTH, _SHALLOW_BLOCK_DEPTH = 256, 32
_LARGE_FACTOR_BYTES = 256 << 10


def _shuffle(
    code: KernelBuilder, x: SSAValue, y: SSAValue, picks: Sequence[int]
) -> SSAValue:
    type_ = VectorType(scalar_of(x.type), [len(picks)])
    mask = DenseArrayBase.from_list(i64, picks)
    return code.value(vector.ShuffleOp(x, y, mask, result_type=type_))


def _transposed(code: KernelBuilder, columns: Values) -> Values:
    """Turns one vector of four values for each column into four vectors of columns."""
    lanes, rows = len(columns), list[SSAValue]()
    for first in range(_TURNED):
        parts, length = columns[first::_TURNED], _TURNED
        while len(parts) > 1:
            length *= 2
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffle(code, x, y, range(length)) for x, y in pairs]
        rows += parts
    # Each group of four lanes now holds a 4x4 matrix. Interleaving its upper rows with
    # its lower ones twice transposes it, by shuffles that every target has.
    low = [
        group + pick
        for group in range(0, lanes, _TURNED)
        for pick in (0, lanes, 1, lanes + 1)
    ]
    high = [pick + 2 for pick in low]
    for _ in range(2):
        pairs = zip(rows[:2], rows[2:], strict=True)
        rows = [_shuffle(code, x, y, picks) for x, y in pairs for picks in (low, high)]
    return rows


def _advanced(code: KernelBuilder, at: Values, loop: Loop, trips: Index) -> Values:
    """The addresses in C, A and B after some trips. The strides are in bytes."""
    pairs = zip(at, loop.strides, strict=True)
    return [code.moved(start, code.multiply(trips, stride)) for start, stride in pairs]


class ProductLoops(NamedTuple):
    outer: Sequence[Loop]
    rows: Loop
    columns: Loop
    k: Sequence[Loop]


@dataclass(frozen=True)
class _Tile:
    """All that the code of a tile depends on. Products with equal tiles share it."""

    arithmetic: ProductArithmetic
    rows: int
    vectors: int
    lanes: int
    column_stride: int | None
    """The bytes between two columns of B, if that is known."""
    transposes: bool

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    def _accumulate(
        self, code: KernelBuilder, sums: Values, a_rows: Values, a: Index, right: Values
    ) -> Values:
        """Adds the terms of one value of k, which lies `a` bytes into each row of A."""
        new: list[SSAValue] = []
        for start in a_rows:
            left = self.arithmetic.a.broadcast(code, code.moved(start, a), self.lanes)
            for factor in right:
                total = sums[len(new)]
                new.append(self.arithmetic.multiply_add(code, total, left, factor))
        return new

    def _sum_along(
        self,
        code: KernelBuilder,
        k: Loop,
        sums: Values,
        a_rows: Values,
        b_vectors: Values,
        column_stride: Index,
    ) -> Values:
        """Runs the innermost loop of k."""
        reader = self.arithmetic.b

        def lanes_at(start: SSAValue) -> Values:
            steps = (code.multiply(n, column_stride) for n in range(self.lanes))
            return [code.moved(start, step) for step in steps]

        def one_step(point: list[Index], sums: Values) -> Values:
            a, b = (code.multiply(point[0], k.strides[each]) for each in (A, B))
            starts = [code.moved(start, b) for start in b_vectors]
            if self.column_stride == reader.item:
                right = [reader.load(code, start, self.lanes) for start in starts]
            else:
                right = [reader.gather(code, lanes_at(start)) for start in starts]
            return self._accumulate(code, sums, a_rows, a, right)

        def four_steps(point: list[Index], sums: Values) -> Values:
            b, blocks = code.multiply(point[0], reader.item), list[Values]()
            for start in b_vectors:
                columns = lanes_at(code.moved(start, b))
                loaded = [reader.load_stored(code, at, _TURNED) for at in columns]
                blocks.append(_transposed(code, loaded))
            for step in range(_TURNED):
                a = code.multiply(code.add(point[0], step), k.strides[A])
                right = [reader.converted(code, block[step]) for block in blocks]
                sums = self._accumulate(code, sums, a_rows, a, right)
            return sums

        done: Index = 0
        if self.transposes:
            done = code.multiply(code.quotient(k.size, _TURNED), _TURNED)
            sums = code.fold([(0, done, _TURNED)], sums, four_steps)
        return code.fold([(done, k.size, 1)], sums, one_step)

    def emit(self, code: KernelBuilder, at: Values, loops: ProductLoops) -> None:
        """Adds to one tile. The sizes of `loops` are the rows and columns it has."""
        _, rows, columns, [*outer_k, inner_k] = loops
        last_row, last_vector = (
            code.sub(rows.size, 1),
            code.sub(columns.size, self.lanes),
        )
        row_starts = [
            _advanced(code, at, rows, code.least(row, last_row))
            for row in range(self.rows)
        ]
        firsts: list[Index] = [0, last_vector][: self.vectors]
        stride = self.column_stride or columns.strides[B]
        item = self.arithmetic.items[C]
        places = [
            code.moved(start[C], code.multiply(first, item))
            for start in row_starts
            for first in firsts
        ]

        def innermost(point: list[Index], sums: Values) -> Values:
            a, b = (code.dot(point, [k.strides[n] for k in outer_k], 0) for n in (A, B))
            a_rows = [code.moved(start[A], a) for start in row_starts]
            b_vectors = [code.moved(at[B], code.dot([n], [stride], b)) for n in firsts]
            return self._sum_along(code, inner_k, sums, a_rows, b_vectors, stride)

        type_ = VectorType(self.arithmetic.element, [self.lanes])
        old = [code.value(ptr.LoadOp(place, type_)) for place in places]
        new = code.fold([(0, k.size, 1) for k in outer_k], old, innermost)
        for place, total in zip(places, new, strict=True):
            code.insert(ptr.StoreOp(place, total))


def _emit_matrix(
    code: KernelBuilder,
    tile: _Tile,
    at: Values,
    loops: ProductLoops,
    tiles: tuple[Index, Index],
    depth: Index,
) -> None:
    """Computes a range of the tiles of columns, in blocks of `depth` of the first k."""
    _, rows, columns, [first_k, *other_k] = loops
    tile_count = code.pieces(columns.size, tile.columns)

    def first_column(number: Index) -> Index:
        # The last tile needs a whole vector, and the one before it makes room for that.
        latest = code.sub(columns.size, tile.lanes)
        start = code.least(code.multiply(number, tile.columns), latest)
        return code.select(code.compare("eq", number, tile_count), columns.size, start)

    block_rows = max(1, _BLOCK_ROWS // tile.rows) * tile.rows
    with (
        code.loop(0, rows.size, block_rows) as top,
        code.loop(0, first_k.size, depth) as k,
        code.loop(*tiles) as number,
        code.loop(
            top, code.least(code.add(top, block_rows), rows.size), tile.rows
        ) as row,
    ):
        left, right = first_column(number), first_column(code.add(number, 1))
        for loop, trips in ((first_k, k), (columns, left), (rows, row)):
            at = _advanced(code, at, loop, trips)
        own = ProductLoops(
            (),
            Loop(code.sub(rows.size, row), rows.strides),
            Loop(code.sub(right, left), columns.strides),
            [
                Loop(code.least(code.sub(first_k.size, k), depth), first_k.strides),
                *other_k,
            ],
        )
        tile.emit(code, at, own)


@dataclass(frozen=True)
class DirectProduct:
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
        """Whether the columns of B lie apart. An open stride is hoped to be 1."""
        stride = self.loops.columns.strides[B]
        if isinstance(stride, int):
            return stride != 1
        return any(k.strides[B] == 1 for k in self.loops.k)

    def applies(self, code: KernelBuilder) -> Flag:
        columns = self.loops.columns
        contiguous = [C] if self.gathers else [C, B]
        flags = [code.compare("eq", columns.strides[n], 1) for n in contiguous]
        return code.all([*flags, code.compare("sge", columns.size, self.lanes)])

    def _tile(self) -> _Tile:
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
        is_long = min(self.lanes, guess_for_time(k[-1].size)) >= _TURNED
        return _Tile(
            self.arithmetic,
            height,
            vectors,
            self.lanes,
            stride * self.arithmetic.b.item if isinstance(stride, int) else None,
            self.gathers and k[-1].strides[B] == 1 and is_long,
        )

    def _block_depth(self, tile: _Tile) -> int:
        """How many trips of the first loop of k a tile makes between load and store."""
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
        self, code: KernelBuilder, kernels: Kernels, op: Operation, starts: Values
    ) -> None:
        """A task is a tile of columns, at one point of the outer loops."""
        tile, (outer, rows, columns, k) = self._tile(), self.loops
        all_loops = [*outer, rows, columns, *k]
        numbers: list[Index] = [self._block_depth(tile)]
        for loop in all_loops:
            numbers += [
                loop.size,
                *map(code.multiply, loop.strides, self.arithmetic.items),
            ]

        def fill(code: KernelBuilder, arguments: Values) -> None:
            begin, end, _, c, a, b, depth, *rest = arguments
            given = [
                Loop(rest[n], tuple(rest[n + 1 : n + 4]))
                for n in range(0, len(rest), 4)
            ]
            own_rows, own_columns, *own_k = given[len(outer) :]
            own = ProductLoops(given[: len(outer)], own_rows, own_columns, own_k)
            count = code.pieces(own_columns.size, tile.columns)
            with code.loop(
                code.quotient(begin, count), code.pieces(end, count)
            ) as matrix:
                at: Values = c, a, b
                point = code.unraveled(matrix, [loop.size for loop in own.outer])
                for loop, trips in zip(own.outer, point, strict=True):
                    at = _advanced(code, at, loop, trips)
                origin = code.multiply(matrix, count)
                first = code.most(code.sub(begin, origin), 0)
                last = code.least(code.sub(end, origin), count)
                _emit_matrix(code, tile, at, own, (first, last), depth)

        types = [INDEX] * 3 + [POINTER] * 3 + [INDEX] * len(numbers)
        name = kernels.get((tile, len(outer), len(k)), op, types, fill)
        matrices = code.product(loop.size for loop in outer)
        tasks = code.multiply(matrices, code.pieces(columns.size, tile.columns))
        terms = code.product(loop.size for loop in all_loops)
        cycles = code.quotient(terms, 2 * tile.lanes)
        code.invoke_on_range(name, tasks, cycles, [*starts, *numbers])
