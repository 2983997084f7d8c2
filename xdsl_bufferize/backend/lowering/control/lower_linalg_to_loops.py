"""Turns linalg ops and copies into plain nests of loops."""

import math as python_math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import arith, cf, math, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.memrefs.overlaps import Overlaps
from xdsl_bufferize.dialects.linalg import SoftmaxOp, Structured, structured
from xdsl_bufferize.dialects.memref import ReallocOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.value_types.shaped import element_of, is_buffer
from xdsl_bufferize.value_types.slices import Index


def buffer_operands(view: Structured) -> list[tuple[SSAValue, AffineMap]]:
    """Return the op's memref operands, each with its indexing map."""
    pairs = zip((*view.inputs, *view.outputs), view.indexing_maps, strict=True)
    return [pair for pair in pairs if is_buffer(pair[0].type)]


def loop_sizes(builder: ScalarBuilder, op: Operation, view: Structured) -> list[Index]:
    """Return each loop's trip count, as a number if some operand has it statically."""
    static = view.loop_sizes()
    if static is None:
        raise unsupported(op, "with a loop whose size no operand gives")
    measured = cache(builder.sizes)
    sizes: list[Index] = []
    for size, dimensions in zip(static, view.loop_dimensions(), strict=True):
        buffer, axis = dimensions[0]
        sizes.append(measured(buffer)[axis] if size is None else size)
    return sizes


def _loop_order(view: Structured, in_order: bool) -> tuple[list[int], list[int], bool]:
    """
    Choose the order of a linalg op's loops.

    Returns the outer loops, the inner loops across which the outputs stay in registers,
    and whether the innermost loop has independent iterations.

        C[i, j] += A[i, k] * B[k, j]    gives ([i, k, j], [], True)
        y[i] += A[i, k] * x[k]          gives ([i], [k], False)

    The product gets `j` innermost, since that walks only along the last dimension of
    each operand. The second op has no such loop. Each element of an output sees its
    updates in the op's own order, so floats round as they would there.
    """
    order = list(range(len(view.iterator_types)))
    touches_memory = any(
        op.regions or not (is_pure(op) or isinstance(op, cf.AssertOp))
        for op in view.body.ops
    )
    if in_order or touches_memory or not order or not view.outputs:
        return order, [], False
    written = view.indexing_maps[len(view.inputs) :]
    # Along these loops, each iteration writes elements of its own.
    free = [
        dim
        for dim in order
        if view.iterator_types[dim] is IteratorType.PARALLEL
        and all(AffineDimExpr(dim) in map_.results for map_ in written)
    ]
    for dim in reversed(free):
        if not any(
            dim in expr.used_dims()
            for map_ in view.indexing_maps
            for expr in map_.results[:-1]
        ):
            return [*(other for other in order if other != dim), dim], [], True
    used = {dim for map_ in written for dim in map_.used_dims()}
    inner: list[int] = []
    while order and order[-1] not in used:
        inner.insert(0, order.pop())
    return order, inner, not inner and order[-1] in free


def _lower_structured(
    builder: ScalarBuilder, op: Operation, view: Structured, in_order: bool
) -> None:
    """Emit the loops of a linalg op, and move its body into them."""
    sizes = loop_sizes(builder, op, view)
    outer, inner, independent = _loop_order(view, in_order)
    operands = list(zip((*view.inputs, *view.outputs), view.indexing_maps, strict=True))
    inputs, outputs = operands[: len(view.inputs)], operands[len(view.inputs) :]
    arguments = view.body.args
    point: list[Index] = [0] * len(sizes)

    def element(operand: SSAValue, map_: AffineMap) -> SSAValue:
        """
        Load an operand's element at the present point. A scalar stands for itself.
        """
        if not is_buffer(operand.type):
            return operand
        return builder.load(operand, builder.evaluate_map(map_, point))

    def iteration(indices: list[Index], totals: Sequence[Index]) -> Sequence[SSAValue]:
        """Emit the body at these indices of the inner loops, and return its yields."""
        for dim, index in zip(inner, indices, strict=True):
            point[dim] = index
        for index_op in [each for each in view.body.walk() if type(each) is IndexOp]:
            index = builder.index(point[index_op.dim.value.data])
            index_op.results[0].replace_all_uses_with(index)
            index_op.detach()
            index_op.erase()
        # An element that the body does not use is not loaded; 0 fills its position.
        elements: list[Index] = [
            element(*pair) if argument.first_use else 0
            for pair, argument in zip(inputs, arguments, strict=False)
        ]
        return builder.inline(view.body, [*elements, *totals][: len(arguments)])

    independent = independent and sizes[outer[-1]] != 1
    with builder.loops([sizes[dim] for dim in outer], independent) as indices:
        for dim, index in zip(outer, indices, strict=True):
            point[dim] = index
        if inner:
            bounds = [(0, sizes[dim], 1) for dim in inner]
            results = builder.carrying_loops(
                bounds, [element(*pair) for pair in outputs], iteration
            )
        else:
            read = zip(outputs, arguments[len(inputs) :], strict=False)
            old = [element(*pair) if arg.first_use else 0 for pair, arg in read]
            results = iteration([], old)
        for (buffer, map_), result in zip(outputs, results, strict=True):
            builder.store(result, buffer, builder.evaluate_map(map_, point))


def _lower_softmax(builder: ScalarBuilder, op: SoftmaxOp) -> None:
    """
    Emit three loops over each row: the first finds its maximum, the second stores and
    sums `exp(x - maximum)`, and the third divides by the sum.
    """
    source, target = op.operands
    axis, sizes = op.dimension.value.data, builder.sizes(source)
    type_, along = element_of(source.type), [(0, sizes[axis], 1)]
    with builder.loops([*sizes[:axis], *sizes[axis + 1 :]]) as row:

        def at(index: Sequence[Index]) -> list[Index]:
            return [*row[:axis], *index, *row[axis:]]

        def keep_maximum(
            index: list[Index], maximum: Sequence[SSAValue]
        ) -> list[SSAValue]:
            return [
                builder.apply(
                    arith.MaximumfOp, maximum[0], builder.load(source, at(index))
                )
            ]

        def store_and_add_exp(
            index: list[Index], total: Sequence[SSAValue]
        ) -> list[SSAValue]:
            shifted = builder.apply(
                arith.SubfOp, builder.load(source, at(index)), largest
            )
            builder.store(
                value := builder.value(math.ExpOp(shifted)), target, at(index)
            )
            return [builder.apply(arith.AddfOp, total[0], value)]

        (largest,) = builder.carrying_loops(
            along, [builder.constant(-python_math.inf, type_)], keep_maximum
        )
        (total,) = builder.carrying_loops(
            along, [builder.constant(0, type_)], store_and_add_exp
        )
        with builder.loops([sizes[axis]]) as index:
            share = builder.apply(arith.DivfOp, builder.load(target, at(index)), total)
            builder.store(share, target, at(index))


def _copy(
    builder: ScalarBuilder,
    source: SSAValue,
    target: SSAValue,
    sizes: Sequence[Index],
    independent: bool = True,
):
    """Emit loops that copy a box of these sizes, element by element."""
    with builder.loops(sizes, independent) as point:
        builder.store(builder.load(source, point), target, point)


def lower_to_loops(builder: ScalarBuilder, op: Operation, in_order: bool) -> None:
    """
    Emit the loops of a copy or a linalg op, for the caller to erase the op.

    The op's body is moved into the loops. With `in_order`, they keep the op's own order
    and are not marked as independent.
    """
    if isinstance(op, memref.CopyOp):
        pairs = zip(
            builder.sizes(op.source), builder.sizes(op.destination), strict=True
        )
        sizes = [a if isinstance(a, int) else b for a, b in pairs]
        _copy(builder, op.source, op.destination, sizes, independent=not in_order)
    elif view := structured(op):
        _lower_structured(builder, op, view, in_order)


@dataclass
class LowerCopy(RewritePattern):
    overlaps: Overlaps

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.CopyOp, rewriter: PatternRewriter, /):
        in_order = any(self.overlaps.doubts(op))
        lower_to_loops(ScalarBuilder.before(op, rewriter), op, in_order)
        rewriter.erase(op)


class LowerRealloc(RewritePattern):
    """Allocates the new buffer, copies what fits, and frees the old one."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ReallocOp, rewriter: PatternRewriter, /):
        builder, type_ = ScalarBuilder.before(op, rewriter), op.result.type
        new = builder.value(memref.AllocOp(op.operands[1:], (), type_, op.alignment))
        kept = builder.extreme(
            arith.MinUIOp, builder.sizes(op.source) + builder.sizes(new)
        )
        _copy(builder, op.source, new, [kept])
        builder.insert(memref.DeallocOp.get(op.source))
        rewriter.replace(op, (), [new])


@dataclass
class LowerLinalgToLoops(RewritePattern):
    overlaps: Overlaps | None = None
    """If this is None, any operands may overlap, so all loops keep their order."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, SoftmaxOp):
            _lower_softmax(ScalarBuilder.before(op, rewriter), op)
            rewriter.erase(op)
        elif structured(op):
            in_order = self.overlaps is None or any(self.overlaps.doubts(op))
            lower_to_loops(ScalarBuilder.before(op, rewriter), op, in_order)
            rewriter.erase(op)


@dataclass(frozen=True, kw_only=True)
class LowerLinalgToLoopsPass(CheckedPass):
    """
    Turns linalg ops on memrefs, `memref.copy` and `memref.realloc` into `scf.for`
    nests of loads and stores. A parallel loop along which all operands are contiguous
    goes innermost. It is marked `independent_iterations` where that is proven. An op
    whose operands may overlap keeps its loops in their order.

        linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)

    becomes

        scf.for %i = %c0 to %c4 step %c1 {
          memref.store %x, %m[%i] : memref<4xf32>
        } {independent_iterations}
    """

    name = "lower-linalg-to-loops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        overlaps = Overlaps(module)
        patterns = LowerCopy(overlaps), LowerRealloc(), LowerLinalgToLoops(overlaps)
        rewrite_once(module, *patterns, inner_first=True)
