"""
Turns the forms of `SymbolicSizes` back into ops.

If `n` is the first size of `%x`, the form `2 * n + 3` becomes a `tensor.dim` of `%x`,
an `arith.muli` and an `arith.addi`.
"""

from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, OpResult, SSAValue
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.ir.build.folding_builder import INDEX, FoldingBuilder
from xdsl_bufferize.value_types.linear import ZERO, Linear, Symbol, monomial
from xdsl_bufferize.value_types.shaped import is_tensor
from xdsl_bufferize.value_types.slices import Index


class FormBuilder:
    """Emits the ops that compute forms at one point. It makes each value only once."""

    def __init__(self, sizes: SymbolicSizes, builder: FoldingBuilder, position: int):
        """`position` is that of the op before which `builder` inserts."""
        self._sizes, self.builder, self.bounds = sizes, builder, sizes.bounds(position)
        self._position = position
        self._made: dict[tuple[Linear, Attribute], SSAValue] = {}

    def simplified(self, form: Linear) -> Linear:
        """Rewrites the form by the equalities that assertions give at this point."""
        return self._sizes.at(form, self._position)

    def index(self, form: Linear) -> Index:
        """Returns a constant form as a number, and emits any other."""
        return self.value(form) if form.terms else form.constant

    def natural(self, form: Linear) -> SSAValue:
        """Emits the form, clamped so that it is never negative."""
        value = self.value(form)
        if self.bounds.interval(form).low >= 0:
            return value
        return self.builder.value(arith.MaxSIOp(value, self.value(ZERO)))

    def value(self, form: Linear, type_: Attribute = INDEX) -> SSAValue:
        """
        Emits the form as a value of this type. The caller must have checked, by
        `SymbolicSizes.known_at`, that its unknowns are available here.
        """
        if (form, type_) not in self._made:
            self._made[form, type_] = self._build(form, type_)
        return self._made[form, type_]

    def _build(self, form: Linear, type_: Attribute) -> SSAValue:
        builder = self.builder
        if not form.terms:
            assert isa(type_, IndexType | IntegerType)
            bits = 64 if isinstance(type_, IndexType) else type_.bitwidth
            half = 1 << (bits - 1)
            wrapped = (form.constant + half) % (2 * half) - half
            return builder.constant_op(IntegerAttr(wrapped, type_))
        if len(form.symbols) == 1 and form == monomial(form.symbols):
            return self._unknown(form.symbols[0], type_)
        if type_ != INDEX:
            return builder.value(arith.IndexCastOp(self.value(form), type_))
        symbol, coefficient = form.terms[-1]
        rest = Linear(form.constant, form.terms[:-1])
        if rest != ZERO:
            kind, parts = arith.AddiOp, (Linear(0, form.terms[-1:]), rest)
        elif coefficient != 1:
            kind, parts = arith.MuliOp, (Linear(0, ((symbol, 1),)), Linear(coefficient))
        else:
            factors = symbol.factors
            kind, parts = arith.MuliOp, (monomial(factors[:-1]), monomial(factors[-1:]))
        return builder.value(kind(self.value(parts[0]), self.value(parts[1])))

    def _unknown(self, symbol: Symbol, type_: Attribute) -> SSAValue:
        """
        Emits one unknown: as a `dim` op, as a copy of its op, or as its own value.
        """
        value, axis, operands = self._sizes.definition(symbol)
        own_type = value.type if axis is None else INDEX
        if type_ != own_type:
            own = self.value(monomial([symbol]), own_type)
            return self.builder.value(arith.IndexCastOp(own, type_))
        if axis is not None:
            kind = tensor.DimOp if is_tensor(value.type) else memref.DimOp
            return self.builder.value(kind(value, self.value(Linear(axis))))
        if not operands:
            return value
        assert isinstance(value, OpResult)
        built = list(map(self.value, operands, value.op.operand_types))
        copy = value.op.clone_without_regions()
        copy.operands = built
        return self.builder.value(copy)
