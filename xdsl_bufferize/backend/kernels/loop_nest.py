"""
Describes a linalg op as loops that each move its operands by constant strides.

Take `c[i, j] = a[j, i]`, where `c` is 4x8 and `a` is 8x4. The operands are `c` and `a`,
outputs first. Loop `i` has size 4 and strides (8, 1), and loop `j` has size 8 and
strides (1, 4).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineDimExpr,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.kernels.size_bounds import note_bounds
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import loop_sizes
from xdsl_bufferize.dialects.linalg import Structured
from xdsl_bufferize.value_types.affine_forms import form_in_loops
from xdsl_bufferize.value_types.shaped import (
    element_of,
    is_buffer,
    is_complex,
    is_number,
    strides_and_offset,
)
from xdsl_bufferize.value_types.slices import Index


@dataclass(frozen=True)
class Loop:
    size: Index
    strides: tuple[Index, ...]
    """An iteration moves each operand of the nest by this many elements."""
    reduces: bool = False
    """
    Whether the loop moves no output, so that its iterations must keep their
    order.
    """


@dataclass(frozen=True)
class StridedOperand:
    """An operand is a memref, or a `linalg.index`, that the loops step through."""

    buffer: SSAValue | None
    number: int
    """The argument of the body that a memref's element becomes, or an index's loop."""
    start: Index = 0
    """The offset, in elements, of what the first iteration touches."""


@dataclass(frozen=True)
class LoopNest:
    loops: Sequence[Loop]
    """Loops of static size 1 are left out."""
    operands: Sequence[StridedOperand]
    outputs: int
    """The first so many operands are outputs, which take what the body yields."""
    scalars: dict[int, SSAValue]
    """These inputs are not memrefs. The key is the number of the body's argument."""
    body: Block

    @property
    def sizes(self) -> list[Index]:
        return [loop.size for loop in self.loops]


def _is_strided(value: SSAValue) -> bool:
    """Whether the value is a memref of numbers whose layout has strides."""
    if not isa(type_ := value.type, MemRefType) or not strides_and_offset(type_):
        return False
    return is_number(element_of(type_)) or is_complex(element_of(type_))


def is_regular(view: Structured) -> bool:
    """
    Whether the op can be described by strides.

    Its indexing maps must be linear. Each loop must either be parallel and index a
    dimension of every output by itself, or index no output at all.
    """
    operands = (*view.inputs, *view.outputs)
    for operand, map_ in zip(operands, view.indexing_maps, strict=True):
        if is_buffer(operand.type) and not (
            _is_strided(operand) and all(map(form_in_loops, map_.results))
        ):
            return False
    written = view.indexing_maps[len(view.inputs) :]
    return bool(written) and all(
        (
            all(AffineDimExpr(dim) in map_.results for map_ in written)
            and kind is IteratorType.PARALLEL
        )
        or not any(dim in map_.used_dims() for map_ in written)
        for dim, kind in enumerate(view.iterator_types)
    )


def loop_nest(
    builder: KernelBuilder,
    op: Operation,
    view: Structured,
    bounds: Sequence[int | None] = (),
) -> LoopNest | None:
    """
    Describes an op that `is_regular`, and emits its dynamic sizes and strides.

    Returns None if several iterations of a parallel loop would write one element.
    `bounds` has what is known of the sizes of its loops.
    """
    sizes, arguments = loop_sizes(builder, op, view), view.body.args
    note_bounds(sizes, bounds)
    operands, first_output = (*view.inputs, *view.outputs), len(view.inputs)
    strided, scalars = list[StridedOperand](), dict[int, SSAValue]()
    # Each operand has a stride for each loop that moves it, and its offset
    # under None.
    operand_strides: list[dict[int | None, Index]] = []
    for n in (*range(first_output, len(operands)), *range(first_output)):
        if n < first_output and arguments[n].first_use is None:
            continue
        if not is_buffer(operands[n].type):
            scalars[n] = operands[n]
            continue
        by_loop: dict[int | None, Index] = {}
        exprs = view.indexing_maps[n].results
        for expr, stride in zip(exprs, builder.strides(operands[n]), strict=True):
            form = form_in_loops(expr)
            assert form is not None
            factors = [(loop.position, factor) for loop, factor in form.terms]
            for dim, factor in [(None, form.constant), *factors]:
                by_loop[dim] = builder.add(
                    by_loop.get(dim, 0), builder.multiply(stride, factor)
                )
        strided.append(StridedOperand(operands[n], n, by_loop.get(None, 0)))
        operand_strides.append(by_loop)
    indexed = {
        each.dim.value.data for each in view.body.walk() if type(each) is IndexOp
    }
    for dim in sorted(indexed):
        strided.append(StridedOperand(None, dim))
        operand_strides.append({dim: 1})
    loops, outputs = list[Loop](), len(view.outputs)
    for dim, size in enumerate(sizes):
        # A dynamic size that is at most 1 may still be 0, so its loop stays.
        if size != 1:
            strides = tuple(by_loop.get(dim, 0) for by_loop in operand_strides)
            loops.append(Loop(size, strides, reduces=dim not in operand_strides[0]))
            if not loops[-1].reduces and 0 in strides[:outputs]:
                return None
    return LoopNest(loops, strided, outputs, scalars, view.body)


def merged(builder: KernelBuilder, loops: Iterable[Loop]) -> list[Loop]:
    """
    Merges neighbouring loops through which every operand runs without a gap.

    Sizes 4 and 8 with strides 8 and 1 become one loop of size 32 and stride 1.
    """
    result: list[Loop] = []
    for loop in loops:
        outer = result[-1] if result else None
        if outer and outer.reduces == loop.reduces and _continues(outer, loop):
            result[-1] = replace(loop, size=builder.multiply(outer.size, loop.size))
        else:
            result.append(loop)
    return result


def _continues(outer: Loop, inner: Loop) -> bool:
    """
    Whether a step of `outer` moves each operand as far as all of `inner`
    does.
    """
    return all(
        far == near * inner.size
        if isinstance(near, int) and isinstance(inner.size, int)
        else (near, far) in ((0, 0), (1, inner.size))
        for far, near in zip(outer.strides, inner.strides, strict=True)
    )


def by_stride(loops: Iterable[Loop], operand: int) -> list[Loop]:
    """
    Sorts loops by their stride in one operand, the longest first.

    Dynamic strides count as the longest, and keep their order.
    """

    def distance(loop: Loop) -> float:
        stride = loop.strides[operand]
        return abs(stride) if isinstance(stride, int) else float("inf")

    return sorted(loops, key=distance, reverse=True)
