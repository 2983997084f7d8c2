"""
Describes how an op computes the elements of its results.

A recipe is a `Nest` for a linalg op, a `Uniform` for a splat, or an `Assembly` for a
pad or a concatenation. An op that has no recipe is never fused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, NoneAttr, TensorType
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.contractions import Contraction, contraction_of
from xdsl_bufferize.analysis.costs import SIMPLE_OP_CYCLES, cost_of
from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.analysis.size_rules import Dimension
from xdsl_bufferize.dialects.linalg import Structured, structured
from xdsl_bufferize.ir.build.folding_builder import Number
from xdsl_bufferize.ir.queries import padding, slice_of, terminator, uniform_element
from xdsl_bufferize.value_types.affine_forms import form_in_loops
from xdsl_bufferize.value_types.shaped import (
    Static,
    dimensions,
    element_of,
    has_constants,
    is_buffer,
    is_static,
    is_tensor,
    shape_of,
)

_MAX_CHEAP_OPS = 4
_MAX_PIECES = 8


@dataclass(eq=False)
class Nest:
    """A structured op on tensors, without the ops that only its unused results need."""

    op: Operation
    view: Structured
    sizes: list[Static]
    kept: list[int]
    """The numbers of the results that are needed."""
    body: list[Operation]
    used: set[SSAValue]
    """The values that the needed results depend on."""

    @property
    def operands(self) -> list[int]:
        """The numbers of the operands whose elements the body uses."""
        return [i for i, arg in enumerate(self.view.body.args) if arg in self.used]

    @cached_property
    def captured(self) -> list[SSAValue]:
        """The tensors that the body reads directly, as with `tensor.extract`."""
        inner = (each for op in self.body for each in op.walk())
        return [v for each in inner for v in each.operands if is_tensor(v.type)]

    @cached_property
    def work(self) -> list[Operation]:
        """The ops of the body that compute something."""
        return [op for op in self.body if type(op) is not arith.ConstantOp]

    @property
    def is_cheap(self) -> bool:
        """Whether the body is a few simple ops, which may be computed again."""
        return len(self.work) <= _MAX_CHEAP_OPS and all(
            cost_of(op).scalar_cycles <= SIMPLE_OP_CYCLES
            and op.dialect_name() != "tensor"
            for op in self.work
        )

    @cached_property
    def reduces(self) -> bool:
        return any(kind != IteratorType.PARALLEL for kind in self.view.iterator_types)

    @cached_property
    def contraction(self) -> Contraction | None:
        return contraction_of(self.view)

    @cached_property
    def is_pointwise(self) -> bool:
        """
        Whether each element of each result comes from exactly one run of the body.
        """
        long = [loop for loop, size in enumerate(self.sizes) if size != 1]
        maps = self.view.indexing_maps[len(self.view.inputs) :]
        return not self.reduces and all(
            sorted(
                expr.position if isinstance(expr, AffineDimExpr) else -1
                for expr, size in zip(map_.results, shape_of(out.type), strict=True)
                if size != 1
            )
            == long
            for map_, out in zip(maps, self.view.outputs, strict=True)
        )


class Uniform(NamedTuple):
    """A tensor whose elements are all the same scalar."""

    element: SSAValue | Number


class Piece(NamedTuple):
    """A tensor, and where it starts in an assembly."""

    offsets: Sequence[int]
    value: SSAValue
    after: Sequence[Dimension] = ()
    """The open sizes of the pieces before it, which add to its offset on their axis."""


class Assembly(NamedTuple):
    """
    A tensor made of pieces side by side. `border` fills what they leave uncovered.
    """

    pieces: Sequence[Piece]
    axes: Sequence[int]
    """Each piece spans the whole tensor, except along these axes."""
    border: SSAValue | None = None
    first: Operation | None = None
    """If the assembly is a chain of insertions, this is the first of them."""


Recipe: TypeAlias = Nest | Uniform | Assembly


def _is_plain(type_: Attribute) -> bool:
    """Whether the type is a ranked tensor with no encoding and no size of 0."""
    return (
        isa(type_, TensorType)
        and isinstance(type_.encoding, NoneAttr)
        and 0 not in shape_of(type_)
    )


def _loop_sizes(view: Structured) -> list[Static] | None:
    """
    Returns the sizes of the op's loops, or None if `FusedLoops` cannot hold an index.
    """
    if (sizes := view.loop_sizes()) is None:
        return None
    for size, indexed in zip(sizes, view.loop_dimensions(), strict=True):
        if any(shape_of(value.type)[axis] != size for value, axis in indexed):
            return None
    for number, map_ in enumerate(view.indexing_maps):
        for expr in map_.results:
            if isinstance(expr, AffineDimExpr | AffineConstantExpr):
                continue
            if number >= len(view.inputs) or form_in_loops(expr) is None:
                return None
            if any(sizes[loop] is None for loop in expr.used_dims()):
                return None
    return sizes


def _needed(
    view: Structured, results: set[int]
) -> tuple[list[Operation], set[SSAValue]]:
    """
    Finds the ops and values of the body that some results depend on.

    If those read the old value of another output, its number is added to `results`.
    """
    body, first = view.body, len(view.inputs)
    last = terminator(body)
    while True:
        used = {last.operands[number] for number in results}
        ops: list[Operation] = []
        for op in list(body.ops)[-2::-1]:
            if not used.isdisjoint(op.results) or not is_pure(op):
                ops.append(op)
                used.update(value for inner in op.walk() for value in inner.operands)
        read = {arg.index - first for arg in body.args[first:] if arg in used}
        if read <= results:
            return ops[::-1], used
        results |= read


def nest_of(op: Operation, results: set[int]) -> Nest | None:
    """
    Describes a structured op of which only `results` are needed.

    Returns None unless the op can be rebuilt with other operands.
    """
    if not op.regions or not op.results or (view := structured(op)) is None:
        return None
    types = op.operand_types
    if any(map(is_buffer, types)) or not all(map(_is_plain, filter(is_tensor, types))):
        return None
    if op.get_attr_or_prop("library_call") or (sizes := _loop_sizes(view)) is None:
        return None
    for inner in view.body.walk():
        if any(map(is_tensor, inner.result_types)) or structured(inner) is not None:
            return None
    results = results or {*range(len(op.results))}
    body, used = _needed(view, results)
    return Nest(op, view, sizes, sorted(results), body, used)


def _inserted(last: tensor.InsertSliceOp) -> Assembly | None:
    """Recognizes a concatenation that is written as insertions into an empty tensor."""
    whole = dimensions(shape_of(last.result.type))
    pieces: list[Piece] = []
    op, first = last, last
    while type(op) is tensor.InsertSliceOp and len(pieces) < _MAX_PIECES:
        offsets, sizes, strides = map(dimensions, slice_of(op))
        if len(op.operands) > 2 or {*strides} != {1}:
            return None
        if tuple(sizes) != shape_of(op.source.type):
            return None
        pieces.append(Piece(offsets, op.source))
        first, op = op, op.dest.owner
    if type(op) is not tensor.EmptyOp:
        return None
    pieces.sort(key=lambda piece: tuple(piece.offsets))
    # The pieces must follow each other along one axis, and span all the others.
    for axis in range(len(whole)):
        end = 0
        for offsets, value, _ in pieces:
            sizes = dimensions(shape_of(value.type))
            length, sizes[axis] = sizes[axis], whole[axis]
            if sizes != whole or offsets[axis] != end:
                break
            end += length
        else:
            if end == whole[axis]:
                return Assembly(pieces, [axis], first=first)
    return None


def assembly_of(op: Operation) -> Assembly | None:
    """Describes a pad, a concatenation or a chain of insertions, or returns None."""
    if type(op) not in (tensor.ConcatOp, tensor.InsertSliceOp, tensor.PadOp):
        return None
    types = list(filter(is_tensor, (*op.operand_types, *op.result_types)))
    if not all(map(_is_plain, types)):
        return None
    if isinstance(op, tensor.InsertSliceOp):
        return _inserted(op) if all(map(is_static, types)) else None
    assembly, whole = _padded_or_joined(op), shape_of(op.result_types[0])
    # A loop over the whole of a piece has to be open just if the piece is.
    if assembly and all(
        axis in assembly.axes or size == whole[axis]
        for piece in assembly.pieces
        for axis, size in enumerate(shape_of(piece.value.type))
    ):
        return assembly
    return None


def _padded_or_joined(op: Operation) -> Assembly | None:
    if isinstance(op, tensor.PadOp):
        border = uniform_element(op.region.block)
        if border is None or len(op.operands) > 1 or op.get_attr_or_prop("nofold"):
            return None
        low, high = map(dimensions, padding(op))
        axes = [axis for axis in range(len(low)) if low[axis] or high[axis]]
        return Assembly([Piece(low, op.source)], axes, border)
    assert isinstance(op, tensor.ConcatOp)
    axis, pieces = op.dim.value.data, list[Piece]()
    offsets = [0] * len(shape_of(op.result.type))
    after: list[Dimension] = []
    for value in op.operands:
        pieces.append(Piece(list(offsets), value, list(after)))
        if (size := shape_of(value.type)[axis]) is None:
            after.append(Dimension(value, axis))
        else:
            offsets[axis] += size
    return Assembly(pieces, [axis]) if len(pieces) <= _MAX_PIECES else None


def uniform_of(op: Operation) -> Uniform | None:
    """Describes an op whose result has one value in all elements, or returns None."""
    if type(op) is tensor.SplatOp:
        return Uniform(op.input)
    if type(op) is tensor.FromElementsOp and len({*op.elements}) == 1:
        return Uniform(op.elements[0])
    if type(op) is arith.ConstantOp and isinstance(op.value, DenseIntOrFPElementsAttr):
        elements, type_ = op.properties["value"], op.result.type
        assert isa(elements, DenseIntOrFPElementsAttr)
        if (
            _is_plain(type_)
            and has_constants(element_of(type_))
            and elements.is_splat()
        ):
            return Uniform(next(iter(elements.iter_attrs())))
    return None
