"""Lowers the vector ops that read and write memrefs, one row at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from xdsl.dialects import arith, llvm, ptr, vector
from xdsl.dialects.builtin import MemRefType, VectorType, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.lowering.memrefs.descriptors import item_bytes
from xdsl_bufferize.backend.vectors.lanes import intrinsic_name, lanes_of
from xdsl_bufferize.backend.vectors.rows import Rows, grid_of
from xdsl_bufferize.dialects.verifying import scalar_of
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.value_types.shaped import strides_and_offset
from xdsl_bufferize.value_types.slices import Index


@dataclass(frozen=True)
class _Access:
    """A load, a store or a transfer of a vector, in one common form."""

    vector: SSAValue
    buffer: SSAValue
    indices: Sequence[SSAValue]
    dims: Sequence[int | None]
    """
    The buffer's dimension for each of the vector's, or None where it is broadcast.
    """
    clipped: Sequence[int] = ()
    """The buffer's dimensions along which the vector may run past the end."""
    mask: SSAValue | None = None
    rest: SSAValue | None = None
    """
    The padding scalar or the pass-through vector, for the lanes that are not read.
    """

    @property
    def moving(self) -> dict[int, int]:
        """
        Maps each dimension of the buffer that the vector spans to its number of lanes,
        in the buffer's order.
        """
        pairs = zip(self.dims, lanes_of(self.vector), strict=True)
        return dict(sorted((dim, size) for dim, size in pairs if dim is not None))


def _access(op: Operation) -> _Access | None:
    """Describe a vector op on a memref, or return None for any other op."""

    def block(vector: SSAValue, base: SSAValue, at: Sequence[SSAValue]) -> _Access:
        return _Access(
            vector, base, at, range(len(at) - len(lanes_of(vector)), len(at))
        )

    match op:
        case vector.LoadOp():
            return block(op.result, op.base, op.indices)
        case vector.StoreOp():
            return block(op.vector, op.base, op.indices)
        case vector.MaskedLoadOp():
            whole = block(op.result, op.base, op.indices)
            return replace(whole, mask=op.mask, rest=op.pass_thru)
        case vector.MaskedStoreOp():
            return replace(block(op.value_to_store, op.base, op.indices), mask=op.mask)
        case vector.TransferReadOp() | vector.TransferWriteOp():
            reads = isinstance(op, vector.TransferReadOp)
            dims = [
                expr.position if isinstance(expr, AffineDimExpr) else None
                for expr in op.permutation_map.data.results
            ]
            inside = [flag.value.data for flag in op.in_bounds] or [False] * len(dims)
            clipped = [
                d for d, yes in zip(dims, inside, strict=True) if not (yes or d is None)
            ]
            value, rest = (op.result, op.padding) if reads else (op.vector, None)
            return _Access(value, op.source, op.indices, dims, clipped, op.mask, rest)
        case _:
            return None


def _has_rows(access: _Access) -> bool:
    """Whether each row is contiguous in memory, so that one instruction moves it."""
    type_, element = access.buffer.type, scalar_of(access.vector.type)
    if not isa(type_, MemRefType) or not (layout := strides_and_offset(type_)):
        return False
    dims = list(access.moving)
    is_along_rows = bool(dims) and dims[0] >= 0 and layout[0][dims[-1]] == 1
    return is_along_rows and type_.element_type == element != i1


def _intrinsic(
    rows: Rows, name: str, operands: Sequence[SSAValue], *results: Attribute
) -> Sequence[SSAValue]:
    return rows.builder.insert(llvm.CallIntrinsicOp(name, operands, results)).results


def _row_addresses(
    rows: Rows, op: Operation, access: _Access, checks: bool
) -> list[tuple[SSAValue, SSAValue | None]]:
    """
    Return the address of each row, with its mask, or None if all lanes are moved.

    A mask leaves out the lanes that the op masks, and those past the buffer's end. With
    `checks`, this also asserts that every other lane is in bounds.
    """
    builder, buffer = rows.builder, rows.values[access.buffer]
    sizes, strides = builder.sizes(buffer), builder.strides(buffer)
    starts = [rows.values[index] for index in access.indices]
    *outer, (last, lanes) = access.moving.items()
    item = item_bytes(op, buffer.type, 64)
    origin = builder.multiply(builder.dot(starts, strides, 0), item)
    origin = builder.pointer_add(builder.value(ptr.ToPtrOp(buffer)), origin)
    points = [
        dict(zip(dict(outer), point, strict=True))
        for point in product(*(range(size) for _, size in outer))
    ]
    addresses = [
        builder.pointer_add(
            origin,
            builder.dot(
                at.values(), (builder.multiply(strides[d], item) for d in at), 0
            ),
        )
        for at in points
    ]

    def require(flag: Flag) -> None:
        builder.require(flag, Failure.BOUNDS, "an index is out of bounds")

    def within(at: dict[int, int], dims: Sequence[int], predicate: str) -> Flag:
        """Compare the indices of the row `at` with the buffer's sizes along `dims`."""
        indices: list[Index] = [builder.add(starts[d], at.get(d, 0)) for d in dims]
        return builder.all(
            builder.compare(predicate, index, sizes[dim])
            for index, dim in zip(indices, dims, strict=True)
        )

    if access.mask is None and not access.clipped:
        if checks:
            ends = {dim: size - 1 for dim, size in access.moving.items()}
            require(
                builder.both(
                    within({}, range(len(sizes)), "ult"),
                    within(ends, list(ends), "ult"),
                )
            )
        return [(address, None) for address in addresses]
    # A start that is far below zero must not wrap around.
    start = builder.apply(arith.MaxSIOp, starts[last], -lanes)
    before_end = rows.below(builder.subtract(sizes[last], start), lanes)
    every = rows.splat(builder.flag(True), lanes)
    masks = list(rows.rows[access.mask]) if access.mask else [every] * len(points)
    others = [dim for dim in range(len(sizes)) if dim != last]
    for n, at in enumerate(points):
        if last in access.clipped:
            masks[n] = builder.apply(arith.AndIOp, masks[n], before_end)
        masks[n] = rows.under(
            within(at, [d for d in access.clipped if d != last], "slt"), masks[n]
        )
    if checks:
        # A stray is a lane that is active although it lies outside the buffer.
        before_start = rows.below(builder.subtract(0, start), lanes)
        inside = builder.apply(arith.XOrIOp, before_end, before_start)
        strays = rows.splat(builder.flag(False), lanes)
        for mask, at in zip(masks, points, strict=True):
            valid = rows.under(within(at, others, "ult"), inside)
            invalid = builder.apply(arith.XOrIOp, valid, every)
            strays = builder.apply(
                arith.OrIOp, strays, builder.apply(arith.AndIOp, mask, invalid)
            )
        name = intrinsic_name("vector.reduce.or", strays.type)
        require(builder.negate(*_intrinsic(rows, name, [strays], i1)))
    return list(zip(addresses, masks, strict=True))


def lower_row_access(
    rows: Rows, op: Operation, mask: SSAValue | None, checks: bool
) -> list[SSAValue] | None:
    """
    Emit a load or a store of rows, and return the rows of its result. Return None if
    the op has no form on rows. `mask` is that of a `vector.mask` around it.
    """
    if (
        (access := _access(op)) is None
        or not _has_rows(access)
        or (mask and access.mask)
    ):
        return None
    access = replace(access, mask=mask or access.mask)
    if op.results and access.mask and access.rest is None:
        return None
    shape, builder = list(access.moving.values()), rows.builder
    type_ = VectorType(scalar_of(access.vector.type), shape[-1:])
    targets = _row_addresses(rows, op, access, checks)
    order = [list(access.moving).index(dim) for dim in access.dims if dim is not None]
    alignment = builder.constant(item_bytes(op, access.buffer.type, 64), i32)
    if not op.results:
        block = rows.parts(rows.grid(access.vector).transpose(np.argsort(order)))
        for row, (address, active) in zip(block, targets, strict=True):
            if active is None:
                rows.store_row(address, row)
            else:
                name = intrinsic_name("masked.store", type_) + ".p0"
                _intrinsic(rows, name, [row, address, alignment, active])
        return []
    block: list[SSAValue] = []
    for n, (address, active) in enumerate(targets):
        if active is None or access.rest is None:
            block.append(rows.load_row(address, type_))
            continue
        rest = rows.send(access.rest)
        rest = rest[n] if lanes_of(access.rest) else rows.splat(rest[0], shape[-1])
        name = intrinsic_name("masked.load", type_) + ".p0"
        block += _intrinsic(rows, name, [address, alignment, active, rest], type_)
    # The rows are in the buffer's order. Transpose and broadcast them to the vector's.
    added = [n for n, dim in enumerate(access.dims) if dim is None]
    grid = np.expand_dims(grid_of(block, shape).transpose(order), added)
    return rows.parts(np.broadcast_to(grid, lanes_of(access.vector)))
