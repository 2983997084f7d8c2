"""Ops that xDSL's vector dialect lacks."""

from xdsl.ir import Dialect

from xdsl_bufferize.dialects.vector import lanes
from xdsl_bufferize.dialects.vector.compute import (
    ConstantMaskOp,
    ContractionOp,
    ExtractStridedSliceOp,
    FromElementsOp,
    InsertStridedSliceOp,
    IteratorTypeAttr,
    MultiDimReductionOp,
    OuterProductOp,
    ShapeCastOp,
    StepOp,
    TransposeOp,
)
from xdsl_bufferize.dialects.vector.memory import (
    GatherOp,
    MaskOp,
    Punctuation,
    PunctuationAttr,
    ScatterOp,
    YieldOp,
)

__all__ = [
    "ADDITIONS",
    "ConstantMaskOp",
    "ContractionOp",
    "ExtractStridedSliceOp",
    "FromElementsOp",
    "GatherOp",
    "InsertStridedSliceOp",
    "IteratorTypeAttr",
    "MaskOp",
    "MultiDimReductionOp",
    "OuterProductOp",
    "Punctuation",
    "PunctuationAttr",
    "ScatterOp",
    "ShapeCastOp",
    "StepOp",
    "TransposeOp",
    "YieldOp",
]

ADDITIONS = Dialect(
    "vector",
    [
        ConstantMaskOp,
        ContractionOp,
        ExtractStridedSliceOp,
        FromElementsOp,
        GatherOp,
        InsertStridedSliceOp,
        MaskOp,
        MultiDimReductionOp,
        OuterProductOp,
        ScatterOp,
        ShapeCastOp,
        StepOp,
        TransposeOp,
        YieldOp,
        *lanes.OPERATIONS,
    ],
    [IteratorTypeAttr, PunctuationAttr],
)
