"""The data of constants and globals, as it lies in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IntegerType,
    MemRefType,
    TensorType,
)
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.backend.lowering.descriptors import Layout, storage_type
from xdsl_bufferize.backend.lowering.scalar_builder import width_of
from xdsl_bufferize.backend.lowering.translation import unsupported
from xdsl_bufferize.dialects.buffer_types import element_of
from xdsl_bufferize.dialects.resources import dense_of, inlined
from xdsl_bufferize.utils.diagnostics import BufferizationError


def literal_of(op: arith.ConstantOp | memref.GlobalOp) -> Attribute | None:
    """The op's value, with a `dense_resource` as `dense`. None for a declaration."""
    name = "value" if isinstance(op, arith.ConstantOp) else "initial_value"
    try:
        return inlined(op.properties.get(name))
    except ValueError as error:
        raise BufferizationError(op, str(error)) from None


def flat_type(op: Operation, type_: Attribute, index_bits: int) -> MemRefType:
    """The type of a global once it is a plain list of stored elements."""
    if not Layout.of(op, type_).identity:
        raise unsupported(op, "with a layout")
    stored = storage_type(op, element_of(type_), index_bits)
    return MemRefType(stored, [cast(MemRefType, type_).element_count()])


@dataclass
class FlattenGlobals(RewritePattern):
    index_bits: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.GlobalOp, rewriter: PatternRewriter, /):
        flat = flat_type(op, op.type, self.index_bits)
        initial = literal_of(op)
        op.properties["type"] = flat
        if isinstance(initial, DenseIntOrFPElementsAttr):
            dense = cast(DenseIntOrFPElementsAttr, initial)
            old = element_of(dense.type)
            if old == flat.element_type:
                dense = dense_of(old, flat.get_shape(), dense.data.data)
            else:
                bits = width_of(flat.element_type)
                mask = 1 if old == IntegerType(1) else (1 << bits) - 1
                numbers = [n & mask for n in cast(Sequence[int], dense.get_values())]
                dense = DenseIntOrFPElementsAttr.from_list(
                    TensorType(IntegerType(bits), flat.get_shape()), numbers
                )
            op.properties["initial_value"] = dense
        rewriter.notify_op_modified(op)
