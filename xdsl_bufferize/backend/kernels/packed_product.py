"""
The routine for contractions and convolutions that packs a factor into a workspace:

    C[cm[m] + cn[n]] += A[am[m] + ak[k]] * B[bk[k] + bn[n]]

Each of m, n and k counts through several loops, and tables give their offsets. So
packing a panel of B is both a transpose and an im2col. A is read where it lies, unless
it is stored narrow. Each element of C adds its terms in the order of k.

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
    FactorReader,
    ProductArithmetic,
    tile_rows,
)
from xdsl_bufferize.backend.kernels.shuffles import TRANSPOSED_DEPTH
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
_STRIP_ROW = _MAX_DEPTH + 16
"""The strip's rows are this far apart, so that they share no set of the cache."""
_VECTORS = 2
"""A row of a tile has this many vectors."""
_SCRATCH_WORDS = {
    "panel": _PANEL_BYTES // 8,
    # Vectors of C that are not contiguous pass through here, a lane at a time.
    "spill": 64,
    # A tile's rows of an A that is stored narrow are widened here.
    "strip": 8 * _STRIP_ROW,
    # These tables hold offsets in bytes: "am" has the offset in A for each m.
    **dict.fromkeys(("am", "cm"), _MAX_ROWS),
    **dict.fromkeys(("ak", "bk"), _MAX_DEPTH),
    **dict.fromkeys(("bn", "cn"), _MAX_COLUMNS),
    # These say for each vector of columns whether it is contiguous.
    **dict.fromkeys(("b_contiguous", "c_contiguous"), _MAX_COLUMNS // 2),
    # These say whether the whole block of k is contiguous.
    **dict.fromkeys(("ak_contiguous", "bk_contiguous"), 1),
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


def _mark_contiguous_depth(builder: KernelBuilder, arguments: Values) -> None:
    """Emits a kernel that flags whether a whole table of k is contiguous."""
    table, flag, depth, item = arguments
    first = builder.word(table, 0)

    def check(point: list[Index], carried: Values) -> Values:
        wanted = builder.dot(point, [item], first)
        is_next = builder.compare("eq", builder.word(table, point[0]), wanted)
        return [builder.flag(builder.both(carried[0], is_next))]

    (holds,) = builder.carrying_loops([(0, depth, 1)], [builder.flag(True)], check)
    builder.set_word(flag, 0, builder.select(holds, 1, 0))


def _contiguous_depth(
    builder: KernelBuilder, scratch: SSAValue, table: str, depth: Index, unit: int
) -> Index:
    """Returns how many values of k can be read in contiguous groups of `unit`."""
    flag = builder.word(part_of(builder, scratch, f"{table}_contiguous"), 0)
    return builder.product([flag, builder.quotient(depth, unit), unit])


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

            def store(k: Index, value: SSAValue) -> None:
                distance = builder.multiply(k, self.columns * self.item)
                builder.insert(
                    ptr.StoreOp(builder.pointer_add(target, distance), value)
                )

            def copy(
                read: Callable[[SSAValue], SSAValue], first: Index = top
            ) -> Values:
                with builder.loop(first, end) as k:
                    store(k, read(builder.word(bk, k)))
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

                if self.lanes < TRANSPOSED_DEPTH:
                    return copy(gather)
                # Where B is contiguous along k, transposing is faster than gathering.
                count = builder.subtract(end, top)
                count = _contiguous_depth(
                    builder, scratch, "bk", count, TRANSPOSED_DEPTH
                )
                done = builder.add(top, count)
                with builder.loop(top, done, TRANSPOSED_DEPTH) as k:
                    offset = builder.word(bk, k)
                    lanes = [builder.pointer_add(at, offset) for at in starts]
                    for step, row in enumerate(reader.load_transposed(builder, lanes)):
                        store(builder.add(k, step), row)
                return copy(gather, done)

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

    def _widen_strip(self, builder: KernelBuilder, arguments: Values) -> None:
        """
        Emits a kernel that converts one tile's rows of A to the type of the sums.

        Each element is then converted once, and not again for each tile of columns.
        """
        scratch, a, row, depth = arguments
        reader = self.arithmetic.a
        strip, am, ak = (part_of(builder, scratch, n) for n in ("strip", "am", "ak"))
        done = _contiguous_depth(builder, scratch, "ak", depth, self.lanes)
        sources = [
            builder.pointer_add(a, builder.word(am, builder.add(row, m)))
            for m in range(self.rows)
        ]
        # The rows advance together, so that their cache misses overlap.
        for first, end, lanes in ((0, done, self.lanes), (done, depth, 1)):
            with builder.loop(first, end, lanes) as k:
                offset = builder.word(ak, k)
                target = builder.pointer_add(strip, builder.multiply(k, self.item))
                for m, source in enumerate(sources):
                    value = reader.load(
                        builder, builder.pointer_add(source, offset), lanes
                    )
                    place = builder.pointer_add(target, m * _STRIP_ROW * self.item)
                    builder.insert(ptr.StoreOp(place, value))

    def _multiply_strip(self, builder: KernelBuilder, arguments: Values) -> None:
        """
        Emits a kernel that multiplies one tile's rows of A by the whole panel.

        A reader's `steps` convert a stored element to the type of the sums. If A has
        any, `_widen_strip` has already applied them, and the rows are read from the
        strip. Otherwise they are read from A itself, through the tables.
        """
        scratch, a, c, row, columns, depth = arguments
        panel, ak = (part_of(builder, scratch, name) for name in ("panel", "ak"))

        def row_starts(matrix: SSAValue, table_name: str) -> Values:
            table = builder.entry_of(part_of(builder, scratch, table_name), row)
            return [
                builder.pointer_add(matrix, builder.word(table, n))
                for n in range(self.rows)
            ]

        arithmetic, c_rows = self.arithmetic, row_starts(c, "cm")
        is_widened = bool(arithmetic.a.steps)
        if is_widened:
            strip, apart = part_of(builder, scratch, "strip"), _STRIP_ROW * self.item
            a_rows = [builder.pointer_add(strip, m * apart) for m in range(self.rows)]
            reader = FactorReader(self.element, ())
        else:
            a_rows, reader = row_starts(a, "am"), arithmetic.a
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
                sums = list(old)
                if is_widened:
                    offset = builder.multiply(point[0], self.item)
                else:
                    offset = builder.word(ak, point[0])
                for m, start in enumerate(a_rows):
                    address = builder.pointer_add(start, offset)
                    left = reader.broadcast(builder, address, self.lanes)
                    for v, factor in enumerate(right):
                        own = v * self.rows + m
                        sums[own] = arithmetic.multiply_add(
                            builder, sums[own], left, factor
                        )
                return sums

            starts = [builder.add(n, v * self.lanes) for v in range(_VECTORS)]

            def load() -> Values:
                exchange = self._load_or_store_sums
                return [
                    x for at in starts for x in exchange(builder, scratch, c_rows, at)
                ]

            new = arithmetic.add_block(
                builder,
                load,
                lambda start: builder.carrying_loops([(0, depth, 1)], start, step),
                _VECTORS * self.rows,
                self.lanes,
            )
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
        sizes of n and k. It does this:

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
            """
            Emits the routine, for the rows from `top` to `bottom` and the columns from
            `left` to `right`. `all_columns` and `whole_depth` are the sizes of n and k.
            """
            scratch, a, b, c, top, bottom, left, right, all_columns, whole_depth = (
                arguments
            )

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
            # The depth must not depend on this thread's share of the columns, since it
            # decides how a sum in any order is rounded.
            max_width = _even_block_size(builder, all_columns, max_width, self.columns)
            max_depth = builder.minimum(builder.quotient(room, max_width), _MAX_DEPTH)
            block_depth = _even_block_size(builder, whole_depth, max_depth, 1)
            width = _even_block_size(
                builder, builder.subtract(right, left), max_width, self.columns
            )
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
                    # `items` has the bytes of an element of C, of A and of B.
                    for table, item in zip(
                        ("ak", "bk"), self.arithmetic.items[1:], strict=True
                    ):
                        names = table, f"{table}_contiguous"
                        parts = (part_of(builder, scratch, name) for name in names)
                        mark_depth = helper(None, 2, 2, _mark_contiguous_depth)
                        builder.invoke(mark_depth, *parts, depth, item)
                    pack = helper((layout, self.arithmetic.b), 2, 2, self._pack)
                    builder.invoke(pack, scratch, b, columns, depth)
                    with builder.loop(top, bottom, _MAX_ROWS) as m:
                        rows = fill("m", "am cm", m, bottom, _MAX_ROWS, self.rows)
                        with builder.loop(0, rows, self.rows) as row:
                            if self.arithmetic.a.steps:
                                widen = helper(self, 2, 2, self._widen_strip)
                                builder.invoke(widen, scratch, a, row, depth)
                            strip = helper(self, 3, 3, self._multiply_strip)
                            builder.invoke(strip, scratch, a, c, row, columns, depth)

        return helper(self, 4, 6, product)
