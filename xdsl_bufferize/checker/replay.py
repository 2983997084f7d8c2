"""Repeating a trial on the transformed function, whose signature may have changed."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ShapedType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from xdsl_bufferize.interpreter import Buffer, Fault, FaultKind, Tensor
from xdsl_bufferize.interpreter.machine import Event
from xdsl_bufferize.interpreter.memory import Storage, contents
from xdsl_bufferize.interpreter.seeded import (
    External,
    SeededMachine,
    blank,
    is_writable,
    open_result,
    passed,
)
from xdsl_bufferize.interpreter.values import Value, as_tensor, element_type, is_float
from xdsl_bufferize.ir.signature_marks import (
    HOLDS,
    RESULT,
    SCRATCH,
    SIZES,
    marked,
    sizes_in_arguments,
)
from xdsl_bufferize.utils.diagnostics import place
from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

from .trials import Trial, visible_memory

_MAX_SIGNATURE_MATCHES = 256


class Mismatch(Exception):
    def __init__(self, op: Operation, detail: str) -> None:
        super().__init__(f"{place(op)}: error: {detail}")


@dataclass(frozen=True)
class Rules:
    """The requirements that the transformed function must meet."""

    tolerance: float
    externals: Mapping[str, External]
    no_leaks: bool
    owned_results: bool


def difference(expected: Value, actual: Value, tolerance: float) -> str | None:
    """
    Describe how `actual` differs from the defined elements of `expected`, or return
    None if it does not.
    """
    want, got = as_tensor(expected), as_tensor(actual)
    if want.shape != got.shape:
        return f"has sizes {list(got.shape)}, not {list(want.shape)}"
    same = want.data == got.data
    if (is_float(want.data.dtype) or want.data.dtype.kind == "c") and not same.all():
        with np.errstate(all="ignore"):
            same = np.isclose(got.data, want.data, tolerance, tolerance / 100, True)
    wrong = ~want.holes() & (got.holes() | ~same)
    if not wrong.any():
        return None
    index = tuple(np.argwhere(wrong)[0])
    found = "uninitialized" if got.holes()[index] else got.data[index]
    where = f" at {[int(i) for i in index]}" if index else ""
    return f"is {found!s}{where}, not {want.data[index]!s}"


def _is_alike(old: Attribute, new: Attribute) -> bool:
    """Return whether `new` can stand for `old` in a signature."""
    if not all(is_tensor(type) or is_buffer(type) for type in (old, new)):
        return old == new
    if element_type(old) != element_type(new):
        return False
    if not isinstance(old, ShapedType) or not isinstance(new, ShapedType):
        return True
    first, second = old.get_shape(), new.get_shape()
    return len(first) == len(second) and all(
        a == b or min(a, b) < 0 for a, b in zip(first, second, strict=True)
    )


def _new_scratch(old: FuncOp, new: FuncOp) -> list[Attribute]:
    """Return the types of the last new arguments, which stand for no result."""
    types, added = (
        new.function_type.inputs.data,
        marked(new, SIZES) | marked(new, SCRATCH),
    )
    return [types[at] for at in sorted(added) if at >= len(old.args)]


def _open_results(old: FuncOp, new: FuncOp) -> dict[int, tuple[int, int]]:
    """Map each result that has moved to a flat buffer to its buffer and its sizes."""
    sizes = sizes_in_arguments(new)
    return {
        index: (at, sizes[index])
        for at, index in marked(new, RESULT).items()
        if index in sizes and at >= len(old.args)
    }


def signature_matches(
    old: FuncOp, new: FuncOp
) -> Iterator[tuple[list[int], list[int]]]:
    """
    Yield each way to match the new signature to the old one, as the old results that
    are still returned and those that have become out-params.

    The others were dropped for being an argument's buffer.
    """
    inputs, results = old.function_type.inputs.data, old.function_type.outputs.data
    taken, returned = new.function_type.inputs.data, new.function_type.outputs.data
    if len(taken) < len(inputs) or not all(map(_is_alike, inputs, taken)):
        return
    extra = list(taken[len(inputs) : len(taken) - len(_new_scratch(old, new))])
    for index, (at, _) in _open_results(old, new).items():
        extra[at - len(inputs)] = results[index]
    shaped = [n for n, type in enumerate(results) if is_tensor(type) or is_buffer(type)]
    gone = len(results) - len(returned)
    if gone < len(extra):
        return
    for missing in itertools.combinations(shaped, gone):
        kept = [n for n in range(len(results)) if n not in missing]
        if all(map(_is_alike, [results[n] for n in kept], returned)):
            for written in itertools.combinations(missing, len(extra)):
                if all(map(_is_alike, [results[n] for n in written], extra)):
                    yield kept, list(written)


def replay(trial: Trial, function: FuncOp, rules: Rules) -> None:
    """Raise `Mismatch` or `Fault` unless `function` does what the original did."""
    first: Exception | None = None
    guesses = signature_matches(trial.function, function)
    for kept, written in itertools.islice(guesses, _MAX_SIGNATURE_MATCHES):
        try:
            return _replay(trial, function, rules, kept, written)
        except Fault as fault:
            fault.op = fault.op or function
            first = first or fault
        except Mismatch as mismatch:
            first = first or mismatch
    raise first or Mismatch(
        function,
        f"the type {function.function_type} cannot stand for "
        f"{trial.function.function_type}",
    )


def _replay(
    trial: Trial, function: FuncOp, rules: Rules, kept: list[int], written: list[int]
) -> None:
    machine = SeededMachine(trial.seed, trial.size, trial.step_limit, rules.externals)
    blanks = [trial.results[number] for number in written]
    inputs = [*trial.inputs, *(Tensor.empty(t.shape, t.data.dtype) for t in blanks)]
    inputs += map(blank, _new_scratch(trial.function, function))
    open_ = _open_results(trial.function, function)
    for at, _ in open_.values():
        inputs[at] = blank(function.args[at].type)
    arguments = passed(machine.heap, function, inputs)
    for position, value in enumerate(arguments[: len(trial.inputs)]):
        if isinstance(value, Buffer):
            value.allocation.writable = is_writable(trial.function, position)
    returned = machine.start(function, arguments)
    _compare_events(trial, machine.events, rules.tolerance)

    def expect(what: str, expected: Value, actual: Value) -> None:
        if found := difference(expected, contents(actual), rules.tolerance):
            raise Mismatch(trial.function, f"{what} {found}")

    results = dict(zip(kept, returned, strict=True))
    results.update(zip(written, arguments[len(trial.inputs) :], strict=False))
    for number, (at, sizes_at) in open_.items():
        results[number] = open_result(arguments[at], arguments[sizes_at])
    for number, expected in enumerate(trial.results):
        if number in results:
            expect(f"result #{number}", expected, results[number])
        elif all(
            difference(expected, value.read(), rules.tolerance)
            for value in arguments
            if isinstance(value, Buffer)
        ):
            detail = f"result #{number} was dropped, but no argument holds its value"
            raise Mismatch(trial.function, detail)
    # A global that is gone can no longer be seen.
    for name, buffer in visible_memory(machine, function, arguments):
        if name in trial.memory:
            expect(f"at the end, {name}", trial.memory[name], buffer)
    if rules.owned_results:
        held = {result: arguments[at] for at, result in marked(function, HOLDS).items()}
        _check_ownership(dict(zip(kept, returned, strict=True)), held)
    if rules.no_leaks and (leak := machine.heap.leak(returned)):
        raise leak


def _compare_events(trial: Trial, events: Sequence[Event], tolerance: float) -> None:
    for number, (want, got) in enumerate(
        itertools.zip_longest(trial.events, events), 1
    ):
        if want is None:
            raise Mismatch(got.op, f"output {number} ({got.name}) should not happen")
        label = f"output {number} ({want.name})"
        if got is None:
            raise Mismatch(want.op, f"{label} never happens")
        # An external function may have gained out-params.
        if want.name != got.name or len(got.values) < len(want.values):
            raise Mismatch(want.op, f"{label} is replaced by {got.name}")
        for position, pair in enumerate(zip(want.values, got.values, strict=False)):
            if found := difference(*pair, tolerance):
                operand = f"operand #{position} of " if want.name != "print" else ""
                raise Mismatch(want.op, f"{operand}{label} {found}")


def _check_ownership(results: dict[int, Value], held: dict[int, Value]) -> None:
    owners: dict[object, int] = {}
    for number, result in results.items():
        if not isinstance(result, Buffer):
            continue
        allocation = result.allocation
        if isinstance(home := held.get(number), Buffer):
            if home.is_same_view(result):
                continue
            detail = "is not the argument that should hold it"
        elif allocation.storage is not Storage.HEAP:
            detail = f"is {allocation.storage.value}, which the caller cannot own"
        elif owners.setdefault(allocation, number) != number:
            detail = f"shares memory with result #{owners[allocation]}"
        else:
            continue
        raise Fault(FaultKind.CONVENTION, f"result #{number} {detail}")
