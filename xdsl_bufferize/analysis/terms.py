"""Indices and sizes as expressions, to compare, to bound and to compute early."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
)

from xdsl_bufferize.analysis.affine_forms import linear_form
from xdsl_bufferize.analysis.linear import Linear, Symbol
from xdsl_bufferize.analysis.memory_effects import is_pure, may_trap
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import constant_of, defining_op, given_size
from xdsl_bufferize.ir.slots import slot_of
from xdsl_bufferize.value_types.shaped import is_ranked, is_tensor, shape_of
from xdsl_bufferize.value_types.slices import Index

_MAX_DEPTH = 12
"""How far the computation of one size is followed."""
_MAX_SYMBOLS = 8
_MAX_ROTATED = 4


@dataclass(eq=False, slots=True)
class Term:
    """A constant, a `value`, a `dimension` of a value, or an `op` on other terms."""

    linear: Linear
    """Terms with the same linear form are equal at run time."""
    known_at: int = 0
    """The position from which on it can be computed."""
    value: SSAValue | None = None
    dimension: int | None = None
    op: Operation | None = None
    operands: "tuple[Term, ...]" = ()
    bound: int | None = None
    """A constant that it never exceeds."""
    cost: int = 0
    """How many ops it takes to compute."""

    @property
    def is_plain(self) -> bool:
        """Whether it is a constant or the size of something that exists."""
        return self.op is None and (self.value is None or self.dimension is not None)

    def build(self, emit: FoldingBuilder) -> SSAValue:
        if self.op is not None:
            operands = [term.build(emit) for term in self.operands]
            copy = self.op.clone_without_regions()
            copy.operands = operands
            return emit.value(copy)
        if self.value is None:
            return emit.index(self.linear.constant)
        if self.dimension is None:
            return self.value
        return emit.value(memref.DimOp(self.value, emit.index(self.dimension)))


class Terms:
    """The terms of one function. Values that are computed alike share one."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self._terms: dict[Hashable, Term] = {}
        self._symbols: dict[Hashable, Linear] = {}

    def of(self, index: Index, depth: int = 0) -> Term:
        if (term := self._terms.get(index)) is None:
            if isinstance(index, int):
                term = Term(Linear(index), bound=index)
            elif isinstance(index, OpResult) and depth < _MAX_DEPTH:
                term = self._expand(index, depth + 1)
            else:
                term = self._opaque(index)
            self._terms[index] = term
        return term

    def equate(self, value: SSAValue, linear: Linear) -> None:
        self._terms[value] = self._opaque(value, linear)

    def symbol(self, key: Hashable, value: SSAValue) -> Linear:
        """An unknown that is fixed once `value` is defined."""
        if (known := self._symbols.get(key)) is None:
            symbol = Symbol(self._numbering.defined_at(value), len(self._symbols))
            known = self._symbols[key] = Linear(0, ((symbol, 1),))
        return known

    def _opaque(self, value: SSAValue, linear: Linear | None = None) -> Term:
        linear = linear or self.symbol(value, value)
        return Term(linear, self._numbering.defined_at(value), value)

    def _expand(self, value: OpResult, depth: int) -> Term:
        op, constant = value.op, constant_of(value)
        is_index = isinstance(value.type, IndexType)
        if constant is not None and is_index:
            return self.of(constant)
        if isinstance(op, memref.DimOp) and (at := constant_of(op.index)) is not None:
            return self._dimension(op.source, at, depth) or self._opaque(value)
        if (
            op.regions
            or len(op.results) > 1
            or any(map(is_tensor, op.operand_types))
            or not is_pure(op)
        ):
            return self._opaque(value)
        operands = tuple(self.of(operand, depth) for operand in op.operands)
        forms = tuple(term.linear for term in operands)
        attributes = (*op.properties.values(), *op.attributes.values())
        kind = op.name, value.type, op.operand_types, attributes
        # Narrower integers wrap around, so they are only ever equal or unknown.
        linear = _linear(op, forms) if is_index else None
        if constant is not None:
            linear = Linear(constant)
        elif linear is None or len(linear.terms) > _MAX_SYMBOLS:
            linear = self.symbol((kind, forms), value)
        cost = 1 + sum(term.cost for term in operands)
        if cost > _MAX_DEPTH or may_trap(op):
            return self._opaque(value, linear)
        known_at = max((term.known_at for term in operands), default=0)
        bound = (
            min(_bounds(op, operands), default=None)
            if linear.value is None
            else linear.value
        )
        term = Term(linear, known_at, op=op, operands=operands, bound=bound, cost=cost)
        return self._terms.setdefault((kind, operands), term)

    def _dimension(self, buffer: SSAValue, index: int, depth: int) -> Term | None:
        if not is_ranked(buffer.type) or not 0 <= index < len(shape_of(buffer.type)):
            return None
        if (size := given_size(buffer, index)) is not None:
            return self.of(size, depth)
        if depth < _MAX_DEPTH:
            op = buffer.owner
            origins = [op.source] if isinstance(op, memref.CastOp) else _inits(buffer)
            terms = {self._dimension(each, index, depth + 4) for each in origins}
            if len(terms) == 1 and (term := terms.pop()):
                return term
        term = self._opaque(buffer, self.symbol((buffer, index), buffer))
        term.dimension = index
        return self._terms.setdefault((buffer, index), term)


def _bounds(op: Operation, operands: tuple[Term, ...]) -> list[int]:
    if isinstance(op, affine.MinOp):
        results = op.map.data.results
        return [r.value for r in results if isinstance(r, AffineConstantExpr)]
    known = [term.bound for term in operands if term.bound is not None]
    constants = [term.linear.value for term in operands]
    match op:
        case arith.MinSIOp():
            return known
        case arith.MinUIOp():
            return [n for n in constants if n is not None and n >= 0]
        case arith.RemUIOp() | arith.RemSIOp() if constants[1] and constants[1] > 0:
            return [constants[1] - 1]
        case arith.IndexCastOp() if isinstance(op.result.type, IndexType):
            return known
        case arith.DivSIOp() | arith.CeilDivSIOp() if len(known) == 2 and constants[1]:
            return [-(-max(known[0], 0) // constants[1])] if constants[1] > 0 else []
        case affine.ApplyOp():
            match op.map.data.results[0]:
                case AffineBinaryOpExpr(
                    AffineBinaryOpKind.Mod, _, AffineConstantExpr(n)
                ):
                    return [n - 1]
                case _:
                    pass
        case arith.MaxSIOp() if len(known) == 2:
            return [max(known)]
        case arith.SelectOp() if None not in (ends := [t.bound for t in operands[1:]]):
            return [max(end or 0 for end in ends)]
        case arith.AddiOp() if len(known) == 2 and isinstance(
            op.result.type, IndexType
        ):
            return [sum(known)]
        case _:
            pass
    return []


def _inits(buffer: SSAValue) -> list[SSAValue]:
    """The few buffers that rotate through a loop's slot; empty if others come in."""
    loop, inits = defining_op(buffer), dict[SSAValue, SSAValue]()
    slot = slot_of(buffer) if isinstance(loop, scf.ForOp) else None
    while slot is not None and len(inits) < _MAX_ROTATED:
        argument, (init, passed) = slot.receivers[0], slot.sent
        inits[argument] = init
        if passed in inits:
            return list(inits.values())
        slot = slot_of(passed) if passed.owner is argument.owner else None
    return []


def _linear(op: Operation, operands: tuple[Linear, ...]) -> Linear | None:
    match op:
        case arith.AddiOp():
            return operands[0].plus(operands[1])
        case arith.SubiOp():
            return operands[0].plus(operands[1], -1)
        case arith.MuliOp():
            return operands[0].times(operands[1])
        case affine.ApplyOp():
            dims = op.map.data.num_dims
            return linear_form(op.map.data.results[0], operands[:dims], operands[dims:])
        case _:
            return None
