"""
A tile of the direct routine for 8-bit integers, which takes four terms in each step.

A *quad* is the four bytes of neighbouring values of k, in one lane of 32 bits. The step
is x86's `vpdpbusd`, or the same in portable ops:

    sum += a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]

It wants `a` unsigned and `b` signed. A factor of the other kind gets its top bit
flipped, which moves it and its zero point by 128. The zero points stay out of the loop:

    sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * sum(a) + za * zb * sum(1)

So if `za` is not 0, the tile gets one more row, whose `a` is all ones and whose sums
are `sum(b)`. If `zb` is not 0, it gets such a vector of columns. Integers wrap, so none
of this changes a bit of the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, llvm, ptr, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, VectorType, i8, i16, i32
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.kernels.loop_nest import Loop
from xdsl_bufferize.backend.kernels.register_tile import B, Factors, Tile, Values
from xdsl_bufferize.backend.kernels.shuffles import (
    TRANSPOSED_DEPTH,
    concatenated,
    from_lanes,
    reinterpreted,
    repeated,
    shuffled,
    transposed,
)
from xdsl_bufferize.backend.vectors.lanes import lanes_of
from xdsl_bufferize.value_types.slices import Index

QUAD = 4
"""A quad has this many bytes."""
_ONES, _TOP_BITS = 0x01010101, 0x80808080 - (1 << 32)
"""These quads have 1, and the top bit, in each byte."""


def _load_quads(builder: KernelBuilder, at: SSAValue, count: int) -> SSAValue:
    """Loads a vector of quads. It loads them as bytes, since they are not aligned."""
    loaded = builder.value(ptr.LoadOp(at, VectorType(i8, [QUAD * count])))
    return reinterpreted(builder, loaded, i32)


def _load_quad(builder: KernelBuilder, at: SSAValue) -> SSAValue:
    return builder.value(vector.ExtractOp(_load_quads(builder, at, 1), [0], i32))


def _mask_after(builder: KernelBuilder, skipped: Index) -> SSAValue:
    """Returns a quad whose first `skipped` bytes are 0, and whose others are 0xFF."""
    type_ = VectorType(i8, [QUAD])
    numbers = DenseIntOrFPElementsAttr.from_list(type_, [1, 2, 3, 4])
    count = builder.resize(builder.index(skipped), i8, signed=False)
    # The difference is negative for the bytes to keep, and the shift spreads its sign.
    difference = builder.apply(
        arith.SubiOp,
        repeated(builder, count, QUAD),
        builder.value(arith.ConstantOp(numbers)),
    )
    seven = repeated(builder, builder.constant(7, i8), QUAD)
    mask = reinterpreted(builder, builder.apply(arith.ShRSIOp, difference, seven), i32)
    return builder.value(vector.ExtractOp(mask, [0], i32))


def _halves(
    builder: KernelBuilder, quads: SSAValue, shift_right: type[Operation]
) -> Values:
    """Widens the even and the odd bytes of quads to two vectors of `i16`."""
    pairs = reinterpreted(builder, quads, i16)
    eight = repeated(builder, builder.constant(8, i16), lanes_of(pairs)[0])
    raised = builder.apply(arith.ShLIOp, pairs, eight)
    return [builder.apply(shift_right, each, eight) for each in (raised, pairs)]


def _portable_step(
    builder: KernelBuilder, total: SSAValue, a: SSAValue, b: SSAValue
) -> SSAValue:
    """Spells the step as sums of pairs of 16-bit products, which LLVM knows well."""
    count = 2 * lanes_of(total)[0]
    wide = VectorType(i32, [count])
    a_halves = _halves(builder, a, arith.ShRUIOp)
    for pair in zip(a_halves, _halves(builder, b, arith.ShRSIOp), strict=True):
        x, y = (builder.convert(arith.ExtSIOp, each, wide) for each in pair)
        terms = builder.apply(arith.MuliOp, x, y)
        even, odd = (
            shuffled(builder, terms, terms, range(n, count, 2)) for n in (0, 1)
        )
        both = builder.apply(arith.AddiOp, even, odd)
        total = builder.apply(arith.AddiOp, total, both)
    return total


@dataclass(frozen=True)
class ByteTile(Tile):
    """A tile whose A is contiguous along k, and whose B is along k or the columns."""

    vnni: bool
    """Whether the target has `vpdpbusd`."""
    flips: tuple[bool, bool]
    """Whether the top bits of A, and of B, are flipped."""
    has_zero_point: tuple[bool, bool]
    """Whether A, and B, may have a zero point other than 0 after that."""

    def _splat(self, builder: KernelBuilder, quad: int) -> SSAValue:
        return repeated(builder, builder.constant(quad, i32), self.lanes)

    def _step(
        self,
        builder: KernelBuilder,
        sums: Values,
        a_rows: Values,
        right: Values,
        mask: SSAValue | None = None,
    ) -> Values:
        """Adds the terms of one quad, or only those of the bytes that `mask` keeps."""
        quads = [_load_quad(builder, at) for at in a_rows]
        if self.flips[0]:
            # This comes before the broadcast. After it, LLVM 22 may never finish.
            quads = [builder.apply(arith.XOrIOp, x, _TOP_BITS) for x in quads]
        if self.flips[1]:
            top = self._splat(builder, _TOP_BITS)
            right = [builder.apply(arith.XOrIOp, x, top) for x in right]
        left = [repeated(builder, quad, self.lanes) for quad in quads]
        if self.has_zero_point[0]:
            left.append(self._splat(builder, _ONES))
        if self.has_zero_point[1]:
            right = [*right, self._splat(builder, _ONES)]
        if mask is not None:
            kept = repeated(builder, mask, self.lanes)
            right = [builder.apply(arith.AndIOp, x, kept) for x in right]
        pairs = zip(sums, ((a, b) for a in left for b in right), strict=True)
        if not self.vnni:
            return [_portable_step(builder, total, *both) for total, both in pairs]
        name = f"llvm.x86.avx512.vpdpbusd.{32 * self.lanes}"
        return [
            builder.value(llvm.CallIntrinsicOp(name, [total, *both], [total.type]))
            for total, both in pairs
        ]

    def _quads_of_b(
        self, builder: KernelBuilder, runs: Values, k: Loop, column_stride: Index
    ) -> SSAValue:
        """
        Loads one quad for each lane of a vector.

        A *run* is a group of neighbouring columns, and `runs` has the address in B at
        which each of the vector's runs starts. `column_stride` is the number of bytes
        between two columns. The field of that name is the same, if it is a constant.
        """
        if self.column_stride != 1:
            lanes = self.lane_addresses(builder, runs, column_stride)
            return from_lanes(builder, [_load_quad(builder, at) for at in lanes])
        # Each value of k is a row of B, and four rows are interleaved.
        steps = (builder.multiply(n, k.strides[B]) for n in range(QUAD))
        rows = [
            self.load_runs(builder, [builder.pointer_add(at, step) for at in runs])
            for step in steps
        ]
        picks = [
            n * self.lanes + lane for lane in range(self.lanes) for n in range(QUAD)
        ]
        upper, lower = concatenated(builder, rows[:2]), concatenated(builder, rows[2:])
        return reinterpreted(builder, shuffled(builder, upper, lower, picks), i32)

    def sum_along(
        self, builder: KernelBuilder, k: Loop, sums: Values, factors: Factors
    ) -> Values:
        """
        Emits the innermost loop of k, and returns the tile's new sums.

        If the tile `transposes`, a first loop loads four quads from each column of B at
        once, and transposes them into four vectors. A second loop takes what is left,
        one quad at a time. For 22 values of k, the first loop takes 0 to 15. The second
        takes 16 to 19, and then 18 to 21 with 18 and 19 masked. Unless the tile
        `has_rest`, k is known to divide evenly, so one loop does all and masks nothing.
        """
        stride = factors.column_stride

        def one_quad(point: list[Index], sums: Values) -> Values:
            position, mask = point[0], None
            if self.has_rest:
                # The last quad moves back to end with the row, so that nothing is read
                # beyond it. The terms that it then repeats are masked.
                position = builder.minimum(position, builder.subtract(k.size, QUAD))
                mask = _mask_after(builder, builder.subtract(point[0], position))
            b = builder.multiply(position, k.strides[B])
            here = factors.moved(builder, position, b)
            right = [self._quads_of_b(builder, x, k, stride) for x in here.b_runs]
            return self._step(builder, sums, here.a_rows, right, mask)

        def four_quads(point: list[Index], sums: Values) -> Values:
            here, blocks = factors.moved(builder, point[0], point[0]), list[Values]()
            for runs in here.b_runs:
                lanes = self.lane_addresses(builder, runs, stride)
                loaded = [_load_quads(builder, at, TRANSPOSED_DEPTH) for at in lanes]
                blocks.append(transposed(builder, loaded))
            for n, right in enumerate(zip(*blocks, strict=True)):
                a_rows = here.moved(builder, n * QUAD, 0).a_rows
                sums = self._step(builder, sums, a_rows, right)
            return sums

        done: Index = 0
        if self.transposes:
            group = TRANSPOSED_DEPTH * QUAD
            done = builder.multiply(builder.quotient(k.size, group), group)
            sums = builder.carrying_loops([(0, done, group)], sums, four_quads)
            if not self.has_rest:
                return sums
        return builder.carrying_loops([(done, k.size, QUAD)], sums, one_quad)

    def emit(
        self,
        builder: KernelBuilder,
        places: Sequence[Values],
        factors: Factors,
        k: Sequence[Loop],
        zero_points: Values,
    ) -> None:
        """
        Adds the terms of one block of k to the vectors of C that lie at `places`.

        The sums start at 0, with an extra row and an extra vector of columns where the
        zero points need them. Those extra sums, times the zero points, are subtracted
        from the others as in the formula at the top, and the rest is added to C.
        """
        height = self.rows + (1 if self.has_zero_point[0] else 0)
        width = self.vectors + (1 if self.has_zero_point[1] else 0)
        zeros = [self._splat(builder, 0)] * (height * width)
        sums = self.sum_over(builder, k, zeros, factors)
        rows = [sums[n * width :][:width] for n in range(height)]
        za, zb = (repeated(builder, each, self.lanes) for each in zero_points)

        def less(total: SSAValue, zero_point: SSAValue, others: SSAValue) -> SSAValue:
            share = builder.apply(arith.MuliOp, zero_point, others)
            return builder.apply(arith.SubiOp, total, share)

        if self.has_zero_point[1]:
            rows = [[less(x, zb, row[-1]) for x in row[:-1]] for row in rows]
        if self.has_zero_point[0]:
            rows = [
                [less(x, za, ones) for x, ones in zip(row, rows[-1], strict=True)]
                for row in rows[:-1]
            ]
        # A block of k is too short to overflow 32 bits, so it also serves wider sums.
        type_ = VectorType(self.arithmetic.element, [self.lanes])
        parts = [builder.convert(arith.ExtSIOp, x, type_) for row in rows for x in row]
        pairs = zip(self.load_sums(builder, places), parts, strict=True)
        new = [builder.apply(arith.AddiOp, old, part) for old, part in pairs]
        self.store_sums(builder, places, new)
