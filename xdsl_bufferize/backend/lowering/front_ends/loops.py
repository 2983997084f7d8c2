"""
Lowers scans, sorts, scatters and Fourier transforms on memrefs to scalar loops.

A *row* is a line of elements along the axis on which the op works.
"""

import math as python_math
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from xdsl.dialects import arith, math, memref, scf
from xdsl.dialects.builtin import MemRefType, f64, i64
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder, width_of
from xdsl_bufferize.dialects.front_ends import (
    Attention,
    Ranking,
    RowOperation,
    Scan,
    Scatter,
    Sort,
    TopK,
)
from xdsl_bufferize.dialects.iree_linalg_ext import FftOp
from xdsl_bufferize.ir.build.folding_builder import INDEX, Flag
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.manage.workspaces import new_workspace
from xdsl_bufferize.value_types.shaped import dimensions, element_of, shape_of
from xdsl_bufferize.value_types.slices import Index

Row: TypeAlias = Callable[[Index], list[Index]]
"""Maps a position within one row to the indices of that element."""


def run_body(builder: ScalarBuilder, body: Block, *arguments: SSAValue) -> SSAValue:
    """Insert a copy of an op's body on these arguments, and return what it yields."""
    assert body.parent is not None
    return builder.inline(body.parent.clone().block, arguments)[0]


@contextmanager
def workspace(
    builder: ScalarBuilder, op: Attention | Sort
) -> Generator[Sequence[SSAValue]]:
    """Yield the op's planned workspace, or allocate one and free it afterwards."""
    if op.workspace:
        yield op.workspace
        return
    buffers = new_workspace(builder, op)
    yield buffers
    for buffer in buffers:
        builder.insert(memref.DeallocOp.get(buffer))


@contextmanager
def scratch(
    builder: ScalarBuilder, shapes: Sequence[tuple[Attribute, Sequence[Index]]]
) -> Generator[list[SSAValue]]:
    """
    Yield new buffers with these element types and sizes, and free them afterwards.
    """
    buffers = [
        builder.new_buffer(MemRefType(element, dimensions(sizes)), sizes)
        for element, sizes in shapes
    ]
    yield buffers
    for buffer in buffers:
        builder.insert(memref.DeallocOp.get(buffer))


def converted(builder: ScalarBuilder, number: SSAValue, type_: Attribute) -> SSAValue:
    """Convert a float to another type, through `f64` if both have the same width."""
    if number.type == type_:
        return number
    if width_of(number.type) == width_of(type_):
        number = converted(builder, number, f64)
    kind = arith.ExtFOp if width_of(number.type) < width_of(type_) else arith.TruncFOp
    return builder.value(kind.create(operands=[number], result_types=[type_]))


def as_float(builder: ScalarBuilder, index: Index, type_: Attribute) -> SSAValue:
    if isinstance(index, int):
        return builder.constant(index, type_)
    integer = builder.resize(index, i64, signed=True)
    return builder.value(
        arith.SIToFPOp.create(operands=[integer], result_types=[type_])
    )


def require_equal(builder: ScalarBuilder, *shapes: Sequence[Index]) -> None:
    """Assert at run time that all these shapes are equal."""
    pairs = (pair for s in shapes[1:] for pair in zip(shapes[0], s, strict=True))
    same = builder.all(builder.compare("eq", a, b) for a, b in pairs)
    builder.require(same, Failure.SIZE, "the operands' sizes do not fit together")


def _other_sizes(
    builder: ScalarBuilder, op: RowOperation, buffer: SSAValue
) -> list[Index]:
    """Return a buffer's sizes without the one along the op's axis."""
    sizes = builder.sizes(buffer)
    return [*sizes[: op.axis], *sizes[op.axis + 1 :]]


@contextmanager
def _rows(
    builder: ScalarBuilder, op: RowOperation
) -> Generator[tuple[list[Index], Row]]:
    """Loop over all rows. It yields the row's own indices, and its `Row` function."""
    with builder.loops(_other_sizes(builder, op, op.operands[0])) as row:
        yield row, lambda position: [*row[: op.axis], position, *row[op.axis :]]


def lower_scan(builder: ScalarBuilder, op: Scan) -> None:
    """
    Emit the running totals of each row, and store the final total in `last`.

    The inclusive sums of [1, 2, 3] are [1, 3, 6]. An exclusive scan starts from the
    value in `last`: from 10, it gives [10, 11, 13]. `last` receives only a total that
    the body has computed, so a row of fewer than two elements leaves it unchanged.
    """
    source, totals, last = op.operands
    require_equal(builder, builder.sizes(source), builder.sizes(totals))
    require_equal(builder, _other_sizes(builder, op, source), builder.sizes(last))
    length, inclusive = builder.size(source, op.axis), op.inclusive.value.data
    with (
        builder.when(builder.compare("sgt", length, 0)),
        _rows(builder, op) as (row, at),
    ):

        def step(point: list[Index], total: Sequence[SSAValue]) -> list[SSAValue]:
            term = builder.load(
                source, at(builder.subtract(point[0], 0 if inclusive else 1))
            )
            builder.store(
                new := run_body(builder, op.body, *total, term), totals, at(*point)
            )
            return [new]

        first = builder.load(source, at(0)) if inclusive else builder.load(last, row)
        builder.store(first, totals, at(0))
        (total,) = builder.carrying_loops([(1, length, 1)], [first], step)
        with builder.when(builder.compare("sgt", length, 1)):
            builder.store(total, last, row)


@contextmanager
def _powers_of_two(builder: ScalarBuilder, end: Index) -> Generator[SSAValue]:
    """Loop over 1, 2, 4 and so on, while that is below `end`."""
    test, body = Block(arg_types=[INDEX]), Block(arg_types=[INDEX])
    with builder.at(InsertPoint.at_end(test)):
        more = builder.flag(builder.compare("slt", test.args[0], end))
        builder.insert(scf.ConditionOp(more, *test.args))
    with builder.at(InsertPoint.at_end(body)):
        yield body.args[0]
        builder.insert(scf.YieldOp(builder.apply(arith.MuliOp, body.args[0], 2)))
    builder.insert(scf.WhileOp([builder.index(1)], [INDEX], Region(test), Region(body)))


def _is_nan(builder: ScalarBuilder, number: SSAValue) -> SSAValue:
    return builder.value(arith.CmpfOp(number, number, "uno"))


def _without_nans(
    builder: ScalarBuilder, op: Ranking, *pair: SSAValue
) -> list[SSAValue]:
    """
    Replace two floats by keys that a plain comparison ranks as the op should.

    If either is a NaN, each NaN becomes an infinity and any other number zero.
    """
    flags, keys = [_is_nan(builder, each) for each in pair], list[SSAValue]()
    for number, is_nan in zip(pair, flags, strict=True):
        far = builder.constant(python_math.inf, number.type)
        if op.SIGNED_NANS:
            far = builder.apply(math.CopySignOp, far, number)
        keys.append(
            builder.select(builder.any(flags), builder.select(is_nan, far, 0), number)
        )
    return keys


def _precedes(
    builder: ScalarBuilder, op: Ranking, a: Sequence[SSAValue], b: Sequence[SSAValue]
) -> Flag:
    """
    Test whether the elements `a` must come strictly before the elements `b`.

    The op's comparison is asked both ways, since PyTorch's holds for equal elements and
    JAX's does not.
    """
    if op.ranks_nans:
        keys = _without_nans(builder, op, a[0], b[0])
        a, b = [keys[0], *a[1:]], [keys[1], *b[1:]]
    forward, backward = (
        run_body(
            builder, op.body, *(e for pair in zip(x, y, strict=True) for e in pair)
        )
        for x, y in ((a, b), (b, a))
    )
    return builder.both(forward, builder.negate(backward))


def _merge_runs(
    builder: ScalarBuilder,
    op: Sort,
    copies: Sequence[SSAValue],
    at: Row,
    width: SSAValue,
) -> None:
    """
    Merge each two neighbouring sorted runs of `width` elements, from the copy of a row
    back into the row.
    """
    length = builder.size(op.outputs[0], op.axis)
    with builder.loop(0, length, builder.multiply(width, 2)) as start:
        middle = builder.apply(arith.MinSIOp, builder.add(start, width), length)
        end = builder.apply(arith.MinSIOp, builder.add(middle, width), length)
        last = builder.subtract(end, 1)

        def take(point: list[Index], heads: Sequence[SSAValue]) -> list[SSAValue]:
            """Store the lesser head of the two runs, and return the new heads."""
            left, right = heads
            # The head of a finished run may lie past the row, so it is clamped.
            safe = [builder.apply(arith.MinSIOp, head, last) for head in heads]
            a, b = ([builder.load(copy, [head]) for copy in copies] for head in safe)
            from_right = builder.both(
                builder.compare("slt", right, end),
                builder.either(
                    builder.compare("sge", left, middle), _precedes(builder, op, b, a)
                ),
            )
            for output, x, y in zip(op.outputs, a, b, strict=True):
                builder.store(builder.select(from_right, y, x), output, at(*point))
            return [
                builder.select(from_right, left, builder.add(left, 1)),
                builder.select(from_right, builder.add(right, 1), right),
            ]

        builder.carrying_loops([(start, end, 1)], [start, middle], take)


def lower_sort(builder: ScalarBuilder, op: Sort) -> None:
    """
    Emit a stable merge sort, which needs room for one row of each operand.

    Sorted runs double in width until one fills the row:

        [3] [1] [4] [2]  ->  [1 3] [2 4]  ->  [1 2 3 4]
    """
    require_equal(builder, *map(builder.sizes, op.data_operands))
    for source, output in zip(op.inputs, op.outputs, strict=False):
        if source is not output:
            builder.insert(memref.CopyOp.create(operands=[source, output]))
    length = builder.size(op.outputs[0], op.axis)
    with (
        workspace(builder, op) as copies,
        _rows(builder, op) as (_, at),
        _powers_of_two(builder, length) as width,
    ):
        with builder.loop(0, length) as position:
            for output, copy in zip(op.outputs, copies, strict=True):
                builder.store(builder.load(output, at(position)), copy, [position])
        _merge_runs(builder, op, copies, at, width)


def lower_top_k(builder: ScalarBuilder, op: TopK) -> None:
    """
    Emit an insertion of each element into the sorted list of the best so far.

    An element walks down the list, and swaps with each entry that it beats. So 5 turns
    [7, 4, 2] into [7, 5, 4]. The earlier index wins a tie.
    """
    (values, *given), (best, indices) = op.inputs, op.outputs
    require_equal(builder, *map(builder.sizes, op.inputs))
    require_equal(builder, *map(builder.sizes, op.outputs))
    require_equal(
        builder, _other_sizes(builder, op, values), _other_sizes(builder, op, best)
    )
    greatest = (1 << width_of(element_of(indices.type)) - 1) - 1
    length, count = (builder.size(each, op.axis) for each in (values, best))
    with _rows(builder, op) as (_, at), builder.loop(0, length) as position:

        def offer(point: list[Index], offered: Sequence[SSAValue]) -> list[SSAValue]:
            """
            Keep the better of an entry and the offered element, and pass the other on.
            """
            (value, index), rank = offered, at(*point)
            held, held_index = builder.load(best, rank), builder.load(indices, rank)
            loses = _precedes(builder, op, [held], [value])
            is_earlier = builder.compare("slt", index, held_index)
            wins = builder.either(
                _precedes(builder, op, [value], [held]),
                builder.both(builder.negate(loses), is_earlier),
            )
            if op.ranks_nans:
                # An entry that was never filled has the greatest index.
                is_free = builder.compare("eq", held_index, greatest)
                wins = builder.either(
                    wins, builder.both(is_free, _is_nan(builder, value))
                )
            builder.store(builder.select(wins, value, held), best, rank)
            builder.store(builder.select(wins, index, held_index), indices, rank)
            return [
                builder.select(wins, held, value),
                builder.select(wins, held_index, index),
            ]

        offered = [builder.load(each, at(position)) for each in op.inputs]
        if not given:
            offered.append(
                builder.resize(position, element_of(indices.type), signed=True)
            )
        builder.carrying_loops([(0, count, 1)], offered, offer)


def lower_scatter(builder: ScalarBuilder, op: Scatter) -> None:
    """
    Emit loops that combine each window of updates into the target, in order.

    `starts` gives each window's corner in the target. A window is skipped if its mask
    is false, or if it lies outside and the op skips such windows.
    """
    (updates, starts, *masks), (target,) = op.inputs, op.outputs
    require_equal(
        builder, *(builder.sizes(each)[: op.batch_rank] for each in op.inputs)
    )
    sizes, bounds = builder.sizes(updates), builder.sizes(target)
    window = sizes[op.batch_rank :]
    missing = len(bounds) - len(window)
    with builder.loops(sizes[: op.batch_rank]) as number:
        corner: list[Index] = [0] * len(bounds)
        for position, axis in enumerate(op.dimension_map.get_values()):
            at = [*number, position][: len(shape_of(starts.type))]
            start = builder.as_index(builder.load(starts, at))
            if op.WRAPS_NEGATIVE:
                is_negative = builder.compare("slt", start, 0)
                start = builder.select(
                    is_negative, builder.add(start, bounds[axis]), start
                )
            corner[axis] = start
        flags: list[Flag] = [builder.load(mask, number) for mask in masks]
        if op.SKIPS_OUTSIDE:
            extent = [*[1] * missing, *window]
            for start, size, bound in zip(corner, extent, bounds, strict=True):
                flags.append(builder.compare("sge", start, 0))
                flags.append(
                    builder.compare("sle", start, builder.subtract(bound, size))
                )
        with builder.when(builder.all(flags)), builder.loops(window) as inner:
            at = list(map(builder.add, corner, [*[0] * missing, *inner]))
            update = builder.load(updates, [*number, *inner])
            new = run_body(builder, op.body, update, builder.load(target, at))
            builder.store(new, target, at)


def lower_fft(builder: ScalarBuilder, op: FftOp) -> None:
    """
    Emit one stage of a radix-2 Fourier transform, in place.

    Each butterfly takes two elements that lie `half` apart, and a twiddle factor `w`:

        low, high = low + w * high, low - w * high

    The two outputs hold the real parts and the imaginary parts.
    """
    (stage, *roots), parts = op.inputs, op.outputs
    require_equal(builder, *map(builder.sizes, parts))
    *rows, length = builder.sizes(parts[0])
    half = builder.apply(arith.ShLIOp, 1, builder.subtract(stage, 1))
    span = builder.multiply(half, 2)
    builder.require(
        builder.compare("ult", builder.subtract(stage, 1), 30),
        Failure.SIZE,
        "no such stage",
    )
    require_equal(builder, [builder.apply(arith.RemUIOp, length, span)], [0])
    require_equal(builder, [half], *map(builder.sizes, roots))
    with (
        builder.loops(rows) as row,
        builder.loop(0, length, span) as start,
        builder.loop(0, half) as offset,
    ):
        if roots:
            cos, sin = (builder.load(each, [offset]) for each in roots)
        else:
            cos, sin = _twiddle_factor(builder, offset, half, element_of(parts[0].type))
        low = [*row, builder.add(start, offset)]
        high = [*row, builder.add(low[-1], half)]
        c, d = (builder.load(part, high) for part in parts)
        cc, sd, cd, sc = (
            builder.apply(arith.MulfOp, *pair)
            for pair in ((cos, c), (sin, d), (cos, d), (sin, c))
        )
        turned = (
            builder.apply(arith.SubfOp, cc, sd),
            builder.apply(arith.AddfOp, cd, sc),
        )
        for part, term in zip(parts, turned, strict=True):
            old = builder.load(part, low)
            builder.store(builder.apply(arith.AddfOp, old, term), part, low)
            builder.store(builder.apply(arith.SubfOp, old, term), part, high)


def _twiddle_factor(
    builder: ScalarBuilder, offset: Index, half: Index, type_: Attribute
) -> list[SSAValue]:
    """Compute the real and the imaginary part of `exp(-i pi offset / half)`."""
    turn = builder.apply(
        arith.DivfOp, *(as_float(builder, i, f64) for i in (offset, half))
    )
    angle = builder.apply(arith.MulfOp, turn, builder.constant(-python_math.pi, f64))
    parts = (builder.value(kind(angle)) for kind in (math.CosOp, math.SinOp))
    return [converted(builder, part, type_) for part in parts]
