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

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.core.scalar_builder import (
    ScalarBuilder,
    known,
    width_of,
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
from xdsl_bufferize.dialects.linalg import SoftmaxOp, Structured, structured
from xdsl_bufferize.dialects.memref import ReallocOp, ReshapeOp
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.ir.queries import groups_of, has_buffers, slice_of
from xdsl_bufferize.ir.views import viewed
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


def _is_in_bounds(code: ScalarBuilder, index: Index, size: Index) -> Flag:
    """Test `0 <= index < size`. A loop with fitting static bounds needs no test."""
    if isinstance(index, BlockArgument) and index.index == 0 and isinstance(size, int):
        loop = index.block.parent_op()
        if isinstance(loop, scf.ForOp):
            start, end = known(loop.lb), known(loop.ub)
            if isinstance(start, int) and isinstance(end, int):
                if start >= 0 and 0 <= end <= size:
                    return True
    return code.compare("ult", index, size)


def _require_same_sizes(
    code: ScalarBuilder, a: Sequence[Index], b: Sequence[Index], what: str
) -> None:
    """Assert that two shapes are equal. `what` names them in the message."""
    equal = [code.compare("eq", x, y) for x, y in zip(a, b, strict=True) if x is not y]
    code.require(code.all(equal), Failure.SIZE, f"{what} disagree")


def _value_range(
    code: ScalarBuilder, expr: AffineExpr, sizes: Sequence[Index]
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
        span = code.multiply(code.sub(sizes[loop.position], 1), factor)
        if factor < 0:
            low = code.add(low, span)
        else:
            high = code.add(high, span)
    return low, high


def _check_structured(code: ScalarBuilder, op: Operation, view: Structured) -> None:
    """Assert that the loops of a linalg op stay within each of its operands."""
    loops = loop_sizes(code, op, view)
    for buffer, map_ in buffer_operands(view):
        number = op.operands.index(buffer)
        message = f"the sizes of operand {number} of {op.name} do not fit the others"
        for expr, size in zip(map_.results, code.sizes(buffer), strict=True):
            if isinstance(expr, AffineDimExpr):
                fits = code.compare("eq", size, loops[expr.position])
                code.require(fits, Failure.SIZE, message)
                continue
            has_no_iterations = code.any(
                code.compare("eq", iterations, 0) for iterations in loops
            )
            if ends := _value_range(code, expr, loops):
                fits = code.all(code.compare("ult", end, size) for end in ends)
                code.require(code.any([has_no_iterations, fits]), Failure.SIZE, message)
                continue
            # An expression that is not linear is checked at each of its points.
            used = expr.used_dims()
            with code.loops([n if d in used else 1 for d, n in enumerate(loops)]) as at:
                fits = code.compare("ult", code.affine(expr, at, len(at)), size)
                code.require(code.any([has_no_iterations, fits]), Failure.SIZE, message)


def _check_subview(code: ScalarBuilder, op: memref.SubviewOp) -> None:
    """
    Assert that the slice, along each dimension, is empty or has its first and its last
    element inside the source.
    """
    fits: list[Flag] = []
    for start, size, step, whole in zip(
        *slice_of(op), code.sizes(op.source), strict=True
    ):
        start, size, step = known(start), known(size), known(step)
        last = code.add(start, code.multiply(code.sub(size, 1), step))
        inside = [_is_in_bounds(code, start, whole)]
        if last is not start:
            # Bounding the size and the step keeps the product in `last` from wrapping
            # around.
            short = [code.compare("eq", step, 0), code.compare("ule", size, whole)]
            inside += [code.compare("ult", last, whole), code.any(short)]
            if not isinstance(step, int):
                # As one unsigned comparison, this tests `abs(step) <= whole`.
                near = code.compare(
                    "ule", code.add(step, whole), code.multiply(whole, 2)
                )
                inside.append(code.any([near, code.compare("eq", size, 1)]))
        inside.append(code.compare("sgt", size, 0))
        fits.append(code.any([code.compare("eq", size, 0), code.all(inside)]))
    code.require(code.all(fits), Failure.BOUNDS, "a slice is out of bounds")


def _check_cast(code: ScalarBuilder, op: memref.CastOp) -> None:
    """Assert the sizes, the strides and the offset that a cast makes static."""
    source, target = op.source.type, op.dest.type
    if not (isa(source, MemRefType) and isa(target, MemRefType)):
        return
    sizes = code.sizes(op.source)
    wanted = [
        a if b is None else b for a, b in zip(sizes, shape_of(target), strict=True)
    ]
    _require_same_sizes(code, sizes, wanted, f"a buffer's sizes and those of {target}")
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
        parts = code.insert(memref.ExtractStridedMetaDataOp(op.source))
        # The stride of a dimension of size 1 does not matter. The offset always
        # does, so it is paired with the size 2.
        actual, spans = (parts.offset, *parts.strides), (2, *sizes)
        fits = code.all(
            code.any(
                [code.compare("eq", actual[n], c), code.compare("eq", spans[n], 1)]
            )
            for n, c in claims
        )
        empty = [code.compare("eq", size, 0) for size in sizes]
        message = f"a buffer does not have the layout of {target}"
        code.require(code.any([fits, *empty]), Failure.SIZE, message)


def _require_valid_sizes(
    code: ScalarBuilder, sizes: Sequence[Index], index_bits: int, item: int = 1
) -> None:
    """
    Assert that no size is negative, and that a buffer of these sizes, with `item` bytes
    an element, is small enough for `index` to address.
    """
    dynamic = [size for size in sizes if not isinstance(size, int)]
    if not dynamic:
        return
    natural = code.all(code.compare("sge", size, 0) for size in dynamic)
    code.require(natural, Failure.SIZE, "a size is negative")
    # A product of floats does not wrap, and is exact while it is small.
    total = code.constant(item * prod(n for n in sizes if isinstance(n, int)), f64)
    for size in dynamic:
        size = code.resize(size, IntegerType(index_bits), signed=True)
        total = code.apply(arith.MulfOp, total, code.value(arith.SIToFPOp(size, f64)))
    limit, text = _TOO_MANY_BYTES[index_bits]
    small = code.value(arith.CmpfOp(total, code.constant(limit, f64), "olt"))
    code.require(
        small,
        Failure.MEMORY,
        f"out of memory: a buffer is too large, at {text} or more",
    )


def _check_division(
    code: ScalarBuilder, a: SSAValue, b: SSAValue, signed: bool, bits: int
) -> None:
    """Assert that `a / b` neither divides by zero nor overflows."""
    code.require(code.compare("ne", b, 0), Failure.DIVISION, "division by zero")
    divisor = known(b)
    if signed and (not isinstance(divisor, int) or divisor == -1):
        fits = [code.compare("ne", a, -(1 << bits - 1)), code.compare("ne", b, -1)]
        code.require(code.any(fits), Failure.DIVISION, "a signed division overflows")


def check_new_buffer(
    code: ScalarBuilder, op: Operation, dynamic: Sequence[SSAValue], index_bits: int
) -> Index:
    """Check the sizes of the buffer that an op makes, and return its size in bytes."""
    type_ = op.result_types[0]
    sizes, item = all_sizes(type_, dynamic), item_bytes(op, type_, index_bits)
    _require_valid_sizes(code, sizes, index_bits, item)
    return code.product([item, *sizes])


def _check_expand_shape(
    code: ScalarBuilder, op: memref.ExpandShapeOp, index_bits: int
) -> None:
    """Assert that each group of new sizes multiplies to the size that it splits."""
    sizes = join_indices(op.static_output_shape.get_values(), op.output_shape)
    _require_valid_sizes(code, sizes, index_bits)
    joined = [code.product(sizes[dim] for dim in group) for group in groups_of(op)]
    _require_same_sizes(code, joined, code.sizes(op.src), "the sizes of a reshape")


def _check_collapse_shape(code: ScalarBuilder, op: memref.CollapseShapeOp) -> None:
    """Assert that each group of dimensions has the result's size and is contiguous."""
    sizes = code.sizes(op.src)
    for group, size in zip(groups_of(op), shape_of(op.result.type), strict=True):
        if size is not None:
            joined = [code.product(sizes[dim] for dim in group)]
            _require_same_sizes(code, joined, [size], "the sizes of a reshape")
    if not isa(op.src.type, MemRefType) or has_identity_layout(op.src.type):
        return
    strides, fits = code.strides(op.src), list[Flag]()
    for group in groups_of(op):
        # Going outwards, each stride must equal the span of the dimension before it.
        # Dimensions of size 1 are skipped.
        span: Index = 0
        has_inner: Flag = False
        for dim in reversed(group):
            is_long = code.compare("ne", sizes[dim], 1)
            follows = code.compare("eq", strides[dim], span)
            fits.append(
                code.either(code.negate(code.both(has_inner, is_long)), follows)
            )
            span = known(
                code.select(is_long, code.multiply(strides[dim], sizes[dim]), span)
            )
            has_inner = code.either(has_inner, is_long)
    empty = [code.compare("eq", size, 0) for size in sizes]
    message = "the dimensions that are collapsed are not contiguous"
    code.require(code.any([code.all(fits), *empty]), Failure.SIZE, message)


def _check_reshape(code: ScalarBuilder, op: ReshapeOp, index_bits: int) -> None:
    """Assert that the new shape is valid, and has as many elements as the old one."""
    sizes = [
        code.as_index(code.load(op.shape, [dim])) if size is None else size
        for dim, size in enumerate(shape_of(op.result.type))
    ]
    _require_valid_sizes(code, sizes, index_bits)
    new, old = code.product(sizes), code.product(code.sizes(op.source))
    _require_same_sizes(code, [new], [old], "the sizes of a reshape")


def _check(code: ScalarBuilder, op: Operation, index_bits: int) -> None:
    """Insert whichever checks this op needs."""
    match op:
        case memref.LoadOp() | memref.StoreOp():
            pairs = zip(op.indices, code.sizes(op.memref), strict=True)
            fits = code.all(_is_in_bounds(code, *pair) for pair in pairs)
            code.require(fits, Failure.BOUNDS, "an index is out of bounds")
        case arith.DivSIOp() | arith.DivUIOp() | arith.RemSIOp() | arith.RemUIOp():
            signed = isinstance(op, arith.DivSIOp | arith.RemSIOp)
            _check_division(
                code, op.lhs, op.rhs, signed, width_of(op.lhs.type, index_bits)
            )
        case scf.ForOp():
            unsigned = "unsignedCmp" in op.properties
            positive = code.compare("ugt" if unsigned else "sgt", op.step, 0)
            code.require(positive, Failure.SIZE, "a loop's step is not positive")
        case memref.SubviewOp():
            _check_subview(code, op)
        case memref.CastOp():
            _check_cast(code, op)
        case memref.CopyOp() | SoftmaxOp():
            source, target = map(code.sizes, op.operands)
            _require_same_sizes(
                code, source, target, "the sizes of a source and its target"
            )
        case memref.AllocOp():
            check_new_buffer(code, op, op.dynamic_sizes, index_bits)
        case ReallocOp():
            check_new_buffer(code, op, op.operands[1:], index_bits)
        case memref.AllocaOp():
            if not is_in_frame(op):
                code.call(
                    runtime.CHECK_STACK,
                    check_new_buffer(code, op, op.dynamic_sizes, index_bits),
                )
        case memref.ViewOp():
            (room,), start = code.sizes(op.source), known(op.byte_shift)
            end = code.add(start, check_new_buffer(code, op, op.sizes, index_bits))
            fits = code.all(code.compare("ule", at, room) for at in (start, end))
            code.require(fits, Failure.BOUNDS, "a view is out of bounds")
        case memref.ExpandShapeOp():
            _check_expand_shape(code, op, index_bits)
        case memref.CollapseShapeOp():
            _check_collapse_shape(code, op)
        case ReshapeOp() if is_ranked(op.source.type) and is_ranked(op.result.type):
            _check_reshape(code, op, index_bits)
        case memref.DimOp() if is_ranked(op.source.type):
            fits = code.compare("ult", op.index, len(shape_of(op.source.type)))
            code.require(fits, Failure.BOUNDS, "there is no such dimension")
        case _:
            if view := structured(op):
                _check_structured(code, op, view)


def _check_constant_writes(
    code: ScalarBuilder, op: Operation, constants: set[str]
) -> None:
    """Assert that the op writes no element of a constant global, or of its views."""
    if not has_buffers(op) or (effects := memory_effects(op)).unknown:
        return
    for buffer in effects.written:
        base = buffer
        while (source := viewed(base)) is not None:
            base = source
        maker = base.owner
        if (
            isinstance(maker, memref.GetGlobalOp)
            and maker.name_.string_value() in constants
        ):
            empty = code.any(code.compare("eq", n, 0) for n in code.sizes(buffer))
            code.require(empty, Failure.ASSERTION, "a constant global is written")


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
        code = ScalarBuilder(rewriter, InsertPoint.before(op), op.location)
        buffer = code.value(memref.AllocOp((), (), type_, op.alignment))
        rewriter.replace(op, (), [buffer])
        for end in returns:
            ScalarBuilder.before(end, rewriter).insert(memref.DeallocOp.get(buffer))


@dataclass
class InsertRuntimeChecks(RewritePattern):
    """Checks each op, and checks the stack on entry to each recursive function."""

    recursive: set[func.FuncOp]
    constants: set[str]
    """The names of the module's constant globals."""
    index_bits: int
    has_heap: bool

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, func.FuncOp):
            code = ScalarBuilder.before(op, rewriter)
            _check(code, op, self.index_bits)
            if self.constants and not isinstance(op, memref.DeallocOp):
                _check_constant_writes(code, op, self.constants)
        elif entry := op.body.first_block:
            if self.has_heap:
                _shrink_frame(op, rewriter)
            if op in self.recursive:
                code = ScalarBuilder(rewriter, InsertPoint.at_start(entry), op.location)
                code.call(runtime.CHECK_STACK, 0)


@dataclass(frozen=True, kw_only=True)
class InsertRuntimeChecksPass(SizedPass):
    """
    Puts a `cf.assert` before each op that could otherwise touch memory outside its
    buffers or trap: indices, slices, casts, reshapes, sizes, divisions and loop steps.
    A linalg op or a copy is checked once, not at each element. Recursion and stack
    buffers are checked against the room on the stack.

        %x = memref.load %m[%i] : memref<4xf32>

    becomes

        %fits = arith.cmpi ult, %i, %c4 : index
        cf.assert %fits, "an index is out of bounds"
        %x = memref.load %m[%i] : memref<4xf32>
    """

    name = "insert-runtime-checks"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        constants = {
            op.sym_name.data
            for op in module.ops
            if isinstance(op, memref.GlobalOp) and op.constant is not None
        }
        pattern = InsertRuntimeChecks(
            CallGraph(module).recursive,
            constants,
            self.index_bits,
            has_heap=runtime.NO_HEAP not in module.attributes,
        )
        rewrite_once(module, pattern, inner_first=True)
        runtime.declare_runtime(module)
