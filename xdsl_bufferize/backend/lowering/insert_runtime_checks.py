"""Inserts the assertions that turn a bad index or size into an error, not a crash."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import IntegerType, MemRefType, ModuleOp, f64
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.ir.affine import (
    AffineDimExpr,
    AffineExpr,
)
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.core.scalar_builder import (
    ScalarBuilder,
    known,
    width_of,
)
from xdsl_bufferize.backend.lowering.check_constant_writes import (
    check_constant_writes,
)
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import (
    buffer_operands,
    loop_sizes,
)
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    FRAME_BYTES,
    is_in_frame,
    item_bytes,
)
from xdsl_bufferize.backend.lowering.merge_size_arithmetic import MergeSizeArithmetic
from xdsl_bufferize.backend.lowering.proven_checks import (
    EraseProvenChecks,
    planned_views,
)
from xdsl_bufferize.dialects.linalg import SoftmaxOp, Structured, structured
from xdsl_bufferize.dialects.memref import ReallocOp, ReshapeOp
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.ir.queries import groups_of, slice_of
from xdsl_bufferize.value_types.affine_forms import form_in_loops
from xdsl_bufferize.value_types.shaped import (
    all_sizes,
    has_identity_layout,
    is_ranked,
    shape_of,
    strides_and_offset,
)
from xdsl_bufferize.value_types.slices import Index

_TOO_MANY_BYTES = {32: (1 << 31, "2 GiB"), 64: (1 << 60, "1 EiB")}
"""For each width of `index`, the buffer size that is refused, and its name."""


def _is_in_bounds(builder: ScalarBuilder, index: Index, size: Index) -> Flag:
    """Test `0 <= index < size`. A loop with fitting static bounds needs no test."""
    if isinstance(index, BlockArgument) and index.index == 0 and isinstance(size, int):
        loop = index.block.parent_op()
        if isinstance(loop, scf.ForOp):
            start, end = known(loop.lb), known(loop.ub)
            if isinstance(start, int) and isinstance(end, int):
                if start >= 0 and 0 <= end <= size:
                    return True
    return builder.compare("ult", index, size)


def _require_same_sizes(
    builder: ScalarBuilder, a: Sequence[Index], b: Sequence[Index], what: str
) -> None:
    """Assert that two shapes are equal. `what` names them in the message."""
    equal = [
        builder.compare("eq", x, y) for x, y in zip(a, b, strict=True) if x is not y
    ]
    builder.require(builder.all(equal), Failure.SIZE, f"{what} disagree")


def _value_range(
    builder: ScalarBuilder, expr: AffineExpr, sizes: Sequence[Index]
) -> tuple[Index, Index] | None:
    """
    Return the minimum and the maximum of an expression over loops of these sizes.

    For `2 * i - j` and sizes [4, 3], they are -2 and 6. The result is None if the
    expression is not linear.
    """
    if (form := form_in_loops(expr)) is None:
        return None
    low: Index = form.constant
    high: Index = form.constant
    for loop, factor in form.terms:
        span = builder.multiply(builder.subtract(sizes[loop.position], 1), factor)
        if factor < 0:
            low = builder.add(low, span)
        else:
            high = builder.add(high, span)
    return low, high


def _check_structured(builder: ScalarBuilder, op: Operation, view: Structured) -> None:
    """Assert that the loops of a linalg op stay within each of its operands."""
    loops = loop_sizes(builder, op, view)
    for buffer, map_ in buffer_operands(view):
        number = op.operands.index(buffer)
        message = f"the sizes of operand {number} of {op.name} do not fit the others"
        for expr, size in zip(map_.results, builder.sizes(buffer), strict=True):
            if isinstance(expr, AffineDimExpr):
                fits = builder.compare("eq", size, loops[expr.position])
                builder.require(fits, Failure.SIZE, message)
                continue
            has_no_iterations = builder.any(
                builder.compare("eq", iterations, 0) for iterations in loops
            )
            if ends := _value_range(builder, expr, loops):
                fits = builder.all(builder.compare("ult", end, size) for end in ends)
                builder.require(
                    builder.any([has_no_iterations, fits]), Failure.SIZE, message
                )
                continue
            # An expression that is not linear is checked at each of its points.
            used = expr.used_dims()
            with builder.loops(
                [n if d in used else 1 for d, n in enumerate(loops)]
            ) as at:
                fits = builder.compare("ult", builder.affine(expr, at, len(at)), size)
                builder.require(
                    builder.any([has_no_iterations, fits]), Failure.SIZE, message
                )


def _check_subview(builder: ScalarBuilder, op: memref.SubviewOp) -> None:
    """
    Assert that the slice, along each dimension, is empty or has its first and its last
    element inside the source.
    """
    fits: list[Flag] = []
    for start, size, step, whole in zip(
        *slice_of(op), builder.sizes(op.source), strict=True
    ):
        start, size, step = known(start), known(size), known(step)
        last = builder.add(start, builder.multiply(builder.subtract(size, 1), step))
        inside = [_is_in_bounds(builder, start, whole)]
        if last is not start:
            # Bounding the size and the step keeps the product in `last` from wrapping
            # around.
            short = [
                builder.compare("eq", step, 0),
                builder.compare("ule", size, whole),
            ]
            inside += [builder.compare("ult", last, whole), builder.any(short)]
            if not isinstance(step, int):
                # As one unsigned comparison, this tests `abs(step) <= whole`.
                near = builder.compare(
                    "ule", builder.add(step, whole), builder.multiply(whole, 2)
                )
                inside.append(builder.any([near, builder.compare("eq", size, 1)]))
        inside.append(builder.compare("sgt", size, 0))
        fits.append(builder.any([builder.compare("eq", size, 0), builder.all(inside)]))
    builder.require(builder.all(fits), Failure.BOUNDS, "a slice is out of bounds")


def _check_cast(builder: ScalarBuilder, op: memref.CastOp) -> None:
    """Assert the sizes, the strides and the offset that a cast makes static."""
    source, target = op.source.type, op.dest.type
    if not (isa(source, MemRefType) and isa(target, MemRefType)):
        return
    sizes = builder.sizes(op.source)
    wanted = [
        a if b is None else b for a, b in zip(sizes, shape_of(target), strict=True)
    ]
    _require_same_sizes(
        builder, sizes, wanted, f"a buffer's sizes and those of {target}"
    )
    have, want = strides_and_offset(source), strides_and_offset(target)
    if not (have and want):
        return
    # Position 0 is the offset, and the others are the strides.
    claims = [
        (number, claim)
        for number, (fact, claim) in enumerate(
            zip((have[1], *have[0]), (want[1], *want[0]), strict=True)
        )
        if fact is None and claim is not None
    ]
    if claims:
        parts = builder.insert(memref.ExtractStridedMetaDataOp(op.source))
        # The stride of a dimension of size 1 does not matter. The offset always
        # does, so it is paired with the size 2.
        actual, spans = (parts.offset, *parts.strides), (2, *sizes)
        fits = builder.all(
            builder.any(
                [
                    builder.compare("eq", actual[n], c),
                    builder.compare("eq", spans[n], 1),
                ]
            )
            for n, c in claims
        )
        empty = [builder.compare("eq", size, 0) for size in sizes]
        message = f"a buffer does not have the layout of {target}"
        builder.require(builder.any([fits, *empty]), Failure.SIZE, message)


def _require_natural(builder: ScalarBuilder, sizes: Sequence[Index]) -> None:
    natural = builder.all(builder.compare("sge", size, 0) for size in sizes)
    builder.require(natural, Failure.SIZE, "a size is negative")


def _require_valid_sizes(
    builder: ScalarBuilder, sizes: Sequence[Index], index_bits: int, item: int = 1
) -> None:
    """
    Assert that no size is negative, and that a buffer of these sizes, with `item` bytes
    an element, is small enough for `index` to address.
    """
    dynamic = [size for size in sizes if not isinstance(size, int)]
    if not dynamic:
        return
    _require_natural(builder, dynamic)
    # A product of floats does not wrap, and is exact while it is small.
    total = builder.constant(item * prod(n for n in sizes if isinstance(n, int)), f64)
    for size in dynamic:
        size = builder.resize(size, IntegerType(index_bits), signed=True)
        total = builder.apply(
            arith.MulfOp, total, builder.value(arith.SIToFPOp(size, f64))
        )
    limit, text = _TOO_MANY_BYTES[index_bits]
    small = builder.value(arith.CmpfOp(total, builder.constant(limit, f64), "olt"))
    builder.require(
        small,
        Failure.MEMORY,
        f"out of memory: a buffer is too large, at {text} or more",
    )


def _check_division(
    builder: ScalarBuilder, a: SSAValue, b: SSAValue, signed: bool, bits: int
) -> None:
    """Assert that `a / b` neither divides by zero nor overflows."""
    builder.require(builder.compare("ne", b, 0), Failure.DIVISION, "division by zero")
    divisor = known(b)
    if signed and (not isinstance(divisor, int) or divisor == -1):
        fits = [
            builder.compare("ne", a, -(1 << bits - 1)),
            builder.compare("ne", b, -1),
        ]
        builder.require(
            builder.any(fits), Failure.DIVISION, "a signed division overflows"
        )


def check_new_buffer(
    builder: ScalarBuilder, op: Operation, dynamic: Sequence[SSAValue], index_bits: int
) -> Index:
    """Check the sizes of the buffer that an op makes, and return its size in bytes."""
    type_ = op.result_types[0]
    sizes, item = all_sizes(type_, dynamic), item_bytes(op, type_, index_bits)
    _require_valid_sizes(builder, sizes, index_bits, item)
    return builder.product([item, *sizes])


def _check_expand_shape(
    builder: ScalarBuilder, op: memref.ExpandShapeOp, index_bits: int
) -> None:
    """Assert that each group of new sizes multiplies to the size that it splits."""
    sizes = join_indices(op.static_output_shape.get_values(), op.output_shape)
    _require_valid_sizes(builder, sizes, index_bits)
    joined = [builder.product(sizes[dim] for dim in group) for group in groups_of(op)]
    _require_same_sizes(
        builder, joined, builder.sizes(op.src), "the sizes of a reshape"
    )


def _check_collapse_shape(builder: ScalarBuilder, op: memref.CollapseShapeOp) -> None:
    """Assert that each group of dimensions has the result's size and is contiguous."""
    sizes = builder.sizes(op.src)
    for group, size in zip(groups_of(op), shape_of(op.result.type), strict=True):
        if size is not None:
            joined = [builder.product(sizes[dim] for dim in group)]
            _require_same_sizes(builder, joined, [size], "the sizes of a reshape")
    if not isa(op.src.type, MemRefType) or has_identity_layout(op.src.type):
        return
    strides, fits = builder.strides(op.src), list[Flag]()
    for group in groups_of(op):
        # Going outwards, each stride must equal the span of the dimension before it.
        # Dimensions of size 1 are skipped.
        span: Index = 0
        has_inner: Flag = False
        for dim in reversed(group):
            is_long = builder.compare("ne", sizes[dim], 1)
            follows = builder.compare("eq", strides[dim], span)
            fits.append(
                builder.either(
                    builder.negate(builder.both(has_inner, is_long)), follows
                )
            )
            span = known(
                builder.select(
                    is_long, builder.multiply(strides[dim], sizes[dim]), span
                )
            )
            has_inner = builder.either(has_inner, is_long)
    empty = [builder.compare("eq", size, 0) for size in sizes]
    message = "the dimensions that are collapsed are not contiguous"
    builder.require(builder.any([builder.all(fits), *empty]), Failure.SIZE, message)


def _check_reshape(builder: ScalarBuilder, op: ReshapeOp, index_bits: int) -> None:
    """Assert that the new shape is valid, and has as many elements as the old one."""
    sizes = [
        builder.as_index(builder.load(op.shape, [dim])) if size is None else size
        for dim, size in enumerate(shape_of(op.result.type))
    ]
    _require_valid_sizes(builder, sizes, index_bits)
    new, old = builder.product(sizes), builder.product(builder.sizes(op.source))
    _require_same_sizes(builder, [new], [old], "the sizes of a reshape")


def _check(builder: ScalarBuilder, op: Operation, index_bits: int) -> None:
    """Insert whichever checks this op needs."""
    match op:
        case memref.LoadOp() | memref.StoreOp():
            pairs = zip(op.indices, builder.sizes(op.memref), strict=True)
            fits = builder.all(_is_in_bounds(builder, *pair) for pair in pairs)
            builder.require(fits, Failure.BOUNDS, "an index is out of bounds")
        case arith.DivSIOp() | arith.DivUIOp() | arith.RemSIOp() | arith.RemUIOp():
            signed = isinstance(op, arith.DivSIOp | arith.RemSIOp)
            _check_division(
                builder, op.lhs, op.rhs, signed, width_of(op.lhs.type, index_bits)
            )
        case scf.ForOp():
            unsigned = "unsignedCmp" in op.properties
            positive = builder.compare("ugt" if unsigned else "sgt", op.step, 0)
            builder.require(positive, Failure.SIZE, "a loop's step is not positive")
        case memref.SubviewOp():
            _check_subview(builder, op)
        case memref.CastOp():
            _check_cast(builder, op)
        case memref.CopyOp() | SoftmaxOp():
            source, target = map(builder.sizes, op.operands)
            _require_same_sizes(
                builder, source, target, "the sizes of a source and its target"
            )
        case memref.AllocOp():
            check_new_buffer(builder, op, op.dynamic_sizes, index_bits)
        case ReallocOp():
            check_new_buffer(builder, op, op.operands[1:], index_bits)
        case memref.AllocaOp():
            if not is_in_frame(op):
                builder.call(
                    runtime.CHECK_STACK,
                    check_new_buffer(builder, op, op.dynamic_sizes, index_bits),
                )
        case memref.ViewOp():
            (room,), start = builder.sizes(op.source), known(op.byte_shift)
            end = builder.add(
                start, check_new_buffer(builder, op, op.sizes, index_bits)
            )
            fits = builder.all(builder.compare("ule", at, room) for at in (start, end))
            builder.require(fits, Failure.BOUNDS, "a view is out of bounds")
        case memref.ExpandShapeOp():
            _check_expand_shape(builder, op, index_bits)
        case memref.CollapseShapeOp():
            _check_collapse_shape(builder, op)
        case ReshapeOp() if is_ranked(op.source.type) and is_ranked(op.result.type):
            _check_reshape(builder, op, index_bits)
        case memref.DimOp() if is_ranked(op.source.type):
            fits = builder.compare("ult", op.index, len(shape_of(op.source.type)))
            builder.require(fits, Failure.BOUNDS, "there is no such dimension")
        case _:
            if view := structured(op):
                _check_structured(builder, op, view)


def _shrink_frame(function: func.FuncOp, rewriter: PatternRewriter) -> None:
    """Move to the heap the static stack buffers that exceed `FRAME_BYTES` in total."""
    room, entry = FRAME_BYTES, function.body.blocks[0]
    returns = returns_of(function)
    for op in list(entry.ops):
        if not isinstance(op, memref.AllocaOp) or op.operands:
            continue
        type_ = op.memref.type
        size = type_.element_count() * item_bytes(op, type_, 64)
        if size <= room:
            room -= size
            continue
        builder = ScalarBuilder(rewriter, InsertPoint.before(op), op.location)
        buffer = builder.value(memref.AllocOp((), (), type_, op.alignment))
        rewriter.replace(op, (), [buffer])
        for end in returns:
            ScalarBuilder.before(end, rewriter).insert(memref.DeallocOp.get(buffer))


@dataclass
class InsertRuntimeChecks(RewritePattern):
    """Checks each op, and checks the stack on entry to each recursive function."""

    recursive: set[func.FuncOp]
    index_bits: int
    has_heap: bool
    planned_views: set[Operation]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op in self.planned_views:
            _require_natural(ScalarBuilder.before(op, rewriter), op.operands[2:])
        elif not isinstance(op, func.FuncOp):
            builder = ScalarBuilder.before(op, rewriter)
            _check(builder, op, self.index_bits)
        elif entry := op.body.first_block:
            if self.has_heap:
                _shrink_frame(op, rewriter)
            if op in self.recursive:
                builder = ScalarBuilder(
                    rewriter, InsertPoint.at_start(entry), op.location
                )
                builder.call(runtime.CHECK_STACK, 0)


@dataclass(frozen=True, kw_only=True)
class InsertRuntimeChecksPass(SizedPass):
    """
    Puts a `cf.assert` before each op that could otherwise touch memory outside its
    buffers or trap: indices, slices, casts, reshapes, sizes, divisions and loop steps.
    A linalg op or a copy is checked once, not at each element. Recursion and stack
    buffers are checked against the room on the stack. Checks of open sizes that
    cannot fail are left out.

        %x = memref.load %m[%i] : memref<4xf32>

    becomes

        %fits = arith.cmpi ult, %i, %c4 : index
        cf.assert %fits, "an index is out of bounds"
        %x = memref.load %m[%i] : memref<4xf32>
    """

    name = "insert-runtime-checks"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        check_constant_writes(module)
        pattern = InsertRuntimeChecks(
            CallGraph(module).recursive,
            self.index_bits,
            has_heap=runtime.NO_HEAP not in module.attributes,
            planned_views=planned_views(module) if self.index_bits == 64 else set(),
        )
        rewrite_once(module, pattern, inner_first=True)
        runtime.declare_runtime(module)
        if self.index_bits == 64:
            # Most checks repeat, and each then needs only one proof.
            MergeSizeArithmetic().apply(module)
            EraseProvenChecks().apply(module)
