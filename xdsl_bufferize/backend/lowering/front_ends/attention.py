"""Attention on memrefs, as linalg ops on the scores of one head at a time."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder, width_of
from xdsl_bufferize.backend.lowering.front_ends.loops import (
    as_float,
    converted,
    require_equal,
    run_body,
    scratch,
)
from xdsl_bufferize.dialects.front_ends import Attention, Indexed
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index

_NEVER = float("-inf")


def _update(
    code: ScalarBuilder,
    output: Indexed,
    inputs: Sequence[Indexed],
    compute: Callable[..., SSAValue],
) -> None:
    """At each point of the operands' loops, `output = compute(*inputs, output)`."""
    loops = list(dict.fromkeys(i for each in (output, *inputs) for i in each.loops))
    maps = [
        AffineMap(len(loops), 0, tuple(AffineDimExpr(loops.index(i)) for i in at))
        for _, at in (*inputs, output)
    ]
    values = [each.value for each in inputs]
    code.generic(values, [output.value], maps, lambda xs: [compute(*xs)])


def _scale(code: ScalarBuilder, op: Attention, wide: Attribute) -> SSAValue:
    factor = op.factor()
    if factor is None:
        length = as_float(code, code.sizes(op.operands[0])[-1], wide)
        return code.value(math.RsqrtOp(length))
    if isinstance(factor, SSAValue):
        return converted(code, factor, wide)
    return code.constant(factor, wide)


def _one_head(
    code: ScalarBuilder, op: Attention, operands: list[Indexed], work: list[Indexed]
) -> None:
    (query, key, value, *masks, output), (scores, top, total, sums) = operands, work
    wide = element_of(scores.value.type)
    scale, zero = _scale(code, op, wide), code.constant(0, wide)
    never = code.constant(_NEVER, wide)

    def product(a: SSAValue, b: SSAValue, old: SSAValue) -> SSAValue:
        factors = (converted(code, each, wide) for each in (a, b))
        return code.apply(arith.AddfOp, old, code.apply(arith.MulfOp, *factors))

    def adjusted(*elements: SSAValue) -> SSAValue:
        score = code.apply(arith.MulfOp, elements[-1], scale)
        if op.bodies:
            given = converted(code, score, op.body.args[0].type)
            score = converted(code, run_body(code, op.body, given), wide)
        for mask in elements[:-1]:
            term = code.select(mask, zero, never) if mask.type == i1 else mask
            score = code.apply(arith.AddfOp, score, converted(code, term, wide))
        return score

    def power(largest: SSAValue, score: SSAValue) -> SSAValue:
        is_empty = code.value(arith.CmpfOp(largest, never, "oeq"))
        shifted = code.apply(arith.SubfOp, score, code.select(is_empty, zero, largest))
        return code.value(math.ExpOp(shifted))

    def share(part: SSAValue, whole: SSAValue, _: SSAValue) -> SSAValue:
        # The largest score adds 1, so only a row without scores has less.
        quotient = code.apply(
            arith.DivfOp, part, code.apply(arith.MaximumfOp, whole, 1)
        )
        return converted(code, quotient, element_of(output.value.type))

    for each in work:
        code.fill(never if each is top else zero, each.value)
    _update(code, scores, [query, key], product)
    _update(code, scores, masks, adjusted)
    _update(code, top, [scores], partial(code.apply, arith.MaximumfOp))
    _update(code, scores, [top], power)
    _update(code, total, [scores], partial(code.apply, arith.AddfOp))
    _update(code, sums, [scores, value], product)
    _update(code, output, [sums, total], share)


def lower_attention(code: ScalarBuilder, op: Attention) -> None:
    """It computes in `f32` at least."""
    operands, sizes = op.indexed(), dict[int, Index]()
    for buffer, loops in operands:
        own = code.sizes(buffer)
        require_equal(code, list(map(sizes.setdefault, loops, own)), own)
    query, key, value, *_, output = (each.loops for each in operands)
    heads = [i for i in output if i in query and i in key and i in value]
    scores = [i for i in dict.fromkeys(query + key) if i in value or i in output]
    rows = [i for i in scores if i in output]
    shapes = [
        tuple(i for i in s if i not in heads) for s in (scores, rows, rows, output)
    ]
    wide = max(f32, *(element_of(each.value.type) for each in operands), key=width_of)
    with (
        scratch(code, [(wide, [sizes[i] for i in s]) for s in shapes]) as buffers,
        code.loops([sizes[i] for i in heads]) as head,
    ):
        fixed = dict(zip(heads, head, strict=True))
        views: list[Indexed] = []
        for buffer, loops in operands:
            extent = [
                1 if i in fixed else size
                for i, size in zip(loops, code.sizes(buffer), strict=True)
            ]
            part = unit_slice([fixed.get(i, 0) for i in loops], extent)
            views.append(Indexed(code.subview(buffer, part, buffer.type), loops))
        _one_head(code, op, views, list(map(Indexed, buffers, shapes)))
