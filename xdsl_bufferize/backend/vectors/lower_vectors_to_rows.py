"""Splits small vectors into rows, which LLVM keeps in registers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import cast

import numpy as np
from xdsl.dialects import arith, func, math, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.backend.lowering.memrefs.literals import literal_of
from xdsl_bufferize.backend.vectors.lanes import is_vector, lanes_of
from xdsl_bufferize.backend.vectors.lower_vectors_to_loops import (
    LowerVectorsToLoopsPass,
    Table,
    Vectors,
)
from xdsl_bufferize.backend.vectors.row_access import lower_row_access
from xdsl_bufferize.backend.vectors.row_reductions import lower_row_reduction
from xdsl_bufferize.backend.vectors.rows import (
    Grid,
    Rows,
    grid_of,
    in_rows,
    is_scattered,
    row_type,
)
from xdsl_bufferize.dialects import vector as more
from xdsl_bufferize.value_types.slices import Index

_ELEMENTWISE = {
    *(
        f"arith.{n}f"
        for n in ("add", "sub", "mul", "div", "neg", "cmp", "ext", "trunc")
    ),
    *(f"arith.{n}f" for n in ("minimum", "maximum", "minnum", "maxnum")),
    *(f"arith.{n}i" for n in ("add", "sub", "mul", "and", "or", "xor", "cmp", "trunc")),
    *(f"arith.{n}{sign}i" for n in ("min", "max", "ext") for sign in "su"),
    *(f"arith.{n}" for n in ("select", "sitofp", "index_cast", "bitcast")),
    *(f"math.{n}" for n in ("absf", "sqrt", "fma", "floor", "ceil", "copysign")),
    "vector.fma",
}
"""
These elementwise ops can stay on rows, since no later pass expands or checks them.
"""


class _RowVectors(Rows):
    """Translates one function's vector ops to rows, or else to loops over slots."""

    def __init__(
        self, function: func.FuncOp, table: Table, checks: bool, fastmath: bool
    ) -> None:
        super().__init__(function, table)
        self.checks, self.fastmath = checks, fastmath

    def on_each_row(self, op: Operation) -> list[SSAValue]:
        """Emit an elementwise op once for each row."""
        kind = math.FmaOp if isinstance(op, vector.FMAOp) else type(op)
        (type_,), results = op.result_types, list[SSAValue]()
        for n in range(len(self.types(type_))):
            # A scalar, such as the condition of a select, serves every row.
            operands = [
                self.send(x)[n if is_vector(x.type) else 0] for x in op.operands
            ]
            made = kind.create(
                operands=operands,
                result_types=[row_type(type_)],
                properties=dict(op.properties),
            )
            results.append(self.builder.value(made))
        return results

    def new_mask(self, ends: Sequence[Index], shape: Sequence[int]) -> list[SSAValue]:
        """Return the rows of a mask that is set where every index is below its end."""
        builder, last = self.builder, self.below(ends[-1], shape[-1])
        return [
            self.under(
                builder.all(map(builder.compare, ["slt"] * len(at), at, ends)), last
            )
            for at in product(*map(range, shape[:-1]))
        ]

    def rearranged_grid(self, op: Operation) -> Grid | None:
        """
        Return the result of an op that only moves lanes, as a grid, and emit nothing.
        Other ops, and positions that are not static and in bounds, give None.
        """
        shape = lanes_of(op.results[0])
        match op:
            case vector.BroadcastOp():
                return np.broadcast_to(self.grid(op.source), shape)
            case more.TransposeOp():
                return self.grid(op.vector).transpose(op.permutation.get_values())
            case more.ShapeCastOp():
                return self.grid(op.source).reshape(shape)
            case more.FromElementsOp():
                return grid_of(self.send_all(op.elements), shape)
            case vector.ShuffleOp():
                both = np.concatenate([self.grid(op.v1), self.grid(op.v2)])
                return both[np.maximum(op.mask.get_values(), 0)]
            case more.ExtractStridedSliceOp():
                starts = [start.value.data for start in op.offsets]
                box = (slice(at, at + n) for at, n in zip(starts, shape, strict=False))
                return self.grid(op.source)[tuple(box)]
            case more.InsertStridedSliceOp():
                whole, part = self.grid(op.dest), self.grid(op.value_to_store)
                sizes = [*[1] * (whole.ndim - part.ndim), *part.shape]
                starts = [start.value.data for start in op.offsets]
                box = (slice(at, at + n) for at, n in zip(starts, sizes, strict=True))
                whole[tuple(box)] = part
                return whole
            case vector.ExtractOp() | vector.InsertOp():
                reads = isinstance(op, vector.ExtractOp)
                whole = self.grid(op.vector if reads else op.dest)
                at = op.static_position.get_values()
                if not all(
                    0 <= n < size for n, size in zip(at, whole.shape, strict=False)
                ):
                    return None
                if reads:
                    return np.asarray(whole[at])
                whole[(*at, ...)] = self.grid(op.source)
                return whole
            case _:
                return None

    def on_rows(
        self, op: Operation, mask: SSAValue | None = None
    ) -> Sequence[SSAValue] | None:
        """
        Emit the op on rows and return its parts, or None if it has no form on rows.
        """
        types = [*op.operand_types, *op.result_types]
        if not all(in_rows(type_) for type_ in types if is_vector(type_)):
            return None
        if (parts := lower_row_access(self, op, mask, self.checks)) is not None:
            return parts
        if (parts := lower_row_reduction(self, op, mask, self.fastmath)) is not None:
            return parts
        if mask is not None or len(op.results) > 1:
            return None
        if isinstance(op, more.MaskOp):
            *inner, end = op.mask_region.ops
            yields_them = len(inner) == 1 and tuple(end.operands) == inner[0].results
            return (
                self.on_rows(inner[0], op.mask)
                if yields_them and not op.passthru
                else None
            )
        if not op.results:
            return None
        if op.name in _ELEMENTWISE and "roundingmode" not in op.properties:
            return self.on_each_row(op)
        shape = lanes_of(op.results[0])
        match op:
            case arith.ConstantOp():
                dense = cast(DenseIntOrFPElementsAttr, literal_of(op))
                if not dense.is_splat():
                    return None
                scalar = self.builder.constant_op(next(iter(dense.iter_attrs())))
                return [self.splat(scalar, shape[-1])] * len(self.types(dense.type))
            case vector.CreateMaskOp():
                return self.new_mask(self.send_all(op.operands), shape)
            case more.ConstantMaskOp():
                return self.new_mask(op.mask_dim_sizes.get_values(), shape)
            case _:
                grid = self.rearranged_grid(op)
                return None if grid is None or is_scattered(grid) else self.parts(grid)

    def translate(self, op: Operation) -> None:
        if op.dialect_name() in ("scf", "cf"):
            return self.copy(op)
        ops = list(op.walk()) if isinstance(op, more.MaskOp) else [op]
        used = [x for each in ops for x in each.operands if in_rows(x.type)]
        self.gathered = {}
        if used or any(map(in_rows, op.result_types)):
            if (parts := self.on_rows(op)) is not None:
                return self.receive_all(op.results, parts)
        # The op has no form on rows, so its vectors pass through slots.
        for value in dict.fromkeys(used):
            if value in self.rows:
                self.spill(value)
        self.translate_in_slots(op)
        for result in op.results:
            if in_rows(result.type):
                self.reload(result, self.values[result])


@dataclass(frozen=True, kw_only=True)
class LowerVectorsToRowsPass(LowerVectorsToLoopsPass):
    """
    Splits each vector of up to 128 rows and 2,048 lanes into vectors of one dimension,
    for LLVM. Other vectors, and rare ops, go as in `lower-vectors-to-loops`. `checks`
    adds bounds checks, and `fastmath` lets a sum of lanes take them in any order.

        %r = arith.negf %v : vector<2x8xf32>

    becomes

        %r0 = arith.negf %v0 : vector<8xf32>
        %r1 = arith.negf %v1 : vector<8xf32>
    """

    name = "lower-vectors-to-rows"

    checks: bool = False
    fastmath: bool = False

    def translation(self, function: func.FuncOp, table: Table) -> Vectors:
        return _RowVectors(function, table, self.checks, self.fastmath)
