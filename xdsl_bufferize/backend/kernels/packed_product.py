"""
The routine for contractions and convolutions that packs a factor into a workspace:

    C[cm[m] + cn[n]] += A[am[m] + ak[k]] * B[bk[k] + bn[n]]

Each of m, n and k counts through several loops, and tables give their offsets. So
packing a panel of B is both a transpose and an im2col. A is read where it lies. Each
element of C adds its terms in the order of k.

A table is padded with its last entry. So the spare rows and columns of a tile at an
edge repeat the last one, and store the same values to the same places.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import ptr
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.product_arithmetic import (
    ProductArithmetic,
    tile_rows,
)
from xdsl_bufferize.backend.lowering.memrefs.pointers import POINTER
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.value_types.slices import Index

Values = Sequence[SSAValue]

MOST_LOOPS = 8
"""Of each of m, n and k."""
_PANEL_BYTES = 256 << 10
_MOST_ROWS, _MOST_COLUMNS, _MOST_DEPTH, _LEAST_DEPTH = 384, 1024, 512, 256
_VECTORS = 2
"""In a row of a tile."""
_WORDS = {
    "panel": _PANEL_BYTES // 8,
    "spill": 64,
    **dict.fromkeys(("am", "cm"), _MOST_ROWS),
    **dict.fromkeys(("ak", "bk"), _MOST_DEPTH),
    **dict.fromkeys(("bn", "cn"), _MOST_COLUMNS),
    # For each vector of columns, whether it is contiguous.
    **dict.fromkeys(("b_runs", "c_runs"), _MOST_COLUMNS // 2),
    # The number of loops; then, from the innermost, each one's size and two strides.
    **dict.fromkeys("mnk", 1 + 3 * MOST_LOOPS),
}
SCRATCH_BYTES = 8 * sum(_WORDS.values())


def part_of(code: KernelBuilder, scratch: SSAValue, name: str) -> SSAValue:
    before = list(_WORDS.values())[: list(_WORDS).index(name)]
    return code.entry_of(scratch, sum(before))


def _fill_tables(code: KernelBuilder, arguments: Values) -> None:
    """The offsets of `count` points from `start` on, padded to `room`."""
    loops, first, second, start, count, room = arguments
    size, *steps = (code.word(loops, n) for n in (1, 2, 3))
    end = code.add(start, count)

    def outwards(point: list[Index], carried: Values) -> Values:
        rest, *offsets = carried
        loop = code.entry_of(loops, code.multiply(point[0], 3))
        outer, index = code.unraveled(rest, [0, code.word(loop, 1)])
        moves = (code.multiply(index, code.word(loop, n)) for n in (2, 3))
        return list(map(code.index, (outer, *map(code.add, offsets, moves))))

    with code.loop(code.quotient(start, size), code.pieces(end, size)) as row:
        zero, rank = code.index(0), code.word(loops, 0)
        _, *offsets = code.fold([(1, rank, 1)], [row, zero, zero], outwards)
        origin = code.multiply(row, size)
        stop = code.least(end, code.add(origin, size))
        with code.loop(code.most(start, origin), stop, independent=True) as point:
            for table, offset, step in zip(
                (first, second), offsets, steps, strict=True
            ):
                offset = code.dot([code.sub(point, origin)], [step], offset)
                code.set_word(table, code.sub(point, start), offset)
    with code.loop(count, room) as spare:
        for table in (first, second):
            code.set_word(table, spare, code.word(table, code.sub(spare, 1)))


def _evenly(code: KernelBuilder, total: Index, most: Index, unit: int) -> Index:
    """The size of the fewest equal blocks, in whole units, that cover `total`."""
    return code.rounded_up(code.pieces(total, code.pieces(total, most)), unit)


@dataclass(frozen=True)
class PackedProduct:
    arithmetic: ProductArithmetic
    vector_bits: int

    @property
    def element(self) -> Attribute:
        """The type of the sums, which the panel has too."""
        return self.arithmetic.element

    @property
    def item(self) -> int:
        return width_of(self.element) // 8

    @property
    def lanes(self) -> int:
        return self.vector_bits // width_of(self.element)

    @property
    def rows(self) -> int:
        return tile_rows(self.vector_bits)

    @property
    def columns(self) -> int:
        return _VECTORS * self.lanes

    @property
    def _vector(self) -> VectorType:
        return VectorType(self.element, [self.lanes])

    def _load(self, code: KernelBuilder, start: SSAValue, distance: Index) -> SSAValue:
        return code.value(ptr.LoadOp(code.moved(start, distance), self.element))

    def _load_vector(
        self, code: KernelBuilder, start: SSAValue, distance: Index
    ) -> SSAValue:
        return code.value(ptr.LoadOp(code.moved(start, distance), self._vector))

    def _find_runs(self, code: KernelBuilder, arguments: Values) -> None:
        """Notes for each vector of columns whether its elements are neighbours."""
        table, runs, columns, item = arguments
        with code.loop(0, code.quotient(columns, self.lanes)) as group:
            own = code.entry_of(table, code.multiply(group, self.lanes))
            start = code.word(own, 0)
            is_run = code.all(
                code.compare("eq", code.word(own, n), code.dot([n], [item], start))
                for n in range(1, self.lanes)
            )
            code.set_word(runs, group, code.select(is_run, 1, 0))

    def _is_run(self, code: KernelBuilder, runs: SSAValue, column: Index) -> SSAValue:
        flag = code.word(runs, code.quotient(column, self.lanes))
        return code.flag(code.compare("ne", flag, 0))

    def _pack(self, code: KernelBuilder, arguments: Values) -> None:
        """The panel holds each tile's columns together, one k after another."""
        scratch, b, columns, depth = arguments
        reader = self.arithmetic.b
        panel, bk, bn, runs = (
            part_of(code, scratch, name) for name in ("panel", "bk", "bn", "b_runs")
        )
        # A few long rows at a time, or a few long columns, are what prefetchers follow.
        band = code.select(self._is_run(code, runs, 0), 8, depth)
        with code.loop(0, depth, band) as top, code.loop(0, columns, self.lanes) as n:
            tile, within = code.unraveled(n, [0, self.columns])
            first = code.dot([tile], [code.multiply(depth, self.columns)], within)
            target = code.moved(panel, code.multiply(first, self.item))
            end = code.least(code.add(top, band), depth)

            def copy(read: Callable[[SSAValue], SSAValue]) -> Values:
                with code.loop(top, end) as k:
                    at = code.moved(target, code.multiply(k, self.columns * self.item))
                    code.insert(ptr.StoreOp(at, read(code.word(bk, k))))
                return ()

            def as_run() -> Values:
                start = code.moved(b, code.word(bn, n))
                return copy(
                    lambda at: reader.load(code, code.moved(start, at), self.lanes)
                )

            def by_lane() -> Values:
                own = code.entry_of(bn, n)
                starts = [code.moved(b, code.word(own, i)) for i in range(self.lanes)]

                def gather(offset: SSAValue) -> SSAValue:
                    return reader.gather(
                        code, [code.moved(at, offset) for at in starts]
                    )

                return copy(gather)

            code.either_way(self._is_run(code, runs, n), as_run, by_lane)

    def _exchange(
        self,
        code: KernelBuilder,
        scratch: SSAValue,
        rows: Values,
        column: Index,
        sums: Values | None = None,
    ) -> Values:
        """Load one vector of each row of C, or store these `sums` there."""
        own = code.entry_of(part_of(code, scratch, "cn"), column)
        spill, size = part_of(code, scratch, "spill"), self.lanes * self.item
        spilled = [code.moved(spill, row * size) for row in range(self.rows)]

        def whole(starts: Values, offset: Index) -> Values:
            if sums is None:
                return [self._load_vector(code, start, offset) for start in starts]
            for start, value in zip(starts, sums, strict=True):
                code.insert(ptr.StoreOp(code.moved(start, offset), value))
            return ()

        def by_lane() -> Values:
            if sums is not None:
                whole(spilled, 0)
            with code.loop(0, self.lanes) as lane:
                offsets = code.word(own, lane), code.multiply(lane, self.item)
                for starts in zip(rows, spilled, strict=True):
                    ends = list(map(code.moved, starts, offsets))
                    source, target = ends if sums is None else ends[::-1]
                    code.insert(ptr.StoreOp(target, self._load(code, source, 0)))
            return whole(spilled, 0) if sums is None else ()

        is_run = self._is_run(code, part_of(code, scratch, "c_runs"), column)
        return code.either_way(is_run, lambda: whole(rows, code.word(own, 0)), by_lane)

    def _strip(self, code: KernelBuilder, arguments: Values) -> None:
        """Multiply a tile's rows of A by the whole panel."""
        scratch, a, c, row, columns, depth = arguments
        panel, ak = (part_of(code, scratch, name) for name in ("panel", "ak"))
        a_rows, c_rows = (
            [code.moved(start, code.word(table, n)) for n in range(self.rows)]
            for start, name in ((a, "am"), (c, "cm"))
            for table in [code.entry_of(part_of(code, scratch, name), row)]
        )
        arithmetic = self.arithmetic
        size = self.lanes * self.item
        with code.loop(0, columns, self.columns) as n:
            tile = code.moved(panel, code.product([n, depth, self.item]))

            def step(point: list[Index], old: Values) -> Values:
                at = code.moved(tile, code.multiply(point[0], _VECTORS * size))
                right = [self._load_vector(code, at, v * size) for v in range(_VECTORS)]
                offset, sums = code.word(ak, point[0]), list(old)
                for m, start in enumerate(a_rows):
                    address = code.moved(start, offset)
                    left = arithmetic.a.broadcast(code, address, self.lanes)
                    for v, factor in enumerate(right):
                        own = v * self.rows + m
                        sums[own] = arithmetic.multiply_add(
                            code, sums[own], left, factor
                        )
                return sums

            starts = [code.add(n, v * self.lanes) for v in range(_VECTORS)]
            old = [
                x for at in starts for x in self._exchange(code, scratch, c_rows, at)
            ]
            new = code.fold([(0, depth, 1)], old, step)
            for v, at in enumerate(starts):
                self._exchange(
                    code, scratch, c_rows, at, new[v * self.rows :][: self.rows]
                )

    def block_depth(self, columns: int) -> int:
        """About how many values of k a panel has."""
        return max(_LEAST_DEPTH, min(_PANEL_BYTES // self.item // columns, _MOST_DEPTH))

    def function(self, kernels: Kernels, source: Operation) -> str:
        """It takes the scratch, A, B and C, the ranges of m and n, and the depth."""

        def helper(
            key: object,
            pointers: int,
            numbers: int,
            fill: Callable[[KernelBuilder, Values], None],
        ) -> str:
            types = [POINTER] * pointers + [INDEX] * numbers
            return kernels.get((key, fill.__name__), source, types, fill)

        layout = self.element, self.vector_bits

        def product(code: KernelBuilder, arguments: Values) -> None:
            scratch, a, b, c, top, bottom, left, right, whole_depth = arguments

            def fill(
                loops: str,
                tables: str,
                start: Index,
                end: Index,
                block: Index,
                unit: int,
            ) -> Index:
                """Fill the tables of one block, and give its padded size."""
                parts = (part_of(code, scratch, n) for n in (loops, *tables.split()))
                count = code.least(code.sub(end, start), block)
                room = code.rounded_up(count, unit)
                name = helper(None, 3, 3, _fill_tables)
                code.invoke(name, *parts, start, count, room)
                return room

            room = _PANEL_BYTES // self.item
            widest = code.quotient(
                room // self.columns, code.least(whole_depth, _LEAST_DEPTH)
            )
            widest = code.least(code.multiply(widest, self.columns), _MOST_COLUMNS)
            width = _evenly(code, code.sub(right, left), widest, self.columns)
            deepest = code.least(code.quotient(room, width), _MOST_DEPTH)
            deep = _evenly(code, whole_depth, deepest, 1)
            with code.loop(left, right, width) as n:
                columns = fill("n", "bn cn", n, right, width, self.columns)
                for names, item in (
                    (("bn", "b_runs"), self.arithmetic.b.item),
                    (("cn", "c_runs"), self.item),
                ):
                    parts = (part_of(code, scratch, name) for name in names)
                    find_runs = helper(layout, 2, 2, self._find_runs)
                    code.invoke(find_runs, *parts, columns, item)
                with code.loop(0, whole_depth, deep) as k:
                    depth = fill("k", "ak bk", k, whole_depth, deep, 1)
                    pack = helper((layout, self.arithmetic.b), 2, 2, self._pack)
                    code.invoke(pack, scratch, b, columns, depth)
                    with code.loop(top, bottom, _MOST_ROWS) as m:
                        rows = fill("m", "am cm", m, bottom, _MOST_ROWS, self.rows)
                        with code.loop(0, rows, self.rows) as row:
                            strip = helper(self, 3, 3, self._strip)
                            code.invoke(strip, scratch, a, c, row, columns, depth)

        return helper(self, 4, 5, product)
