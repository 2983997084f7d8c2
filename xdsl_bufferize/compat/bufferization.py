"""Patches to xDSL's bufferization dialect."""

from xdsl.dialects import bufferization
from xdsl.irdl import AnyAttr, IRDLOperation, ParsePropInAttrDict

from xdsl_bufferize.compat.patching import (
    always,
    assign,
    has_attributes,
    set_format,
    set_optional_property,
    set_type,
)
from xdsl_bufferize.compat.properties import read_spelled_properties
from xdsl_bufferize.dialects.verifying import ANY_MEMREF, ANY_TENSOR, verify_compatible


def _verify_same_contents(op: IRDLOperation) -> None:
    op.get_irdl_definition().verify(op)
    verify_compatible(op)


# The stock constraints allow neither layouts, memory spaces and encodings, nor a
# dynamic size on one side only.
for _op, _fields in (
    (bufferization.ToTensorOp, {"memref": ANY_MEMREF, "tensor": ANY_TENSOR}),
    (bufferization.ToBufferOp, {"memref": ANY_MEMREF, "tensor": ANY_TENSOR}),
    (bufferization.CloneOp, {"input": ANY_MEMREF, "output": ANY_MEMREF}),
    (
        bufferization.MaterializeInDestinationOp,
        {"source": ANY_TENSOR, "dest": ANY_TENSOR | ANY_MEMREF, "result": ANY_TENSOR},
    ),
):
    for _name, _types in _fields.items():
        set_type(_op, _name, _types)
    assign(_op, "verify_", _verify_same_contents)

# The stock syntax has the attributes after the colon.
set_format(
    bufferization.ToBufferOp,
    "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($memref)",
    needed=has_attributes,
)

# MLIR's generic form has the memory space as a property.
set_optional_property(bufferization.AllocTensorOp, "memory_space", AnyAttr())
bufferization.AllocTensorOp.get_irdl_definition().options.append(ParsePropInAttrDict())
set_format(
    bufferization.AllocTensorOp,
    "`(` $dynamic_sizes `)` (`copy` `(` $copy^ `)`)? (`size_hint` `=` $size_hint^)? "
    "attr-dict `:` type($tensor)",
    needed=always,
)
read_spelled_properties(bufferization.AllocTensorOp)
