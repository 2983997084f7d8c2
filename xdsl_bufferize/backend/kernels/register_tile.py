"""
Sums the products of one tile of the direct routine, in vector registers.

    for k:  sums[row, vector] += broadcast(A[row, k]) * B[k, the vector's columns]

A tile reads a vector of B in one of three ways. If B is contiguous along the columns,
it loads the vector. If B is contiguous along k, it loads four values of k from each
column and transposes them. Otherwise it gathers the lanes one by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import ptr
from xdsl.dialects.builtin import VectorType
from xdsl.ir import SSAValue

from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.kernels.loop_nest import Loop
from xdsl_bufferize.backend.kernels.product_arithmetic import ProductArithmetic
from xdsl_bufferize.backend.kernels.shuffles import (
    TRANSPOSED_DEPTH,
    concatenated,
    split,
)
from xdsl_bufferize.value_types.slices import Index

Values = Sequence[SSAValue]

C, A, B = range(3)
"""These number the operands of a product, and the strides of each loop."""


class Factors(NamedTuple):
    """Says where a tile's factors lie at the first value of k. Strides are in bytes."""

    a_rows: Values
    b_runs: Sequence[Values]
    """For each vector, this has the address of the first column of each of its runs."""
    column_stride: Index

    def moved(self, builder: KernelBuilder, a: Index, b: Index) -> "Factors":
        """Returns the factors that lie `a` bytes further in A, and `b` further in B."""
        return Factors(
            [builder.pointer_add(start, a) for start in self.a_rows],
            [[builder.pointer_add(at, b) for at in runs] for runs in self.b_runs],
            self.column_stride,
        )


@dataclass(frozen=True)
class Tile:
    """
    A tile is the part of C that stays in registers: `rows` by `vectors` vectors.

    These fields are all that its code depends on, so equal tiles share a kernel.
    """

    arithmetic: ProductArithmetic
    rows: int
    vectors: int
    run_length: int
    """A run is this many neighbouring columns of C."""
    runs: int
    """A vector is this many runs. It has several only where the rows of C are short."""
    column_stride: int | None
    """The bytes between two columns of B, if that is known."""
    transposes: bool
    """Whether B is loaded along k and transposed, in place of a gather."""
    has_rest: bool
    """Whether values of k may be left over after the last transposed group."""

    @property
    def lanes(self) -> int:
        return self.runs * self.run_length

    @property
    def columns(self) -> int:
        return self.vectors * self.run_length

    def lane_addresses(
        self, builder: KernelBuilder, runs: Values, stride: Index
    ) -> Values:
        """Returns the address in B of each lane of a vector."""
        steps = [builder.multiply(n, stride) for n in range(self.run_length)]
        return [builder.pointer_add(start, step) for start in runs for step in steps]

    def load_runs(self, builder: KernelBuilder, runs: Values) -> SSAValue:
        """Loads a vector of a B that is contiguous, and leaves it unconverted."""
        reader = self.arithmetic.b
        parts = [reader.load_stored(builder, at, self.run_length) for at in runs]
        return concatenated(builder, parts)

    def _accumulate(
        self, builder: KernelBuilder, sums: Values, a_rows: Values, right: Values
    ) -> Values:
        """Adds the terms of one value of k."""
        new: list[SSAValue] = []
        for address in a_rows:
            left = self.arithmetic.a.broadcast(builder, address, self.lanes)
            for factor in right:
                total = sums[len(new)]
                new.append(self.arithmetic.multiply_add(builder, total, left, factor))
        return new

    def sum_along(
        self, builder: KernelBuilder, k: Loop, sums: Values, factors: Factors
    ) -> Values:
        """Emits the innermost loop of k, and returns the tile's new sums."""
        reader, stride = self.arithmetic.b, factors.column_stride

        def at(position: Index) -> Factors:
            a, b = (builder.multiply(position, k.strides[each]) for each in (A, B))
            return factors.moved(builder, a, b)

        def one_step(point: list[Index], sums: Values) -> Values:
            here, right = at(point[0]), list[SSAValue]()
            for runs in here.b_runs:
                if self.column_stride == reader.item:
                    stored = self.load_runs(builder, runs)
                    right.append(reader.converted(builder, stored))
                else:
                    lanes = self.lane_addresses(builder, runs, stride)
                    right.append(reader.gather(builder, lanes))
            return self._accumulate(builder, sums, here.a_rows, right)

        def four_steps(point: list[Index], sums: Values) -> Values:
            here = at(point[0])
            blocks = [
                reader.load_transposed(
                    builder, self.lane_addresses(builder, runs, stride)
                )
                for runs in here.b_runs
            ]
            for step, right in enumerate(zip(*blocks, strict=True)):
                a = builder.multiply(step, k.strides[A])
                a_rows = here.moved(builder, a, 0).a_rows
                sums = self._accumulate(builder, sums, a_rows, right)
            return sums

        done: Index = 0
        if self.transposes:
            groups = builder.quotient(k.size, TRANSPOSED_DEPTH)
            done = builder.multiply(groups, TRANSPOSED_DEPTH)
            bounds = [(0, done, TRANSPOSED_DEPTH)]
            sums = builder.carrying_loops(bounds, sums, four_steps)
            if not self.has_rest:
                return sums
        return builder.carrying_loops([(done, k.size, 1)], sums, one_step)

    def sum_over(
        self, builder: KernelBuilder, k: Sequence[Loop], sums: Values, factors: Factors
    ) -> Values:
        """Emits all loops of k, and returns the tile's new sums."""
        *outer, inner = k

        def innermost(point: list[Index], sums: Values) -> Values:
            a, b = (
                builder.dot(point, [loop.strides[n] for loop in outer], 0)
                for n in (A, B)
            )
            return self.sum_along(builder, inner, sums, factors.moved(builder, a, b))

        bounds = [(0, loop.size, 1) for loop in outer]
        return builder.carrying_loops(bounds, sums, innermost)

    def load_sums(self, builder: KernelBuilder, places: Sequence[Values]) -> Values:
        """Loads vectors of C, each of which is given by the addresses of its runs."""
        type_ = VectorType(self.arithmetic.element, [self.run_length])
        return [
            concatenated(builder, [builder.value(ptr.LoadOp(at, type_)) for at in runs])
            for runs in places
        ]

    def store_sums(
        self, builder: KernelBuilder, places: Sequence[Values], sums: Values
    ) -> None:
        for runs, total in zip(places, sums, strict=True):
            for at, part in zip(runs, split(builder, total, self.runs), strict=True):
                builder.insert(ptr.StoreOp(at, part))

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

        All loads of C come before all stores, since two places may overlap. Only a tile
        of bytes takes `zero_points`, and this one has them in its arithmetic.
        """
        sums = self.arithmetic.add_block(
            builder,
            lambda: self.load_sums(builder, places),
            lambda start: self.sum_over(builder, k, start, factors),
            len(places),
            self.lanes,
        )
        self.store_sums(builder, places, sums)
