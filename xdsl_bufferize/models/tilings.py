"""How the ops of linalg and of tensor are tiled."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod

from xdsl.dialects import arith, tensor
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.dialects.linalg import Structured, structured
from xdsl_bufferize.dialects.syntax import split_indices
from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.interfaces.tiling import Rows, Tile, Tiling
from xdsl_bufferize.ir.queries import (
    groups_of,
    padding,
    slice_of,
    tensor_operands,
    uniform_element,
)
from xdsl_bufferize.value_types.affine_forms import form_in_loops
from xdsl_bufferize.value_types.shaped import (
    Static,
    is_ranked,
    is_tensor,
    kept_dimensions,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index, Slice


def along(op: Operation, axis: int) -> Tiling:
    """
    Returns the tiling that slices all of the op's tensors alike along `axis`. It is
    right only if each row of a result depends on just that row of the operands.
    """
    return Tiling(
        operands=dict.fromkeys(tensor_operands(op), Rows(axis)),
        results=dict.fromkeys(range(len(op.results)), Rows(axis)),
    )


def across(op: Operation, axis: int) -> Iterator[Tiling]:
    """
    Yields a tiling along every axis but `axis`, for an op such as a sort that needs all
    of that one.
    """
    rank = len(shape_of(op.result_types[0]))
    return (along(op, other) for other in range(rank) if other != axis)


def _add_first_step(tile: Tile, index: SSAValue, point: InsertPoint) -> None:
    """Inside a tile's body, an index that counts from 0 must count from `first`."""
    with tile.builder.at(point):
        shifted = tile.insert(arith.AddiOp(index, tile.builder.index(tile.first)))
    index.replace_uses_with_if(shifted.result, lambda use: use.operation is not shifted)


# Structured ops.


def of_structured(op: Operation) -> Iterator[Tiling]:
    """Yields a tiling for each parallel loop, and then for the outermost reduction."""
    view = structured(op)
    sizes = view and view.loop_sizes()
    if view is None or sizes is None or op.get_attr_or_prop("library_call"):
        return
    if len(op.results) != len(view.outputs):
        return
    if any(structured(inner) for inner in view.body.walk() if inner.regions):
        return
    written = view.indexing_maps[len(view.inputs) :]
    plain = (AffineDimExpr, AffineConstantExpr)
    if not all(isinstance(e, plain) for map_ in written for e in map_.results):
        return
    long = [loop for loop, size in enumerate(sizes) if size != 1]
    in_all = [n for n in long if all(n in map_.used_dims() for map_ in written)]
    loops = [n for n in in_all if view.iterator_types[n] == IteratorType.PARALLEL]
    # Tiles of any later loop would change the order in which a sum gets its terms.
    for loop in [n for n in long if n not in in_all][:1]:
        if not any(loop in map_.used_dims() for map_ in written):
            loops.append(loop)
    for loop in loops:
        if (tiling := _along_loop(view, sizes, loop)) is not None:
            yield tiling


def _along_loop(view: Structured, sizes: Sequence[Static], loop: int) -> Tiling | None:
    """
    Returns the tiling whose steps are the iterations of one loop, or None if a range of
    iterations does not read a plain slice of each operand.
    """
    operands: dict[int, Rows] = {}
    values = (*view.inputs, *view.outputs)
    for number, map_ in enumerate(view.indexing_maps):
        if loop in map_.used_dims():
            rows = _rows_read(map_, sizes, loop)
            if rows is None or not is_tensor(values[number].type):
                return None
            operands[number] = rows
    first = len(view.inputs)
    results = {n - first: rows for n, rows in operands.items() if n >= first}
    if not results and any(rows.halo > 0 for rows in operands.values()):
        return None
    return Tiling(
        operands=operands, results=results, build=partial(_with_indices, loop)
    )


def _rows_read(map_: AffineMap, sizes: Sequence[Static], loop: int) -> Rows | None:
    """
    Returns the rows of an operand that a range of the loop's iterations reads, or None
    unless the loop indexes exactly one of its dimensions.
    """
    indexed = [(n, e) for n, e in enumerate(map_.results) if loop in e.used_dims()]
    if len(indexed) != 1:
        return None
    dimension, expr = indexed[0]
    if isinstance(expr, AffineDimExpr):
        return Rows(dimension)
    return _window(dimension, expr, sizes, loop)


def _window(
    dimension: int, expr: AffineExpr, sizes: Sequence[Static], loop: int
) -> Rows | None:
    """
    Returns the rows that an index such as `2 * loop + k` reads.

    With `k` below 3, one step reads 3 rows and the next starts 2 rows later, so the
    step is 2 and the halo is 1. Returns None if the index is not linear, has a negative
    term, or has another loop of dynamic size.
    """
    if (form := form_in_loops(expr)) is None or form.constant < 0:
        return None
    step, last = 0, form.constant
    for symbol, stride in form.terms:
        size = sizes[symbol.position]
        if stride < 0 or (symbol.position != loop and not size):
            return None
        if symbol.position == loop:
            step = stride
        elif size is not None:
            last += stride * (size - 1)
    if not step:
        return None
    return Rows(dimension, step=step, halo=last + 1 - step, partial=True)


def _with_indices(loop: int, tile: Tile) -> Sequence[SSAValue]:
    """Copies the op for a tile, and shifts each `linalg.index` of the tiled loop."""
    made = tile.copy()
    for inner in list(made.walk()):
        if isinstance(inner, IndexOp) and inner.dim.value.data == loop:
            _add_first_step(tile, inner.result, InsertPoint.after(inner))
    return made.results


# Views.


def of_extract_slice(op: tensor.ExtractSliceOp) -> Iterator[Tiling]:
    """
    Yields a tiling for each axis that has a static offset and a static, positive
    stride. The halo is negative for a stride above 1, since a tile ends at the last row
    that it reads.
    """
    part = slice_of(op)
    for kept, axis in enumerate(kept_dimensions(part.sizes, shape_of(op.result.type))):
        offset, stride = part.offsets[axis], part.strides[axis]
        if isinstance(offset, int) and isinstance(stride, int) and stride > 0:
            rows = Rows(axis, step=stride, offset=offset, halo=1 - stride, partial=True)
            build = partial(_extracted, axis)
            yield Tiling(operands={0: rows}, results={0: Rows(kept)}, build=build)


def _first_rows(part: Slice, axis: int, count: Index) -> Slice:
    """Returns the slice for a tile, which takes `count` rows of `axis` from 0 on."""
    offsets, sizes = list(part.offsets), list(part.sizes)
    offsets[axis], sizes[axis] = 0, count
    return Slice(offsets, sizes, part.strides)


def _extracted(axis: int, tile: Tile) -> Sequence[SSAValue]:
    part = _first_rows(slice_of(tile.op), axis, tile.count)
    return [tile.builder.extract_slice(tile.operands[0], part, tile.result_types[0])]


def of_insert_slice(op: tensor.InsertSliceOp) -> Iterator[Tiling]:
    """
    Yields a tiling for each axis that the slice covers from end to end, or that is
    open and which it covers from the start. There the source may end earlier.
    """
    part, whole = slice_of(op), shape_of(op.dest.type)
    for kept, axis in enumerate(kept_dimensions(part.sizes, shape_of(op.source.type))):
        is_open = whole[axis] is None
        is_covered = is_open or part.sizes[axis] == whole[axis]
        if is_covered and (part.offsets[axis], part.strides[axis]) == (0, 1):
            operands = {0: Rows(kept, clipped=is_open), 1: Rows(axis)}
            build = partial(_inserted, kept, axis)
            yield Tiling(operands=operands, results={0: Rows(axis)}, build=build)


def _inserted(kept: int, axis: int, tile: Tile) -> Sequence[SSAValue]:
    count = tile.sizes_of(tile.op.operands[0])[kept]
    part = _first_rows(slice_of(tile.op), axis, count)
    return [tile.builder.insert_slice(tile.operands[0], tile.operands[1], part)]


def of_regrouping(op: Operation) -> Iterator[Tiling]:
    """
    Yields a tiling for each group of dimensions that a reshape joins or splits.

    A step is one row of the outermost dimension of a group. Where `8x4` is joined into
    `32`, that is four rows of the joined dimension.
    """
    expands = isinstance(op, tensor.ExpandShapeOp)
    fine = shape_of(op.result_types[0] if expands else op.operand_types[0])
    for coarse_axis, group in enumerate(groups_of(op)):
        long = [axis for axis in group if fine[axis] != 1]
        inner = [fine[axis] for axis in long[1:]]
        if not long or not all(inner):
            continue
        coarse = Rows(coarse_axis, step=prod(size or 1 for size in inner))
        if expands:
            results = {0: Rows(long[0])}
            yield Tiling(operands={0: coarse}, results=results, build=_expanded)
        else:
            yield Tiling(operands={0: Rows(long[0])}, results={0: coarse})


def _expanded(tile: Tile) -> Sequence[SSAValue]:
    sizes = tile.sizes_of(tile.op.results[0])
    return [tile.builder.expand(tile.operands[0], groups_of(tile.op), sizes)]


# Ops that make a new tensor.


def of_pad(op: tensor.PadOp) -> Iterator[Tiling]:
    """
    Yields a tiling for each axis whose low padding is static, if the pad has one value
    all over.
    """
    if uniform_element(op.region.block) is None or op.get_attr_or_prop("nofold"):
        return
    for axis, before in enumerate(padding(op)[0]):
        if isinstance(before, int):
            rows = Rows(axis, offset=-before, clipped=True)
            build = partial(_padded, axis, before)
            yield Tiling(operands={0: rows}, results={0: Rows(axis)}, build=build)


def _padded(axis: int, before: int, tile: Tile) -> Sequence[SSAValue]:
    """
    Builds a tile of a pad, which has a border only where it reaches past an end of the
    source. `before` is the whole pad's low padding along `axis`.
    """
    op, emit = tile.op, tile.builder
    assert isinstance(op, tensor.PadOp)
    low, high = padding(op)
    if (low[axis], high[axis]) != (0, 0):
        missing = emit.maximum(emit.subtract(before, tile.first), 0) if before else 0
        low[axis] = emit.minimum(missing, tile.count) if before else 0
        border = emit.subtract(tile.count, tile.sizes_of(op.source)[axis])
        high[axis] = emit.subtract(border, low[axis]) if high[axis] != 0 else 0
    static_low, dynamic_low = split_indices(low)
    static_high, dynamic_high = split_indices(high)
    made = tensor.PadOp.build(
        operands=[tile.operands[0], dynamic_low, dynamic_high],
        result_types=tile.result_types,
        properties={"static_low": static_low, "static_high": static_high},
        regions=[op.region.clone()],
    )
    return tile.insert(made).results


def of_concat(op: tensor.ConcatOp) -> Iterator[Tiling]:
    """
    Yields a tiling along each other axis, and then along the joined one if the
    operands' sizes in it are static. There, an operand that a tile misses gives an
    empty slice.
    """
    axis = op.dim.value.data
    yield from across(op, axis)
    operands, start = dict[int, Rows](), 0
    for number, piece in enumerate(op.operands):
        if (size := shape_of(piece.type)[axis]) is None:
            return
        operands[number] = Rows(axis, offset=-start, clipped=True)
        start += size
    yield Tiling(operands=operands, results={0: Rows(axis)})


def of_generate(op: GenerateOp) -> Iterator[Tiling]:
    for axis in range(len(shape_of(op.result.type))):
        yield Tiling(operands={}, results={0: Rows(axis)}, build=partial(_made, axis))


def _made(axis: int, tile: Tile) -> Sequence[SSAValue]:
    """Builds a tile of a `tensor.generate`, with its index along `axis` shifted."""
    sizes = tile.sizes_of(tile.op.results[0])
    made = GenerateOp.create(
        operands=[size for size in sizes if isinstance(size, SSAValue)],
        result_types=tile.result_types,
        regions=[tile.op.regions[0].clone()],
    )
    body = tile.insert(made).body.block
    _add_first_step(tile, body.args[axis], InsertPoint.at_start(body))
    return made.results


def of_cast(op: tensor.CastOp) -> Iterator[Tiling]:
    if is_ranked(op.source.type) and is_ranked(op.dest.type):
        yield from (along(op, axis) for axis in range(len(shape_of(op.dest.type))))
