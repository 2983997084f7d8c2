"""From a bufferized module to machine code that this process can load."""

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
    code: bytes
    """An object file. It imports the runtime and the weights."""
    entries: Mapping[str, Sequence[str]]
    """For each function that can be called, its entry's symbol and its place."""
    is_from_first_release: bool = False


def _refuse_unresolved(module: ModuleOp) -> None:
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
    """Whether it passes a memref to C, or does more with an address than compare it."""
    return any(has_buffers(op) for op, _ in external_uses(module)) or any(
        not isinstance(use.operation, arith.CmpiOp)
        for op in module.walk()
        if isinstance(op, memref.ExtractAlignedPointerAsIndexOp)
        for use in op.aligned_pointer.uses
    )


def _add_entry(
    module: Any, name: str, number: int, distinct: Sequence[int] | None
) -> str:
    """A function that calls a body on the slots of a frame. It ignores its range."""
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
    nothing = isinstance(result.type, ir.VoidType)
    inner.ret_void() if nothing else inner.ret(result)
    builder, slots = ir.IRBuilder(entry.append_basic_block()), count()

    def slot() -> Any:
        index = ir.IntType(64)(next(slots))
        return builder.gep(entry.args[0], [index], source_etype=ir.IntType(64))

    result = builder.call(call, [builder.load(slot(), typ=a.type) for a in call.args])
    parts = [] if nothing else [result]
    if isinstance(result.type, ir.LiteralStructType):
        parts = [builder.extract_value(result, n) for n in range(len(result.type))]
    for part in parts if distinct is not None else ():
        if isinstance(part.type, ir.IntType) and part.type.width < 64:
            part = builder.zext(part, ir.IntType(64))
        builder.store(part, slot())
    builder.ret_void()
    return entry.name


def _describe_runtime(module: Any) -> None:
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
    `entries` are the functions to call. Each has the positions of the lowered
    arguments whose memory is not written, or is reached through no other one; or
    None, to drop its results. The module is used up.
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
