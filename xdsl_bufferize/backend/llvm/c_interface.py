"""
Wrappers between MLIR's two C calling conventions and our lowered functions.

A lowered function takes only what a memref's type leaves open. C passes it all:

    @f(%m: memref<?xf32>)                          the program's function
    xb.body.f(allocated, aligned, size)            its lowered form
    f(allocated, aligned, offset, size, stride)    the expanded convention
    _mlir_ciface_f(&descriptor)                    the convention by pointer
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    UnitAttr,
    i1,
    i8,
)
from xdsl.ir import Attribute, Block, Region, SSAValue

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.llvm.builder import (
    POINTER,
    LLVMBuilder,
    ModuleSymbols,
    llvm_type,
    new_function,
    packed,
)
from xdsl_bufferize.backend.llvm.c_values import CValue, c_value

C_PREFIX = "_mlir_ciface_"


def memref_signature(function: func.FuncOp) -> FunctionType:
    """Return the type that the function had before it was lowered."""
    signature = function.attributes.get(runtime.MEMREF_SIGNATURE)
    return signature if isinstance(signature, FunctionType) else function.function_type


def _extensions(
    values: Sequence[CValue],
    types: Iterable[Attribute],
    given: Iterable[DictionaryAttr] | None,
) -> list[DictionaryAttr]:
    """
    Return the `signext` or `zeroext` attribute, if any, of each C value.

    `types` and `given` describe the lowered values. The first one of each C value
    decides.
    """
    names = runtime.extensions(types, given)
    starts = [0, *accumulate(value.lowered_count for value in values)][:-1]
    return [
        DictionaryAttr({f"llvm.{names[n]}": UnitAttr()} if names[n] else {})
        for n in starts
    ]


class Interface:
    """
    Makes the wrappers through which C and the lowered function `inner` call each other.
    """

    def __init__(
        self, function: func.FuncOp, inner: str, symbols: ModuleSymbols
    ) -> None:
        signature = memref_signature(function)
        self.function, self.inner, self.symbols = function, inner, symbols
        self.name = function.sym_name.data
        self.inputs = [
            c_value(function, type_, symbols.word) for type_ in signature.inputs
        ]
        self.outputs = [
            c_value(function, type_, symbols.word) for type_ in signature.outputs
        ]
        self.result = packed([value.type for value in self.outputs])
        self.result_in_memory = isinstance(self.result, llvm.LLVMStructType)
        self.lowered_inputs, self.lowered_outputs = (
            [llvm_type(function, type_, symbols.word) for type_ in types]
            for types in (function.function_type.inputs, function.function_type.outputs)
        )

    def _extended(self, made: llvm.FuncOp, by_pointer: bool) -> llvm.FuncOp:
        """
        Give a wrapper the attributes that say how its narrow integers are widened.
        """
        function, types = self.function, self.function.function_type
        inputs: list[DictionaryAttr] = []
        if by_pointer and self.result_in_memory:
            # The first argument points at the results.
            inputs.append(DictionaryAttr({}))
        each = _extensions(self.inputs, types.inputs, function.arg_attrs)
        for value, attributes in zip(self.inputs, each, strict=True):
            inputs += [attributes] * (1 if by_pointer else len(value.field_types))
        outputs = _extensions(self.outputs, types.outputs, function.res_attrs)
        if any(attributes.data for attributes in inputs):
            made.arg_attrs = ArrayAttr(inputs)
        if len(outputs) == 1 and outputs[0].data and not self.result_in_memory:
            made.res_attrs = ArrayAttr(outputs)
        return made

    def _start(self, inputs: Sequence[Attribute]) -> LLVMBuilder:
        """Begin the body of a wrapper that has these argument types."""
        Region(entry := Block(arg_types=inputs))
        builder = ScalarBuilder.at_end(entry, self.function)
        return LLVMBuilder(builder, entry, self.symbols, self.function)

    def _finish(
        self,
        builder: LLVMBuilder,
        name: str,
        result: SSAValue | None,
        exported: bool = True,
    ) -> llvm.FuncOp:
        """End the body with a return of `result`, and make a function of it."""
        builder.insert(llvm.ReturnOp(result))
        output = None if result is None else result.type
        made = new_function(
            name,
            builder.entry.arg_types,
            output,
            builder.entry.parent,
            exported=exported,
        )
        made.location = self.function.location
        return made

    def _call_in(
        self, builder: LLVMBuilder, fields: Sequence[Sequence[SSAValue]]
    ) -> SSAValue | None:
        """
        Call the lowered function on the fields of each C argument, and return its
        results as one C value.
        """
        pairs = zip(self.inputs, fields, strict=True)
        operands = [
            part for value, each in pairs for part in value.lowered(builder, each)
        ]
        results = iter(builder.call(self.inner, operands, self.lowered_outputs))
        return builder.pack(
            [
                out.joined(builder, out.fields(builder, results, owned=True))
                for out in self.outputs
            ]
        )

    def expanded(self) -> llvm.FuncOp:
        """Make the wrapper `@f`, which takes each field of a memref as an argument."""
        builder = self._start(
            [type_ for value in self.inputs for type_ in value.field_types]
        )
        arguments = iter(builder.entry.args)
        fields = [[next(arguments) for _ in value.field_types] for value in self.inputs]
        made = self._finish(builder, self.name, self._call_in(builder, fields))
        return self._extended(made, by_pointer=False)

    def by_pointer(self) -> llvm.FuncOp:
        """
        Make the wrapper `@_mlir_ciface_f`, which takes each memref by a pointer.

        If the results form a struct, a first argument points at the room for them.
        """
        inputs = [POINTER if value.by_pointer else value.type for value in self.inputs]
        result_pointer = [POINTER] if self.result_in_memory else []
        builder = self._start([*result_pointer, *inputs])
        arguments = builder.entry.args[len(result_pointer) :]
        fields: list[Sequence[SSAValue]] = []
        for value, argument in zip(self.inputs, arguments, strict=True):
            if value.by_pointer:
                argument = builder.value(llvm.LoadOp(argument, value.type))
            fields.append(value.split(builder, argument))
        result = self._call_in(builder, fields)
        if result is not None and self.result_in_memory:
            builder.insert(llvm.StoreOp(result, builder.entry.args[0]))
            result = None
        elif result is not None and result.type == i1:
            # C's `bool` is a whole byte.
            result = builder.resized(result, i8, signed=False)
        made = self._finish(builder, C_PREFIX + self.name, result)
        return self._extended(made, by_pointer=True)

    def outward(self) -> llvm.FuncOp:
        """Make the lowered form of a declared function, which calls the C function."""
        builder = self._start(self.lowered_inputs)
        arguments = iter(builder.entry.args)
        fields = [value.fields(builder, arguments) for value in self.inputs]
        results = [self.result] if self.result else []
        by_pointer = "llvm.emit_c_interface" in self.function.attributes
        if by_pointer:
            callee = C_PREFIX + self.name
            whole = self._call_by_pointer(builder, fields, results)
        else:
            callee = self.name
            operands = [field for argument in fields for field in argument]
            whole = builder.library(callee, operands, *results)
        self._extended(self.symbols.functions[callee], by_pointer)
        parts = builder.fields(whole[0]) if len(self.outputs) > 1 else whole
        lowered = [
            out.lowered(builder, out.split(builder, part), owned=True)
            for out, part in zip(self.outputs, parts, strict=True)
        ]
        if self.symbols.hosted:
            self._adopt(builder, lowered)
        result = builder.pack([each for values in lowered for each in values])
        return self._finish(builder, self.inner, result, exported=False)

    def _adopt(
        self, builder: LLVMBuilder, results: Sequence[Sequence[SSAValue]]
    ) -> None:
        """
        Register each memref that C returns with the runtime, so that it can be freed.

        A result that is one of the arguments is no new allocation, so null is passed in
        its place.
        """
        lent = [value for value in builder.entry.args if value.type == POINTER]
        for out, values in zip(self.outputs, results, strict=True):
            if out.by_pointer:
                block = next(value for value in values if value.type == POINTER)
                null = builder.value(llvm.ZeroOp.create(result_types=[POINTER]))
                address = builder.value(llvm.PtrToIntOp(block))
                for other in lent:
                    same = builder.compare(
                        "eq", address, builder.value(llvm.PtrToIntOp(other))
                    )
                    block = builder.value(llvm.SelectOp(same, null, block))
                builder.library("__xb_adopt", [block])

    def _call_by_pointer(
        self,
        builder: LLVMBuilder,
        fields: Sequence[Sequence[SSAValue]],
        results: Sequence[Attribute],
    ) -> Sequence[SSAValue]:
        """Call a `_mlir_ciface_` function, with its descriptors on our stack."""
        operands: list[SSAValue] = []
        for value, each in zip(self.inputs, fields, strict=True):
            operand = whole = value.joined(builder, each)
            if value.by_pointer:
                operand = builder.value(llvm.AllocaOp(builder.constant(1), value.type))
                builder.insert(llvm.StoreOp(whole, operand))
            operands.append(operand)
        if not self.result_in_memory:
            return builder.library(C_PREFIX + self.name, operands, *results)
        room = builder.value(llvm.AllocaOp(builder.constant(1), results[0]))
        builder.library(C_PREFIX + self.name, [room, *operands])
        return [builder.value(llvm.LoadOp(room, results[0]))]
