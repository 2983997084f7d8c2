"""A builder for xDSL's llvm dialect, and the module-level symbols that it needs."""

import struct
from collections.abc import Collection, Sequence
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
def _converted(type_: Attribute, word: IntegerType) -> Attribute | None:
    """Return the LLVM form of a type, or None if it has none."""
    if isinstance(type_, IndexType):
        return word
    if isinstance(type_, IntegerType):
        return IntegerType(type_.bitwidth) if type_.bitwidth else None
    if isinstance(type_, ptr.PtrType):
        return POINTER
    if isa(type_, VectorType):
        lane = _converted(type_.element_type, word)
        is_row = type_.get_num_dims() == 1 and not type_.get_num_scalable_dims()
        return VectorType(lane, type_.get_shape()) if lane and is_row else None
    return type_ if isinstance(type_, FLOATS) else None


@cache
def _position(number: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, [number])


def llvm_type(op: Operation, type_: Attribute, word: IntegerType) -> Attribute:
    """
    Return the LLVM form of a type, or raise an error at the op that uses it. `word` is
    the form of `index`.
    """
    if (converted := _converted(type_, word)) is None:
        raise unsupported(op, f"with the type {type_}")
    return converted


def packed(types: Sequence[Attribute]) -> Attribute | None:
    """
    Return the LLVM result type of a function that has these results. It is None for no
    result, and a struct for several.
    """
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
    """Make an `llvm.func`. Without a body, it is a declaration."""
    signature = llvm.LLVMFunctionType(inputs, output, variadic)
    linkage = llvm.LinkageAttr("external" if exported else "internal")
    return llvm.FuncOp(name, signature, linkage, body=body or Region())


class ModuleSymbols:
    """Collects the declarations and strings that are to be added to the module."""

    def __init__(
        self,
        exported: dict[str, Operation],
        hosted: bool,
        word: IntegerType,
        marks: Collection[str],
    ) -> None:
        """
        `exported` has the functions that the module defines for the linker. `hosted`
        says that whoever loads the code gives it a runtime, as the JIT does.
        """
        self._exported, self.hosted = exported, hosted
        self.word = word
        """The integer type that is as wide as a pointer."""
        self.marks = marks
        """The names of the module's attributes, which say how a failure is reported."""
        self.functions: dict[str, llvm.FuncOp] = {}
        self.strings: dict[str, llvm.GlobalOp] = {}

    def declare(self, user: Operation, function: llvm.FuncOp) -> None:
        """Declare an outside function for the op `user`, unless its name clashes."""
        name = function.sym_name.data
        if name in self._exported:
            message = f"@{name} hides a function of the C library; rename it"
            notes = [(user, "that one is needed here")]
            raise BufferizationError(self._exported[name], message, notes)
        declared = self.functions.setdefault(name, function)
        if declared.function_type != function.function_type:
            raise BufferizationError(user, f"@{name} is needed with two types")

    def string(self, text: str) -> str:
        """Return the name of a global that holds the text as a C string."""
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
    """
    Inserts ops of the llvm dialect into the function that has this entry block.

    The builder `base` holds the insertion point and the location.
    """

    def __init__(
        self,
        base: FoldingBuilder,
        entry: Block,
        symbols: ModuleSymbols,
        source: Operation,
    ) -> None:
        self.base, self.entry, self.symbols = base, entry, symbols
        self.word = symbols.word
        self.source = source
        """The op that errors point at."""
        self._constants: dict[tuple[bytes | int, Attribute], SSAValue] = {}

    def insert(self, op: Operation) -> Operation:
        return self.base.insert(op)

    def value(self, op: Operation) -> SSAValue:
        return self.base.value(op)

    def in_entry(self, op: Operation) -> SSAValue:
        """Insert an op at the start of the function, and return its result."""
        with self.base.at(InsertPoint.at_start(self.entry)):
            return self.value(op)

    def constant(self, number: float, type_: Attribute | None = None) -> SSAValue:
        """
        Return a constant, by default a word. Each is made once, at the start of the
        function.
        """
        type_ = type_ or self.word
        # A float's key is its bytes, since 0.0 equals -0.0 and no NaN equals itself.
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
        """
        Insert an op that gives the address of a global or an alloca, and cast that to
        an opaque pointer. Without the cast, llvmlite would give it a typed pointer.
        """
        return self.value(llvm.BitcastOp(self.value(op), POINTER))

    def string(self, text: str) -> SSAValue:
        """Return the address of a C string that holds the text."""
        return self.opaque(llvm.AddressOfOp(self.symbols.string(text), POINTER))

    def as_word(self, pointer: SSAValue) -> SSAValue:
        """Return an address as an integer."""
        return self.value(llvm.PtrToIntOp(pointer, self.word))

    def compare(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        """Compare two integers by a predicate of `arith.cmpi`, such as "slt"."""
        number = arith.CMPI_COMPARISON_OPERATIONS.index(predicate)
        return self.value(llvm.ICmpOp(a, b, IntegerAttr(number, i64)))

    def resized(self, value: SSAValue, type_: Attribute, signed: bool) -> SSAValue:
        """Truncate or extend an integer, or each lane of a vector, to this type."""
        old, new = (width_of(scalar_of(each)) for each in (value.type, type_))
        if new < old:
            return self.value(llvm.TruncOp(value, type_))
        if new > old:
            return self.value((llvm.SExtOp if signed else llvm.ZExtOp)(value, type_))
        return value

    def call(
        self, name: str, operands: Sequence[SSAValue], results: Sequence[Attribute] = ()
    ) -> Sequence[SSAValue]:
        """Call a function, and return its results, unpacked if there are several."""
        made = self.base.insert(
            llvm.CallOp(name, *operands, return_type=packed(results))
        )
        return self.fields(made.results[0]) if len(results) > 1 else made.results

    def library(
        self, name: str, operands: Sequence[SSAValue], *results: Attribute
    ) -> Sequence[SSAValue]:
        """
        Declare a function from outside the module, call it, and return its results.
        """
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
        """
        Call an LLVM intrinsic. Its full name has the result's type, then `suffix`.
        """
        full = intrinsic_name(name, result, *suffix)
        return self.value(llvm.CallIntrinsicOp(full, operands, [result]))

    def field(self, whole: SSAValue, position: int, type_: Attribute) -> SSAValue:
        """Return one member of a struct or an array."""
        return self.value(llvm.ExtractValueOp(_position(position), whole, type_))

    def fields(self, whole: SSAValue) -> list[SSAValue]:
        """Return all members of a struct or an array."""
        type_ = whole.type
        if isinstance(type_, llvm.LLVMArrayType):
            return [self.field(whole, n, type_.type) for n in range(type_.size.data)]
        assert isinstance(type_, llvm.LLVMStructType)
        return [self.field(whole, n, member) for n, member in enumerate(type_.types)]

    def aggregate(self, type_: Attribute, members: Sequence[SSAValue]) -> SSAValue:
        """Build a struct or an array from its members."""
        whole = self.value(llvm.UndefOp(type_))
        for position, member in enumerate(members):
            whole = self.value(llvm.InsertValueOp(_position(position), whole, member))
        return whole

    def pack(self, values: Sequence[SSAValue]) -> SSAValue | None:
        """Join a function's results into one value, of the type that `packed` gives."""
        type_ = packed([value.type for value in values])
        if type_ is None or len(values) == 1:
            return values[0] if values else None
        return self.aggregate(type_, values)

    def return_(self, values: Sequence[SSAValue]) -> None:
        self.base.insert(llvm.ReturnOp(self.pack(values)))

    def unless(self, condition: SSAValue) -> Block:
        """
        Branch on the condition, and go on inserting where it holds.

        Returns the empty block that runs if it does not hold, for the caller to fill.
        """
        here, then, otherwise = self.base.point.block, Block(), Block()
        assert here.parent is not None
        here.parent.insert_block_after([otherwise, then], here)
        self.base.insert(llvm.CondBrOp(condition, then, (), otherwise, ()))
        self.base.point = InsertPoint.at_end(then)
        return otherwise
