"""Experiments on an op's tensor form that could refute its model."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.ir import OpResult, SSAValue

from xdsl_bufferize.interfaces.effects import (
    Alias,
    Carry,
    Effect,
    New,
    Part,
    Read,
    Runs,
    View,
    Write,
)
from xdsl_bufferize.interpreter.values import (
    Array,
    Tensor,
    Value,
    as_tensor,
)

from .claims import Case, Claims, Refutation, changed, elements_of, name_of
from .probing import Run


def false_claims_on_tensors(
    claims: Claims, cases: Sequence[Case]
) -> Iterator[Refutation]:
    for about in (_about_regions, _about_parts, _about_reads, _about_elementwise):
        for inputs, run in cases:
            yield from about(claims, inputs, run)


def _written(write: Write, run: Run) -> Array:
    """Return a mask of the elements of its destination that the write may change."""
    mask = np.zeros(run.arguments[write.operand].shape, np.bool_)
    mask[elements_of(write.part, run.known)] = True
    return mask


def _same_elements(a: Value, b: Value) -> bool:
    first, second = (as_tensor(value).rearranged(np.ravel) for value in (a, b))
    return not changed(first, second).any()


def _about_parts(
    claims: Claims, inputs: Sequence[Tensor], run: Run
) -> Iterator[Refutation]:
    for effect in claims.effects:
        if not isinstance(effect, Write | View | New) or effect.result is None:
            continue
        if (got := run.known.get(effect.result)) is None:
            # The result is the argument of a block that did not run.
            continue
        name = name_of(effect.result)
        if isinstance(effect, New):
            if not effect.defined and not got.holes().all():
                yield f"{name} has no contents", "the op gives it some"
            if effect.like is not None and run.known[effect.like].shape != got.shape:
                yield f"{name} is `like` another tensor", "their shapes differ"
            continue
        old, whole = inputs[effect.operand], f"operand #{effect.operand}"
        part = elements_of(effect.part, run.known)
        if isinstance(effect, View):
            if effect.part is not Part.SOME and not _same_elements(old.read(part), got):
                yield f"{name} views that part of {whole}", "it has other elements"
        elif old.shape != got.shape:
            yield f"{name} is written in {whole}", "their shapes differ"
        elif (changed(old, got) & ~_written(effect, run)).any():
            yield f"only a slice of {whole} is written", "other elements change"
        elif effect.source is not None:
            if not _same_elements(inputs[effect.source], got.read(part)):
                claim = f"operand #{effect.source} is copied into {whole}"
                yield claim, f"{name} has other elements there"


def _about_reads(
    claims: Claims, inputs: Sequence[Tensor], run: Run
) -> Iterator[Refutation]:
    read = {e.operand for e in claims.effects if isinstance(e, Read)}
    read |= {w.source for w in claims.writes}
    read |= {w.operand for w in claims.writes if w.reads}
    for operand in claims.operands:
        if operand in read or operand in claims.passed_on:
            continue
        writes = [w for w in claims.writes if w.operand == operand]
        claim = f"operand #{operand} is " + (
            "overwritten without being read" if writes else "not read"
        )
        other = claims.other(inputs[operand])
        again = claims.attempt([*inputs[:operand], other, *inputs[operand + 1 :]])
        if again is None or again.output != run.output:
            yield claim, "its contents decide what the op does"
            continue
        for result in claims.op.results:
            if any(_shows(e, operand, result) for e in claims.effects):
                continue
            before, after = (r.results[result.index] for r in (run, again))
            differs = changed(before, after)
            for write in (w for w in writes if w.result is result):
                if write.part is Part.SOME:
                    differs &= changed(before, inputs[operand]) | changed(after, other)
                else:
                    differs &= _written(write, run)
            if differs.any():
                yield claim, f"result #{result.index} depends on its contents"


def _about_elementwise(
    claims: Claims, inputs: Sequence[Tensor], run: Run
) -> Iterator[Refutation]:
    for write, operand in claims.elementwise(inputs):
        old = inputs[operand]
        chosen = claims.random.random(old.shape) < 0.5
        other = Tensor(np.where(chosen, claims.other(old).data, old.data))
        again = claims.attempt([*inputs[:operand], other, *inputs[operand + 1 :]])
        if again is not None and isinstance(write.result, OpResult):
            results = (r.known[write.result] for r in (run, again))
            if (changed(*results) & ~chosen).any():
                claim = f"operand #{operand} is read elementwise"
                yield claim, "a change to one element changes another"


def _about_regions(
    claims: Claims, inputs: Sequence[Tensor], run: Run
) -> Iterator[Refutation]:
    entered = Counter(v.block for v in run.visits if v.block.prev_block is None)
    if claims.runs is Runs.ONCE and max(entered.values(), default=0) > 1:
        yield "its regions run once", "one runs again"
    if claims.runs is Runs.ONE_OF and entered.total() > 1:
        yield "only one of its regions runs, once", "more do"
    for carry in (e for e in claims.effects if isinstance(e, Carry)):
        claim = f"operand #{carry.init} is carried from iteration to iteration"
        head, expected = carry.argument.owner, inputs[carry.init]
        for visit in run.visits:
            given: dict[SSAValue, Value] = dict(
                zip(visit.block.args, visit.arguments, strict=True)
            )
            if visit.block is head and changed(expected, given[carry.argument]).any():
                yield claim, "an iteration starts with another tensor"
            if visit.block is carry.next.op.parent:
                expected = visit.yielded[carry.next.number]
        if carry.result is not None:
            if changed(expected, run.known[carry.result]).any():
                yield claim, "its result is another tensor"
        if not carry.may_skip and not entered:
            yield "the loop has at least one iteration", "it has none"


def _shows(effect: Effect, operand: int, result: SSAValue) -> bool:
    """
    Return whether the result shows the operand's contents without the op reading them.
    """
    match effect:
        case View():
            return effect.result is result and effect.operand == operand
        case Alias():
            return effect.result is result and operand in effect.operands
        case _:
            return False
