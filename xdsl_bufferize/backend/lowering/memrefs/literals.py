"""Reads the data of constants and globals, and lays it out as it lies in memory."""

from dataclasses import dataclass
from typing import cast

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IndexType,
    MemRefType,
    i1,
)
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.memrefs.descriptors import Layout, storage_type
from xdsl_bufferize.dialects.dense import dense_of, held_bytes, resized, with_spare_bits
from xdsl_bufferize.dialects.resources import inlined
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import element_of, is_complex


def literal_of(op: arith.ConstantOp | memref.GlobalOp) -> Attribute | None:
    """
    Return the op's value, with a `dense_resource` turned into a `dense`. A global that
    is only declared gives None.
    """
    name = "value" if isinstance(op, arith.ConstantOp) else "initial_value"
    try:
        return inlined(op.properties.get(name))
    except ValueError as error:
        raise BufferizationError(op, str(error)) from None


def flat_type(op: Operation, type_: Attribute, index_bits: int) -> MemRefType:
    """
    Return the one-dimensional type in which a global is stored. For example,
    `memref<2x3xcomplex<f32>>` becomes `memref<12xf32>`.
    """
    if not Layout.of(op, type_).identity:
        raise unsupported(op, "with a layout")
    stored = storage_type(op, element_of(type_), index_bits)
    parts = 2 if is_complex(element_of(type_)) else 1
    return MemRefType(stored, [parts * cast(MemRefType, type_).element_count()])


def stored_bytes(dense: DenseIntOrFPElementsAttr, stored: Attribute) -> bytes:
    """
    Return the data as it lies in memory, where each element has the type `stored`.
    """
    data, element = held_bytes(dense), dense.get_element_type()
    if element == i1:
        return with_spare_bits(data, 1, signed=False)
    if isinstance(element, IndexType):
        return resized(data, element.compile_time_size, width_of(stored) // 8)
    return data


@dataclass
class FlattenGlobals(RewritePattern):
    """Gives each global its flat type, and the data to match."""

    index_bits: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.GlobalOp, rewriter: PatternRewriter, /):
        flat = flat_type(op, op.type, self.index_bits)
        initial = literal_of(op)
        op.properties["type"] = flat
        if isinstance(initial, DenseIntOrFPElementsAttr):
            dense = cast(DenseIntOrFPElementsAttr, initial)
            data = stored_bytes(dense, flat.element_type)
            if is_complex(dense.get_element_type()) and data:
                # The real and imaginary parts of a splat differ, so the flat data has
                # to be spelled out.
                size = flat.element_count() * width_of(flat.element_type) // 8
                data *= size // len(data)
            op.properties["initial_value"] = dense_of(
                flat.element_type, flat.get_shape(), data
            )
        rewriter.notify_op_modified(op)
