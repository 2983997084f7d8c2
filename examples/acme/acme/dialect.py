"""The ops. They know nothing of bufferization."""

from xdsl.dialects.builtin import IndexType, MemRefType, TensorType, f32
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_result_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator


@irdl_op_definition
class AxpyOp(IRDLOperation):
    """`a * x + y`. On memrefs it has no result, and updates `y`."""

    name = "acme.axpy"

    a = operand_def(f32)
    x = operand_def(TensorType | MemRefType)
    y = operand_def(TensorType | MemRefType)
    result = opt_result_def(TensorType)

    assembly_format = (
        "$a `,` $x `into` $y attr-dict `:` type($x) `,` type($y) (`->` type($result)^)?"
    )


@irdl_op_definition
class RowOp(IRDLOperation):
    """One row of a matrix whose width is static."""

    name = "acme.row"

    matrix = operand_def(TensorType)
    index = operand_def(IndexType)
    result = result_def(TensorType)

    assembly_format = (
        "$matrix `[` $index `]` attr-dict `:` type($matrix) `->` type($result)"
    )


@irdl_op_definition
class RepeatOp(IRDLOperation):
    """Runs its body `count` times, on a counter and on what it last yielded."""

    name = "acme.repeat"

    count = operand_def(IndexType)
    inits = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")

    assembly_format = (
        "$count `with` $inits `:` type($inits) `->` type($outputs) $body attr-dict"
    )


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "acme.yield"

    values = var_operand_def(TensorType)

    traits = traits_def(IsTerminator())

    assembly_format = "$values attr-dict `:` type($values)"


ACME = Dialect("acme", [AxpyOp, RowOp, RepeatOp, YieldOp])
