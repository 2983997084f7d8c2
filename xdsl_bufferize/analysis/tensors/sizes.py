"""Finds the shapes of tensors and of their slices, as far as they can be compared."""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.analysis.tensors.element_sets import (
    Box,
    Path,
    Range,
    Reshape,
    Somewhere,
)
from xdsl_bufferize.analysis.tensors.program import Program
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Carry,
    Effect,
    Forward,
    New,
    Part,
    Share,
    SizeOf,
    View,
    Write,
)
from xdsl_bufferize.ir.queries import constant_of
from xdsl_bufferize.value_types.linear import ONE, ZERO, Linear
from xdsl_bufferize.value_types.shaped import (
    is_ranked,
    is_static,
    is_tensor,
    kept_dimensions,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index, Slice

Shape: TypeAlias = tuple[Linear, ...]

_MAX_ROUNDS = 6


class Sizes:
    """Two indices that come out equal here are equal at run time."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps: dict[Hashable, Box | Reshape] = {}
        self._varying: set[SSAValue] = set()
        # Assume that loops keep their shapes, and give that up where they do not.
        for _ in range(_MAX_ROUNDS):
            if not (broken := self._propagate()):
                return
            self._varying.update(broken)
        self._varying = program.headers
        self._propagate()

    def index(self, index: Index) -> Linear:
        return self._forms.of(index)

    def shape(self, tensor: SSAValue) -> Shape:
        """Returns the form of each size. An unranked tensor has none."""
        if (known := self._shapes.get(tensor)) is None:
            known = self._set_shape(tensor, ())
        return known

    def same_shape(self, a: SSAValue, b: SSAValue) -> bool:
        return is_ranked(a.type) and a.type == b.type and self.shape(a) == self.shape(b)

    def path(self, part: Part | Slice, whole: SSAValue, piece: SSAValue | None) -> Path:
        """
        Returns the steps from `whole` to its `part`, which has the type of `piece`.
        """
        if part is Part.ALL:
            return ()
        if part is Part.SOME:
            return (Somewhere(self._program.position[piece or whole]),)
        if part is Part.RESHAPED:
            assert piece is not None
            shape = self.shape(piece)
            position = max((size.position for size in shape), default=0)
            if not is_ranked(piece.type):
                return (Reshape(self._program.position[piece]),)
            return (self._steps.setdefault(shape, Reshape(position)),)
        offsets, sizes, strides = (list(map(self.index, indices)) for indices in part)
        ranges = tuple(map(Range, offsets, sizes, strides))
        kept = tuple(range(len(ranges)) if piece is None else _kept(part, piece))
        if ranges == tuple(Range(ZERO, size, ONE) for size in self.shape(whole)):
            same = len(kept) == len(ranges)
            return () if same else self.path(Part.RESHAPED, whole, piece)
        if (box := self._steps.get((ranges, kept))) is None:
            position = max((i.position for r in ranges for i in r), default=0)
            box = self._steps[ranges, kept] = Box(ranges, kept, position)
        return (box,)

    def _set_shape(self, tensor: SSAValue, known: Sequence[Linear | None]) -> Shape:
        """Records a shape, with a new unknown for each size that is not given."""
        static = shape_of(tensor.type) if is_ranked(tensor.type) else ()
        if len(known) != len(static):
            known = [None] * len(static)
        shape = self._shapes[tensor] = tuple(
            (size or self._forms.opaque(tensor, i)) if fixed is None else Linear(fixed)
            for i, (fixed, size) in enumerate(zip(static, known, strict=True))
        )
        return shape

    def _propagate(self) -> list[SSAValue]:
        """
        Finds all shapes, and returns the loop arguments that turn out to change theirs.
        """
        self._forms = SymbolicSizes(self._program)
        self._shapes: dict[SSAValue, Shape] = {}
        back_edges: list[tuple[SSAValue, SSAValue]] = []
        seen: dict[SSAValue, list[Shape]] = {}
        for node in self._program.nodes:
            for effect in node.effects:
                if isinstance(effect, Carry):
                    back_edges.append((effect.next.value, effect.argument))
                if not isinstance(effect, Forward):
                    self._apply(effect, node.op)
                elif self._program.is_back_edge(effect):
                    back_edges.append((effect.source.value, effect.target))
                elif effect.target not in self._varying:
                    shapes = seen.setdefault(effect.target, [])
                    shapes.append(self.shape(effect.source.value))
                    if len(shapes) > 1 and shapes[-1] != shapes[0]:
                        self._set_shape(effect.target, ())
                    elif len(shapes) == 1:
                        self._set_shape(effect.target, shapes[0])
        return [
            header
            for source, header in back_edges
            if header not in self._varying and self.shape(source) != self.shape(header)
        ]

    def _apply(self, effect: Effect, op: Operation) -> None:
        """Records the shapes that follow from one effect."""
        match effect:
            case Write(operand, SSAValue() as result) | View(operand, result, Part.ALL):
                self._inherit(result, op.operands[operand])
            case View(_, result, Slice() as part) if not is_static(result.type):
                sizes = [self.index(part.sizes[i]) for i in _kept(part, result)]
                self._set_shape(result, sizes)
            case Alias(result, [operand], exact=True):
                self._inherit(result, op.operands[operand])
            case New(result, like=SSAValue() as like) | Alias(
                result, like=SSAValue() as like
            ):
                self._inherit(result, like)
            case New(result, sizes=sizes) if sizes:
                dynamic = map(self.index, sizes)
                static = shape_of(result.type)
                self._set_shape(
                    result, [next(dynamic) if s is None else None for s in static]
                )
            case Carry() | Share() if effect.argument not in self._varying:
                for tensor in filter(None, (effect.argument, effect.result)):
                    self._inherit(tensor, op.operands[effect.init])
            case SizeOf(operand, dimension, result):
                shape = self.shape(op.operands[operand])
                number = constant_of(dimension)
                if number is not None and 0 <= number < len(shape):
                    self._forms.equate(result, shape[number])
            case _:
                pass

    def _inherit(self, tensor: SSAValue, like: SSAValue) -> None:
        if is_tensor(like.type) and not is_static(tensor.type):
            self._set_shape(tensor, self.shape(like))


def _kept(part: Slice, piece: SSAValue) -> list[int]:
    return kept_dimensions(part.sizes, shape_of(piece.type))
