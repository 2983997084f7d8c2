"""
The names of the runtime's functions, and of the attributes that passes leave for the
targets.

Lowered code allocates, prints and fails by calling the runtime, which each target
provides in its own way. Code is *hosted* if it is loaded into this process, as by
`jit`, and not linked into a C program.
"""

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
"""
This takes a number of bytes, which may be zero, and an alignment. It never returns
null.
"""
FREE = "__xb_free"
PRINT_SIGNED = "__xb_print_i64"
PRINT_UNSIGNED = "__xb_print_u64"
PRINT_F32 = "__xb_print_f32"
PRINT_F64 = "__xb_print_f64"
PRINT_BYTE = "__xb_print_byte"
CHECK_STACK = "__xb_check_stack"
"""This fails unless the stack has room for the given bytes and some more calls."""
SAVE_STACK = "__xb_save_stack"
RESTORE_STACK = "__xb_restore_stack"
"""This frees the stack buffers made since `SAVE_STACK`. Targets emit both inline."""
FAIL = "__xb_fail"
"""This takes a `Failure` and a C string, and does not return."""
TEXT = "__xb_text"
"""This returns the `text` attribute of its call as a C string. Only LLVM has it."""
COMPARE_EXCHANGE = {size: f"__xb_compare_exchange_{size}" for size in (1, 2, 4, 8)}
"""
The atomic compare-and-exchange for each size in bytes. Only LLVM has these.

Each takes an address, an expected value and a new one. It stores the new value if the
address holds the expected one, and returns what the address held.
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
"""Hosted code passes these one more argument: the call's source position, as text."""

INDEPENDENT = "independent_iterations"
"""Marks a loop in which no iteration touches memory that another iteration writes."""
ALWAYS_INLINE = "always_inline"
"""Marks a function that has to be inlined for loops that call it to vectorize."""
IMPORTED = "imported"
"""Marks a global whose memory is given by whoever loads the code."""
NO_HEAP = "no_heap"
"""Marks a module for a target without an allocator."""
TRAPS = "traps_on_failure"
"""Marks a module in which a failure runs a trap instruction, and calls nothing."""
BARE = "bare_metal"
"""Marks a module for a target without an operating system, to which `FAIL` is left."""
C_NAME = "c_name"
"""
Holds the name under which a public function is exported on plain pointers. Once the
entry of that name exists, it marks the entry.
"""
C_HEAP = "c_heap"
"""Marks a hosted module whose allocations must be ones that C's `free` takes."""
PARALLEL = "parallel"
"""
Marks a call that the runtime may split among threads.

The first two operands are a range of iterations that starts at 0, whose parts may run
at once. The third is an estimate of the cycles that the whole range takes.
"""
MEMREF_SIGNATURE = "memref_signature"
"""The attribute that keeps a function's type from before memrefs were taken apart."""


def extensions(
    types: Iterable[Attribute], attributes: Iterable[DictionaryAttr] | None
) -> list[str | None]:
    """
    Say how C expects each argument, or each result, to be widened to a register.

    An entry is `"signext"`, `"zeroext"` or None. An attribute such as `llvm.signext`
    decides. Without one, a narrow integer's signedness does, and an `i1` gets zeros.
    """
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
    """Return the name of each function that the module calls directly."""
    return {op.callee.string_value() for op in module.walk() if type(op) is func.CallOp}


def declare_runtime(module: ModuleOp) -> None:
    """Declare the runtime's functions that the module calls but does not have yet."""
    called = called_names(module)
    called -= {op.sym_name.data for op in module.ops if isinstance(op, func.FuncOp)}
    for name, signature in SIGNATURES.items():
        if name in called:
            module.body.block.add_op(func.FuncOp(name, signature, Region(), "private"))
