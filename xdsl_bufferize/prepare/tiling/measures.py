"""The sizes, bytes and times from which tiling chooses, for the ops of one function."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from math import prod
from typing import NamedTuple

from xdsl.dialects.cf import AssertOp
from xdsl.dialects.func import FuncOp
from xdsl.dialects.tensor import InsertSliceOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from xdsl_bufferize.analysis.contractions import contraction_of
from xdsl_bufferize.analysis.costs import iteration_cost
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.size_bounds import Bounds
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.dialects.front_ends import Attention, Sort
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.interfaces.tiling import Tiling
from xdsl_bufferize.ir.calls import returns_of
from xdsl_bufferize.ir.queries import tensor_operands
from xdsl_bufferize.ir.tiled_loops import is_tiled_loop
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.prepare.memory_profile import is_remade
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import (
    element_of,
    is_ranked,
    is_static,
    is_tensor,
    shape_of,
)

Shape = tuple[int, ...]

_MULTIPLY_ADD_CYCLES = 1 / 16
"""A product that keeps its sums in vector registers takes this long for each term."""
_ELEMENT_CYCLES = 1 / 4
_BLOCK_OF_QUERIES = 128
"""Attention holds the scores of at most this many queries at once."""


class Work(NamedTuple):
    """What a structured op does, whatever the size of its tiles."""

    loops: Sequence[tuple[int, int]]
    """Each entry is the operand and the axis that give the size of one loop."""
    cycles: float
    """The time of one iteration."""
    matrices: Sequence[int]
    """
    The indices of the factors and of the destination, if the op is a product that has a
    kernel. It is empty for any other op.
    """


def _work_of(op: Operation) -> Work | None:
    if (view := structured(op)) is None:
        return None
    loops = {
        expr.position: (number, axis)
        for number in tensor_operands(op)
        for axis, expr in enumerate(view.indexing_maps[number].results)
        if isinstance(expr, AffineDimExpr)
    }
    product = contraction_of(view)
    if product is None or not product.has_tiled_kernel:
        return Work(list(loops.values()), iteration_cost(view).cycles, ())
    matrices = [*(factor.operand for factor in product.factors), len(view.inputs)]
    return Work(list(loops.values()), _MULTIPLY_ADD_CYCLES, matrices)


class FunctionSizes:
    """
    Knows the shapes and the tilings of one function's tensors. An open size, which is
    known only at run time, counts as its static bound, or else as `guess`.
    """

    def __init__(self, function: FuncOp, guess: int) -> None:
        self.function, self.guess = function, guess
        self._shapes: dict[SSAValue, Shape] = {}
        self._tilings: dict[Operation, Sequence[Tiling]] = {}
        self.has_guessed = False
        self.work = cache(_work_of)

    @cached_property
    def symbolic(self) -> SymbolicSizes:
        sizes = SymbolicSizes(Numbering(self.function)).with_assertions()
        # In this order no size has to be followed far back.
        for op in sizes.numbering.start:
            for result in op.results if isinstance(op, Operation) else ():
                if is_tensor(result.type) and is_ranked(result.type):
                    sizes.shape(result)
        return sizes

    @cached_property
    def typical(self) -> Bounds:
        """The bounds of the sizes, with `guess` for those that have none."""
        entry = self.function.body.blocks[0]
        return self.symbolic.bounds(self.symbolic.numbering.end[entry], self.guess)

    def form(self, value: SSAValue, axis: int) -> Linear:
        """Returns the size of one dimension, as a linear form of open sizes."""
        static = shape_of(value.type)[axis]
        return self.symbolic.size(value, axis) if static is None else Linear(static)

    def is_bounded(self, form: Linear) -> bool:
        if not form.terms:
            return True
        end = self.symbolic.numbering.end[self.function.body.blocks[0]]
        return self.symbolic.bounds(end).bound(form) is not None

    def shape(self, value: SSAValue) -> Shape:
        """
        Returns the shape to plan with, and notes in `has_guessed` if it is a guess.
        """
        if value not in self._shapes:
            static = shape_of(value.type) if is_ranked(value.type) else (self.guess,)
            axes = (axis for axis, size in enumerate(static) if size is None)
            self.has_guessed |= not all(
                self.is_bounded(self.form(value, n)) for n in axes
            )
            self._shapes[value] = tuple(
                self.typical.typical(self.form(value, axis)) if size is None else size
                for axis, size in enumerate(static)
            )
        return self._shapes[value]

    def degree(self, value: SSAValue) -> int:
        """
        Returns with which power of the unbounded sizes a tensor grows. That is 3 for
        scores of `batch x length x length`, and 0 for a tensor of bounded size.
        """
        if not is_tensor(value.type) or not is_ranked(value.type):
            return 0
        forms = (self.form(value, axis) for axis in range(len(shape_of(value.type))))
        return sum(form.degree for form in forms if not self.is_bounded(form))

    def outgrows(self, value: SSAValue) -> bool:
        """Whether a tensor grows faster than all arguments and results do."""
        return not is_static(value.type) and self.degree(value) > self._degree_of_ends

    @cached_property
    def _degree_of_ends(self) -> int:
        results = (value for op in returns_of(self.function) for value in op.operands)
        return max([1, *map(self.degree, (*self.function.args, *results))])

    def tilings(self, op: Operation) -> Sequence[Tiling]:
        """Returns the op's tilings whose tiles have sizes that can be computed."""
        if op not in self._tilings:
            # Each reader of a shared fill makes its own tile of it. The insertions of a
            # tiled loop are its windows and its outputs, which an inner loop leaves
            # whole.
            stays = is_remade(op) or (
                type(op) is InsertSliceOp and is_tiled_loop(op.parent_op())
            )
            may_tile = not stays and not asserts(op) and self._has_known_results(op)
            model = model_of(op) if may_tile else None
            offered = model.tilings(op) if model else ()
            self._tilings[op] = [each for each in offered if _fits(op, each)]
        return self._tilings[op]

    def _has_known_results(self, op: Operation) -> bool:
        """
        Whether the op gives only ranked tensors whose sizes are known before it runs,
        and has no tensor that is unranked or statically empty.
        """
        types = (*op.result_types, *filter(is_tensor, op.operand_types))
        if not op.results or not all(is_tensor(t) and is_ranked(t) for t in types):
            return False
        if any(0 in shape_of(type_) for type_ in types):
            return False
        return all(
            self.form(result, axis) != self.symbolic.opaque(result, axis)
            for result in op.results
            for axis, size in enumerate(shape_of(result.type))
            if size is None
        )


def asserts(op: Operation) -> bool:
    """Whether the op is an assertion, or has one in its body."""
    return any(type(inner) is AssertOp for inner in op.walk())


def _fits(op: Operation, tiling: Tiling) -> bool:
    """Whether the static sizes agree with the tiling. A user's model may be wrong."""
    value, measured = tiling.measure(op)
    if (size := shape_of(value.type)[measured.dimension]) is None:
        return True
    slices = [(op.operands[n], rows) for n, rows in tiling.operands.items()]
    slices += [(op.results[n], rows) for n, rows in tiling.results.items()]
    for tensor, rows in slices:
        have = shape_of(tensor.type)[rows.dimension]
        taken = size // measured.step * rows.step + rows.offset + rows.halo
        if have is None or rows.clipped:
            continue
        if have < taken or (rows.is_exact and have != taken):
            return False
    return True


class Measures:
    """The shapes of a function's tensors, or of their tiles inside a planned loop."""

    def __init__(
        self,
        sizes: FunctionSizes,
        outer: "Measures | None" = None,
        shapes: Mapping[SSAValue | tuple[Operation, int], Shape] | None = None,
    ) -> None:
        """`shapes` overrides those of `outer`, for results and for uses of operands."""
        self.sizes, self._outer, self._shapes = sizes, outer, shapes or {}
        self._cycles: dict[Operation, float] = {}

    def shape(self, value: SSAValue) -> Shape:
        if value in self._shapes:
            return self._shapes[value]
        return (self._outer or self.sizes).shape(value)

    def operand_shape(self, op: Operation, number: int) -> Shape:
        if (op, number) in self._shapes:
            return self._shapes[op, number]
        if self._outer is not None:
            return self._outer.operand_shape(op, number)
        return self.shape(op.operands[number])

    def bytes(self, value: SSAValue) -> int:
        return prod(self.shape(value)) * item_bytes(value)

    def cycles(self, op: Operation) -> float:
        """Estimates the op's time, without that of the ops in its regions."""
        if op not in self._cycles:
            self._cycles[op] = self._estimate(op)
        return self._cycles[op]

    def _estimate(self, op: Operation) -> float:
        if op.name in TENSOR_VIEWS:
            return 0
        if isinstance(op, Attention):
            terms = prod(self._attention_loops(op).values())
            columns = self.shape(op.results[0])[-1]
            return 3 * terms / max(columns, 1) * _MULTIPLY_ADD_CYCLES
        if (work := self.sizes.work(op)) is None:
            shapes = (self.shape(r) for r in op.results if is_tensor(r.type))
            return max(map(prod, shapes), default=0) * _ELEMENT_CYCLES
        iterations = prod(self.operand_shape(op, n)[axis] for n, axis in work.loops)
        # A product of a few rows takes as long as its loads do.
        moved = sum(prod(self.operand_shape(op, number)) for number in work.matrices)
        return iterations * work.cycles + moved * _ELEMENT_CYCLES

    def _attention_loops(self, op: Attention) -> dict[int, int]:
        """Returns the size of each loop of an attention, by the loop's number."""
        pairs = zip(tensor_operands(op), op.indexed(), strict=True)
        return {
            loop: size
            for number, indexed in pairs
            for loop, size in zip(
                indexed.loops, self.operand_shape(op, number), strict=True
            )
        }

    def workspace(self, op: Operation) -> int:
        """
        Returns the scratch bytes of a sort or an attention, or 0 for any other op.
        """
        if isinstance(op, Sort):
            return sum(self.shape(r)[op.axis] * item_bytes(r) for r in op.results)
        if not isinstance(op, Attention) or not op.results:
            return 0
        sizes = self._attention_loops(op)
        query, key, value = (set(each.loops) for each in op.indexed()[:3])
        queries = prod(sizes[loop] for loop in query - key)
        keys = prod(sizes[loop] for loop in key & value - query)
        columns = prod(sizes[loop] for loop in value - key)
        item = max(item_bytes(op.results[0]), 4)
        return min(queries, _BLOCK_OF_QUERIES) * (keys + columns + 2) * item


def item_bytes(value: SSAValue) -> int:
    """Returns the bytes of one element, or 8 if its type does not say."""
    return element_bytes(element_of(value.type)) or 8
