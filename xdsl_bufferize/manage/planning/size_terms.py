"""How large buffers are, and how early their sizes can be computed."""

from dataclasses import dataclass

from xdsl.dialects import affine, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    MemRefType,
)
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineConstantExpr
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.buffer_flow import ControlFlow
from xdsl_bufferize.ir.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import constant_of, terminator

_NEVER_TRAP = frozenset(
    (
        *("affine.apply", "affine.max", "affine.min"),
        *("arith.addi", "arith.muli", "arith.subi", "arith.cmpi", "arith.select"),
        *("arith.maxsi", "arith.maxui", "arith.minsi", "arith.minui"),
        *("arith.constant", "arith.index_cast"),
    )
)
_DIVISIONS = frozenset(
    f"arith.{name}"
    for name in ("ceildivsi", "ceildivui", "divsi", "divui", "floordivsi", "remsi")
)
_DEEPEST = 12
"""How far the computation of one size is followed."""


@dataclass(eq=False)
class Term:
    """A size. Sizes that are computed alike share one term."""

    known_at: int
    """The position from which on it can be computed."""
    value: SSAValue | None = None
    """What it is, or the memref of whose dimension it is the size."""
    dimension: int | None = None
    op: Operation | None = None
    operands: "tuple[Term, ...]" = ()
    bound: int | None = None
    """A constant that it never exceeds. With nothing else set, it is that constant."""
    depth: int = 0

    @property
    def is_plain(self) -> bool:
        """Whether it is the size of something that exists, and so surely sane."""
        return self.op is None and (self.value is None or self.dimension is not None)

    def build(self, emit: FoldingBuilder) -> SSAValue:
        if self.op is not None:
            operands = [term.build(emit) for term in self.operands]
            copy = self.op.clone_without_regions()
            copy.operands = operands
            return emit.insert(copy).results[0]
        if self.value is None:
            return emit.index(self.bound or 0)
        if self.dimension is None:
            return self.value
        return emit.insert(memref.DimOp(self.value, emit.index(self.dimension))).result


class Sizes:
    """The terms of one function's sizes."""

    def __init__(self, flow: ControlFlow) -> None:
        self._flow = flow
        self._terms: dict[object, Term] = {}
        self._positions: dict[Operation, int] = {}

    def of(self, value: SSAValue, depth: int = 0) -> Term:
        if value not in self._terms:
            found = self._expand(value, depth + 1) if depth < _DEEPEST else None
            if found is None or found.depth > _DEEPEST:
                found = Term(self._defined_at(value), value)
            self._terms[value] = found
        return self._terms[value]

    def _defined_at(self, value: SSAValue) -> int:
        """A position that is before just those ops that the value is before."""
        op, flow = value.owner, self._flow
        if not isinstance(op, Operation) or op in flow.start:
            return flow.defined_at(value)
        if op not in self._positions:
            assert op.parent is not None
            position = flow.start[op.parent]
            for other in op.parent.ops:
                position = self._positions[other] = flow.end.get(other, position)
        return self._positions[op]

    def _constant(self, number: int) -> Term:
        return self._terms.setdefault(number, Term(0, bound=number))

    def _expand(self, value: SSAValue, depth: int) -> Term | None:
        op = value.owner
        if not isinstance(op, Operation):
            return None
        if (
            isinstance(value.type, IndexType)
            and (found := constant_of(value)) is not None
        ):
            return self._constant(found)
        if isinstance(op, memref.DimOp):
            index = constant_of(op.index)
            return None if index is None else self._dimension(op.source, index, depth)
        if op.name not in _NEVER_TRAP and not (
            op.name in _DIVISIONS and (constant_of(op.operands[1]) or 0) > 0
        ):
            return None
        operands = tuple(self.of(operand, depth) for operand in op.operands)
        bounds: list[int] = []
        if op.name in ("affine.min", "arith.minsi"):
            bounds = _bounds(op, operands)
        term = Term(
            max((term.known_at for term in operands), default=0),
            op=op,
            operands=operands,
            bound=min(bounds, default=None),
            depth=1 + sum(term.depth for term in operands),
        )
        key = op.name, value.type, tuple(op.properties.items()), operands
        return self._terms.setdefault(key, term)

    def _dimension(self, buffer: SSAValue, index: int, depth: int) -> Term | None:
        type_, op = buffer.type, buffer.owner
        if not isa(type_, MemRefType) or not 0 <= index < len(type_.shape):
            return None
        shape = type_.get_shape()
        if shape[index] != DYNAMIC_INDEX:
            return self._constant(shape[index])
        if isinstance(op, memref.AllocOp):
            return self.of(op.dynamic_sizes[shape[:index].count(DYNAMIC_INDEX)], depth)
        # Dimensions that a subview drops are static, so dynamic ones keep their order.
        if isinstance(op, memref.SubviewOp | memref.ViewOp) and len(
            op.sizes
        ) == shape.count(DYNAMIC_INDEX):
            return self.of(op.sizes[shape[:index].count(DYNAMIC_INDEX)], depth)
        if depth < _DEEPEST:
            origins = [op.source] if isinstance(op, memref.CastOp) else _inits(buffer)
            terms = {self._dimension(each, index, depth + 4) for each in origins}
            if len(terms) == 1 and (term := terms.pop()):
                return term
        term = Term(self._defined_at(buffer), buffer, index)
        return self._terms.setdefault((buffer, index), term)


def _bounds(op: Operation, operands: tuple[Term, ...]) -> list[int]:
    if isinstance(op, affine.MinOp):
        results = op.map.data.results
        return [r.value for r in results if isinstance(r, AffineConstantExpr)]
    return [term.bound for term in operands if term.bound is not None]


def _inits(buffer: SSAValue) -> list[SSAValue]:
    """The few buffers that rotate through a loop's slot; empty if others come in."""
    if isinstance(buffer, BlockArgument):
        loop, slot = buffer.block.parent_op(), buffer.index - 1
    else:
        assert isinstance(buffer, OpResult)
        loop, slot = buffer.op, buffer.index
    if not isinstance(loop, scf.ForOp):
        return []
    body, slots = loop.body.block, list[int]()
    while slot not in slots:
        slots.append(slot)
        passed = terminator(body).operands[slot]
        if not isinstance(passed, BlockArgument) or passed.block is not body:
            return []
        if len(slots) > 4:
            return []
        slot = passed.index - 1
    return [loop.operands[3 + slot] for slot in slots]
