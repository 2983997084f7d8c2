"""MLIR's two calling conventions, to and from the lowered functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import func, llvm
from xdsl.dialects.builtin import FunctionType, i1, i8, i64
from xdsl.ir import Attribute, Block, Region, SSAValue

from xdsl_bufferize.backend.llvm.builder import (
    POINTER,
    LLVMBuilder,
    Symbols,
    llvm_type,
    new_function,
    packed,
)
from xdsl_bufferize.backend.lowering import runtime
from xdsl_bufferize.backend.lowering.descriptors import Layout
from xdsl_bufferize.backend.lowering.scalar_builder import ScalarBuilder
from xdsl_bufferize.dialects.buffer_types import is_buffer

C_PREFIX = "_mlir_ciface_"


def memref_signature(function: func.FuncOp) -> FunctionType:
    signature = function.attributes.get(runtime.MEMREF_SIGNATURE)
    return signature if isinstance(signature, FunctionType) else function.function_type


@dataclass(frozen=True)
class _Value:
    """An argument or a result: lowered, in MLIR's fields, or as MLIR's struct."""

    type: Attribute
    """The type of the scalar, or of the struct."""
    layout: Layout | None

    @staticmethod
    def of(function: func.FuncOp, type_: Attribute) -> "_Value":
        if not is_buffer(type_):
            return _Value(llvm_type(function, type_), None)
        layout = Layout.of(function, type_)
        lists = [llvm.LLVMArrayType(len(layout.sizes), i64)] * 2 if layout.sizes else []
        members = [POINTER, POINTER, i64, *lists]
        return _Value(llvm.LLVMStructType.from_type_list(members), layout)

    @property
    def field_types(self) -> list[Attribute]:
        if self.layout is None:
            return [self.type]
        return [POINTER, POINTER, *[i64] * len(self.layout.numbers)]

    def lowered(self, fields: Sequence[SSAValue]) -> list[SSAValue]:
        carried = self.layout.carried if self.layout else ()
        return [*fields[:2], *(fields[2 + position] for position in carried)]

    def fields(self, b: LLVMBuilder, lowered: Iterator[SSAValue]) -> list[SSAValue]:
        if (layout := self.layout) is None:
            return [next(lowered)]
        fields, rank = [next(lowered), next(lowered)], len(layout.sizes)
        given = {position: next(lowered) for position in layout.carried}
        for position, number in reversed(list(enumerate(layout.numbers))):
            if number is not None:
                given[position] = b.constant(number)
        for position in range(2 * rank, rank, -1):
            if position not in given:
                inner = given[position + 1], given[position + 1 - rank]
                given[position] = b.value(llvm.MulOp(*inner))
        return fields + [given[position] for position in sorted(given)]

    def joined(self, b: LLVMBuilder, fields: Sequence[SSAValue]) -> SSAValue:
        if self.layout is None:
            return fields[0]
        members, rank = list(fields[:3]), len(self.layout.sizes)
        for part in (fields[3 : 3 + rank], fields[3 + rank :]) if rank else ():
            members.append(b.aggregate(llvm.LLVMArrayType(rank, i64), part))
        return b.aggregate(self.type, members)

    def split(self, b: LLVMBuilder, whole: SSAValue) -> list[SSAValue]:
        if self.layout is None:
            return [whole]
        members = b.fields(whole)
        return members[:3] + [each for part in members[3:] for each in b.fields(part)]


class Interface:
    """Makes the functions through which C and a lowered function call each other."""

    def __init__(self, function: func.FuncOp, inner: str, symbols: Symbols) -> None:
        signature = memref_signature(function)
        self.function, self.inner, self.symbols = function, inner, symbols
        self.name = function.sym_name.data
        self.inputs = [_Value.of(function, type_) for type_ in signature.inputs]
        self.outputs = [_Value.of(function, type_) for type_ in signature.outputs]
        self.result = packed([value.type for value in self.outputs])
        self.result_in_memory = isinstance(self.result, llvm.LLVMStructType)
        self.lowered_inputs, self.lowered_outputs = (
            [llvm_type(function, type_) for type_ in types]
            for types in (function.function_type.inputs, function.function_type.outputs)
        )

    def _start(self, inputs: Sequence[Attribute]) -> LLVMBuilder:
        Region(entry := Block(arg_types=inputs))
        code = ScalarBuilder.at_end(entry, self.function)
        return LLVMBuilder(code, entry, self.symbols, self.function)

    def _finish(
        self, b: LLVMBuilder, name: str, result: SSAValue | None, exported: bool = True
    ) -> llvm.FuncOp:
        b.code.insert(llvm.ReturnOp(result))
        output = None if result is None else result.type
        made = new_function(
            name, b.entry.arg_types, output, b.entry.parent, exported=exported
        )
        made.location = self.function.location
        return made

    def _call_in(
        self, b: LLVMBuilder, fields: Sequence[Sequence[SSAValue]]
    ) -> SSAValue | None:
        pairs = zip(self.inputs, fields, strict=True)
        operands = [part for value, each in pairs for part in value.lowered(each)]
        results = iter(b.call(self.inner, operands, self.lowered_outputs))
        return b.pack([out.joined(b, out.fields(b, results)) for out in self.outputs])

    def expanded(self) -> llvm.FuncOp:
        """`@f`, which takes each field of a memref as an argument."""
        b = self._start([type_ for value in self.inputs for type_ in value.field_types])
        arguments = iter(b.entry.args)
        fields = [[next(arguments) for _ in value.field_types] for value in self.inputs]
        return self._finish(b, self.name, self._call_in(b, fields))

    def by_pointer(self) -> llvm.FuncOp:
        """`@_mlir_ciface_f`, which takes pointers: to its results, then to memrefs."""
        inputs = [POINTER if value.layout else value.type for value in self.inputs]
        b = self._start([POINTER] * self.result_in_memory + inputs)
        arguments = b.entry.args[self.result_in_memory :]
        fields = [
            value.split(
                b, b.value(llvm.LoadOp(given, value.type)) if value.layout else given
            )
            for value, given in zip(self.inputs, arguments, strict=True)
        ]
        result = self._call_in(b, fields)
        if result is not None and self.result_in_memory:
            b.code.insert(llvm.StoreOp(result, b.entry.args[0]))
            result = None
        elif result is not None and result.type == i1:
            result = b.resized(result, i8, signed=False)  # As C's bool.
        return self._finish(b, C_PREFIX + self.name, result)

    def outward(self) -> llvm.FuncOp:
        """The lowered form of a declared function. It calls the real one."""
        b = self._start(self.lowered_inputs)
        arguments = iter(b.entry.args)
        fields = [value.fields(b, arguments) for value in self.inputs]
        results = [self.result] if self.result else []
        if "llvm.emit_c_interface" not in self.function.attributes:
            whole = b.library(
                self.name, [each for of in fields for each in of], *results
            )
        else:
            whole = self._call_by_pointer(b, fields, results)
        parts = b.fields(whole[0]) if len(self.outputs) > 1 else whole
        pairs = zip(self.outputs, parts, strict=True)
        lowered = [
            each for out, part in pairs for each in out.lowered(out.split(b, part))
        ]
        return self._finish(b, self.inner, b.pack(lowered), exported=False)

    def _call_by_pointer(
        self,
        b: LLVMBuilder,
        fields: Sequence[Sequence[SSAValue]],
        results: Sequence[Attribute],
    ) -> Sequence[SSAValue]:
        operands: list[SSAValue] = []
        for value, each in zip(self.inputs, fields, strict=True):
            operand = whole = value.joined(b, each)
            if value.layout:
                operand = b.value(llvm.AllocaOp(b.constant(1), value.type))
                b.code.insert(llvm.StoreOp(whole, operand))
            operands.append(operand)
        if not self.result_in_memory:
            return b.library(C_PREFIX + self.name, operands, *results)
        room = b.value(llvm.AllocaOp(b.constant(1), results[0]))
        b.library(C_PREFIX + self.name, [room, *operands])
        return [b.value(llvm.LoadOp(room, results[0]))]
