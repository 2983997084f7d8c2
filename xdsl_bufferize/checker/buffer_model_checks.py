"""Experiments on an op's memref form that could refute its model."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from xdsl.dialects.func import FuncOp

from xdsl_bufferize.interfaces.effects import Alias, New, View, Write
from xdsl_bufferize.interpreter import Buffer, Fault, FaultKind
from xdsl_bufferize.interpreter.memory import contents
from xdsl_bufferize.interpreter.values import Tensor

from .claims import Case, Claims, Refutation, changed, name_of
from .probing import Run
from .replay import difference
from .trials import NO_VERDICT


def false_claims_on_buffers(
    claims: Claims, cases: Sequence[Case]
) -> Iterator[Refutation]:
    if not cases:
        return
    function, copied = claims.probe.bufferized()
    for inputs, expected in cases:
        run = Run(function, inputs)
        yield from _about_contents(claims, inputs, run, expected)
        yield from _about_aliases(claims, run, copied)
        yield from _about_sharing(claims, inputs, function)


def _deviation(claims: Claims, run: Run, expected: Run) -> str | None:
    """
    Describe how a run of the memref form differs from the run of the tensor form, or
    return None if they agree.
    """
    try:
        got = list(map(contents, run.finish().results))
    except Fault as fault:
        if fault.kind in NO_VERDICT:
            raise
        return f"it ends in: {fault.kind.value}: {fault.detail}"
    if [e.name for e in run.events] != [e.name for e in expected.events]:
        if any(event.name.startswith("@") for event in run.events):
            detail = "its memref form calls a function that has no body"
            raise Fault(FaultKind.UNSUPPORTED, detail, op=claims.probe.original)
    wanted = map(contents, expected.results)
    for number, pair in enumerate(zip(wanted, got, strict=True)):
        if found := difference(*pair, claims.tolerance):
            return f"result #{number} {found}"
    return None


def _about_contents(
    claims: Claims, inputs: Sequence[Tensor], run: Run, expected: Run
) -> Iterator[Refutation]:
    if found := _deviation(claims, run, expected):
        yield "its memref form does the same", f"there {found}"
    written = {write.operand for write in claims.writes} | claims.passed_on
    for operand in (i for i in claims.operands if i not in written):
        if changed(inputs[operand], run.arguments[operand]).any():
            yield f"operand #{operand} is not written", "its buffer changes"


def _about_aliases(claims: Claims, run: Run, copied: set[int]) -> Iterator[Refutation]:
    buffers = {
        f"{kind} #{number}": value
        for kind, values in (("operand", run.arguments), ("result", run.results))
        for number, value in enumerate(values)
        if isinstance(value, Buffer) and value.data.size
    }
    sharing = {
        frozenset(pair)
        for pair in combinations(buffers, 2)
        if buffers[pair[0]].overlaps(buffers[pair[1]])
    }
    for effect in claims.effects:
        if not isinstance(effect, Write | View | New | Alias) or not effect.result:
            continue
        if (name := name_of(effect.result)) not in buffers:
            continue
        others = [other for other in buffers if frozenset((name, other)) in sharing]
        if isinstance(effect, New):
            if others and effect.allocated:
                yield f"{name} is new", f"it shares memory with {others[0]}"
        elif isinstance(effect, Alias):
            for operand in (i for i in claims.operands if i not in effect.operands):
                if (other := f"operand #{operand}") in others:
                    yield f"{name} does not alias {other}", "they share memory"
        elif effect.operand not in copied:
            if (home := f"operand #{effect.operand}") not in others:
                yield f"{name} is in the buffer of {home}", "it is in another"


def _about_sharing(
    claims: Claims, inputs: Sequence[Tensor], function: FuncOp
) -> Iterator[Refutation]:
    for write, operand in claims.elementwise(inputs):
        if inputs[operand].data.dtype != inputs[write.operand].data.dtype:
            continue
        same = list(inputs)
        same[write.operand] = inputs[operand]
        if expected := claims.attempt(same):
            run = Run(function, same)
            run.arguments[write.operand] = run.arguments[operand]
            if found := _deviation(claims, run, expected):
                claim = f"operand #{operand} is read elementwise"
                yield claim, f"in the destination's own buffer {found}"
