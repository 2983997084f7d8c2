"""Calling tensor programs from Python."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp

from xdsl_bufferize.backend.donation import Donated, protect_arguments
from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.backend.llvm.arrays import Port, dtype_of
from xdsl_bufferize.backend.llvm.engine import SLOT_BYTES, Allocation, Engine
from xdsl_bufferize.backend.llvm.staging import Staging
from xdsl_bufferize.backend.program import own_module, public_functions
from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.dialects.buffer_types import (
    element_of,
    is_buffer,
    is_tensor,
)
from xdsl_bufferize.ir.passes import guarded
from xdsl_bufferize.transforms.bufferize import BufferizePass
from xdsl_bufferize.utils.options import suggestion


class _Signature:
    """What a call needs to know of a function."""

    def __init__(self, function: func.FuncOp, donated: set[int]) -> None:
        self.name, self.donated = function.sym_name.data, donated
        self.labels = [
            f"argument {arg.index}{f' (%{arg.name_hint})' if arg.name_hint else ''}"
            for arg in function.args
        ]
        types = function.function_type
        self.memrefs = [n for n, type_ in enumerate(types.inputs) if is_buffer(type_)]
        self.foreign = [
            type_
            for type_ in (*types.inputs, *types.outputs)
            if dtype_of(
                element_of(type_) if is_tensor(type_) or is_buffer(type_) else type_
            )
            is None
        ]
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []

    def read_types(self, function: func.FuncOp) -> list[int]:
        """Take the new types; gives the lowered arguments that point at tensors."""
        types, pointers, slot = function.function_type, list[int](), 0
        for n, (label, type_) in enumerate(zip(self.labels, types.inputs, strict=True)):
            port = Port.of(function, f"{label} of @{self.name}", type_)
            self.inputs.append(port)
            if port.layout and n not in self.memrefs:
                pointers.append(slot + port.unranked + 1)
            slot += port.slots
        self.outputs = [Port.of(function, "a result", type_) for type_ in types.outputs]
        return pointers


class CompiledFunction:
    """A public function of a compiled module."""

    def __init__(self, signature: _Signature, engine: Engine) -> None:
        self._signature, self._engine = signature, engine

    def __repr__(self) -> str:
        return f"<compiled function @{self._signature.name}>"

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
        staging = Staging(inputs, arrays, signature.memrefs, signature.donated)
        staged, frame = staging.arrays, bytearray()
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
        staging.write_back()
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


def _drop_layouts(function: func.FuncOp) -> None:
    """A tensor comes as a contiguous array, whatever its attributes ask."""
    function.arg_attrs = ArrayAttr(
        DictionaryAttr(
            {
                name: value
                for name, value in each.data.items()
                if name != "bufferization.buffer_layout"
            }
        )
        for each in function.arg_attrs or ()
    )


@in_passing()
def jit(
    source: str | ModuleOp,
    /,
    *,
    donate_argnums: Donated = (),
    ctx: Context | None = None,
) -> CompiledModule:
    """
    Bufferize a program and compile it for this machine.

    Its public functions take and return NumPy arrays and scalars. They write into
    their memref arguments. They change no tensor argument, except those at the
    positions `donate_argnums`, which holds for all functions, or is a mapping from a
    function's name to its positions.
    """
    native.llvmlite()
    ctx = ctx or new_context()
    module = own_module(source, ctx)
    functions = public_functions(module)
    signatures = [
        _Signature(functions[name], donated)
        for name, donated in protect_arguments(module, donate_argnums).items()
    ]
    for function in functions.values():
        _drop_layouts(function)
    with guarded(module):
        BufferizePass().apply(ctx, module)
        functions = public_functions(module)
        entries: dict[str, Sequence[int]] = {
            signature.name: signature.read_types(functions[signature.name])
            for signature in signatures
            if not signature.foreign
        }
        engine = Engine(ctx, module, entries)
    return CompiledModule({s.name: CompiledFunction(s, engine) for s in signatures})
