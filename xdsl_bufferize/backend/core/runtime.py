"""The functions that lowered code calls, and that each target provides."""

from collections.abc import Iterable

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerType,
    ModuleOp,
    Signedness,
    f32,
    f64,
    i32,
    i64,
)
from xdsl.dialects.ptr import PtrType
from xdsl.ir import Attribute, Region
from xdsl.utils.hints import isa

ALLOC = "__xb_alloc"
"""Takes a number of bytes, which may be zero, and an alignment. Never gives null."""
FREE = "__xb_free"
PRINT_SIGNED = "__xb_print_i64"
PRINT_UNSIGNED = "__xb_print_u64"
PRINT_F32 = "__xb_print_f32"
PRINT_F64 = "__xb_print_f64"
PRINT_BYTE = "__xb_print_byte"
CHECK_STACK = "__xb_check_stack"
"""Fails unless the stack has room for this many bytes and some more calls."""
SAVE_STACK = "__xb_save_stack"
RESTORE_STACK = "__xb_restore_stack"
"""Frees the stack buffers made since `SAVE_STACK`. Targets emit these two inline."""
FAIL = "__xb_fail"
"""Takes a `Failure` and a C string, and does not return."""
TEXT = "__xb_text"
"""Gives the `text` attribute of its call as a C string. Only LLVM has it."""
COMPARE_EXCHANGE = {size: f"__xb_compare_exchange_{size}" for size in (1, 2, 4, 8)}
"""
For each size in bytes. In one step, it reads an address, and stores its third operand
there if it has read the second. It gives what it has read. Only LLVM has these.
"""

SIGNATURES = {
    **{
        name: FunctionType.from_lists(
            [PtrType(), *[IntegerType(8 * size)] * 2], [IntegerType(8 * size)]
        )
        for size, name in COMPARE_EXCHANGE.items()
    },
    ALLOC: FunctionType.from_lists([IndexType(), IndexType()], [PtrType()]),
    FREE: FunctionType.from_lists([PtrType()], []),
    PRINT_SIGNED: FunctionType.from_lists([i64], []),
    PRINT_UNSIGNED: FunctionType.from_lists([i64], []),
    PRINT_F32: FunctionType.from_lists([f32], []),
    PRINT_F64: FunctionType.from_lists([f64], []),
    PRINT_BYTE: FunctionType.from_lists([i32], []),
    SAVE_STACK: FunctionType.from_lists([], [PtrType()]),
    RESTORE_STACK: FunctionType.from_lists([PtrType()], []),
    CHECK_STACK: FunctionType.from_lists([IndexType()], []),
    FAIL: FunctionType.from_lists([i32, PtrType()], []),
    TEXT: FunctionType.from_lists([], [PtrType()]),
}

MAY_FAIL = (ALLOC, FREE, CHECK_STACK)
"""Hosted code passes these one more argument: the place of the call, as a C string."""

INDEPENDENT = "independent_iterations"
"""Marks a loop in which no iteration touches memory that another iteration writes."""
ALWAYS_INLINE = "always_inline"
"""Marks a function that has to be inlined for loops that call it to vectorize."""
IMPORTED = "imported"
"""Marks a global whose memory is given by whoever loads the code."""
NO_HEAP = "no_heap"
"""Marks a module for a target without an allocator."""
C_HEAP = "c_heap"
"""Marks a hosted module whose allocations must be ones that C's `free` takes."""
PARALLEL = "parallel"
"""
Marks a call whose first two operands are a range of iterations that starts at 0. Parts
of it may run at once. The third is an estimate of the cycles that all of them take.
"""
MEMREF_SIGNATURE = "memref_signature"
"""The attribute that keeps a function's type from before memrefs were taken apart."""


def extensions(
    types: Iterable[Attribute], attributes: Iterable[DictionaryAttr] | None
) -> list[str | None]:
    """`signext` or `zeroext` for each argument, or result, that C expects extended."""
    found: list[str | None] = []
    rest = iter(attributes or ())
    for type_ in types:
        given = next(rest, DictionaryAttr({})).data
        asked = [name for name in ("signext", "zeroext") if f"llvm.{name}" in given]
        if not isa(type_, IntegerType):
            asked = []
        elif type_.bitwidth < 32 and type_.signedness.data is Signedness.SIGNED:
            asked.append("signext")
        elif type_.bitwidth == 1 or (
            type_.bitwidth < 32 and type_.signedness.data is Signedness.UNSIGNED
        ):
            asked.append("zeroext")
        found.append(asked[0] if asked else None)
    return found


def called_names(module: ModuleOp) -> set[str]:
    return {op.callee.string_value() for op in module.walk() if type(op) is func.CallOp}


def declare_runtime(module: ModuleOp) -> None:
    """Declare those of the functions above that the module calls."""
    called = called_names(module)
    called -= {op.sym_name.data for op in module.ops if isinstance(op, func.FuncOp)}
    for name, signature in SIGNATURES.items():
        if name in called:
            module.body.block.add_op(func.FuncOp(name, signature, Region(), "private"))
