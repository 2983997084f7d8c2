"""Calling tensor programs from Python."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DictionaryAttr, ModuleOp

from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.backend.llvm.arrays import Array, Port, dtype_of, is_direct
from xdsl_bufferize.backend.llvm.engine import SLOT_BYTES, Allocation, Engine
from xdsl_bufferize.backend.program import is_public, own_module
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.dialects.buffer_types import (
    element_of,
    is_buffer,
    is_ranked,
    is_tensor,
)
from xdsl_bufferize.ir.passes import guarded
from xdsl_bufferize.transforms.bufferize import BufferizePass
from xdsl_bufferize.utils.options import suggestion

Donated = int | Sequence[int]


class _Signature:
    """What a call needs to know of a function."""

    def __init__(self, function: func.FuncOp, donated: set[int]) -> None:
        self.name, self.donated = function.sym_name.data, donated
        self.labels = [
            f"argument {arg.index}{f' (%{arg.name_hint})' if arg.name_hint else ''}"
            for arg in function.args
        ]
        types = function.function_type
        self.borrowed = {n for n, type_ in enumerate(types.inputs) if is_buffer(type_)}
        """The memref arguments, which the function may write whatever we ask."""
        self.foreign = [
            type_
            for type_ in (*types.inputs, *types.outputs)
            if dtype_of(element_of(type_) if is_ranked(type_) else type_) is None
        ]
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []

    def protect_arguments(self, function: func.FuncOp) -> None:
        old = function.arg_attrs or [DictionaryAttr({})] * len(self.labels)
        new: list[DictionaryAttr] = []
        for argument, attributes in zip(function.args, old, strict=True):
            entries = dict(attributes.data)
            if is_tensor(argument.type):
                entries.pop("bufferization.buffer_layout", None)
                if argument.index not in self.donated:
                    entries["bufferization.writable"] = BoolAttr.from_bool(False)
            new.append(DictionaryAttr(entries))
        function.arg_attrs = ArrayAttr(new)

    def read_types(self, function: func.FuncOp) -> list[int]:
        """Take the bufferized types; gives the lowered arguments that point at data."""
        types, pointers, slot = function.function_type, list[int](), 0
        for label, type_ in zip(self.labels, types.inputs, strict=True):
            port = Port.of(function, f"{label} of @{self.name}", type_)
            self.inputs.append(port)
            pointers += [slot + 1] if port.layout else []
            slot += port.slots
        self.outputs = [Port.of(function, "a result", type_) for type_ in types.outputs]
        return pointers


class CompiledFunction:
    """A public function of a compiled module."""

    def __init__(self, signature: _Signature, engine: Engine) -> None:
        self._signature, self._engine = signature, engine

    def __repr__(self) -> str:
        return f"<compiled function @{self._signature.name}>"

    def _staged(self, arrays: dict[int, Array]) -> dict[int, Array]:
        """Each array, or a copy where the function must not or cannot work on it."""
        signature, staged = self._signature, dict(arrays)
        for number, array in arrays.items():
            port = signature.inputs[number]
            if number in signature.donated:
                usable = array.flags.writeable and not any(
                    np.may_share_memory(array, other)
                    for position, other in arrays.items()
                    if position != number
                )
            else:
                usable = number not in signature.borrowed
            if not (usable and is_direct(array)):
                staged[number] = np.array(array, port.dtype, order="C")
        return staged

    def __call__(self, *arguments: Any) -> Any:
        signature = self._signature
        name, inputs, outputs = signature.name, signature.inputs, signature.outputs
        if signature.foreign:
            raise TypeError(f"@{name} uses {signature.foreign[0]}, which NumPy lacks")
        if len(arguments) != len(inputs):
            raise TypeError(
                f"@{name} takes {len(inputs)} arguments, not {len(arguments)}"
            )
        arrays = {
            n: port.array(arguments[n]) for n, port in enumerate(inputs) if port.layout
        }
        staged, frame = self._staged(arrays), bytearray()
        for n, port in enumerate(inputs):
            frame += (
                port.described(staged[n]) if port.layout else port.scalar(arguments[n])
            )
        start = len(frame)
        frame += bytes(SLOT_BYTES * sum(port.slots for port in outputs))

        def collect(live: dict[int, Allocation]) -> list[Any]:
            # Two results of memref code may be one allocation.
            slots, alive = iter(np.frombuffer(frame[start:], np.int64)), dict(live)
            return [port.result(slots, alive) for port in outputs]

        try:
            results = self._engine.call(name, frame, collect)
        except (ValueError, IndexError) as error:
            if not arguments or type(error) not in (ValueError, IndexError):
                raise
            given = ", ".join(
                f"{label} of shape {arrays[n].shape}"
                if n in arrays
                else f"{label} = {arguments[n]}"
                for n, label in enumerate(signature.labels)
            )
            raise type(error)(f"{error}; @{name} was given {given}") from None
        for number in sorted(signature.borrowed & signature.donated):
            if staged[number] is not arrays[number] and arrays[number].flags.writeable:
                arrays[number][...] = staged[number]
        return tuple(results) if len(results) > 1 else next(iter(results), None)


class CompiledModule:
    """Has each public function as an attribute, and as `module["name"]`."""

    def __init__(self, functions: dict[str, CompiledFunction]) -> None:
        self.__functions = functions

    def __getitem__(self, name: str) -> CompiledFunction:
        return self.__functions[name]

    def __getattr__(self, name: str) -> CompiledFunction:
        functions = vars(self).get("_CompiledModule__functions", {})
        if name not in functions:
            hint = suggestion(name, functions)
            raise AttributeError(f"the module has no public function @{name}{hint}")
        return functions[name]

    def __dir__(self) -> Iterable[str]:
        return list(self.__functions)


def _donations(
    functions: dict[str, func.FuncOp], wanted: Donated | Mapping[str, Donated]
) -> dict[str, set[int]]:
    def positions(given: Donated, count: int, owner: str) -> set[int]:
        numbers = set(given) if isinstance(given, Iterable) else {given}
        if wrong := numbers.difference(range(count)):
            raise ValueError(f"donate_argnums: {owner} has no argument {wrong.pop()!r}")
        return numbers

    if not isinstance(wanted, Mapping):
        most = max((len(function.args) for function in functions.values()), default=0)
        return dict.fromkeys(functions, positions(wanted, most, "the module"))
    for name in wanted:
        if name not in functions:
            hint = suggestion(name, functions)
            raise ValueError(
                f"donate_argnums: there is no public function @{name}{hint}"
            )
    return {
        name: positions(wanted.get(name, ()), len(function.args), f"@{name}")
        for name, function in functions.items()
    }


def _public_functions(module: ModuleOp) -> dict[str, func.FuncOp]:
    return {
        op.sym_name.data: op
        for op in module.ops
        if isinstance(op, func.FuncOp) and op.body.blocks and is_public(op)
    }


def jit(
    source: str | ModuleOp,
    /,
    *,
    donate_argnums: Donated | Mapping[str, Donated] = (),
    ctx: Context | None = None,
) -> CompiledModule:
    """
    Bufferize a program and compile it for this machine.

    Its public functions take and return NumPy arrays and scalars. They change no
    argument, except those at the positions `donate_argnums`, which holds for all
    functions, or is a mapping from a function's name to its positions.
    """
    native.llvmlite()
    ctx = ctx or new_context()
    module = own_module(source, ctx)
    functions = _public_functions(module)
    signatures = [
        _Signature(functions[name], donated)
        for name, donated in _donations(functions, donate_argnums).items()
    ]
    for signature in signatures:
        signature.protect_arguments(functions[signature.name])
    with guarded(module):
        BufferizePass().apply(ctx, module)
        functions = _public_functions(module)
        entries: dict[str, Sequence[int]] = {
            signature.name: signature.read_types(functions[signature.name])
            for signature in signatures
            if not signature.foreign
        }
        engine = Engine(ctx, module, entries)
    return CompiledModule({s.name: CompiledFunction(s, engine) for s in signatures})
