"""Ops that xDSL's linalg dialect lacks, and one view of all structured ops."""

from xdsl.ir import Dialect

from xdsl_bufferize.dialects.linalg.named import (
    NAMED_OPS,
    ElementwiseKindAttr,
    TypeFnAttr,
)
from xdsl_bufferize.dialects.linalg.ops import MapOp, SoftmaxOp
from xdsl_bufferize.dialects.linalg.packing import PackOp, UnPackOp
from xdsl_bufferize.dialects.linalg.view import Structured, structured

__all__ = [
    "ADDITIONS",
    "NAMED_OPS",
    "MapOp",
    "PackOp",
    "SoftmaxOp",
    "Structured",
    "UnPackOp",
    "structured",
]

ADDITIONS = Dialect(
    "linalg",
    [MapOp, PackOp, SoftmaxOp, UnPackOp, *NAMED_OPS.values()],
    [ElementwiseKindAttr, TypeFnAttr],
)
