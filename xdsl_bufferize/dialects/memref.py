"""Ops that xDSL's memref dialect lacks."""

from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, MemRefType
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryFreeEffect, MemoryReadEffect
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.buffer_types import element_of, is_ranked, is_static
from xdsl_bufferize.dialects.verifying import ANY_MEMREF, dimensions_of, require


def verify_reshape(source: Attribute, shape: Attribute, result: Attribute) -> None:
    require(element_of(source) == element_of(result), "expected one element type")
    require(len(dimensions_of(shape)) == 1, "expected a shape operand of rank 1")
    if not is_ranked(result):
        return
    require(
        dimensions_of(shape) == (len(dimensions_of(result)),),
        "expected the shape operand's length to be the result's rank",
    )
    if is_static(source) and is_static(result):
        require(
            prod(dimensions_of(source)) == prod(dimensions_of(result)),
            "expected the source and the result to have as many elements",
        )


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    """A view of a contiguous memref, with a shape that is read from memory."""

    name = "memref.reshape"

    source = operand_def(ANY_MEMREF)
    shape = operand_def(MemRefType)
    result = result_def(ANY_MEMREF)

    traits = traits_def(MemoryReadEffect())

    assembly_format = (
        "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"
    )

    def __init__(self, source: SSAValue, shape: SSAValue, result_type: Attribute):
        super().__init__(operands=[source, shape], result_types=[result_type])

    def verify_(self) -> None:
        verify_reshape(self.source.type, self.shape.type, self.result.type)


@irdl_op_definition
class ReallocOp(IRDLOperation):
    """Resizes a memref of rank 1, keeping its contents. It frees the source."""

    name = "memref.realloc"

    source = operand_def(MemRefType)
    dynamic_result_size = opt_operand_def(IndexType)
    result = result_def(MemRefType)
    alignment = opt_prop_def(IntegerAttr)

    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(MemoryAllocEffect(), MemoryFreeEffect(), MemoryReadEffect())

    assembly_format = (
        "$source (`(` $dynamic_result_size^ `)`)? attr-dict "
        "`:` type($source) `to` type($result)"
    )

    def __init__(
        self, source: SSAValue, result_type: Attribute, size: SSAValue | None = None
    ):
        super().__init__(operands=[source, size], result_types=[result_type])

    def verify_(self) -> None:
        source, result = self.source.type, self.result.type
        assert isa(source, MemRefType)
        require(
            len(source.shape) == len(result.shape) == 1, "expected memrefs of rank 1"
        )
        require(
            source.element_type == result.element_type
            and source.memory_space == result.memory_space,
            "expected one element type and one memory space",
        )
        require(
            (self.dynamic_result_size is None) != (DYNAMIC_INDEX in result.get_shape()),
            "expected a size operand exactly when the result's size is dynamic",
        )


ADDITIONS = Dialect("memref", [ReallocOp, ReshapeOp])
