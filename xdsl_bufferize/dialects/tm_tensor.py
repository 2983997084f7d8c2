"""The ops that torch-mlir prints where linalg has none."""

from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, opt_prop_def

from xdsl_bufferize.dialects.front_ends import (
    Attention,
    Indexed,
    Scan,
    Scatter,
    Sort,
    TopK,
    YieldOperation,
)
from xdsl_bufferize.dialects.verifying import dimensions_of, require


@irdl_op_definition
class YieldOp(YieldOperation):
    name = "tm_tensor.yield"

    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@irdl_op_definition
class ScanOp(Scan):
    name = "tm_tensor.scan"


@irdl_op_definition
class ScatterOp(Scatter):
    name = "tm_tensor.scatter"
    CLAUSES: ClassVar[tuple[str, ...]] = ("unique_indices",)
    # torch-mlir passes on the indices of `index_put` as they are.
    WRAPS_NEGATIVE: ClassVar[bool] = True


@irdl_op_definition
class SortOp(Sort):
    name = "tm_tensor.sort"
    CLAUSES: ClassVar[tuple[str, ...]] = ("dimension",)


@irdl_op_definition
class TopKOp(TopK):
    name = "tm_tensor.topk"


@irdl_op_definition
class AttentionOp(Attention):
    """
    torch-mlir's attention, which works on matrices after any number of batch
    dimensions.
    """

    name = "tm_tensor.attention"

    scale = opt_prop_def(FloatAttr)

    def indexed(self) -> list[Indexed]:
        rank = len(dimensions_of(self.operands[0].type))
        *batch, row, depth, key, column = range(max(rank, 2) + 2)
        masks = [(row, key)] * (len(self.inputs) - 3)
        matrices = [(row, depth), (key, depth), (key, column), *masks, (row, column)]
        return [
            Indexed(value, (*batch, *matrix))
            for value, matrix in zip(self.data_operands, matrices, strict=True)
        ]

    def factor(self) -> float | None:
        return None if self.scale is None else self.scale.value.data

    def verify_(self) -> None:
        self.verify_operands(3, 4)
        require(not self.bodies, "expected no region")
        self.verify_loops()


ADDITIONS = Dialect(
    "tm_tensor", [AttentionOp, ScanOp, ScatterOp, SortOp, TopKOp, YieldOp]
)
