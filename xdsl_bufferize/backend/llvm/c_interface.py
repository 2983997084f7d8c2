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
    Symbols,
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

    def __init__(self, function: func.FuncOp, inner: str, symbols: Symbols) -> None:
        signature = memref_signature(function)
        self.function, self.inner, self.symbols = function, inner, symbols
        self.name = function.sym_name.data
        self.inputs = [c_value(function, type_) for type_ in signature.inputs]
        self.outputs = [c_value(function, type_) for type_ in signature.outputs]
        self.result = packed([value.type for value in self.outputs])
        self.result_in_memory = isinstance(self.result, llvm.LLVMStructType)
        self.lowered_inputs, self.lowered_outputs = (
            [llvm_type(function, type_) for type_ in types]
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
        code = ScalarBuilder.at_end(entry, self.function)
        return LLVMBuilder(code, entry, self.symbols, self.function)

    def _finish(
        self, b: LLVMBuilder, name: str, result: SSAValue | None, exported: bool = True
    ) -> llvm.FuncOp:
        """End the body with a return of `result`, and make a function of it."""
        b.base.insert(llvm.ReturnOp(result))
        output = None if result is None else result.type
        made = new_function(
            name, b.entry.arg_types, output, b.entry.parent, exported=exported
        )
        made.location = self.function.location
        return made

    def _call_in(
        self, b: LLVMBuilder, fields: Sequence[Sequence[SSAValue]]
    ) -> SSAValue | None:
        """
        Call the lowered function on the fields of each C argument, and return its
        results as one C value.
        """
        pairs = zip(self.inputs, fields, strict=True)
        operands = [part for value, each in pairs for part in value.lowered(b, each)]
        results = iter(b.call(self.inner, operands, self.lowered_outputs))
        return b.pack(
            [out.joined(b, out.fields(b, results, owned=True)) for out in self.outputs]
        )

    def expanded(self) -> llvm.FuncOp:
        """Make the wrapper `@f`, which takes each field of a memref as an argument."""
        b = self._start([type_ for value in self.inputs for type_ in value.field_types])
        arguments = iter(b.entry.args)
        fields = [[next(arguments) for _ in value.field_types] for value in self.inputs]
        made = self._finish(b, self.name, self._call_in(b, fields))
        return self._extended(made, by_pointer=False)

    def by_pointer(self) -> llvm.FuncOp:
        """
        Make the wrapper `@_mlir_ciface_f`, which takes each memref by a pointer.

        If the results form a struct, a first argument points at the room for them.
        """
        inputs = [POINTER if value.by_pointer else value.type for value in self.inputs]
        result_pointer = [POINTER] if self.result_in_memory else []
        b = self._start([*result_pointer, *inputs])
        arguments = b.entry.args[len(result_pointer) :]
        fields: list[Sequence[SSAValue]] = []
        for value, argument in zip(self.inputs, arguments, strict=True):
            if value.by_pointer:
                argument = b.value(llvm.LoadOp(argument, value.type))
            fields.append(value.split(b, argument))
        result = self._call_in(b, fields)
        if result is not None and self.result_in_memory:
            b.base.insert(llvm.StoreOp(result, b.entry.args[0]))
            result = None
        elif result is not None and result.type == i1:
            # C's `bool` is a whole byte.
            result = b.resized(result, i8, signed=False)
        made = self._finish(b, C_PREFIX + self.name, result)
        return self._extended(made, by_pointer=True)

    def outward(self) -> llvm.FuncOp:
        """Make the lowered form of a declared function, which calls the C function."""
        b = self._start(self.lowered_inputs)
        arguments = iter(b.entry.args)
        fields = [value.fields(b, arguments) for value in self.inputs]
        results = [self.result] if self.result else []
        by_pointer = "llvm.emit_c_interface" in self.function.attributes
        if by_pointer:
            callee = C_PREFIX + self.name
            whole = self._call_by_pointer(b, fields, results)
        else:
            callee = self.name
            operands = [field for argument in fields for field in argument]
            whole = b.library(callee, operands, *results)
        self._extended(self.symbols.functions[callee], by_pointer)
        parts = b.fields(whole[0]) if len(self.outputs) > 1 else whole
        lowered = [
            out.lowered(b, out.split(b, part), owned=True)
            for out, part in zip(self.outputs, parts, strict=True)
        ]
        if self.symbols.hosted:
            self._adopt(b, lowered)
        result = b.pack([each for values in lowered for each in values])
        return self._finish(b, self.inner, result, exported=False)

    def _adopt(self, b: LLVMBuilder, results: Sequence[Sequence[SSAValue]]) -> None:
        """
        Register each memref that C returns with the runtime, so that it can be freed.

        A result that is one of the arguments is no new allocation, so null is passed in
        its place.
        """
        lent = [value for value in b.entry.args if value.type == POINTER]
        for out, values in zip(self.outputs, results, strict=True):
            if out.by_pointer:
                block = next(value for value in values if value.type == POINTER)
                null = b.value(llvm.ZeroOp.create(result_types=[POINTER]))
                address = b.value(llvm.PtrToIntOp(block))
                for other in lent:
                    same = b.compare("eq", address, b.value(llvm.PtrToIntOp(other)))
                    block = b.value(llvm.SelectOp(same, null, block))
                b.library("__xb_adopt", [block])

    def _call_by_pointer(
        self,
        b: LLVMBuilder,
        fields: Sequence[Sequence[SSAValue]],
        results: Sequence[Attribute],
    ) -> Sequence[SSAValue]:
        """Call a `_mlir_ciface_` function, with its descriptors on our stack."""
        operands: list[SSAValue] = []
        for value, each in zip(self.inputs, fields, strict=True):
            operand = whole = value.joined(b, each)
            if value.by_pointer:
                operand = b.value(llvm.AllocaOp(b.constant(1), value.type))
                b.base.insert(llvm.StoreOp(whole, operand))
            operands.append(operand)
        if not self.result_in_memory:
            return b.library(C_PREFIX + self.name, operands, *results)
        room = b.value(llvm.AllocaOp(b.constant(1), results[0]))
        b.library(C_PREFIX + self.name, [room, *operands])
        return [b.value(llvm.LoadOp(room, results[0]))]
