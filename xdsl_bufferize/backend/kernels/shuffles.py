"""Rearranges the lanes of vectors, for the routines that multiply matrices."""

from collections.abc import Sequence

from xdsl.dialects import vector
from xdsl.dialects.builtin import DenseArrayBase, VectorType, i64
from xdsl.ir import Attribute, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.vectors.lanes import lanes_of
from xdsl_bufferize.dialects.verifying import scalar_of

TRANSPOSED_DEPTH = 4
"""`transposed` takes this many values from each column."""


def shuffled(
    builder: KernelBuilder, x: SSAValue, y: SSAValue, picks: Sequence[int]
) -> SSAValue:
    """Makes a vector of the lanes `picks`, which count through `x` and then `y`."""
    type_ = VectorType(scalar_of(x.type), [len(picks)])
    mask = DenseArrayBase.from_list(i64, picks)
    return builder.value(vector.ShuffleOp(x, y, mask, result_type=type_))


def repeated(builder: KernelBuilder, value: SSAValue, lanes: int) -> SSAValue:
    """Makes a vector that has one value in all its lanes."""
    return builder.value(vector.BroadcastOp(value, VectorType(value.type, [lanes])))


def from_lanes(builder: KernelBuilder, values: Sequence[SSAValue]) -> SSAValue:
    made = repeated(builder, values[0], len(values))
    for lane, value in enumerate(values[1:], 1):
        made = builder.value(vector.InsertOp(value, made, [lane]))
    return made


def reinterpreted(
    builder: KernelBuilder, value: SSAValue, element: Attribute
) -> SSAValue:
    """Views the bits of a vector as lanes of another type."""
    bits = lanes_of(value)[0] * width_of(scalar_of(value.type))
    type_ = VectorType(element, [bits // width_of(element)])
    return builder.convert(vector.BitcastOp, value, type_)


def concatenated(builder: KernelBuilder, parts: Sequence[SSAValue]) -> SSAValue:
    """Joins vectors of one length, whose number is a power of two."""
    while len(parts) > 1:
        picks = range(2 * lanes_of(parts[0])[0])
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffled(builder, x, y, picks) for x, y in pairs]
    return parts[0]


def split(builder: KernelBuilder, whole: SSAValue, count: int) -> Sequence[SSAValue]:
    """Cuts a vector into `count` equal parts."""
    if count == 1:
        return [whole]
    length = lanes_of(whole)[0] // count
    parts = (range(n * length, (n + 1) * length) for n in range(count))
    return [shuffled(builder, whole, whole, picks) for picks in parts]


def transposed(
    builder: KernelBuilder, columns: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """
    Transposes a matrix that is given as one vector of four values for each column.

    The columns [a0 a1 a2 a3], [b0 b1 b2 b3], ... become the four rows [a0 b0 ...], [a1
    b1 ...], [a2 b2 ...] and [a3 b3 ...].
    """
    lanes = len(columns)
    # Concatenate every fourth column, which gives four vectors of full length.
    rows = [
        concatenated(builder, columns[first::TRANSPOSED_DEPTH])
        for first in range(TRANSPOSED_DEPTH)
    ]
    # Each group of four lanes now holds a 4x4 matrix. Interleaving its upper rows with
    # its lower ones twice transposes it, by shuffles that every target has.
    low = [
        group + pick
        for group in range(0, lanes, TRANSPOSED_DEPTH)
        for pick in (0, lanes, 1, lanes + 1)
    ]
    high = [pick + 2 for pick in low]
    for _ in range(2):
        pairs = zip(rows[:2], rows[2:], strict=True)
        rows = [
            shuffled(builder, x, y, picks) for x, y in pairs for picks in (low, high)
        ]
    return rows
