"""Values from outside the program: arguments, and what unknown code returns."""

import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ContainerType, IndexType, ShapedType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.traits import is_side_effect_free

from xdsl_bufferize.interpreter.values import dtype_of
from xdsl_bufferize.ir.queries import op_name
from xdsl_bufferize.value_types.shaped import (
    dimensions,
    is_buffer,
    is_tensor,
    shape_of,
)

from .backed import spoil
from .faults import Fault, FaultKind
from .machine import Event, Machine
from .memory import Buffer, Heap, Storage, contents
from .values import (
    Tensor,
    Value,
    as_tensor,
    check_shape,
    check_sizes,
    element_type,
    integer_width,
    is_container,
    is_float,
)

_INNER_SIZE = 4
"""A memref that is an element of another memref gets this for each dynamic size."""


def argument_attribute(function: FuncOp, position: int, name: str) -> Any:
    if function.arg_attrs is None or position >= len(function.arg_attrs):
        return None
    return function.arg_attrs.data[position].data.get(name)


def is_writable(function: FuncOp, position: int) -> bool:
    flag = argument_attribute(function, position, "bufferization.writable")
    return flag is None or bool(flag.value.data)


def random_value(random: np.random.Generator, type: Attribute, size: int) -> Tensor:
    """Make random numbers of this type, with `size` for each dynamic size."""
    shape: list[int] = []
    if isinstance(type, ShapedType):
        shape = [size if static < 0 else static for static in type.get_shape()]
    elif isinstance(type, ContainerType) and is_container(type):
        shape = [size]
    check_sizes(shape)
    dtype, element = dtype_of(type), element_type(type)
    if dtype.kind == "c":
        re, im = random.integers(1, 128, [2, *shape]) / 8
        return Tensor(np.asarray(re + 1j * im, dtype))
    if is_float(dtype):
        # Eighths add up exactly, in any order.
        return Tensor(np.asarray(random.integers(1, 128, shape) / 8, dtype))
    limit = min(100, 1 << max((integer_width(element) or 64) - 1, 1))
    if isinstance(element, IndexType) or not shape:
        limit = min(limit, size + 1)
    return Tensor(np.asarray(random.integers(0, limit, shape), dtype))


def materialize(
    heap: Heap, op: Operation, type: Attribute, value: Tensor, storage: Storage
) -> Value:
    """Convert `value` to a scalar, a tensor or a buffer, as `type` requires."""
    value = Tensor(value.data.astype(dtype_of(type)), value.undefined)
    check_shape(value.shape, type)
    if not is_buffer(type):
        return value if is_container(type) else value.read(())
    # Gaps expose code that takes a strided buffer for a contiguous one.
    scattered = storage is Storage.ARGUMENT
    buffer = heap.allocate(op, type, value.shape, storage, scattered)
    if buffer.allocation.memrefs is None:
        buffer.initialize(value)
        return buffer
    for index in np.ndindex(value.shape):
        random = np.random.default_rng(value.data[index])
        inner = random_value(random, element_type(type), _INNER_SIZE)
        buffer.initialize(
            materialize(heap, op, element_type(type), inner, storage), index
        )
    return buffer


def blank(type: Attribute) -> Tensor:
    """Make undefined contents for an argument that `static-memory` has added."""
    return Tensor.empty(dimensions(shape_of(type)), dtype_of(type))


def open_result(flat: Value, sizes: Value) -> Tensor:
    """Read an open result from the two arguments that `static-memory` gave it."""
    whole, shape = as_tensor(contents(flat)), as_tensor(contents(sizes))
    count = int(shape.data.prod())
    if shape.holes().any() or (shape.data < 0).any() or count > whole.data.size:
        raise Fault(FaultKind.CONVENTION, "a result's sizes do not fit its buffer")
    data, holes = (a[:count].reshape(shape.data) for a in (whole.data, whole.holes()))
    return Tensor(data, holes if holes.any() else None)


def passed(heap: Heap, function: FuncOp, inputs: Iterable[Tensor]) -> list[Value]:
    """Convert the inputs to the forms that the function takes."""
    arguments: list[Value] = []
    for parameter, value in zip(function.args, inputs, strict=True):
        argument = materialize(heap, function, parameter.type, value, Storage.ARGUMENT)
        if isinstance(argument, Buffer):
            argument.allocation.writable = is_writable(function, parameter.index)
        arguments.append(argument)
    return arguments


@dataclass(frozen=True)
class External:
    """
    Describes what a function without a body may do, judging by its original signature.
    """

    overwritten: Collection[int] = ()
    """The function may overwrite the buffers of these tensor arguments."""
    returned: tuple[int, int] | None = None
    """This pairs an argument with a result that may be the same buffer."""

    @staticmethod
    def of(function: FuncOp) -> "External":
        inputs, outputs = function.function_type.inputs, function.function_type.outputs
        tensors = [n for n, type in enumerate(inputs) if is_tensor(type)]
        pairs = (
            (n, outputs.data.index(inputs.data[n]))
            for n in tensors
            if inputs.data[n] in outputs.data and may_access(function, n, "read")
        )
        return External(
            [
                n
                for n in tensors
                if may_access(function, n, "write") and is_writable(function, n)
            ],
            next(pairs, None),
        )


def may_access(function: FuncOp, position: int, verb: str) -> bool:
    access = argument_attribute(function, position, "bufferization.access")
    return access is None or verb in access.data


class SeededMachine(Machine):
    """Stands in for unknown ops and external functions.

    Each records the operands that it saw and returns seeded results.
    """

    def __init__(
        self,
        seed: int,
        size: int,
        max_steps: int,
        externals: Mapping[str, External] | None = None,
    ) -> None:
        super().__init__(max_steps)
        self.seed = seed
        self.size = size
        self.externals = externals or {}

    def unknown(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        name = op_name(op)
        if not op.regions and is_side_effect_free(op):
            # A pass may move, merge or drop the op, so its results may depend only on
            # its operands.
            seen = [as_tensor(contents(value)).data.tobytes() for value in operands]
            key = zlib.crc32(b"".join([name.encode(), *seen]))
            return self._results(op, op.result_types, key, Storage.BORROWED)
        self._record(op, name, operands)
        for region in op.regions:
            if entry := region.first_block:
                arguments = self._results(
                    op, entry.arg_types, len(self.events), Storage.BORROWED
                )
                self._record(
                    op, f"region of {name}", self.run_region(region, arguments)
                )
        return self._results(op, op.result_types, len(self.events), Storage.BORROWED)

    def external(
        self, call: Operation, function: FuncOp, operands: list[Value]
    ) -> Sequence[Value]:
        name = function.sym_name.data
        external = self.externals.get(name) or External.of(function)
        seen = [
            value if may_access(function, position, "read") else np.False_
            for position, value in enumerate(operands)
        ]
        self._record(call, f"@{name}", seen)
        given: dict[int, Value] = {}
        kept = None
        if external.returned and (self.seed + len(self.events)) % 2:
            kept, result = external.returned
            if result < len(call.results):
                given[result] = self._same(
                    call, operands[kept], call.result_types[result]
                )
        for position in external.overwritten:
            spoil(value := operands[position])
            if isinstance(value, Buffer) and position != kept:
                value.write(..., Tensor.empty(value.shape, value.data.dtype))
        return self._results(
            call, call.result_types, len(self.events), Storage.HEAP, given
        )

    def _same(self, call: Operation, argument: Value, type: Attribute) -> Value:
        """
        Return an argument as a result. It stays the same buffer if the types allow
        that.
        """
        if isinstance(argument, Buffer):
            with suppress(Fault):
                return argument.fitted(type)
        return materialize(self.heap, call, type, contents(argument), Storage.HEAP)

    def _record(self, op: Operation, name: str, values: Sequence[Value]) -> None:
        self.events.append(Event(op, name, [contents(value) for value in values]))

    def _results(
        self,
        op: Operation,
        types: Sequence[Attribute],
        key: int,
        storage: Storage,
        given: Mapping[int, Value] | None = None,
    ) -> list[Value]:
        random = np.random.default_rng([self.seed, key])
        values = [random_value(random, type, self.size) for type in types]
        return [
            (given or {}).get(n) or materialize(self.heap, op, type, value, storage)
            for n, (type, value) in enumerate(zip(types, values, strict=True))
        ]
