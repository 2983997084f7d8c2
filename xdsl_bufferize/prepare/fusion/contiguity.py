"""
Whether folding a transpose takes from its reader the loop that it vectorizes.

`c[i, j] += a[i, k] * t[k, j]` runs on vectors along `j`. If `t` is a transpose of `w`
and is folded, the op reads `w[j, k]`, and the lanes of a vector lie a row apart.
"""

from collections.abc import Sequence

from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from xdsl_bufferize.analysis.costs import COSTLY_CYCLES, cost_of, may_reorder
from xdsl_bufferize.analysis.size_guesses import guessed_iterations
from xdsl_bufferize.prepare.fusion.kernels import Evaluation, Kernel
from xdsl_bufferize.prepare.fusion.loops import LoopNest, Point
from xdsl_bufferize.prepare.fusion.recipes import Nest
from xdsl_bufferize.prepare.fusion.short_rows import LEAST_TIMED_ELEMENTS
from xdsl_bufferize.value_types.affine_forms import linear_form
from xdsl_bufferize.value_types.shaped import is_tensor, shape_of


def _loops_by_axis(value: SSAValue, map_: AffineMap, point: Point) -> list[set[int]]:
    """The reader's loops that move along each axis, apart from axes of size 1."""
    forms = (
        linear_form(expr, point)
        for expr, size in zip(map_.results, shape_of(value.type), strict=True)
        if size != 1
    )
    return [{loop.position for loop, _ in form.terms} for form in forms if form]


def _contiguous(axes: Sequence[set[int]]) -> set[int]:
    return axes[-1] if axes else set()


def _strided(axes: Sequence[set[int]]) -> set[int]:
    return set[int]().union(*axes[:-1]) - _contiguous(axes)


def _operand_axes(nest: Nest, number: int, point: Point) -> list[set[int]]:
    value = nest.op.operands[number]
    if not is_tensor(value.type):
        return []
    return _loops_by_axis(value, nest.view.indexing_maps[number], point)


def loses_contiguity(kernel: Kernel, view: Nest, point: Point) -> bool:
    """`view` only rearranges elements, and the kernel would run it at `point`."""
    reader, start = kernel.nest, kernel.root.point
    if reader.contraction and reader.contraction.has_tiled_kernel:
        return False
    # The loops along which the reader can vectorize.
    loops = _contiguous(_operand_axes(reader, len(reader.view.inputs), start))
    if reader.reduces and may_reorder(reader.view.body):
        kinds = enumerate(reader.view.iterator_types)
        loops |= {loop for loop, kind in kinds if kind is IteratorType.REDUCTION}
    own = _operand_axes(view, len(view.view.inputs), point)
    before, after = loops - _strided(own), set(loops)
    for number in view.operands:
        after -= _strided(_operand_axes(view, number, point))
    # The reader's other operands rule out some loops, with this view or without it.
    for access in kernel.root.elements.values():
        if access.value not in view.op.results:
            source = access.source
            if isinstance(source, Evaluation):
                inner = list(source.elements.values())
            else:
                inner = [access] if source is None else []
            for each in inner:
                sizes = shape_of(each.value.type)
                pairs = zip(each.point, sizes, strict=True)
                axes = [
                    {loop.position for loop, _ in i.terms} for i, n in pairs if n != 1
                ]
                before -= _strided(axes)
                after -= _strided(axes)
    return bool(before) and not after


def transposes(nest: Nest) -> bool:
    """Whether a large op reads an operand across its rows to write along a row."""
    if nest.reduces or guessed_iterations(nest.sizes) < LEAST_TIMED_ELEMENTS:
        return False
    point = LoopNest(nest.sizes).start()
    written = _contiguous(_operand_axes(nest, len(nest.view.inputs), point))
    read = (_operand_axes(nest, number, point) for number in nest.operands)
    return any(written & _strided(axes) for axes in read)


def needs_contiguity(nest: Nest) -> bool:
    """Whether the op has work like `exp`, which is slow in a transpose's blocks."""
    costs = map(cost_of, nest.work)
    is_costly = any(c.vectorizes and c.scalar_cycles > COSTLY_CYCLES for c in costs)
    return is_costly and not transposes(nest)
