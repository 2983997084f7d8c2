"""Implements the runtime with the C library, for code that is linked on its own."""

from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, f64, i1, i32, i64
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.llvm.builder import POINTER, LLVMBuilder, new_function
from xdsl_bufferize.ir.failures import Failure

_FORMATS = {
    runtime.PRINT_SIGNED: "%lld",
    runtime.PRINT_UNSIGNED: "%llu",
    runtime.PRINT_F32: "%g",
    runtime.PRINT_F64: "%g",
    runtime.PRINT_BYTE: "%c",
}
_STDERR = 2
_SEQUENTIALLY_CONSISTENT = 5


def _abort(builder: LLVMBuilder, message: SSAValue) -> None:
    """Flush all output, write the message to stderr, and abort."""
    everything = builder.value(llvm.ZeroOp.create(result_types=[POINTER]))
    builder.library("fflush", [everything], i32)
    for text in (message, builder.string("\n")):
        size = builder.library("strlen", [text], builder.word)
        builder.library(
            "write", [builder.constant(_STDERR, i32), text, *size], builder.word
        )
    builder.library("abort", ())


def require(
    builder: LLVMBuilder, condition: SSAValue, failure: int, message: str
) -> None:
    """
    Stop the program unless the condition holds.

    Hosted code reports the failure to its host. Firmware calls its own hook, or traps
    if it has none. Other code prints the message and aborts.
    """
    symbols = builder.symbols
    with builder.base.at(InsertPoint.at_end(builder.unless(condition))):
        if runtime.TRAPS in symbols.marks:
            builder.insert(llvm.CallIntrinsicOp("llvm.trap", [], []))
        elif symbols.hosted or runtime.BARE in symbols.marks:
            builder.library(
                runtime.FAIL, [builder.constant(failure, i32), builder.string(message)]
            )
        else:
            _abort(builder, builder.string(message))
        builder.insert(llvm.UnreachableOp())


def allocate(builder: LLVMBuilder, size: SSAValue, alignment: SSAValue, place: str):
    """Call `aligned_alloc`, and stop the program if it returns null."""
    # C wants a multiple of the alignment, and may return null for zero bytes. So the
    # size becomes `((max(size, 1) - 1) | (alignment - 1)) + 1`.
    spare = builder.value(llvm.SubOp(alignment, one := builder.constant(1)))
    last = builder.value(
        llvm.SubOp(builder.intrinsic("umax", [size, one], builder.word), one)
    )
    size = builder.value(llvm.AddOp(builder.value(llvm.OrOp(last, spare)), one))
    (start,) = builder.library("aligned_alloc", [alignment, size], POINTER)
    given = builder.compare("ne", builder.as_word(start), builder.constant(0))
    require(builder, given, Failure.MEMORY, f"{place}: error: out of memory")
    return start


def compare_exchange_name(size: int) -> str:
    """
    Return the name of libatomic's compare-and-exchange on this many bytes.

    xDSL cannot emit an atomic instruction, so a call of this function stands for one.
    `native.emit` gives it a body.
    """
    return f"__atomic_compare_exchange_{size}"


def compare_exchange(builder: LLVMBuilder, operands: Sequence[SSAValue]) -> SSAValue:
    """
    Emit `runtime.COMPARE_EXCHANGE`, and return the value that was found.

    libatomic takes the expected value by its address, and writes there what it found.
    """
    address, expected, new = operands
    one = llvm.ConstantOp(IntegerAttr(1, i64), i64)
    room = builder.in_entry(llvm.AllocaOp(one, expected.type))
    builder.in_entry(one)
    expected_at = builder.value(llvm.BitcastOp(room, POINTER))
    builder.insert(llvm.StoreOp(expected, expected_at))
    order = builder.constant(_SEQUENTIALLY_CONSISTENT, i32)
    name = compare_exchange_name(width_of(new.type) // 8)
    builder.library(name, [address, expected_at, new, order, order], i1)
    return builder.value(llvm.LoadOp(expected_at, expected.type))


def call_runtime(
    builder: LLVMBuilder, name: str, operands: Sequence[SSAValue], place: str
) -> Sequence[SSAValue]:
    """
    Emit C library calls in place of one call of the runtime, and return its results. A
    check of the stack is dropped.
    """
    if name == runtime.ALLOC:
        return [allocate(builder, operands[0], operands[1], place)]
    if name == runtime.FREE:
        builder.library("free", operands)
    elif name == runtime.FAIL:
        _abort(builder, operands[1])
    elif name in _FORMATS:
        (value,) = operands
        if name == runtime.PRINT_F32:
            value = builder.value(llvm.FPExtOp(value, f64))
        builder.symbols.declare(
            builder.source, new_function("printf", [POINTER], i32, variadic=True)
        )
        text = builder.string(_FORMATS[name])
        builder.insert(
            llvm.CallOp("printf", text, value, return_type=i32, variadic_args=1)
        )
    return ()
