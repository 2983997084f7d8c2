"""
Summarizes what a function does with its tensors, as its callers need to know it.

    func.func @f(%t) { %u = tensor.insert %x into %t[%i];  return %u }

writes argument 0, and returns exactly its buffer. A call of `@f` then has those
effects, as if it were an op with a model.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.decide.buffers import AbstractBuffer, Storage
from xdsl_bufferize.decide.decisions import Cause, describe
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Effect,
    Expose,
    Part,
    Read,
    Return,
    Write,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import is_tensor

_ACCESS = {
    "none": (False, False),
    "read": (True, False),
    "write": (False, True),
    "read-write": (True, True),
}


def argument_attribute(function: FuncOp, index: int, name: str) -> Attribute | None:
    """Returns an argument's attribute `bufferization.NAME`, if it has one."""
    attributes = function.arg_attrs
    return (
        attributes.data[index].data.get(f"bufferization.{name}") if attributes else None
    )


def _declared_access(function: FuncOp, index: int) -> tuple[bool, bool] | None:
    """Returns whether an argument is marked as read and as written, if it is marked."""
    access = argument_attribute(function, index, "access")
    if access is None:
        return None
    if not isinstance(access, StringAttr) or access.data not in _ACCESS:
        choices = ", ".join(f'"{choice}"' for choice in _ACCESS)
        raise BufferizationError(
            function, f"bufferization.access must be one of {choices}"
        )
    return _ACCESS[access.data]


def is_writable(function: FuncOp, index: int) -> bool:
    """Whether an argument's marks allow the function to overwrite it."""
    writable = argument_attribute(function, index, "writable")
    if writable is not None and not isinstance(writable, IntegerAttr):
        raise BufferizationError(
            function, "bufferization.writable must be true or false"
        )
    access = _declared_access(function, index)
    return (writable is None or writable.value.data != 0) and (not access or access[1])


def argument_buffers(function: FuncOp) -> dict[SSAValue, Cause | None]:
    """Maps each tensor argument to the reason why it is read-only, or to None."""
    return {
        argument: None
        if is_writable(function, argument.index)
        else Cause(
            f"{describe(argument)} is marked as not writable",
            "mark it `bufferization.writable = true`, if its callers can spare it",
            value=argument,
        )
        for argument in function.body.blocks[0].args
        if is_tensor(argument.type)
    }


@dataclass(frozen=True)
class Outcome:
    """Says which buffers one tensor result may be in."""

    arguments: frozenset[int] = frozenset()
    exact: bool = False
    """Whether it is surely the very buffer of the only one of `arguments`."""
    group: int | None = None
    """Results of one group may share a buffer that is not an argument's."""
    writable: bool = True
    like: int | None = None
    """The number of an argument that has the same shape, if there is one."""


@dataclass(frozen=True)
class Summary:
    """
    Lists the arguments that are read, written or exposed, and each result's outcome.
    """

    reads: frozenset[int] = frozenset()
    writes: frozenset[int] = frozenset()
    exposes: frozenset[int] = frozenset()
    outcomes: tuple[tuple[int, Outcome], ...] = ()

    def effects(self, call: Operation) -> Iterator[Effect]:
        """Yields the effects that a call of the function has."""
        for index in sorted(self.reads | self.writes):
            if index in self.writes:
                yield Write(index, None, Part.SOME, reads=index in self.reads)
            else:
                yield Read(index)
        yield from (Expose(index, None) for index in sorted(self.exposes))
        for index, outcome in self.outcomes:
            like = None if outcome.like is None else call.operands[outcome.like]
            arguments, result = sorted(outcome.arguments), call.results[index]
            yield Alias(
                result,
                arguments,
                exact=outcome.exact,
                writable=outcome.writable,
                group=outcome.group,
                like=like,
            )

    def widened(self, other: Summary) -> Summary:
        """Returns a summary that allows whatever either of the two does."""
        pairs = list(zip(self.outcomes, other.outcomes, strict=True))
        shared = _is_shared(self) or _is_shared(other)
        outcomes = tuple(
            (
                index,
                Outcome(
                    a.arguments | b.arguments,
                    group=0 if shared else index,
                    writable=a.writable and b.writable,
                ),
            )
            for (index, a), (_, b) in pairs
        )
        reads, writes = self.reads | other.reads, self.writes | other.writes
        return Summary(reads, writes, self.exposes | other.exposes, outcomes)


def _is_shared(summary: Summary) -> bool:
    """Whether two results may share a buffer that is not an argument's."""
    groups = [
        outcome.group for _, outcome in summary.outcomes if outcome.group is not None
    ]
    return len(set(groups)) < len(groups)


def _tensors(types: Sequence[Attribute]) -> list[int]:
    return [index for index, type_ in enumerate(types) if is_tensor(type_)]


def first_guess(function: FuncOp) -> Summary:
    """
    Returns the summary of a function that touches nothing and returns new buffers.
    """
    results = _tensors(function.function_type.outputs.data)
    return Summary(outcomes=tuple((index, Outcome(group=index)) for index in results))


def summarize_declaration(function: FuncOp) -> Summary:
    """Assumes the worst of an external function, as far as its marks allow."""
    arguments = _tensors(function.function_type.inputs.data)
    reads = (i for i in arguments if (_declared_access(function, i) or (True,))[0])
    writes = (i for i in arguments if is_writable(function, i))
    outcome = Outcome(frozenset(arguments), group=0)
    outcomes = tuple(
        (i, outcome) for i in _tensors(function.function_type.outputs.data)
    )
    return Summary(frozenset(reads), frozenset(writes), outcomes=outcomes)


def summarize(
    function: FuncOp, state: State, returned: Sequence[Mapping[int, Storage]]
) -> Summary:
    """Summarizes a planned function, given the storages at each of its returns."""
    arguments = [a for a in function.body.blocks[0].args if is_tensor(a.type)]
    reads = {a.index for a in arguments if state.facts.liveness.is_read(a)}
    writes = set(state.written_arguments)
    for argument in arguments:
        index = argument.index
        is_read, is_written = _declared_access(function, index) or (False, False)
        if is_read:
            reads.add(index)
        if is_written and is_writable(function, index):
            writes.add(index)
    returns = [
        node.op
        for node in state.facts.program.nodes
        if any(isinstance(effect, Return) for effect in node.effects)
    ]
    by_shape = {(a.type, state.facts.sizes.shape(a)): a.index for a in arguments}
    outcomes: list[tuple[int, Outcome]] = []
    holders: dict[AbstractBuffer, int] = {}
    shared = False
    for index in _tensors(function.function_type.outputs.data):
        storages = [operands[index] for operands in returned]
        values = [op.operands[index] for op in returns]
        likes = {by_shape.get((v.type, state.facts.sizes.shape(v))) for v in values}
        like = likes.pop() if len(likes) == 1 else None
        outcomes.append((index, replace(_outcome(index, storages), like=like)))
        for buffer, _ in (part for storage in storages for part in storage.parts()):
            shared |= (
                not buffer.is_argument and holders.setdefault(buffer, index) != index
            )
    if shared:
        outcomes = [
            (i, o if o.group is None else replace(o, group=0)) for i, o in outcomes
        ]
    exposes = frozenset(state.exposed_arguments)
    return Summary(frozenset(reads), frozenset(writes), exposes, tuple(outcomes))


def _outcome(index: int, storages: Sequence[Storage]) -> Outcome:
    """Describes a result that is in one of these storages, depending on the return."""
    buffers = [buffer for storage in storages for buffer, _ in storage.parts()]
    arguments = frozenset[int]().union(*(buffer.arguments for buffer in buffers))
    others = [buffer for buffer in buffers if not buffer.is_argument]
    if not buffers:
        return Outcome(group=index)
    if not others and not any(buffer.ban for buffer in buffers):
        exact = len(arguments) == 1 and all(
            p.root is buffers[0] and not p.path for p in storages
        )
        return Outcome(arguments, exact)
    writable = all(
        buffer.ban is None
        and buffer.allocated
        and (buffer.read_only is None or buffer.is_argument)
        for buffer in buffers
    )
    return Outcome(arguments, group=index, writable=writable)
