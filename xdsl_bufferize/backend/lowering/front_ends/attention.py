"""
Lowers attention on memrefs to linalg ops, for one block of queries at a time.

    scores = query @ transpose(key) * scale + masks
    weights = exp(scores - max(scores))        along each row
    output = (weights @ value) / sum(weights)

Only one block's scores exist at once, so memory grows linearly with the length.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.front_ends.loops import (
    as_float,
    converted,
    require_equal,
    run_body,
    workspace,
)
from xdsl_bufferize.dialects.front_ends import Attention, Indexed
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.manage.workspaces import AttentionBlocks
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index

_MASKED_SCORE = float("-inf")


def _update(
    builder: ScalarBuilder,
    output: Indexed,
    inputs: Sequence[Indexed],
    compute: Callable[..., SSAValue],
) -> None:
    """
    Emit `output = compute(*inputs, output)` over all loops that the operands name. A
    loop that the output does not name is a reduction.
    """
    loops = list(dict.fromkeys(i for each in (output, *inputs) for i in each.loops))
    maps = [
        AffineMap(len(loops), 0, tuple(AffineDimExpr(loops.index(i)) for i in at))
        for _, at in (*inputs, output)
    ]
    values = [each.value for each in inputs]
    builder.generic(values, [output.value], maps, lambda xs: [compute(*xs)])


def _scale(builder: ScalarBuilder, op: Attention, wide: Attribute) -> SSAValue:
    """Return the op's scale, which defaults to `1 / sqrt(length of a query)`."""
    factor = op.factor()
    if factor is None:
        length = as_float(builder, builder.sizes(op.operands[0])[-1], wide)
        return builder.value(math.RsqrtOp(length))
    if isinstance(factor, SSAValue):
        return converted(builder, factor, wide)
    return builder.constant(factor, wide)


def _one_block(
    builder: ScalarBuilder, op: Attention, operands: list[Indexed], work: list[Indexed]
) -> None:
    """Emit attention for one block of queries. `work` is the workspace for it."""
    (query, key, value, *masks, output), (scores, maxima, total, sums) = operands, work
    wide = element_of(scores.value.type)
    scale, zero = _scale(builder, op, wide), builder.constant(0, wide)
    masked = builder.constant(_MASKED_SCORE, wide)

    def product(a: SSAValue, b: SSAValue, old: SSAValue) -> SSAValue:
        """Add `a * b` to the running sum."""
        factors = (converted(builder, each, wide) for each in (a, b))
        return builder.apply(arith.AddfOp, old, builder.apply(arith.MulfOp, *factors))

    def adjusted(*elements: SSAValue) -> SSAValue:
        """Scale a score, run the op's body on it, and add the masks before it."""
        score = builder.apply(arith.MulfOp, elements[-1], scale)
        if op.bodies:
            given = converted(builder, score, op.body.args[0].type)
            score = converted(builder, run_body(builder, op.body, given), wide)
        for mask in elements[:-1]:
            term = builder.select(mask, zero, masked) if mask.type == i1 else mask
            score = builder.apply(arith.AddfOp, score, converted(builder, term, wide))
        return score

    def power(largest: SSAValue, score: SSAValue) -> SSAValue:
        """Return `exp(score - largest)`, which is zero in a wholly masked row."""
        is_empty = builder.value(arith.CmpfOp(largest, masked, "oeq"))
        shifted = builder.apply(
            arith.SubfOp, score, builder.select(is_empty, zero, largest)
        )
        return builder.value(math.ExpOp(shifted))

    def share(part: SSAValue, whole: SSAValue, _: SSAValue) -> SSAValue:
        """Divide a weighted sum by the total of its row's weights."""
        # The largest score has the weight 1, so only a wholly masked row has a smaller
        # total. Such a row gives zeros.
        quotient = builder.apply(
            arith.DivfOp, part, builder.apply(arith.MaximumfOp, whole, 1)
        )
        return converted(builder, quotient, element_of(output.value.type))

    for each in work:
        builder.fill(masked if each is maxima else zero, each.value)
    _update(builder, scores, [query, key], product)
    _update(builder, scores, masks, adjusted)
    _update(builder, maxima, [scores], partial(builder.apply, arith.MaximumfOp))
    _update(builder, scores, [maxima], power)
    _update(builder, total, [scores], partial(builder.apply, arith.AddfOp))
    _update(builder, sums, [scores, value], product)
    _update(builder, output, [sums, total], share)


def _block_of(
    builder: ScalarBuilder,
    whole: Indexed,
    starts: Mapping[int, Index],
    sizes: Mapping[int, Index],
) -> Indexed:
    """Return a slice of an operand. The starts and sizes are given for each loop."""
    buffer, loops = whole
    part = unit_slice([starts.get(i, 0) for i in loops], [sizes[i] for i in loops])
    return Indexed(builder.subview(buffer, part, buffer.type), loops)


def lower_attention(builder: ScalarBuilder, op: Attention) -> None:
    """Emit loops over the heads and the blocks of queries, in `f32` or wider."""
    operands, blocks = op.indexed(), AttentionBlocks.of(builder, op)
    for buffer, loops in operands:
        require_equal(builder, [blocks.sizes[i] for i in loops], builder.sizes(buffer))
    with ExitStack() as nest:
        buffers = nest.enter_context(workspace(builder, op))
        head = nest.enter_context(
            builder.loops([blocks.sizes[i] for i in blocks.outer])
        )
        starts = dict(zip(blocks.outer, head, strict=True))
        sizes = blocks.sizes | dict.fromkeys(blocks.outer, 1)
        if (loop := blocks.blocked) is not None and sizes[loop] != blocks.step:
            count, step = sizes[loop], blocks.step
            start = starts[loop] = nest.enter_context(builder.loop(0, count, step))
            if isinstance(count, int) and count % step == 0:
                sizes[loop] = step
            else:
                sizes[loop] = builder.apply(
                    arith.MinSIOp, builder.subtract(count, start), step
                )
        work = map(Indexed, buffers, blocks.workspace)
        _one_block(
            builder,
            op,
            [_block_of(builder, each, starts, sizes) for each in operands],
            [_block_of(builder, each, {}, sizes) for each in work],
        )
