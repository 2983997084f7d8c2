"""Emitting ops of xDSL's llvm dialect, and the symbols that they need."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import cast

from xdsl.dialects import arith, llvm, ptr
from xdsl.dialects.builtin import (
    DenseArrayBase,
    Float16Type,
    Float32Type,
    Float64Type,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    VectorType,
    i8,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.vectors.lanes import intrinsic_name
from xdsl_bufferize.dialects.verifying import scalar_of
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.utils.diagnostics import BufferizationError

POINTER = llvm.LLVMPointerType()
FLOATS = (Float16Type, Float32Type, Float64Type)


@cache
def _converted(type_: Attribute) -> Attribute | None:
    if isinstance(type_, IndexType):
        return i64
    if isinstance(type_, IntegerType):
        return IntegerType(type_.bitwidth) if type_.bitwidth else None
    if isinstance(type_, ptr.PtrType):
        return POINTER
    if isa(type_, VectorType):
        lane = _converted(type_.element_type)
        is_row = type_.get_num_dims() == 1 and not type_.get_num_scalable_dims()
        return VectorType(lane, type_.get_shape()) if lane and is_row else None
    return type_ if isinstance(type_, FLOATS) else None


@cache
def _position(number: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, [number])


def llvm_type(op: Operation, type_: Attribute) -> Attribute:
    if (converted := _converted(type_)) is None:
        raise unsupported(op, f"with the type {type_}")
    return converted


def packed(types: Sequence[Attribute]) -> Attribute | None:
    """The one type in which a function returns all of these."""
    if len(types) > 1:
        return llvm.LLVMStructType.from_type_list(types)
    return types[0] if types else None


def new_function(
    name: str,
    inputs: Sequence[Attribute],
    output: Attribute | None,
    body: Region | None = None,
    *,
    exported: bool = True,
    variadic: bool = False,
) -> llvm.FuncOp:
    signature = llvm.LLVMFunctionType(inputs, output, variadic)
    linkage = llvm.LinkageAttr("external" if exported else "internal")
    return llvm.FuncOp(name, signature, linkage, body=body or Region())


class Symbols:
    """The declarations and strings that a module's functions need."""

    def __init__(self, exported: dict[str, Operation], hosted: bool) -> None:
        self._exported, self.hosted = exported, hosted
        self.functions: dict[str, llvm.FuncOp] = {}
        self.strings: dict[str, llvm.GlobalOp] = {}

    def declare(self, user: Operation, function: llvm.FuncOp) -> None:
        name = function.sym_name.data
        if name in self._exported:
            message = f"@{name} hides a function of the C library; rename it"
            notes = [(user, "that one is needed here")]
            raise BufferizationError(self._exported[name], message, notes)
        if self.functions.setdefault(name, function).function_type != (
            function.function_type
        ):
            raise BufferizationError(user, f"@{name} is needed with two types")

    def string(self, text: str) -> str:
        if text not in self.strings:
            self.strings[text] = llvm.GlobalOp(
                llvm.LLVMArrayType(len(text.encode()) + 1, i8),
                f"xb.text.{len(self.strings)}",
                "internal",
                constant=True,
                value=StringAttr(text + "\0"),
            )
        return self.strings[text].sym_name.data


class LLVMBuilder:
    """Emits through `code`, into a function with this entry block."""

    def __init__(
        self, code: FoldingBuilder, entry: Block, symbols: Symbols, source: Operation
    ) -> None:
        self.code, self.entry, self.symbols = code, entry, symbols
        self.source = source
        """The op that errors point at."""
        self._constants: dict[tuple[bytes | int, Attribute], SSAValue] = {}

    def value(self, op: Operation) -> SSAValue:
        return self.code.value(op)

    def in_entry(self, op: Operation) -> SSAValue:
        op.location = self.code.location
        return self.code.builder.insert(op, InsertPoint.at_start(self.entry)).results[0]

    def constant(self, number: float, type_: Attribute = i64) -> SSAValue:
        # Only their bytes tell all zeros and all NaNs apart.
        bits = struct.pack("d", number) if isinstance(number, float) else number
        if (key := (bits, type_)) not in self._constants:
            if isinstance(type_, FLOATS):
                literal = FloatAttr(float(number), type_)
            else:
                integer = cast(IntegerType, type_)
                literal = IntegerAttr(int(number), integer, truncate_bits=True)
            self._constants[key] = self.in_entry(llvm.ConstantOp(literal, type_))
        return self._constants[key]

    def opaque(self, op: Operation) -> SSAValue:
        """The address of a global or an alloca, to which llvmlite would give a type."""
        return self.value(llvm.BitcastOp(self.value(op), POINTER))

    def string(self, text: str) -> SSAValue:
        return self.opaque(llvm.AddressOfOp(self.symbols.string(text), POINTER))

    def compare(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        number = arith.CMPI_COMPARISON_OPERATIONS.index(predicate)
        return self.value(llvm.ICmpOp(a, b, IntegerAttr(number, i64)))

    def resized(self, value: SSAValue, type_: Attribute, signed: bool) -> SSAValue:
        old, new = (width_of(scalar_of(each)) for each in (value.type, type_))
        if new < old:
            return self.value(llvm.TruncOp(value, type_))
        if new > old:
            return self.value((llvm.SExtOp if signed else llvm.ZExtOp)(value, type_))
        return value

    def call(
        self, name: str, operands: Sequence[SSAValue], results: Sequence[Attribute] = ()
    ) -> Sequence[SSAValue]:
        made = self.code.insert(
            llvm.CallOp(name, *operands, return_type=packed(results))
        )
        return self.fields(made.results[0]) if len(results) > 1 else made.results

    def library(
        self, name: str, operands: Sequence[SSAValue], *results: Attribute
    ) -> Sequence[SSAValue]:
        """Call a function from outside the module."""
        inputs = [operand.type for operand in operands]
        self.symbols.declare(self.source, new_function(name, inputs, packed(results)))
        return self.call(name, operands, results)

    def intrinsic(
        self,
        name: str,
        operands: Sequence[SSAValue],
        result: Attribute,
        *suffix: Attribute,
    ) -> SSAValue:
        full = intrinsic_name(name, result, *suffix)
        return self.value(llvm.CallIntrinsicOp(full, operands, [result]))

    def field(self, whole: SSAValue, position: int, type_: Attribute) -> SSAValue:
        return self.value(llvm.ExtractValueOp(_position(position), whole, type_))

    def fields(self, whole: SSAValue) -> list[SSAValue]:
        """The members of a struct or an array."""
        type_ = whole.type
        if isinstance(type_, llvm.LLVMArrayType):
            return [self.field(whole, n, type_.type) for n in range(type_.size.data)]
        assert isinstance(type_, llvm.LLVMStructType)
        return [self.field(whole, n, member) for n, member in enumerate(type_.types)]

    def aggregate(self, type_: Attribute, members: Sequence[SSAValue]) -> SSAValue:
        whole = self.value(llvm.UndefOp(type_))
        for position, member in enumerate(members):
            whole = self.value(llvm.InsertValueOp(_position(position), whole, member))
        return whole

    def pack(self, values: Sequence[SSAValue]) -> SSAValue | None:
        type_ = packed([value.type for value in values])
        if type_ is None or len(values) == 1:
            return values[0] if values else None
        return self.aggregate(type_, values)

    def return_(self, values: Sequence[SSAValue]) -> None:
        self.code.insert(llvm.ReturnOp(self.pack(values)))

    def unless(self, condition: SSAValue) -> Block:
        """Go on in a new block if the condition holds; gives the other block."""
        here, then, otherwise = self.code.point.block, Block(), Block()
        assert here.parent is not None
        here.parent.insert_block_after([otherwise, then], here)
        self.code.insert(llvm.CondBrOp(condition, then, (), otherwise, ()))
        self.code.point = InsertPoint.at_end(then)
        return otherwise
