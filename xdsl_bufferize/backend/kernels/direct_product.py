"""
The routine for contractions that reads both factors where they lie, and so needs no
workspace and next to no time to start.

    for each block of rows, and each block of k:
      for each tile of columns, and each tile of rows:
        C[rows, columns] += A[rows, block of k] * B[block of k, columns]

The columns are the loop along which C is contiguous. The rows count through one or two
loops that do not move B, so three rows of five pixels fill two tiles of eight. If the
columns do not fill a vector, it is made of runs from several *lines*, which are the
next loop that does not move A. All other parallel loops run around the whole.

No tile has a mask. Spare rows and lines repeat the last one, and the two vectors of a
row overlap where fewer columns are left. Such copies compute and store the same values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation

from xdsl_bufferize.backend.kernels.byte_tile import QUAD, ByteTile
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_nest import Loop
from xdsl_bufferize.backend.kernels.product_arithmetic import (
    ProductArithmetic,
    tile_rows,
)
from xdsl_bufferize.backend.kernels.register_tile import A, B, C, Factors, Tile, Values
from xdsl_bufferize.backend.kernels.shuffles import TRANSPOSED_DEPTH
from xdsl_bufferize.backend.kernels.size_bounds import (
    largest,
    likely,
    likely_iterations,
)
from xdsl_bufferize.backend.lowering.memrefs.pointers import POINTER
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.value_types.slices import Index

_BLOCK_ROWS = 96
"""This many rows of a block of A stay in the cache while the columns pass."""
_BLOCK_DEPTH, _SHALLOW_BLOCK_DEPTH = 256, 32
"""A block has about this many values of k. See `DirectProduct._blocks_of_k`."""
_LARGE_FACTOR_BYTES = 256 << 10
"""A factor of more bytes than this is assumed not to be in the cache."""
_MAX_RUNS = 4
"""A vector of more runs would take longer to load than its products take."""
_ONCE = Loop(1, (0, 0, 0))


class ProductLoops(NamedTuple):
    """The loops of a product, in the roles that the module's docstring gives them."""

    outer: Sequence[Loop]
    rows: Sequence[Loop]
    lines: Loop
    columns: Loop
    k: Sequence[Loop]

    def listed(self) -> list[Loop]:
        return [*self.outer, *self.rows, self.lines, self.columns, *self.k]

    def refilled(self, loops: Iterator[Loop]) -> "ProductLoops":
        """Gives the same roles to other loops, which come in the order of `listed`."""
        return ProductLoops(
            [next(loops) for _ in self.outer],
            [next(loops) for _ in self.rows],
            next(loops),
            next(loops),
            [next(loops) for _ in self.k],
        )


class ByteFactor(NamedTuple):
    """A factor of 8-bit integers, whose zero point is a number or an index."""

    is_signed: bool
    zero_point: Index


def _advanced(builder: KernelBuilder, at: Values, loop: Loop, trips: Index) -> Values:
    """Moves the addresses in C, A and B along a loop whose strides are in bytes."""
    pairs = zip(at, loop.strides, strict=True)
    return [
        builder.pointer_add(start, builder.multiply(trips, stride))
        for start, stride in pairs
    ]


def _block_rows(tile: Tile) -> int:
    """Returns the rows of a block, which are a whole number of tiles."""
    return -(-_BLOCK_ROWS // tile.rows) * tile.rows


def _row_offsets(
    builder: KernelBuilder, rows: Sequence[Loop], first: Index, count: int
) -> list[list[Index]]:
    """Returns the offsets in C and in A of `count` rows, from the row `first` on."""
    sizes = [loop.size for loop in rows]
    left = builder.subtract(builder.product(sizes), first)
    point = builder.unraveled(first, sizes)
    strides = [[loop.strides[n] for loop in rows] for n in (C, A)]
    offsets = [[builder.dot(point, each, 0) for each in strides]]
    # These steps lead from the end of the inner loop to its next start.
    back = builder.subtract(1, sizes[-1])
    jumps = [builder.dot([back], each[-1:], each[0]) for each in strides]
    position = point[-1]
    for row in range(1, count):
        steps = [each[-1] for each in strides]
        if len(rows) == 2:
            position = builder.add(position, 1)
            wraps = builder.compare("eq", position, sizes[-1])
            position = builder.select(wraps, 0, position)
            pairs = zip(jumps, steps, strict=True)
            steps = [builder.select(wraps, jump, step) for jump, step in pairs]
        exists = builder.compare("sgt", left, row)
        steps = [builder.select(exists, step, 0) for step in steps]
        offsets.append(list(map(builder.add, offsets[-1], steps)))
    return offsets


@dataclass(frozen=True)
class _Kernel:
    """Emits the loops around a tile. Its own loops have their strides in bytes."""

    builder: KernelBuilder
    tile: Tile
    loops: ProductLoops
    cut: int
    """The loop of k with this number is cut into blocks of `depth` iterations."""
    depth: Index
    zero_points: Values

    def _emit_tile(
        self, at: Values, row: Index, lines: Index, columns: Index, k: Sequence[Loop]
    ) -> None:
        """Emits the tile that starts at `row`, with so many lines and columns left."""
        builder, tile, loops = self.builder, self.tile, self.loops
        stride = tile.column_stride or loops.columns.strides[B]
        along_row = Loop(columns, (tile.arithmetic.items[C], 0, stride))
        starts = [at]
        for line in range(1, tile.runs):
            trips = builder.minimum(line, builder.subtract(lines, 1))
            starts.append(_advanced(builder, at, loops.lines, trips))
        first_columns = [0, builder.subtract(columns, tile.run_length)][: tile.vectors]
        vectors = [
            [_advanced(builder, start, along_row, first) for start in starts]
            for first in first_columns
        ]
        offsets = _row_offsets(builder, loops.rows, row, tile.rows)
        places = [
            [builder.pointer_add(run[C], c) for run in runs]
            for c, _ in offsets
            for runs in vectors
        ]
        a_rows = [builder.pointer_add(at[A], a) for _, a in offsets]
        b_runs = [[run[B] for run in runs] for runs in vectors]
        tile.emit(builder, places, Factors(a_rows, b_runs, stride), k, self.zero_points)

    def _first_column(self, number: Index) -> Index:
        """Returns where a tile of columns starts, or the end if there is none."""
        builder, size = self.builder, self.loops.columns.size
        # The last tile needs a whole run, and the one before it makes room for that.
        latest = builder.subtract(size, self.tile.run_length)
        regular = builder.multiply(number, self.tile.columns)
        is_past = builder.compare("sge", regular, size)
        return builder.select(is_past, size, builder.minimum(regular, latest))

    def _emit_block(
        self, at: Values, top: Index, lines: Index, tiles: tuple[Index, Index]
    ) -> None:
        """Emits a range of the tiles of columns, for the block of rows at `top`."""
        builder, (_, rows, _, columns, k) = self.builder, self.loops
        whole, (cut, *inner) = k[: self.cut], k[self.cut :]
        height = builder.product(loop.size for loop in rows)
        bottom = builder.minimum(builder.add(top, _block_rows(self.tile)), height)
        with (
            builder.loops([loop.size for loop in whole]) as point,
            builder.loop(0, cut.size, self.depth) as done,
            builder.loop(*tiles) as number,
        ):
            left = self._first_column(number)
            width = builder.subtract(self._first_column(builder.add(number, 1)), left)
            moves = zip([*whole, cut, columns], [*point, done, left], strict=True)
            for loop, trips in moves:
                at = _advanced(builder, at, loop, trips)
            depth = builder.minimum(builder.subtract(cut.size, done), self.depth)
            block = [replace(cut, size=depth), *inner]
            with builder.loop(top, bottom, self.tile.rows) as row:
                self._emit_tile(at, row, lines, width, block)

    def emit(self, at: Values, begin: Index, end: Index) -> None:
        """Emits the whole kernel, which runs the tasks from `begin` to `end`."""
        builder, (outer, _, lines, _, _) = self.builder, self.loops
        *counts, tiles = _task_counts(builder, self.tile, self.loops)
        with builder.loop(
            builder.quotient(begin, tiles), builder.ceil_div(end, tiles)
        ) as block:
            *point, group, row_block = builder.unraveled(block, counts)
            line = builder.multiply(group, self.tile.runs)
            for loop, trips in zip([*outer, lines], [*point, line], strict=True):
                at = _advanced(builder, at, loop, trips)
            origin = builder.multiply(block, tiles)
            first = builder.maximum(builder.subtract(begin, origin), 0)
            last = builder.minimum(builder.subtract(end, origin), tiles)
            top = builder.multiply(row_block, _block_rows(self.tile))
            self._emit_block(at, top, builder.subtract(lines.size, line), (first, last))


def _task_counts(
    builder: KernelBuilder, tile: Tile, loops: ProductLoops
) -> list[Index]:
    """Returns the sizes of the nest of tasks. A task is a block of rows of one tile."""
    rows = builder.product(loop.size for loop in loops.rows)
    return [
        *(loop.size for loop in loops.outer),
        builder.ceil_div(loops.lines.size, tile.runs),
        builder.ceil_div(rows, _block_rows(tile)),
        builder.ceil_div(loops.columns.size, tile.columns),
    ]


@dataclass(frozen=True)
class DirectProduct:
    """Chooses the tile for one product, and calls the direct routine with it."""

    arithmetic: ProductArithmetic
    vector_bits: int
    loops: ProductLoops
    bytes: tuple[ByteFactor, ByteFactor] | None = None
    """If this describes A and B, the product takes a `ByteTile`."""
    vnni: bool = False

    @staticmethod
    def of(
        arithmetic: ProductArithmetic,
        vector_bits: int,
        groups: Sequence[Sequence[Loop]],
    ) -> "DirectProduct":
        """Gives roles to the loops of the batch, m, n and k."""
        batch, m, (*outer_n, columns), k = groups
        # The longest loops fill the rows of a tile best, and they keep their order.
        by_length = sorted(m, key=lambda loop: likely(loop.size))
        longest = by_length[-2:]
        rows = [loop for loop in m if any(loop is each for each in longest)]
        lines = outer_n.pop() if outer_n else _ONCE
        outer = [*batch, *by_length[:-2], *outer_n]
        loops = ProductLoops(outer, rows or [_ONCE], lines, columns, k)
        return DirectProduct(arithmetic, vector_bits, loops)

    @property
    def _widest(self) -> int:
        """The lanes of a whole vector of sums."""
        item = QUAD if self.bytes else self.arithmetic.items[C]
        return self.vector_bits // (8 * item)

    @property
    def _run_length(self) -> int:
        columns = likely(self.loops.columns.size)
        return min(self._widest, 1 << (columns.bit_length() - 1))

    @property
    def lanes(self) -> int:
        """The lanes of a vector, which is narrowed to fit a small C."""
        lines = 1 << (likely(self.loops.lines.size) - 1).bit_length()
        return min(self._widest, self._run_length * min(lines, _MAX_RUNS))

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

    @property
    def transposes(self) -> bool:
        """Whether B is loaded along k and transposed, and not gathered lane by lane."""
        inner, unit = self.loops.k[-1], QUAD if self.bytes else 1
        steps = min(self.lanes, likely(inner.size) // unit)
        return self.gathers and inner.strides[B] == 1 and steps >= TRANSPOSED_DEPTH

    def on_bytes(
        self, factors: tuple[ByteFactor, ByteFactor], vnni: bool
    ) -> "DirectProduct | None":
        """Returns the product with a `ByteTile`, if its factors' layouts allow one."""
        # Integers add up in any order, so any loop of k may be the innermost.
        k = sorted(self.loops.k, key=lambda loop: loop.strides[A] == 1)
        made = replace(self, loops=self.loops._replace(k=k), bytes=factors, vnni=vnni)
        has_quads = k[-1].strides[A] == 1 and likely(k[-1].size) >= QUAD
        if not has_quads or (made.gathers and k[-1].strides[B] != 1):
            return None
        # The shortest vector that targets have is 128 bits.
        return made if made.lanes >= 4 else None

    def applies(self, builder: KernelBuilder) -> Flag:
        """
        Emits the test that the dynamic strides and sizes are what the tile assumes.
        """
        columns = self.loops.columns
        contiguous = [C] if self.gathers else [C, B]
        flags = [builder.compare("eq", columns.strides[n], 1) for n in contiguous]
        flags.append(builder.compare("sge", columns.size, self._run_length))
        if self.bytes:
            flags.append(builder.compare("sge", self.loops.k[-1].size, QUAD))
        return builder.all(flags)

    def _tile_shape(self) -> tuple[int, int]:
        """Chooses the rows of a tile, and the vectors of each."""
        columns, sizes = self.loops.columns.size, [x.size for x in self.loops.rows]
        rows, height, vectors = (
            likely_iterations(sizes),
            tile_rows(self.vector_bits),
            2,
        )
        bounds = list(map(largest, sizes))
        is_whole = isinstance(columns, int) and columns % self._run_length == 0
        if columns == self._run_length:
            vectors = 1
        if self.bytes:
            # Without AVX-512, the quads need a good part of the 16 registers.
            height = height if self.vector_bits == 512 else 4
        elif is_whole and self.gathers and rows > height:
            # A gathered vector is costly, so it serves twice as many rows.
            height, vectors = 2 * height, 1
        if None not in bounds and rows <= _BLOCK_ROWS:
            # Ten rows are two tiles of five, which waste none.
            tiles = -(-rows // height)
            height = -(-rows // tiles)
        return height, vectors

    def _tile(self, zero_points: Sequence[Index]) -> Tile:
        """Chooses the shape of the tile, and how it reads B."""
        inner, unit = self.loops.k[-1], QUAD if self.bytes else 1
        stride = self.loops.columns.strides[B] if self.gathers else 1
        group = unit * TRANSPOSED_DEPTH if self.transposes else unit
        fields = (
            self.arithmetic,
            *self._tile_shape(),
            self._run_length,
            self.lanes // self._run_length,
            stride * self.arithmetic.b.item if isinstance(stride, int) else None,
            self.transposes,
            not isinstance(inner.size, int) or inner.size % group != 0,
        )
        if self.bytes is None:
            return Tile(*fields)
        (a, b), (za, zb) = self.bytes, zero_points
        # The tile runs no prologue, so layers with other zero points share it.
        plain = self.arithmetic.without_prologues()
        flips = a.is_signed, not b.is_signed
        return ByteTile(plain, *fields[1:], self.vnni, flips, (za != 0, zb != 0))

    def _zero_points(self, builder: KernelBuilder) -> list[Index]:
        """Returns the zero points of bytes, once A is unsigned and B is signed."""
        if self.bytes is None:
            return []
        a, b = self.bytes
        return [
            builder.add(a.zero_point, 128 if a.is_signed else 0),
            builder.add(b.zero_point, 0 if b.is_signed else -128),
        ]

    def _blocks_of_k(self, tile: Tile) -> tuple[int, int]:
        """Chooses the loop of k to cut into blocks, and the iterations of a block."""
        _, rows, _, columns, k = self.loops
        elements = likely_iterations(loop.size for loop in (columns, *k))
        is_large = elements * self.arithmetic.b.item > _LARGE_FACTOR_BYTES
        depth = _BLOCK_DEPTH
        if self.gathers:
            depth = 4 * _BLOCK_DEPTH
        elif is_large and likely_iterations(x.size for x in rows) <= 2 * tile.rows:
            # B comes from memory, and prefetchers follow only a few rows at a time.
            depth = _SHALLOW_BLOCK_DEPTH
        cut = len(k) - 1
        # A block is never deeper than planned, even where a size is dynamic: the range
        # of a tile of bytes and the accuracy of a long sum both depend on that.
        while cut and isinstance(size := k[cut].size, int) and size <= depth:
            cut, depth = cut - 1, depth // size
        return cut, depth

    def call(
        self, builder: KernelBuilder, kernels: Kernels, op: Operation, starts: Values
    ) -> None:
        """Emits the call. `starts` has the addresses of C, A and B."""
        zero_points = self._zero_points(builder)
        tile, loops = self._tile(zero_points), self.loops
        cut, depth = self._blocks_of_k(tile)
        numbers: list[Index] = [depth]
        for loop in loops.listed():
            strides = map(builder.multiply, loop.strides, self.arithmetic.items)
            numbers += [loop.size, *strides]

        def fill(builder: KernelBuilder, arguments: Values) -> None:
            begin, end, _, c, a, b, depth, *rest = arguments
            # Each loop arrives as a size and three strides, and the zero points follow.
            count = 4 * len(loops.listed())
            given = (
                Loop(rest[n], tuple(rest[n + 1 : n + 4])) for n in range(0, count, 4)
            )
            own = loops.refilled(given)
            zeros = [builder.resize(each, i32, signed=True) for each in rest[count:]]
            _Kernel(builder, tile, own, cut, depth, zeros).emit((c, a, b), begin, end)

        numbers += zero_points
        types = [INDEX] * 3 + [POINTER] * 3 + [INDEX] * len(numbers)
        key = tile, len(loops.outer), len(loops.rows), len(loops.k), cut
        tasks = builder.product(_task_counts(builder, tile, loops))
        terms = builder.product(loop.size for loop in loops.listed())
        cycles = builder.quotient(terms, (QUAD if self.bytes else 2) * tile.lanes)
        name = kernels.get(key, op, types, fill)
        builder.invoke_on_range(name, tasks, cycles, [*starts, *numbers])
