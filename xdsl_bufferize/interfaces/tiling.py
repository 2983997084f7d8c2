"""
The words in which an op says how it can be computed piece by piece.

A tiling divides an op's work into *steps*. A *tile* is a range of steps: it reads a
slice of some operands, and gives a slice of each result. For a 1-D convolution with a
stride of 2 and a window of 3, step `i` reads the input's rows `2 i` to `2 i + 2`, and
gives the result's row `i`:

    Tiling(operands={0: Rows(1, step=2, halo=1), 2: Rows(1)}, results={0: Rows(1)})
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeVar

from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.value_types.slices import Index

_OpT = TypeVar("_OpT", bound=Operation)


@dataclass(frozen=True)
class Rows:
    """
    The slice of a tensor that a tile takes. The `count` steps from `first` on take
    `count * step + halo` rows of `dimension`, from the row `first * step + offset` on.
    """

    dimension: int
    _: KW_ONLY
    step: int = 1
    offset: int = 0
    halo: int = 0
    clipped: bool = False
    """Whether rows outside the tensor are left out, as for the source of a pad."""
    partial: bool = False
    """Whether the tensor may go on after the last step's rows, as under a window."""

    @property
    def is_exact(self) -> bool:
        """Whether the steps take each row of the tensor exactly once."""
        return not (self.offset or self.halo or self.clipped or self.partial)


@dataclass(frozen=True)
class Tile:
    """One tile of an op, while it is being built."""

    op: Operation
    operands: Sequence[SSAValue]
    """The op's operands, each sliced as the tiling says."""
    result_types: Sequence[Attribute]
    first: Index
    """The number of the tile's first step."""
    count: Index
    """How many steps the tile has. It may be 0."""
    sizes_of: Callable[[SSAValue], Sequence[Index]]
    """Gives the sizes of this tile's part of an operand or a result of `op`."""
    builder: TensorBuilder

    def insert(self, op: _OpT) -> _OpT:
        return self.builder.insert(op)

    def copy(self) -> Operation:
        """Inserts a copy of the op that works on the slices."""
        made = self.op.create(
            operands=self.operands,
            result_types=self.result_types,
            properties=dict(self.op.properties),
            attributes=dict(self.op.attributes),
            regions=[region.clone() for region in self.op.regions],
        )
        return self.insert(made)


def _copied(tile: Tile) -> Sequence[SSAValue]:
    return tile.copy().results


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """One way to divide an op into tiles, such as along one loop of a linalg op."""

    operands: Mapping[int, Rows]
    """Maps an operand's index to its slice. Each tile gets all of any other operand."""
    results: Mapping[int, Rows] = field(default_factory=dict[int, Rows])
    """
    Maps a result's index to its slice. If it is empty, the tiles accumulate: they run
    in order, and each takes the results of the one before as its destinations.
    """
    build: Callable[[Tile], Sequence[SSAValue]] = _copied
    """Inserts the ops of a tile, and gives its results. By default it copies the op."""

    def measure(self, op: Operation) -> tuple[SSAValue, Rows]:
        """
        Returns a tensor of the op and its slice, from which to count the op's steps.

        The count is the tensor's size in `rows.dimension`, divided by `rows.step`. The
        tensor is a result or, if the tiles accumulate, an operand whose slice is exact.
        """
        for number, rows in self.results.items():
            return op.results[number], rows
        exact = (pair for pair in self.operands.items() if pair[1].is_exact)
        number, rows = min(exact, key=lambda pair: pair[1].step)
        return op.operands[number], rows
