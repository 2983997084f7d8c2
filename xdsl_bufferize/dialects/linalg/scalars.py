"""The scalar arithmetic from which the bodies of named ops are made."""

from xdsl.dialects import arith, math
from xdsl.dialects import complex as complex_dialect
from xdsl.dialects.builtin import (
    AnyFloat,
    ComplexType,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    f64,
    i1,
    i32,
)
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

_Choice = type[Operation] | None

# Each function has four ops: on floats, on integers, on i1 and on complex numbers.
_FUNCTIONS: dict[str, tuple[_Choice, _Choice, _Choice, _Choice]] = {
    "add": (arith.AddfOp, arith.AddiOp, arith.OrIOp, complex_dialect.AddOp),
    "sub": (arith.SubfOp, arith.SubiOp, None, complex_dialect.SubOp),
    "mul": (arith.MulfOp, arith.MuliOp, arith.AndIOp, complex_dialect.MulOp),
    "div": (arith.DivfOp, arith.DivSIOp, None, complex_dialect.DivOp),
    "div_unsigned": (None, arith.DivUIOp, None, None),
    "max_signed": (arith.MaximumfOp, arith.MaxSIOp, arith.MaxSIOp, None),
    "min_signed": (arith.MinimumfOp, arith.MinSIOp, arith.MinSIOp, None),
    "max_unsigned": (arith.MaximumfOp, arith.MaxUIOp, arith.MaxUIOp, None),
    "min_unsigned": (arith.MinimumfOp, arith.MinUIOp, arith.MinUIOp, None),
    "powf": (math.PowFOp, None, None, None),
    "abs": (math.AbsFOp, None, None, None),
    "ceil": (math.CeilOp, None, None, None),
    "erf": (math.ErfOp, None, None, None),
    "exp": (math.ExpOp, None, None, None),
    "floor": (math.FloorOp, None, None, None),
    "log": (math.LogOp, None, None, None),
    "negf": (arith.NegfOp, None, None, None),
    "round": (math.RoundOp, None, None, None),
    "rsqrt": (math.RsqrtOp, None, None, None),
    "sqrt": (math.SqrtOp, None, None, None),
    "tanh": (math.TanhOp, None, None, None),
}


class Scalars:
    """Appends scalar ops to a block."""

    def __init__(self, block: Block, *, unsigned: bool):
        self.block = block
        self.unsigned = unsigned

    def _append(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def index(self, loop: int) -> SSAValue:
        return self._append(IndexOp(loop))

    def constant(self, number: float) -> SSAValue:
        """Make a constant of type `i32` or `f64`."""
        if isinstance(number, int):
            return self._append(arith.ConstantOp(IntegerAttr(number, i32)))
        return self._append(arith.ConstantOp(FloatAttr(number, f64)))

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        type = operands[-1].type
        if function == "select":
            return self._append(arith.SelectOp(*operands))
        if function == "square" and isinstance(type, AnyFloat):
            return self.apply("mul", operands[0], operands[0])
        if function == "reciprocal" and isinstance(type, AnyFloat):
            one = self._append(arith.ConstantOp(FloatAttr(1.0, type)))
            return self.apply("div", one, operands[0])
        floats, integers, booleans, complexes = _FUNCTIONS.get(function, (None,) * 4)
        if isinstance(type, AnyFloat):
            op_type = floats
        elif isinstance(type, IntegerType | IndexType):
            op_type = booleans if type == i1 else integers
        else:
            op_type = complexes if isinstance(type, ComplexType) else None
        if op_type is None or operands[0].type != operands[-1].type:
            types = " and ".join(str(operand.type) for operand in operands)
            raise VerifyException(f"cannot compute {function} of {types}")
        return self._append(
            op_type.create(operands=operands, result_types=[operands[-1].type])
        )

    def cast(self, value: SSAValue, target: Attribute) -> SSAValue:
        if value.type == target:
            return value
        op_type = self._conversion(value.type, target)
        return self._append(op_type.create(operands=[value], result_types=[target]))

    def _conversion(self, source: Attribute, target: Attribute) -> type[Operation]:
        if isinstance(source, AnyFloat):
            if isinstance(target, IntegerType):
                return arith.FPToUIOp if self.unsigned else arith.FPToSIOp
            if isinstance(target, AnyFloat) and source.bitwidth != target.bitwidth:
                wider = target.bitwidth > source.bitwidth
                return arith.ExtFOp if wider else arith.TruncFOp
        elif isinstance(source, IntegerType):
            if isinstance(target, AnyFloat):
                return arith.UIToFPOp if self.unsigned else arith.SIToFPOp
            if isinstance(target, IntegerType) and target.bitwidth < source.bitwidth:
                return arith.TruncIOp
            if isinstance(target, IntegerType) and target.bitwidth > source.bitwidth:
                return arith.ExtUIOp if self.unsigned else arith.ExtSIOp
            if isinstance(target, IndexType):
                return arith.IndexCastOp
        elif isinstance(source, IndexType) and isinstance(target, IntegerType):
            return arith.IndexCastOp
        raise VerifyException(f"cannot convert {source} to {target}")
