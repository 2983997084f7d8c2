"""Lowers the vector ops that read and write memrefs, one lane at a time."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, vector
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.backend.vectors.lanes import Lanes, Point, lanes_of
from xdsl_bufferize.dialects.vector import GatherOp, ScatterOp
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.value_types.slices import Index

Locator = Callable[[Point], tuple[Point, Flag]]
"""
Maps a lane to the indices of its element in the memref, and to a flag that says whether
the lane is read or written at all.
"""


def _transfer(
    lanes: Lanes, op: vector.TransferReadOp | vector.TransferWriteOp
) -> Locator:
    """
    Locate the lanes of a transfer, by its permutation map, its bounds and its mask.
    """
    builder = lanes.builder
    sizes = builder.sizes(lanes.values[op.source])
    in_bounds = [bool(flag.value.data) for flag in op.in_bounds]

    def locate(point: Point) -> tuple[Point, Flag]:
        index: list[Index] = [lanes.values[start] for start in op.indices]
        flags: list[Flag] = []
        moving: dict[int, Index] = {}
        for lane, expr in enumerate(op.permutation_map.data.results[: len(point)]):
            if isinstance(expr, AffineDimExpr):
                dim = expr.position
                moving[dim], index[dim] = (
                    point[lane],
                    builder.add(index[dim], point[lane]),
                )
                if not (in_bounds and in_bounds[lane]):
                    flags.append(builder.compare("slt", index[dim], sizes[dim]))
        # A mask's dimensions are in the order of the memref's.
        flags.append(lanes.active([moving[dim] for dim in sorted(moving)], op.mask))
        return index, builder.all(flags)

    return locate


def _block(lanes: Lanes, start: Sequence[SSAValue], mask: SSAValue | None) -> Locator:
    """
    Locate the lanes of a load or a store, which spans the memref's last dimensions.
    """

    def locate(point: Point) -> tuple[Point, Flag]:
        index: list[Index] = [lanes.values[each] for each in start]
        for back in range(1, min(len(index), len(point)) + 1):
            index[-back] = lanes.builder.add(index[-back], point[-back])
        return index, lanes.active(point, mask)

    return locate


def _scattered(lanes: Lanes, op: GatherOp | ScatterOp) -> Locator:
    """Locate the lanes of a gather or a scatter, each of which has its own offset."""
    builder = lanes.builder
    sizes = builder.sizes(lanes.values[op.base])

    def locate(point: Point) -> tuple[Point, Flag]:
        index: list[Index] = [lanes.values[start] for start in op.offsets]
        offset = builder.as_index(lanes.lane(op.indices, point))
        index[-1] = builder.add(index[-1], offset)
        # An offset may run on into the next rows.
        for dim in range(len(index) - 1, 0, -1):
            row = builder.apply(arith.MaxSIOp, sizes[dim], 1)
            carry = builder.rounded_quotient(index[dim], row, up=False)
            index[dim] = builder.subtract(index[dim], builder.multiply(carry, row))
            index[dim - 1] = builder.add(index[dim - 1], carry)
        return index, lanes.active(point, op.mask)

    return locate


def _read(
    lanes: Lanes, op: Operation, locate: Locator, rest: SSAValue | None
) -> list[SSAValue]:
    """Load each active lane into a new slot. The other lanes are taken from `rest`."""
    builder, slot = lanes.builder, lanes.slot(op.result_types[0])
    with builder.loops(lanes_of(op.results[0])) as point:
        index, is_active = locate(point)
        if is_active is not True and rest is not None:
            builder.store(lanes.lane(rest, point), slot, point)
        with builder.when(is_active):
            builder.store(
                builder.load(lanes.values[op.operands[0]], index), slot, point
            )
    return [slot]


def _write(
    lanes: Lanes, value: SSAValue, buffer: SSAValue, locate: Locator
) -> list[SSAValue]:
    """Store each active lane of the vector `value`. The op has no results to return."""
    with lanes.builder.loops(lanes_of(value)) as point:
        index, is_active = locate(point)
        with lanes.builder.when(is_active):
            lanes.builder.store(lanes.lane(value, point), lanes.values[buffer], index)
    return []


def lower_access(lanes: Lanes, op: Operation) -> list[SSAValue] | None:
    """Emit a vector op on a memref and return its results, or None for other ops."""
    match op:
        case vector.TransferReadOp():
            return _read(lanes, op, _transfer(lanes, op), op.padding)
        case vector.TransferWriteOp():
            return _write(lanes, op.vector, op.source, _transfer(lanes, op))
        case vector.LoadOp():
            return _read(lanes, op, _block(lanes, op.indices, None), None)
        case vector.StoreOp():
            return _write(lanes, op.vector, op.base, _block(lanes, op.indices, None))
        case vector.MaskedLoadOp():
            return _read(lanes, op, _block(lanes, op.indices, op.mask), op.pass_thru)
        case vector.MaskedStoreOp():
            locate = _block(lanes, op.indices, op.mask)
            return _write(lanes, op.value_to_store, op.base, locate)
        case GatherOp():
            return _read(lanes, op, _scattered(lanes, op), op.pass_thru)
        case ScatterOp():
            return _write(lanes, op.value_to_store, op.base, _scattered(lanes, op))
        case _:
            return None
