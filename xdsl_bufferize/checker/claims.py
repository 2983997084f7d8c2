"""Holding what a model says of its op against what the op's semantics do."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from xdsl_bufferize.buffer_types import is_tensor
from xdsl_bufferize.diagnostics import BufferizationError, place
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.effects import (
    Alias,
    Call,
    Carry,
    Effect,
    Expose,
    Forward,
    New,
    Part,
    Read,
    Runs,
    Share,
    Slice,
    View,
    Write,
)
from xdsl_bufferize.interface import model_of, op_name
from xdsl_bufferize.interpreter import Buffer, Fault, FaultKind, slices
from xdsl_bufferize.interpreter.machine import SEMANTICS
from xdsl_bufferize.interpreter.memory import contents
from xdsl_bufferize.interpreter.values import (
    Array,
    Tensor,
    Value,
    as_tensor,
    integers,
    is_float,
)
from xdsl_bufferize.user_models import has_user_model

from .probing import Probe, Run, Watcher
from .replay import difference
from .report import Failure
from .trials import NO_VERDICT, Trial

_ROUNDS = 4
"""How many times the contents of the operands are made up anew."""

Lie = tuple[str, str]
"""What the model says, and what happens instead."""


def check_models(
    module: ModuleOp, trials: Iterable[Trial], tolerance: float, skipped: dict[str, str]
) -> Failure | None:
    """Test each op with a user's model that the trials run; note which could not be."""
    seen: dict[Operation, list[list[Tensor]]] = {}
    # Inner ops come first, so that an op is not blamed for those in its regions.
    for op in module.walk(region_first=True):
        tensors = any(is_tensor(value.type) for value in (*op.operands, *op.results))
        ends_block = op.has_trait(IsTerminator, value_if_unregistered=False)
        if tensors and not ends_block and has_user_model(op):
            if op_name(op) in SEMANTICS or structured(op) is not None:
                seen[op] = []
            else:
                skipped[f"the model of {op_name(op)}"] = "the op has no semantics"
    for trial in trials if seen else ():
        Watcher(trial, seen).watch()
    for op, sightings in seen.items():
        subject = f"the model of {op_name(op)}"
        try:
            lie = next(_Hearing(op, tolerance).lies(sightings), None)
        except (BufferizationError, Fault) as error:
            skipped[subject] = f"the op cannot be run by itself:\n{error}"
            continue
        if lie is not None:
            message = f"{place(op)}: error: {subject} says that {lie[0]}, but {lie[1]}"
            return Failure("model", message)
    return None


def _changed(a: Value, b: Value) -> Array:
    """The elements in which two values differ, also by being undefined."""
    first, second = as_tensor(contents(a)), as_tensor(contents(b))
    if first.shape != second.shape:
        return np.ones(first.shape or 1, np.bool_)
    x, y = first.data, second.data
    differs = (x != y) & ((x == x) | (y == y))
    return np.asarray((first.holes() != second.holes()) | (differs & ~first.holes()))


def _flat(value: Value) -> Tensor:
    return as_tensor(value).rearranged(np.ravel)


def _index(value: SSAValue) -> int:
    assert isinstance(value, OpResult)
    return value.index


class _Hearing:
    """The claims about one op, and the experiments that could refute them."""

    def __init__(self, op: Operation, tolerance: float) -> None:
        self._probe = Probe(op)
        self._op = self._probe.op
        model = model_of(self._op)
        if model is None:
            raise BufferizationError(op, "its model applies only in this program")
        self._runs = model.runs
        self._effects: list[Effect] = list(model.effects(self._op))
        self._writes = [e for e in self._effects if isinstance(e, Write)]
        self._tolerance = tolerance
        self._random = np.random.default_rng(0)
        self._tensors = [
            a.index for a in self._probe.function.args if is_tensor(a.type)
        ]
        self._operands = [i for i in self._tensors if i < len(op.operands)]
        self._passed_on = self._operands_passed_on()

    def lies(self, sightings: Sequence[list[Tensor]]) -> Iterator[Lie]:
        cases = [case for inputs in sightings for case in self._cases(inputs)]
        for about in (
            self._about_regions,
            self._about_parts,
            self._about_reads,
            self._about_elementwise,
        ):
            for inputs, run in cases:
                yield from about(inputs, run)
        if cases:
            function, copied = self._probe.bufferized()
            for inputs, run in cases:
                yield from self._about_buffers(inputs, run, function, copied)
                yield from self._about_sharing(inputs, function)

    def _operands_passed_on(self) -> set[int]:
        """Those of which other code decides whether they are read or written."""
        found: set[int] = set()
        for effect in self._effects:
            match effect:
                case Carry(operand) | Share(operand) | Expose(operand):
                    found.add(operand)
                case Forward(source) if source.op is self._op:
                    found.add(source.number)
                case Call():
                    found.update(self._operands)
                case _:
                    pass
        return found

    def _other(self, tensor: Tensor) -> Tensor:
        """A tensor that differs from this one in every element."""
        data = tensor.data
        if data.dtype.kind == "b":
            return Tensor(~data)
        if is_float(data.dtype):
            new = (self._random.integers(-128, 128, data.shape) + 0.5) / 8
        else:
            # Small ones are likely to be valid if they are indices.
            new = self._random.integers(0, self._random.choice([2, 100]), data.shape)
        new = np.asarray(new).astype(data.dtype)
        spare = -new if is_float(data.dtype) else new ^ 1
        return Tensor(np.where(new == data, spare, new))

    def _attempt(self, inputs: Sequence[Tensor]) -> Run | None:
        try:
            return self._probe.run(inputs)
        except Fault:
            return None

    def _cases(self, seen: list[Tensor]) -> Iterator[tuple[list[Tensor], Run]]:
        """The operands as they were, and made-up ones: zeros, say, hide most lies."""
        seen = [Tensor(tensor.data) for tensor in seen]
        yield seen, self._probe.run(seen)
        for number in range(_ROUNDS):
            inputs = [
                self._other(tensor)
                if is_float(tensor.data.dtype) or (number % 2 and i in self._tensors)
                else tensor
                for i, tensor in enumerate(seen)
            ]
            if run := self._attempt(inputs):
                yield inputs, run

    def _box(self, part: Slice, run: Run) -> slices.Slice:
        return slices.Slice(
            *(
                integers([i if isinstance(i, int) else run.known[i] for i in group])
                for group in part
            )
        )

    def _written(self, write: Write, run: Run) -> Array:
        """Which elements of its destination the write may change."""
        mask = np.zeros(run.arguments[write.operand].shape, np.bool_)
        part = write.part
        mask[self._box(part, run).index if isinstance(part, Slice) else ...] = True
        return mask

    def _about_parts(self, inputs: Sequence[Tensor], run: Run) -> Iterator[Lie]:
        for effect in self._effects:
            if not isinstance(effect, Write | View | New) or effect.result is None:
                continue
            got = run.results[_index(effect.result)]
            name = f"result #{_index(effect.result)}"
            if isinstance(effect, New):
                if not effect.defined and not got.holes().all():
                    yield f"{name} has no contents", "the op gives it some"
                if (
                    effect.like is not None
                    and run.known[effect.like].shape != got.shape
                ):
                    yield f"{name} is `like` another tensor", "their shapes differ"
                continue
            old, whole = inputs[effect.operand], f"operand #{effect.operand}"
            if isinstance(effect, View):
                if isinstance(effect.part, Slice):
                    old = old.read(self._box(effect.part, run).index)
                if (
                    effect.part is not Part.SOME
                    and _changed(_flat(old), _flat(got)).any()
                ):
                    yield f"{name} views that part of {whole}", "it has other elements"
            elif old.shape != got.shape:
                yield f"{name} is written in {whole}", "their shapes differ"
            else:
                written = self._written(effect, run)
                if (_changed(old, got) & ~written).any():
                    yield f"only a slice of {whole} is written", "other elements change"
                if effect.source is not None:
                    part = effect.part
                    at = self._box(part, run).index if isinstance(part, Slice) else ...
                    if _changed(
                        _flat(inputs[effect.source]), _flat(got.read(at))
                    ).any():
                        claim = f"operand #{effect.source} is copied into {whole}"
                        yield claim, f"{name} has other elements there"

    def _about_reads(self, inputs: Sequence[Tensor], run: Run) -> Iterator[Lie]:
        read = {e.operand for e in self._effects if isinstance(e, Read)}
        read |= {w.source for w in self._writes}
        read |= {w.operand for w in self._writes if w.reads}
        for operand in self._operands:
            if operand in read or operand in self._passed_on:
                continue
            writes = [w for w in self._writes if w.operand == operand]
            claim = f"operand #{operand} is " + (
                "overwritten without being read" if writes else "not read"
            )
            other = self._other(inputs[operand])
            again = self._attempt([*inputs[:operand], other, *inputs[operand + 1 :]])
            if again is None or again.output != run.output:
                yield claim, "its contents decide what the op does"
                continue
            for result in self._op.results:
                if any(_shows(e, operand, result) for e in self._effects):
                    continue
                before, after = (r.results[result.index] for r in (run, again))
                differs = _changed(before, after)
                for write in (w for w in writes if w.result is result):
                    if write.part is Part.SOME:
                        differs &= _changed(before, inputs[operand]) | _changed(
                            after, other
                        )
                    else:
                        differs &= self._written(write, run)
                if differs.any():
                    yield claim, f"result #{result.index} depends on its contents"

    def _about_elementwise(self, inputs: Sequence[Tensor], run: Run) -> Iterator[Lie]:
        for write, operand in self._elementwise(inputs):
            old = inputs[operand]
            chosen = self._random.random(old.shape) < 0.5
            other = Tensor(np.where(chosen, self._other(old).data, old.data))
            again = self._attempt([*inputs[:operand], other, *inputs[operand + 1 :]])
            if again is not None and write.result is not None:
                results = (r.results[_index(write.result)] for r in (run, again))
                if (_changed(*results) & ~chosen).any():
                    claim = f"operand #{operand} is read elementwise"
                    yield claim, "a change to one element changes another"

    def _elementwise(self, inputs: Sequence[Tensor]) -> Iterator[tuple[Write, int]]:
        """The claims that could let an operand share the destination's buffer."""
        for write in self._writes:
            for operand in write.elementwise:
                if inputs[operand].shape == inputs[write.operand].shape:
                    yield write, operand

    def _about_regions(self, inputs: Sequence[Tensor], run: Run) -> Iterator[Lie]:
        entered = Counter(v.block for v in run.visits if v.block.prev_block is None)
        if self._runs is Runs.ONCE and max(entered.values(), default=0) > 1:
            yield "its regions run once", "one runs again"
        if self._runs is Runs.ONE_OF and entered.total() > 1:
            yield "only one of its regions runs, once", "more do"
        for carry in (e for e in self._effects if isinstance(e, Carry)):
            claim = f"operand #{carry.init} is carried from trip to trip"
            head, expected = carry.argument.owner, inputs[carry.init]
            for visit in run.visits:
                given: dict[SSAValue, Value] = dict(
                    zip(visit.block.args, visit.arguments, strict=True)
                )
                if (
                    visit.block is head
                    and _changed(expected, given[carry.argument]).any()
                ):
                    yield claim, "a trip starts with another tensor"
                if visit.block is carry.next.op.parent:
                    expected = visit.yielded[carry.next.number]
            if carry.result is not None:
                if _changed(expected, run.results[_index(carry.result)]).any():
                    yield claim, "its result is another tensor"
            if not carry.may_skip and not entered:
                yield "the loop has at least one trip", "it has none"

    def _on_buffers(self, run: Run, expected: Run) -> str | None:
        """How the memref form strays from the tensor form."""
        try:
            got = list(map(contents, run.finish().results))
        except Fault as fault:
            if fault.kind in NO_VERDICT:
                raise
            return f"it ends in: {fault.kind.value}: {fault.detail}"
        if [e.name for e in run.events] != [e.name for e in expected.events]:
            if any(event.name.startswith("@") for event in run.events):
                detail = "its memref form calls a function that has no body"
                raise Fault(FaultKind.UNSUPPORTED, detail, op=self._probe.original)
        for number, pair in enumerate(zip(expected.results, got, strict=True)):
            if found := difference(*pair, self._tolerance):
                return f"result #{number} {found}"
        return None

    def _about_buffers(
        self,
        inputs: Sequence[Tensor],
        expected: Run,
        function: FuncOp,
        copied: set[int],
    ) -> Iterator[Lie]:
        run = Run(function, inputs)
        if found := self._on_buffers(run, expected):
            yield "its memref form does the same", f"there {found}"
        written = {write.operand for write in self._writes} | self._passed_on
        for operand in (i for i in self._operands if i not in written):
            if _changed(inputs[operand], run.arguments[operand]).any():
                yield f"operand #{operand} is not written", "its buffer changes"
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
        for effect in self._effects:
            if not isinstance(effect, Write | View | New | Alias) or not effect.result:
                continue
            if (name := f"result #{_index(effect.result)}") not in buffers:
                continue
            others = [other for other in buffers if frozenset((name, other)) in sharing]
            if isinstance(effect, New):
                if others and effect.allocated:
                    yield f"{name} is new", f"it shares memory with {others[0]}"
            elif isinstance(effect, Alias):
                for operand in (i for i in self._operands if i not in effect.operands):
                    if (other := f"operand #{operand}") in others:
                        yield f"{name} does not alias {other}", "they share memory"
            elif effect.operand not in copied:
                if (home := f"operand #{effect.operand}") not in others:
                    yield f"{name} is in the buffer of {home}", "it is in another"

    def _about_sharing(
        self, inputs: Sequence[Tensor], function: FuncOp
    ) -> Iterator[Lie]:
        for write, operand in self._elementwise(inputs):
            if inputs[operand].data.dtype != inputs[write.operand].data.dtype:
                continue
            same = list(inputs)
            same[write.operand] = inputs[operand]
            if expected := self._attempt(same):
                run = Run(function, same)
                run.arguments[write.operand] = run.arguments[operand]
                if found := self._on_buffers(run, expected):
                    claim = f"operand #{operand} is read elementwise"
                    yield claim, f"in the destination's own buffer {found}"


def _shows(effect: Effect, operand: int, result: SSAValue) -> bool:
    """Whether the result shows the operand's contents without the op reading them."""
    match effect:
        case View():
            return effect.result is result and effect.operand == operand
        case Alias():
            return effect.result is result and operand in effect.operands
        case _:
            return False
