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

MAX_LOOPS = 8
"""Each of m, n and k may count through at most this many loops."""
_PANEL_BYTES = 256 << 10
"""The panel, which is the packed copy of a block of B, takes this many bytes."""
_MAX_ROWS, _MAX_COLUMNS, _MAX_DEPTH, _MIN_DEPTH = 384, 1024, 512, 256
"""These bound the size of a block along m, n and k."""
_VECTORS = 2
"""A row of a tile has this many vectors."""
_SCRATCH_WORDS = {
    "panel": _PANEL_BYTES // 8,
    # Vectors of C that are not contiguous pass through here, a lane at a time.
    "spill": 64,
    # These tables hold offsets in bytes: "am" has the offset in A for each m.
    **dict.fromkeys(("am", "cm"), _MAX_ROWS),
    **dict.fromkeys(("ak", "bk"), _MAX_DEPTH),
    **dict.fromkeys(("bn", "cn"), _MAX_COLUMNS),
    # These say for each vector of columns whether it is contiguous.
    **dict.fromkeys(("b_contiguous", "c_contiguous"), _MAX_COLUMNS // 2),
    # These hold the number of loops and then, from the innermost loop outwards, each
    # one's size and two strides.
    **dict.fromkeys("mnk", 1 + 3 * MAX_LOOPS),
}
"""The scratch memory has these parts, in this order. Their sizes are in words."""
SCRATCH_BYTES = 8 * sum(_SCRATCH_WORDS.values())


def part_of(builder: KernelBuilder, scratch: SSAValue, name: str) -> SSAValue:
    """Returns the address of one of the parts that `_SCRATCH_WORDS` names."""
    before = list(_SCRATCH_WORDS.values())[: list(_SCRATCH_WORDS).index(name)]
    return builder.entry_of(scratch, sum(before))


def _fill_tables(builder: KernelBuilder, arguments: Values) -> None:
    """
    Emits a kernel that fills the two tables of offsets for a block of m, n or k.

    It takes the `count` points from `start` on, and pads the tables to `room` entries.
    With loops of sizes 2 and 3 and strides 10 and 1, the offsets are 0, 1, 2, 10, 11,
    12. A row is one pass of the innermost loop, so only its start needs divisions.
    """
    loops, first, second, start, count, room = arguments
    size, *steps = (builder.word(loops, n) for n in (1, 2, 3))
    end = builder.add(start, count)

    def outwards(point: list[Index], carried: Values) -> Values:
        """
        Takes the next loop's index out of `rest`, and adds its share to the offsets.
        """
        rest, *offsets = carried
        loop = builder.entry_of(loops, builder.multiply(point[0], 3))
        outer, index = builder.unraveled(rest, [0, builder.word(loop, 1)])
        moves = (builder.multiply(index, builder.word(loop, n)) for n in (2, 3))
        return list(map(builder.index, (outer, *map(builder.add, offsets, moves))))

    with builder.loop(
        builder.quotient(start, size), builder.ceil_div(end, size)
    ) as row:
        zero, rank = builder.index(0), builder.word(loops, 0)
        _, *offsets = builder.carrying_loops(
            [(1, rank, 1)], [row, zero, zero], outwards
        )
        origin = builder.multiply(row, size)
        stop = builder.minimum(end, builder.add(origin, size))
        with builder.loop(
            builder.maximum(start, origin), stop, independent=True
        ) as point:
            for table, offset, step in zip(
                (first, second), offsets, steps, strict=True
            ):
                offset = builder.dot([builder.subtract(point, origin)], [step], offset)
                builder.set_word(table, builder.subtract(point, start), offset)
    with builder.loop(count, room) as spare:
        for table in (first, second):
            builder.set_word(
                table, spare, builder.word(table, builder.subtract(spare, 1))
            )


def _even_block_size(
    builder: KernelBuilder, total: Index, most: Index, unit: int
) -> Index:
    """
    Returns the size of the fewest equal blocks that cover `total`.

    The size is a multiple of `unit`. A total of 600 with a limit of 512 gives 300.
    """
    return builder.rounded_up(
        builder.ceil_div(total, builder.ceil_div(total, most)), unit
    )


@dataclass(frozen=True)
class PackedProduct:
    """Emits the packed routine for one arithmetic and one width of vectors."""

    arithmetic: ProductArithmetic
    vector_bits: int

    @property
    def element(self) -> Attribute:
        """The type of the sums, which the panel has too."""
        return self.arithmetic.element

    @property
    def item(self) -> int:
        """The bytes of one sum."""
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

    def _load(
        self, builder: KernelBuilder, start: SSAValue, distance: Index
    ) -> SSAValue:
        return builder.value(
            ptr.LoadOp(builder.pointer_add(start, distance), self.element)
        )

    def _load_vector(
        self, builder: KernelBuilder, start: SSAValue, distance: Index
    ) -> SSAValue:
        return builder.value(
            ptr.LoadOp(builder.pointer_add(start, distance), self._vector)
        )

    def _mark_contiguous(self, builder: KernelBuilder, arguments: Values) -> None:
        """Emits a kernel that flags each vector of columns that is contiguous."""
        table, flags, columns, item = arguments
        with builder.loop(0, builder.quotient(columns, self.lanes)) as group:
            own = builder.entry_of(table, builder.multiply(group, self.lanes))
            start = builder.word(own, 0)
            is_contiguous = builder.all(
                builder.compare(
                    "eq", builder.word(own, n), builder.dot([n], [item], start)
                )
                for n in range(1, self.lanes)
            )
            builder.set_word(flags, group, builder.select(is_contiguous, 1, 0))

    def _is_contiguous(
        self, builder: KernelBuilder, flags: SSAValue, column: Index
    ) -> SSAValue:
        """Loads the flag of the vector that starts at `column`."""
        flag = builder.word(flags, builder.quotient(column, self.lanes))
        return builder.flag(builder.compare("ne", flag, 0))

    def _pack(self, builder: KernelBuilder, arguments: Values) -> None:
        """
        Emits a kernel that copies a block of B to the panel, in the type of the sums.

        The panel holds each tile's columns together, one value of k after another.
        """
        scratch, b, columns, depth = arguments
        reader = self.arithmetic.b
        panel, bk, bn, flags = (
            part_of(builder, scratch, name)
            for name in ("panel", "bk", "bn", "b_contiguous")
        )
        # Prefetchers follow only a few streams. So contiguous rows are copied eight at
        # a time, and otherwise each vector of columns is copied to its full depth.
        band = builder.select(self._is_contiguous(builder, flags, 0), 8, depth)
        with (
            builder.loop(0, depth, band) as top,
            builder.loop(0, columns, self.lanes) as n,
        ):
            tile, within = builder.unraveled(n, [0, self.columns])
            first = builder.dot([tile], [builder.multiply(depth, self.columns)], within)
            target = builder.pointer_add(panel, builder.multiply(first, self.item))
            end = builder.minimum(builder.add(top, band), depth)

            def copy(read: Callable[[SSAValue], SSAValue]) -> Values:
                with builder.loop(top, end) as k:
                    at = builder.pointer_add(
                        target, builder.multiply(k, self.columns * self.item)
                    )
                    builder.insert(ptr.StoreOp(at, read(builder.word(bk, k))))
                return ()

            def by_vector() -> Values:
                start = builder.pointer_add(b, builder.word(bn, n))
                return copy(
                    lambda at: reader.load(
                        builder, builder.pointer_add(start, at), self.lanes
                    )
                )

            def by_lane() -> Values:
                own = builder.entry_of(bn, n)
                starts = [
                    builder.pointer_add(b, builder.word(own, i))
                    for i in range(self.lanes)
                ]

                def gather(offset: SSAValue) -> SSAValue:
                    return reader.gather(
                        builder, [builder.pointer_add(at, offset) for at in starts]
                    )

                return copy(gather)

            builder.if_else(self._is_contiguous(builder, flags, n), by_vector, by_lane)

    def _load_or_store_sums(
        self,
        builder: KernelBuilder,
        scratch: SSAValue,
        rows: Values,
        column: Index,
        sums: Values | None = None,
    ) -> Values:
        """
        Loads one vector from each row of C or, if `sums` is given, stores those there.

        A vector that is not contiguous goes through the spill area, a lane at a time.
        """
        own = builder.entry_of(part_of(builder, scratch, "cn"), column)
        spill, size = part_of(builder, scratch, "spill"), self.lanes * self.item
        spilled = [builder.pointer_add(spill, row * size) for row in range(self.rows)]

        def whole(starts: Values, offset: Index) -> Values:
            if sums is None:
                return [self._load_vector(builder, start, offset) for start in starts]
            for start, value in zip(starts, sums, strict=True):
                builder.insert(ptr.StoreOp(builder.pointer_add(start, offset), value))
            return ()

        def by_lane() -> Values:
            if sums is not None:
                whole(spilled, 0)
            with builder.loop(0, self.lanes) as lane:
                offsets = builder.word(own, lane), builder.multiply(lane, self.item)
                for starts in zip(rows, spilled, strict=True):
                    ends = list(map(builder.pointer_add, starts, offsets))
                    source, target = ends if sums is None else ends[::-1]
                    builder.insert(ptr.StoreOp(target, self._load(builder, source, 0)))
            return whole(spilled, 0) if sums is None else ()

        is_contiguous = self._is_contiguous(
            builder, part_of(builder, scratch, "c_contiguous"), column
        )
        return builder.if_else(
            is_contiguous, lambda: whole(rows, builder.word(own, 0)), by_lane
        )

    def _multiply_strip(self, builder: KernelBuilder, arguments: Values) -> None:
        """Emits a kernel that multiplies one tile's rows of A by the whole panel."""
        scratch, a, c, row, columns, depth = arguments
        panel, ak = (part_of(builder, scratch, name) for name in ("panel", "ak"))

        def row_starts(matrix: SSAValue, table_name: str) -> Values:
            table = builder.entry_of(part_of(builder, scratch, table_name), row)
            return [
                builder.pointer_add(matrix, builder.word(table, n))
                for n in range(self.rows)
            ]

        a_rows, c_rows = row_starts(a, "am"), row_starts(c, "cm")
        arithmetic = self.arithmetic
        size = self.lanes * self.item
        with builder.loop(0, columns, self.columns) as n:
            tile = builder.pointer_add(panel, builder.product([n, depth, self.item]))

            def step(point: list[Index], old: Values) -> Values:
                """Adds the terms of one value of k to the tile's sums."""
                at = builder.pointer_add(
                    tile, builder.multiply(point[0], _VECTORS * size)
                )
                right = [
                    self._load_vector(builder, at, v * size) for v in range(_VECTORS)
                ]
                offset, sums = builder.word(ak, point[0]), list(old)
                for m, start in enumerate(a_rows):
                    address = builder.pointer_add(start, offset)
                    left = arithmetic.a.broadcast(builder, address, self.lanes)
                    for v, factor in enumerate(right):
                        own = v * self.rows + m
                        sums[own] = arithmetic.multiply_add(
                            builder, sums[own], left, factor
                        )
                return sums

            starts = [builder.add(n, v * self.lanes) for v in range(_VECTORS)]
            old = [
                x
                for at in starts
                for x in self._load_or_store_sums(builder, scratch, c_rows, at)
            ]
            new = builder.carrying_loops([(0, depth, 1)], old, step)
            for v, at in enumerate(starts):
                self._load_or_store_sums(
                    builder, scratch, c_rows, at, new[v * self.rows :][: self.rows]
                )

    def block_depth(self, columns: int) -> int:
        """Estimates how many values of k a panel with this many columns has."""
        return max(_MIN_DEPTH, min(_PANEL_BYTES // self.item // columns, _MAX_DEPTH))

    def function(self, kernels: Kernels, source: Operation) -> str:
        """
        Builds the routine and its helpers, and returns its name.

        The routine takes the scratch memory, A, B and C, the ranges of m and n, and the
        size of k. It does this:

            for each block of n:
              for each block of k:
                pack that block of B into the panel
                for each tile's rows of m:
                  C[rows, block of n] += A[rows, block of k] * panel
        """

        def helper(
            key: object,
            pointers: int,
            numbers: int,
            fill: Callable[[KernelBuilder, Values], None],
        ) -> str:
            """
            Returns the kernel that `fill` emits, which takes pointers and then numbers.
            """
            types = [POINTER] * pointers + [INDEX] * numbers
            return kernels.get((key, fill.__name__), source, types, fill)

        layout = self.element, self.vector_bits

        def product(builder: KernelBuilder, arguments: Values) -> None:
            scratch, a, b, c, top, bottom, left, right, whole_depth = arguments

            def fill(
                loops: str,
                tables: str,
                start: Index,
                end: Index,
                block: Index,
                unit: int,
            ) -> Index:
                """Fills the tables of one block, and returns its padded size."""
                parts = (part_of(builder, scratch, n) for n in (loops, *tables.split()))
                count = builder.minimum(builder.subtract(end, start), block)
                room = builder.rounded_up(count, unit)
                name = helper(None, 3, 3, _fill_tables)
                builder.invoke(name, *parts, start, count, room)
                return room

            # Choose the widest block that leaves the panel room for `_MIN_DEPTH`
            # values of k, and then the deepest one that fits.
            room = _PANEL_BYTES // self.item
            max_width = builder.quotient(
                room // self.columns, builder.minimum(whole_depth, _MIN_DEPTH)
            )
            max_width = builder.minimum(
                builder.multiply(max_width, self.columns), _MAX_COLUMNS
            )
            width = _even_block_size(
                builder, builder.subtract(right, left), max_width, self.columns
            )
            max_depth = builder.minimum(builder.quotient(room, width), _MAX_DEPTH)
            block_depth = _even_block_size(builder, whole_depth, max_depth, 1)
            with builder.loop(left, right, width) as n:
                columns = fill("n", "bn cn", n, right, width, self.columns)
                for names, item in (
                    (("bn", "b_contiguous"), self.arithmetic.b.item),
                    (("cn", "c_contiguous"), self.item),
                ):
                    parts = (part_of(builder, scratch, name) for name in names)
                    mark_contiguous = helper(layout, 2, 2, self._mark_contiguous)
                    builder.invoke(mark_contiguous, *parts, columns, item)
                with builder.loop(0, whole_depth, block_depth) as k:
                    depth = fill("k", "ak bk", k, whole_depth, block_depth, 1)
                    pack = helper((layout, self.arithmetic.b), 2, 2, self._pack)
                    builder.invoke(pack, scratch, b, columns, depth)
                    with builder.loop(top, bottom, _MAX_ROWS) as m:
                        rows = fill("m", "am cm", m, bottom, _MAX_ROWS, self.rows)
                        with builder.loop(0, rows, self.rows) as row:
                            strip = helper(self, 3, 3, self._multiply_strip)
                            builder.invoke(strip, scratch, a, c, row, columns, depth)

        return helper(self, 4, 5, product)
