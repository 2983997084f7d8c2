"""The op that xDSL's complex dialect lacks."""

from typing import ClassVar

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import AnyFloatConstr, ComplexType, IntegerType
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure


@irdl_op_definition
class PowiOp(IRDLOperation):
    """Computes a complex number to the power of a signed integer."""

    name = "complex.powi"

    T: ClassVar = VarConstraint("T", ComplexType.constr(AnyFloatConstr))

    lhs = operand_def(T)
    rhs = operand_def(IntegerType)
    result = result_def(T)
    fastmath = opt_prop_def(FastMathFlagsAttr)

    traits = traits_def(Pure())

    assembly_format = (
        "$lhs `,` $rhs (`fastmath` `` $fastmath^)? attr-dict"
        " `:` type($result) `,` type($rhs)"
    )


ADDITIONS = Dialect("complex", [PowiOp])
