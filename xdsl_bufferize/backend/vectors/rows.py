"""
Keeps a small vector as rows: vectors of one dimension that stay in registers.

A `vector<2x8xf32>` becomes two values of the type `vector<8xf32>`. An op that only
moves lanes is done at compile time, on a NumPy array that says where each lane comes
from. Shuffles then build the rows of that array.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import arith, func, ptr, vector
from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    VectorType,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.backend.vectors.lanes import is_vector, lanes_of
from xdsl_bufferize.backend.vectors.lower_vectors_to_loops import Table, Vectors
from xdsl_bufferize.dialects.verifying import dimensions_of, scalar_of
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import is_buffer
from xdsl_bufferize.value_types.slices import Index

_MAX_ROWS, _MAX_LANES = 128, 2048
"""A vector with more rows or more lanes than these stays in a stack slot."""
_MAX_BLENDED_LANES = 1 << 14
_ELEMENTS = (i1, i8, i16, i32, i64, INDEX, f32, f64)


@dataclass(frozen=True)
class Lane:
    """Names one lane of a row."""

    row: SSAValue
    """The row that holds the lane. A scalar counts as a row of one lane."""
    number: int = 0


Grid: TypeAlias = NDArray[Any]
"""An array of `Lane`s in a vector's shape. Rearranging it emits no ops."""


def in_rows(type_: Attribute) -> bool:
    """Whether this is a vector type that is kept as rows."""
    if not is_vector(type_) or type_.get_num_scalable_dims():
        return False
    shape = type_.get_shape()
    is_small = 0 < prod(shape) <= _MAX_LANES and prod(shape[:-1]) <= _MAX_ROWS
    return bool(shape) and is_small and type_.element_type in _ELEMENTS


def row_type(type_: Attribute) -> VectorType:
    assert is_vector(type_)
    return VectorType(type_.element_type, type_.get_shape()[-1:])


def grid_of(rows: Sequence[SSAValue], shape: Sequence[int]) -> Grid:
    """Arrange the lanes of these rows in a grid of this shape."""
    lanes = [Lane(row, n) for row in rows for n in range(prod(lanes_of(row)))]
    return np.array(lanes, object).reshape(shape)


def is_scattered(grid: Grid) -> bool:
    """
    Whether LLVM would take long over the shuffles that put the grid's rows together.
    A row takes a shuffle of all its lanes for each further row that it draws on.
    """
    if not grid.ndim:
        return False
    rows = grid.reshape(-1, grid.shape[-1])
    blends = sum(len({lane.row for lane in row}) - 1 for row in rows)
    return blends * grid.shape[-1] > _MAX_BLENDED_LANES


class Rows(Vectors):
    """
    A translation that keeps small vectors as rows. For a call, or an op that has no
    form on rows, they are spilled to slots and reloaded.
    """

    def __init__(self, function: func.FuncOp, table: Table) -> None:
        super().__init__(function, table)
        self.rows: dict[SSAValue, Sequence[SSAValue]] = {}
        self.gathered: dict[tuple[Lane, ...], SSAValue] = {}
        """The rows that the present op has built, so that it builds none twice."""

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        if not in_rows(type_):
            return super().types(type_)
        assert is_vector(type_)
        return [row_type(type_)] * prod(type_.get_shape()[:-1])

    def send(self, value: SSAValue) -> Sequence[SSAValue]:
        return self.rows[value] if in_rows(value.type) else super().send(value)

    def receive_all(self, values: Iterable[SSAValue], new: Iterable[SSAValue]) -> None:
        parts = iter(new)
        for value in values:
            if not in_rows(value.type):
                self.values[value] = self.receive(value.type, parts)
            elif is_buffer((first := next(parts)).type):
                self.reload(value, first)
            else:
                count = len(self.types(value.type))
                self.rows[value] = list(islice(chain([first], parts), count))

    def load_row(self, address: SSAValue, type_: VectorType) -> SSAValue:
        """Load a row. In memory, each `i1` takes a byte."""
        if type_.element_type != i1:
            return self.builder.value(ptr.LoadOp(address, type_))
        bytes_ = self.load_row(address, VectorType(i8, type_.get_shape()))
        return self.compare("ne", bytes_, self.builder.constant(0, i8))

    def store_row(self, address: SSAValue, row: SSAValue) -> None:
        if scalar_of(row.type) == i1:
            row = self.builder.convert(
                arith.ExtUIOp, row, VectorType(i8, lanes_of(row))
            )
        self.builder.insert(ptr.StoreOp(address, row))

    def _in_slot(self, slot: SSAValue, type_: Attribute) -> Iterator[SSAValue]:
        """Return the address of each row of a vector in its slot."""
        *outer, lanes = dimensions_of(type_)
        size = lanes * (element_bytes(scalar_of(type_)) or 0)
        start = self.builder.value(ptr.ToPtrOp(slot))
        return (self.builder.pointer_add(start, n * size) for n in range(prod(outer)))

    def spill(self, value: SSAValue) -> None:
        """Store an old vector's rows in a new slot."""
        slot = self.values[value] = self.slot(value.type)
        for at, row in zip(
            self._in_slot(slot, value.type), self.rows[value], strict=True
        ):
            self.store_row(at, row)

    def reload(self, value: SSAValue, slot: SSAValue) -> None:
        """Load an old vector's rows from a slot."""
        type_ = row_type(value.type)
        self.rows[value] = [
            self.load_row(a, type_) for a in self._in_slot(slot, value.type)
        ]

    def grid(self, value: SSAValue) -> Grid:
        """Return the grid of an old vector or scalar."""
        return grid_of(self.send(value), lanes_of(value))

    def splat(self, scalar: SSAValue, lanes: int) -> SSAValue:
        return self.builder.value(
            vector.BroadcastOp(scalar, VectorType(scalar.type, [lanes]))
        )

    def compare(self, predicate: str, row: SSAValue, scalar: SSAValue) -> SSAValue:
        """Compare each lane of an integer row with a scalar."""
        (lanes,) = lanes_of(row)
        return self.builder.compare_values(predicate, row, self.splat(scalar, lanes))

    def below(self, end: Index, lanes: int) -> SSAValue:
        """Return the mask of the lanes whose number is less than `end`."""
        builder = self.builder
        end = builder.apply(arith.MinSIOp, builder.apply(arith.MaxSIOp, end, 0), lanes)
        numbers = DenseIntOrFPElementsAttr.from_list(
            VectorType(i32, [lanes]), range(lanes)
        )
        steps = builder.value(arith.ConstantOp(numbers))
        return self.compare("slt", steps, builder.resize(end, i32, signed=True))

    def under(self, flag: Flag, mask: SSAValue) -> SSAValue:
        """Return the mask if the flag holds, and otherwise a mask with no lane set."""
        if flag is True:
            return mask
        all_ = self.splat(self.builder.flag(flag), lanes_of(mask)[0])
        return self.builder.apply(arith.AndIOp, mask, all_)

    def shuffle(self, a: SSAValue, b: SSAValue, picks: Sequence[int]) -> SSAValue:
        """Pick lanes from two rows. Those of `b` are numbered on from those of `a`."""
        type_ = VectorType(scalar_of(a.type), [len(picks)])
        mask = DenseArrayBase.from_list(i64, picks)
        return self.builder.value(vector.ShuffleOp(a, b, mask, result_type=type_))

    def scalar(self, lane: Lane) -> SSAValue:
        """Extract one lane as a scalar."""
        if not is_vector(type_ := lane.row.type):
            return lane.row
        return self.builder.value(
            vector.ExtractOp(lane.row, [lane.number], scalar_of(type_))
        )

    def _gather(self, lanes: Sequence[Lane]) -> SSAValue:
        """Build a row from these lanes, by blending in one source row at a time."""
        count, made = len(lanes), None
        for source in dict.fromkeys(lane.row for lane in lanes):
            picks = [lane.number if lane.row is source else 0 for lane in lanes]
            if not is_vector(source.type):
                part = self.splat(source, count)
            elif lanes_of(source) == (count,) and picks == list(range(count)):
                part = source
            else:
                part = self.shuffle(source, source, picks)
            blend = [
                count + n if lane.row is source else n for n, lane in enumerate(lanes)
            ]
            made = part if made is None else self.shuffle(made, part, blend)
        assert made is not None
        return made

    def row(self, grid: Grid) -> SSAValue:
        """Build the row that a grid of one dimension describes."""
        if (lanes := tuple(grid.flat)) not in self.gathered:
            self.gathered[lanes] = self._gather(lanes)
        return self.gathered[lanes]

    def parts(self, grid: Grid | Lane) -> list[SSAValue]:
        """Build all rows of a grid, or the scalar if it is a single lane."""
        if not np.ndim(grid := np.asarray(grid)):
            return [self.scalar(grid.item())]
        return [self.row(each) for each in grid.reshape(-1, grid.shape[-1])]
