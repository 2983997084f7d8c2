"""Compiles a bufferized module to machine code that this process can load."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.program import external_uses
from xdsl_bufferize.backend.jit.linking import this_process
from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.backend.llvm.c_interface import C_PREFIX
from xdsl_bufferize.backend.llvm.convert_branches_to_llvm import inner_name
from xdsl_bufferize.backend.llvm.lower_to_llvm import LowerToLlvmPass
from xdsl_bufferize.backend.lowering.runner_utils import define_runner_utils
from xdsl_bufferize.ir.queries import has_buffers
from xdsl_bufferize.utils.diagnostics import BufferizationError, place


@dataclass(frozen=True)
class Image:
    """The machine code of one module."""

    code: bytes
    """An object file. It imports the runtime and the weights."""
    entries: Mapping[str, Sequence[str]]
    """Maps each callable function to its entry's symbol and its source position."""
    is_from_first_release: bool = False
    """
    Whether the code comes from a file of release 0.1.0 whose program lacks the data of
    a constant. It cannot be compiled again, so it is saved with its old fingerprint.
    """


def _refuse_unresolved(module: ModuleOp) -> None:
    """Raise an error at the first use of a symbol that no loaded library has."""
    for op, declaration in external_uses(module):
        if (name := declaration.sym_name.data) in runtime.SIGNATURES:
            continue
        prefix = C_PREFIX if "llvm.emit_c_interface" in declaration.attributes else ""
        try:
            this_process()[prefix + name]
        except (AttributeError, ValueError):
            notes = [(declaration, "it is only declared, and no loaded library has it")]
            raise BufferizationError(op, f"unresolved symbol @{name}", notes) from None


def _may_give_memory_away(module: ModuleOp) -> bool:
    """
    Whether the module passes a memref to C, or does more with an address than compare
    it.
    """
    return any(has_buffers(op) for op, _ in external_uses(module)) or any(
        not isinstance(use.operation, arith.CmpiOp)
        for op in module.walk()
        if isinstance(op, memref.ExtractAlignedPointerAsIndexOp)
        for use in op.aligned_pointer.uses
    )


def _add_entry(
    module: Any, name: str, number: int, distinct: Sequence[int] | None
) -> str:
    """
    Add the function through which the runtime calls `name`, and return its symbol.

    The entry loads the arguments from a frame, and stores the results after them. It
    also takes a range, as every task of the runtime does, and ignores it. `distinct` is
    as in `compile_image`.
    """
    ir = native.llvmlite("llvmlite.ir")
    body, pointer = module.get_global(inner_name(name)), ir.PointerType()
    signature = ir.FunctionType(ir.VoidType(), [pointer, *[ir.IntType(64)] * 2])
    entry = ir.Function(module, signature, f"xb.entry.{number}")
    # Only this caller knows its arguments to be distinct; the body may have others.
    call = ir.Function(module, body.ftype, f"xb.distinct.{number}")
    call.linkage = "internal"
    for position in distinct or ():
        call.args[position].add_attribute("noalias")
    inner = ir.IRBuilder(call.append_basic_block())
    result = inner.call(body, call.args)
    is_void = isinstance(result.type, ir.VoidType)
    if is_void:
        inner.ret_void()
    else:
        inner.ret(result)
    builder, words = ir.IRBuilder(entry.append_basic_block()), count()

    def next_word() -> Any:
        index = ir.IntType(64)(next(words))
        return builder.gep(entry.args[0], [index], source_etype=ir.IntType(64))

    result = builder.call(
        call, [builder.load(next_word(), typ=a.type) for a in call.args]
    )
    if is_void or distinct is None:
        parts = []
    elif isinstance(result.type, ir.LiteralStructType):
        parts = [builder.extract_value(result, n) for n in range(len(result.type))]
    else:
        parts = [result]
    for part in parts:
        if isinstance(part.type, ir.IntType) and part.type.width < 64:
            part = builder.zext(part, ir.IntType(64))
        builder.store(part, next_word())
    builder.ret_void()
    return entry.name


def _describe_runtime(module: Any) -> None:
    """Tell LLVM that allocations are fresh and aligned, and that failures are rare."""
    if allocate := module.globals.get(runtime.ALLOC):
        allocate.return_value.add_attribute("noalias")
        allocate.return_value.add_attribute("nonnull")
        allocate.return_value.attributes.align = 16
    if fail := module.globals.get(runtime.FAIL):
        fail.attributes.add("cold")
        fail.attributes.add("noreturn")


def compile_image(
    ctx: Context,
    module: ModuleOp,
    entries: Mapping[str, Sequence[int] | None],
    fastmath: bool,
) -> Image:
    """
    Compile a module, which cannot be used afterwards.

    `entries` names the functions that will be called. For each, it lists the lowered
    arguments that LLVM may treat as `noalias`: their memory is not written, or no other
    argument reaches it. None in place of the list drops the function's results.
    """
    machine = native.target_machine()
    define_runner_utils(module)
    _refuse_unresolved(module)
    if _may_give_memory_away(module):
        module.attributes[runtime.C_HEAP] = UnitAttr()
    places = {op.sym_name.data: place(op) for op in module.ops if type(op) is FuncOp}
    LowerToLlvmPass(
        checks=True,
        hosted=True,
        fastmath=fastmath,
        vector_bits=native.vector_bits(),
        vnni=native.has_vnni(),
        fma=native.has_fma(),
    ).run(ctx, module)
    emitted = native.emit(module, machine)
    symbols = {
        name: (_add_entry(emitted, name, number, distinct), places[name])
        for number, (name, distinct) in enumerate(entries.items())
    }
    _describe_runtime(emitted)
    code = native.parsed(machine, str(emitted))
    native.optimize(code, machine, level=3)
    return Image(machine.emit_object(code), symbols)
