"""Tests at run time whether two memrefs share memory."""

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    is_unranked,
    item_bytes,
    padded_type,
)
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.manage.deallocation.heap_builder import HeapBuilder
from xdsl_bufferize.value_types.slices import Index


class SpanBuilder(ScalarBuilder, HeapBuilder):
    """A builder that can also compute and compare the address ranges of memrefs."""

    def span(self, op: Operation, buffer: SSAValue, index_bits: int) -> list[Index]:
        """Compute the addresses of a buffer's lowest and highest bytes."""
        item = item_bytes(op, buffer.type, index_bits)
        if is_unranked(buffer.type):
            buffer = self.convert(
                UnrealizedConversionCastOp, buffer, padded_type(buffer.type)
            )
        parts = self.insert(memref.ExtractStridedMetaDataOp(buffer))
        steps = [self.subtract(size, 1) for size in parts.sizes]
        ends: list[Index] = []
        # Negative strides lead to the lowest byte, and positive ones to the highest.
        for extreme, last_byte in ((arith.MinSIOp, 0), (arith.MaxSIOp, item - 1)):
            strides = [self.apply(extreme, stride, 0) for stride in parts.strides]
            distance = self.multiply(self.dot(steps, strides, parts.offset), item)
            ends.append(self.add(self.address(buffer), self.add(distance, last_byte)))
        return ends

    def spans_are_apart(self, a: list[Index], b: list[Index]) -> Flag:
        """
        Test whether two ranges, each given by its first and last member, are disjoint.
        """
        return self.either(
            self.compare("ult", a[1], b[0]), self.compare("ult", b[1], a[0])
        )
