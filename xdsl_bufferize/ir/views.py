"""The memrefs and tensors that are parts of others."""

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

MEMREF_CASTS = frozenset(("memref.assume_alignment", "memref.cast"))
VIEWS = MEMREF_CASTS | {
    "memref.collapse_shape",
    "memref.expand_shape",
    "memref.extract_strided_metadata",
    "memref.memory_space_cast",
    "memref.reinterpret_cast",
    "memref.reshape",
    "memref.subview",
    "memref.transpose",
    "memref.view",
    "vector.type_cast",
}
"""The first result of each of these ops shares the memory of its first operand."""
TENSOR_VIEW_TYPES = (
    tensor.CastOp,
    tensor.CollapseShapeOp,
    tensor.ExpandShapeOp,
    tensor.ExtractSliceOp,
    tensor.ReshapeOp,
)
"""Each of these ops gives elements of its first operand, and reads none."""
TENSOR_VIEWS = frozenset(kind.name for kind in TENSOR_VIEW_TYPES)
_MAX_HOPS = 32


def viewed(buffer: SSAValue) -> SSAValue | None:
    """Return the memref that this one is a view of."""
    op = buffer.owner
    return op.operands[0] if isinstance(op, Operation) and op.name in VIEWS else None


def base_of(buffer: SSAValue) -> SSAValue:
    for _ in range(_MAX_HOPS):
        if (source := viewed(buffer)) is None:
            break
        buffer = source
    return buffer
