"""The op of IREE's `util` dialect that `jax.checkpoint` becomes."""

from collections.abc import Sequence

from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    irdl_op_definition,
    var_operand_def,
    var_result_def,
)

_TYPES = RangeVarConstraint("T", RangeOf(AnyAttr()))


@irdl_op_definition
class OptimizationBarrierOp(IRDLOperation):
    """
    Gives its operands back. It declares no effects, so no pass may merge, move, repeat
    or look through it. That keeps a recomputation apart from the first computation.
    """

    name = "util.optimization_barrier"

    arguments = var_operand_def(_TYPES)
    res = var_result_def(_TYPES)

    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"

    def __init__(self, values: Sequence[SSAValue]) -> None:
        types = [value.type for value in values]
        super().__init__(operands=[values], result_types=[types])


ADDITIONS = Dialect("util", [OptimizationBarrierOp])
