"""Values from outside the program: arguments, and what unknown code returns."""

import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ContainerType, IndexType, ShapedType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.traits import is_side_effect_free

from xdsl_bufferize.dialects.buffer_types import is_buffer

from .machine import Event, Machine, name_of
from .memory import Buffer, Heap, Storage, contents
from .values import (
    Tensor,
    Value,
    as_tensor,
    check_shape,
    check_sizes,
    dtype_of,
    element_type,
    integer_width,
    is_container,
    is_float,
)


def argument_attribute(function: FuncOp, position: int, name: str) -> Any:
    if function.arg_attrs is None or position >= len(function.arg_attrs):
        return None
    return function.arg_attrs.data[position].data.get(name)


def is_writable(function: FuncOp, position: int) -> bool:
    flag = argument_attribute(function, position, "bufferization.writable")
    return flag is None or bool(flag.value.data)


def random_value(random: np.random.Generator, type: Attribute, size: int) -> Tensor:
    """Numbers for a type, with `size` for each dynamic size."""
    shape: list[int] = []
    if isinstance(type, ShapedType):
        shape = [size if static < 0 else static for static in type.get_shape()]
    elif isinstance(type, ContainerType) and is_container(type):
        shape = [size]
    check_sizes(shape)
    dtype, element = dtype_of(type), element_type(type)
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
    """`value` as a scalar, a tensor or a buffer, as `type` asks."""
    value = Tensor(value.data.astype(dtype_of(type)), value.undefined)
    check_shape(value.shape, type)
    if not is_buffer(type):
        return value if is_container(type) else value.read(())
    # Gaps expose code that takes a strided buffer for a contiguous one.
    scattered = storage is Storage.ARGUMENT
    buffer = heap.allocate(op, type, value.shape, storage, scattered)
    buffer.initialize(value)
    return buffer


def passed(heap: Heap, function: FuncOp, inputs: Iterable[Tensor]) -> list[Value]:
    """The inputs in the forms that the function takes."""
    arguments: list[Value] = []
    for parameter, value in zip(function.args, inputs, strict=True):
        argument = materialize(heap, function, parameter.type, value, Storage.ARGUMENT)
        if isinstance(argument, Buffer):
            argument.allocation.writable = is_writable(function, parameter.index)
        arguments.append(argument)
    return arguments


class SeededMachine(Machine):
    """Stands in for unknown ops and external functions.

    Each records the operands that it saw and returns seeded results.
    """

    def __init__(
        self,
        seed: int,
        size: int,
        max_steps: int,
        overwritten: Collection[tuple[str, int]] = (),
    ) -> None:
        super().__init__(max_steps)
        self.seed = seed
        self.size = size
        self.overwritten = overwritten
        """Arguments of external functions whose buffers the callee may spoil."""

    def unknown(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        name = name_of(op)
        if not op.regions and is_side_effect_free(op):
            # A pass may move, merge or drop it, so only its operands may matter.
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
        seen = list(operands)
        for position in range(len(operands)):
            access = argument_attribute(function, position, "bufferization.access")
            if access is not None and access.data in ("write", "none"):
                seen[position] = np.False_
        self._record(call, f"@{name}", seen)
        for position, value in enumerate(operands):
            if isinstance(value, Buffer) and (name, position) in self.overwritten:
                value.write(..., Tensor.empty(value.shape, value.data.dtype))
        return self._results(call, call.result_types, len(self.events), Storage.HEAP)

    def _record(self, op: Operation, name: str, values: Sequence[Value]) -> None:
        self.events.append(Event(op, name, [contents(value) for value in values]))

    def _results(
        self, op: Operation, types: Sequence[Attribute], key: int, storage: Storage
    ) -> list[Value]:
        random = np.random.default_rng([self.seed, key])
        values = [random_value(random, type, self.size) for type in types]
        return [
            materialize(self.heap, op, type, value, storage)
            for type, value in zip(types, values, strict=True)
        ]
