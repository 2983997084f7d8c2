"""Patches to xDSL's bufferization dialect."""

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import (
    MemRefType,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
)
from xdsl.irdl import AnyAttr, IRDLOperation, ParsePropInAttrDict, base

from xdsl_bufferize.compat.canonicalization import ERASE_UNREAD, canonicalize_with
from xdsl_bufferize.compat.patching import (
    always,
    assign,
    has_attributes,
    set_format,
    set_optional_property,
    set_type,
)
from xdsl_bufferize.dialects.syntax import compatible, require

_TENSOR = base(TensorType) | base(UnrankedTensorType)
_MEMREF = base(MemRefType) | base(UnrankedMemRefType)


def _verify_same_contents(op: IRDLOperation) -> None:
    op.get_irdl_definition().verify(op)
    first, *others = *op.operand_types, *op.result_types
    for other in others:
        require(
            compatible(first, other),
            f"{first} and {other} differ in shape or element type",
        )


# The stock constraints allow neither layouts, memory spaces and encodings, nor a
# dynamic size on one side only.
for _op, _fields in (
    (bufferization.ToTensorOp, {"memref": _MEMREF, "tensor": _TENSOR}),
    (bufferization.ToBufferOp, {"memref": _MEMREF, "tensor": _TENSOR}),
    (bufferization.CloneOp, {"input": _MEMREF, "output": _MEMREF}),
    (
        bufferization.MaterializeInDestinationOp,
        {"source": _TENSOR, "dest": _TENSOR | _MEMREF, "result": _TENSOR},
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

canonicalize_with(
    bufferization.ToBufferOp,
    "bufferization.FoldToTensorOfToBuffer",
    "bufferization.FoldToBufferOfToTensor",
    ERASE_UNREAD,
)
for _op in (
    bufferization.ToTensorOp,
    bufferization.AllocTensorOp,
    bufferization.CloneOp,
):
    canonicalize_with(_op, ERASE_UNREAD)
