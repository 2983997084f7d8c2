"""A linalg op as loops that each move its operands by constant strides."""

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
    """For each stream of the nest, in elements."""
    reduces: bool = False
    """It moves no output, so its iterations keep their order."""


@dataclass(frozen=True)
class Stream:
    """Something that the loops move: a memref, or the value of a `linalg.index`."""

    buffer: SSAValue | None
    number: int
    """The body's argument that a memref's element becomes, or the index's loop."""
    start: Index = 0


@dataclass(frozen=True)
class LoopNest:
    loops: Sequence[Loop]
    """None has the static size 1."""
    streams: Sequence[Stream]
    outputs: int
    """So many of the streams come first, and take what the body yields."""
    scalars: dict[int, SSAValue]
    """The inputs that are no memrefs, by the body's argument."""
    body: Block

    @property
    def sizes(self) -> list[Index]:
        return [loop.size for loop in self.loops]


def _is_strided(value: SSAValue) -> bool:
    if not isa(type_ := value.type, MemRefType) or not strides_and_offset(type_):
        return False
    return is_number(element_of(type_)) or is_complex(element_of(type_))


def is_regular(view: Structured) -> bool:
    """Whether all is linear, and each loop indexes all outputs by itself, or none."""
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


def loop_nest(code: KernelBuilder, op: Operation, view: Structured) -> LoopNest | None:
    """Of a regular op. None if several of its iterations write one element."""
    sizes, arguments = loop_sizes(code, op, view), view.body.args
    operands, first_output = (*view.inputs, *view.outputs), len(view.inputs)
    streams, scalars = list[Stream](), dict[int, SSAValue]()
    moves: list[dict[int | None, Index]] = []
    for n in (*range(first_output, len(operands)), *range(first_output)):
        if n < first_output and arguments[n].first_use is None:
            continue
        if not is_buffer(operands[n].type):
            scalars[n] = operands[n]
            continue
        move: dict[int | None, Index] = {}
        exprs = view.indexing_maps[n].results
        for expr, stride in zip(exprs, code.strides(operands[n]), strict=True):
            form = form_in_loops(expr)
            assert form is not None
            factors = [(loop.position, factor) for loop, factor in form.terms]
            for dim, factor in [(None, form.constant), *factors]:
                move[dim] = code.add(move.get(dim, 0), code.multiply(stride, factor))
        streams.append(Stream(operands[n], n, move.get(None, 0)))
        moves.append(move)
    indexed = {
        each.dim.value.data for each in view.body.walk() if type(each) is IndexOp
    }
    for dim in sorted(indexed):
        streams.append(Stream(None, dim))
        moves.append({dim: 1})
    loops, outputs = list[Loop](), len(view.outputs)
    for dim, size in enumerate(sizes):
        if size != 1:
            strides = tuple(move.get(dim, 0) for move in moves)
            loops.append(Loop(size, strides, reduces=dim not in moves[0]))
            if not loops[-1].reduces and 0 in strides[:outputs]:
                return None
    return LoopNest(loops, streams, outputs, scalars, view.body)


def merged(code: KernelBuilder, loops: Iterable[Loop]) -> list[Loop]:
    """Neighbours become one loop where each stream runs on from one to the other."""
    result: list[Loop] = []
    for loop in loops:
        outer = result[-1] if result else None
        if outer and outer.reduces == loop.reduces and _continues(outer, loop):
            result[-1] = replace(loop, size=code.multiply(outer.size, loop.size))
        else:
            result.append(loop)
    return result


def _continues(outer: Loop, inner: Loop) -> bool:
    return all(
        far == near * inner.size
        if isinstance(near, int) and isinstance(inner.size, int)
        else (near, far) in ((0, 0), (1, inner.size))
        for far, near in zip(outer.strides, inner.strides, strict=True)
    )


def by_stride(loops: Iterable[Loop], stream: int) -> list[Loop]:
    """Those that move the stream least come last. Dynamic strides keep their order."""

    def distance(loop: Loop) -> float:
        stride = loop.strides[stream]
        return abs(stride) if isinstance(stride, int) else float("inf")

    return sorted(loops, key=distance, reverse=True)
