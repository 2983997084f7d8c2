"""Holds what a model says of one op, and inputs on which to test that."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from xdsl_bufferize.interfaces.effects import (
    Alias,
    Call,
    Carry,
    Effect,
    Expose,
    Forward,
    Part,
    Share,
    View,
    Write,
)
from xdsl_bufferize.interpreter import Fault, slices
from xdsl_bufferize.interpreter.memory import contents
from xdsl_bufferize.interpreter.values import (
    Array,
    Index,
    Tensor,
    Value,
    as_tensor,
    integers,
    is_float,
)
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import is_tensor
from xdsl_bufferize.value_types.slices import Slice

from .probing import Probe, Run

_ROUNDS = 4
"""The operands get new random contents this many times."""

Refutation = tuple[str, str]
"""A refutation pairs what the model claims with what happens instead."""
Case = tuple[list[Tensor], Run]
"""A case pairs some inputs with the run of the tensor form on them."""


def changed(a: Value, b: Value) -> Array:
    """
    Return a mask of the elements in which two values differ. An undefined element
    differs from a defined one.
    """
    first, second = as_tensor(contents(a)), as_tensor(contents(b))
    if first.shape != second.shape:
        return np.ones(first.shape or 1, np.bool_)
    x, y = first.data, second.data
    differs = (x != y) & ((x == x) | (y == y))
    return np.asarray((first.holes() != second.holes()) | (differs & ~first.holes()))


def name_of(value: SSAValue) -> str:
    assert isinstance(value, OpResult | BlockArgument)
    kind = "result" if isinstance(value, OpResult) else "block argument"
    return f"{kind} #{value.index}"


def elements_of(part: Slice | Part, known: Mapping[SSAValue, Value]) -> Index:
    """Return the elements that a part may cover, given the values of a run."""
    if not isinstance(part, Slice):
        return ...
    rows = ([i if isinstance(i, int) else known[i] for i in row] for row in part)
    return slices.Slice(*map(integers, rows)).index


class Claims:
    """The claims about one op, which is taken out of its program."""

    def __init__(self, op: Operation, tolerance: float) -> None:
        self.probe = Probe(op)
        self.op = self.probe.op
        model = model_of(self.op)
        if model is None:
            raise BufferizationError(op, "its model applies only in this program")
        self.runs = model.runs
        self.effects: list[Effect] = list(model.effects(self.op))
        self.writes = [e for e in self.effects if isinstance(e, Write)]
        self.tolerance = tolerance
        self.random = np.random.default_rng(0)
        arguments = self.probe.function.args
        self._tensors = [each.index for each in arguments if is_tensor(each.type)]
        self.operands = [i for i in self._tensors if i < len(op.operands)]
        """These are the indices of the tensor operands."""
        self.passed_on = self._operands_passed_on()

    def _operands_passed_on(self) -> set[int]:
        """
        Return the operands that the op hands to other code, such as a region or a
        callee, which decides whether they are read or written.
        """
        found: set[int] = set()
        for effect in self.effects:
            match effect:
                case Carry(operand) | Share(operand) | Expose(operand):
                    found.add(operand)
                case View(operand, BlockArgument()) | Write(operand, BlockArgument()):
                    found.add(operand)
                case Alias(BlockArgument(), operands):
                    found.update(operands)
                case Forward(source) if source.op is self.op:
                    found.add(source.number)
                case Call():
                    found.update(self.operands)
                case _:
                    pass
        return found

    def other(self, tensor: Tensor) -> Tensor:
        """Return a tensor that differs from this one in every element."""
        data = tensor.data
        if data.dtype.kind == "b":
            return Tensor(~data)
        if inexact := is_float(data.dtype) or data.dtype.kind == "c":
            new = (self.random.integers(-128, 128, data.shape) + 0.5) / 8
        else:
            # Small integers are likely to be valid if they are used as indices.
            new = self.random.integers(0, self.random.choice([2, 100]), data.shape)
        new = np.asarray(new).astype(data.dtype)
        spare = -new if inexact else new ^ 1
        return Tensor(np.where(new == data, spare, new))

    def attempt(self, inputs: Sequence[Tensor]) -> Run | None:
        try:
            return self.probe.run(inputs)
        except Fault:
            return None

    def cases(self, seen: list[Tensor]) -> Iterator[Case]:
        """
        Yield the operands that were seen in the program, and then random ones. Real
        operands, such as all zeros, would hide most false claims.
        """
        seen = [Tensor(tensor.data) for tensor in seen]
        yield seen, self.probe.run(seen)
        for number in range(_ROUNDS):
            inputs = [
                self.other(tensor)
                if is_float(tensor.data.dtype) or (number % 2 and i in self._tensors)
                else tensor
                for i, tensor in enumerate(seen)
            ]
            if run := self.attempt(inputs):
                yield inputs, run

    def elementwise(self, inputs: Sequence[Tensor]) -> Iterator[tuple[Write, int]]:
        """
        Yield each write with each operand that it claims to read elementwise, and that
        could therefore share the destination's buffer.
        """
        for write in self.writes:
            for operand in write.elementwise:
                if inputs[operand].shape == inputs[write.operand].shape:
                    yield write, operand
