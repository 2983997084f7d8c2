"""
Finds the fusions that would take from an op the loop along which it vectorizes.

`c[i, j] += a[i, k] * t[k, j]` runs on vectors along `j`. If `t` is a transpose of `w`
and is folded, the op reads `w[j, k]`, and the lanes of a vector lie a row apart.
"""

from collections.abc import Sequence

from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from xdsl_bufferize.analysis.costs import COSTLY_CYCLES, cost_of, may_reorder
from xdsl_bufferize.analysis.size_guesses import guessed_iterations
from xdsl_bufferize.prepare.fusion.fused_ops import Access, Evaluation, FusedOp
from xdsl_bufferize.prepare.fusion.loops import FusedLoops, Point
from xdsl_bufferize.prepare.fusion.recipes import Nest
from xdsl_bufferize.prepare.fusion.short_rows import MIN_TIMED_ELEMENTS
from xdsl_bufferize.value_types.affine_forms import linear_form
from xdsl_bufferize.value_types.shaped import is_tensor, shape_of


def _loops_by_axis(value: SSAValue, map_: AffineMap, point: Point) -> list[set[int]]:
    """
    Lists the reader's loops that move along each axis, leaving out axes of size 1.
    """
    forms = (
        linear_form(expr, point)
        for expr, size in zip(map_.results, shape_of(value.type), strict=True)
        if size != 1
    )
    return [{loop.position for loop, _ in form.terms} for form in forms if form]


def _contiguous(axes: Sequence[set[int]]) -> set[int]:
    """Returns the loops that move along the last axis."""
    return axes[-1] if axes else set()


def _strided(axes: Sequence[set[int]]) -> set[int]:
    """Returns the loops that move only along other axes than the last."""
    return set[int]().union(*axes[:-1]) - _contiguous(axes)


def _operand_axes(nest: Nest, number: int, point: Point) -> list[set[int]]:
    """Lists the loops that move along each axis of one of the op's operands."""
    value = nest.op.operands[number]
    if not is_tensor(value.type):
        return []
    return _loops_by_axis(value, nest.view.indexing_maps[number], point)


def _strided_reads(access: Access) -> set[int]:
    """
    Returns the loops that stride through an access, or through its operands.

    An access without a source is read from memory: for `x[j, i]` this gives `j`. If a
    fused op computes the element, the reads of that op count instead, but only one
    level deep. A splat, a pad or a concatenation gives no loops.
    """
    reads: list[Access] = []
    if access.source is None:
        reads.append(access)
    elif isinstance(access.source, Evaluation):
        reads += access.source.elements.values()
    loops: set[int] = set()
    for read in reads:
        axes = [
            {loop.position for loop, _ in index.terms}
            for index, size in zip(read.point, shape_of(read.value.type), strict=True)
            if size != 1
        ]
        loops |= _strided(axes)
    return loops


def loses_contiguity(fused_op: FusedOp, view: Nest, point: Point) -> bool:
    """
    Whether folding `view` leaves the fused op no loop to vectorize, where it had one.

    `view` only rearranges elements, and the fused op would run it at `point`.
    """
    reader, start = fused_op.nest, fused_op.root.point
    if reader.contraction and reader.contraction.has_tiled_kernel:
        return False
    # The reader can vectorize along the rows of its output, and along a sum that may be
    # reordered.
    loops = _contiguous(_operand_axes(reader, len(reader.view.inputs), start))
    if reader.reduces and may_reorder(reader.view.body):
        kinds = enumerate(reader.view.iterator_types)
        loops |= {loop for loop, kind in kinds if kind is IteratorType.REDUCTION}
    own = _operand_axes(view, len(view.view.inputs), point)
    before, after = loops - _strided(own), set(loops)
    for number in view.operands:
        after -= _strided(_operand_axes(view, number, point))
    # The reader's other operands rule out some loops, with this view or without it.
    for access in fused_op.root.elements.values():
        if access.value not in view.op.results:
            ruled_out = _strided_reads(access)
            before -= ruled_out
            after -= ruled_out
    return bool(before) and not after


def transposes(nest: Nest) -> bool:
    """Whether a large op reads an operand across its rows to write along a row."""
    if nest.reduces or guessed_iterations(nest.sizes) < MIN_TIMED_ELEMENTS:
        return False
    point = FusedLoops(nest.sizes).start()
    written = _contiguous(_operand_axes(nest, len(nest.view.inputs), point))
    read = (_operand_axes(nest, number, point) for number in nest.operands)
    return any(written & _strided(axes) for axes in read)


def needs_contiguity(nest: Nest) -> bool:
    """Whether the op has work like `exp`, which is slow in a transpose's blocks."""
    costs = map(cost_of, nest.work)
    is_costly = any(c.vectorizes and c.scalar_cycles > COSTLY_CYCLES for c in costs)
    return is_costly and not transposes(nest)
