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


def _abort(b: LLVMBuilder, message: SSAValue) -> None:
    """Flush all output, write the message to stderr, and abort."""
    everything = b.value(llvm.ZeroOp.create(result_types=[POINTER]))
    b.library("fflush", [everything], i32)
    for text in (message, b.string("\n")):
        size = b.library("strlen", [text], i64)
        b.library("write", [b.constant(_STDERR, i32), text, *size], i64)
    b.library("abort", ())


def require(b: LLVMBuilder, condition: SSAValue, failure: int, message: str) -> None:
    """
    Stop the program unless the condition holds.

    Hosted code reports the failure to its host. Other code prints the message and
    aborts.
    """
    with b.base.at(InsertPoint.at_end(b.unless(condition))):
        if b.symbols.hosted:
            b.library(runtime.FAIL, [b.constant(failure, i32), b.string(message)])
        else:
            _abort(b, b.string(message))
        b.base.insert(llvm.UnreachableOp())


def allocate(b: LLVMBuilder, size: SSAValue, alignment: SSAValue, place: str):
    """Call `aligned_alloc`, and stop the program if it returns null."""
    # C wants a multiple of the alignment, and may return null for zero bytes. So the
    # size becomes `((max(size, 1) - 1) | (alignment - 1)) + 1`.
    spare = b.value(llvm.SubOp(alignment, one := b.constant(1)))
    last = b.value(llvm.SubOp(b.intrinsic("umax", [size, one], i64), one))
    size = b.value(llvm.AddOp(b.value(llvm.OrOp(last, spare)), one))
    (start,) = b.library("aligned_alloc", [alignment, size], POINTER)
    given = b.compare("ne", b.value(llvm.PtrToIntOp(start)), b.constant(0))
    require(b, given, Failure.MEMORY, f"{place}: error: out of memory")
    return start


def compare_exchange_name(size: int) -> str:
    """
    Return the name of libatomic's compare-and-exchange on this many bytes.

    xDSL cannot emit an atomic instruction, so a call of this function stands for one.
    `native.emit` gives it a body.
    """
    return f"__atomic_compare_exchange_{size}"


def compare_exchange(b: LLVMBuilder, operands: Sequence[SSAValue]) -> SSAValue:
    """
    Emit `runtime.COMPARE_EXCHANGE`, and return the value that was found.

    libatomic takes the expected value by its address, and writes there what it found.
    """
    address, expected, new = operands
    one = llvm.ConstantOp(IntegerAttr(1, i64), i64)
    room = b.in_entry(llvm.AllocaOp(one, expected.type))
    b.in_entry(one)
    expected_at = b.value(llvm.BitcastOp(room, POINTER))
    b.base.insert(llvm.StoreOp(expected, expected_at))
    order = b.constant(_SEQUENTIALLY_CONSISTENT, i32)
    name = compare_exchange_name(width_of(new.type) // 8)
    b.library(name, [address, expected_at, new, order, order], i1)
    return b.value(llvm.LoadOp(expected_at, expected.type))


def call_runtime(
    b: LLVMBuilder, name: str, operands: Sequence[SSAValue], place: str
) -> Sequence[SSAValue]:
    """
    Emit C library calls in place of one call of the runtime, and return its results. A
    check of the stack is dropped.
    """
    if name == runtime.ALLOC:
        return [allocate(b, operands[0], operands[1], place)]
    if name == runtime.FREE:
        b.library("free", operands)
    elif name == runtime.FAIL:
        _abort(b, operands[1])
    elif name in _FORMATS:
        (value,) = operands
        if name == runtime.PRINT_F32:
            value = b.value(llvm.FPExtOp(value, f64))
        b.symbols.declare(
            b.source, new_function("printf", [POINTER], i32, variadic=True)
        )
        text = b.string(_FORMATS[name])
        b.base.insert(
            llvm.CallOp("printf", text, value, return_type=i32, variadic_args=1)
        )
    return ()
