from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import cf, func, llvm, memref, ptr, ub
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    UnrealizedConversionCastOp,
    i1,
    i8,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.program import (
    Symbol,
    is_defined,
    is_public,
    symbols_of,
)
from xdsl_bufferize.backend.core.translation import OneToOne, unsupported
from xdsl_bufferize.backend.llvm import libc
from xdsl_bufferize.backend.llvm.builder import (
    POINTER,
    LLVMBuilder,
    Symbols,
    llvm_type,
    new_function,
    packed,
)
from xdsl_bufferize.backend.llvm.c_interface import Interface
from xdsl_bufferize.backend.llvm.scalars import lower_scalar
from xdsl_bufferize.backend.llvm.threads import sharing
from xdsl_bufferize.backend.llvm.vectors import (
    lower_on_rows,
    lower_vector_op,
    memory_alignment,
)
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    FRAME_BYTES,
    is_in_frame,
    item_bytes,
)
from xdsl_bufferize.backend.lowering.memrefs.literals import literal_of
from xdsl_bufferize.dialects.dense import dense_of, repeats_of
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.failures import failure_of
from xdsl_bufferize.utils.diagnostics import BufferizationError, place

_INTRINSICS = {
    runtime.SAVE_STACK: "llvm.stacksave.p0",
    runtime.RESTORE_STACK: "llvm.stackrestore.p0",
}
_LARGEST_SPLAT = 1 << 28


def _refuse_huge_splat(op: memref.GlobalOp, value: Attribute | None) -> None:
    """A few bytes of text would become gigabytes of LLVM IR."""
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return
    pattern, count = repeats_of(value.data) or (b"", 0)
    if any(pattern) and (size := len(pattern) * count) > _LARGEST_SPLAT:
        message = f"a splat of {size} bytes is too large to spell out in an object"
        remedy = "the limit is 256 MiB: use the scalar itself, or fill a buffer with it"
        raise BufferizationError(op, message, [(op, remedy)])


def inner_name(name: str) -> str:
    """The name of a function's body, which no C function can have."""
    return f"xb.body.{name}"


def data_name(name: str) -> str:
    """The name of a global that the module does not export."""
    return f"xb.data.{name}"


class _Function(OneToOne):
    def __init__(self, function: func.FuncOp, module: "ConvertToLLVM") -> None:
        super().__init__(function)
        self.module = module
        self.order = self.new_blocks(function.body)
        self.b = LLVMBuilder(self.code, self.entry, module.symbols, function)

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return (llvm_type(self.op, type_),)

    def require(self, op: Operation, condition: SSAValue, message: str) -> None:
        message = f"{place(op)}: error: {message}"
        libc.require(self.b, condition, failure_of(op), message)

    def branch(self, op: cf.ConditionalBranchOp) -> None:
        then, otherwise = (self.blocks[block] for block in op.successors)
        passed = self.send_all(op.else_arguments)
        if then is otherwise:
            # LLVM cannot tell two edges between the same blocks apart.
            otherwise, passed = Block([llvm.BrOp(then, *passed)]), []
            here = self.code.point.block
            assert here.parent is not None
            here.parent.insert_block_after(otherwise, here)
        flag, *taken = self.send_all([op.cond, *op.then_arguments])
        made = self.code.insert(llvm.CondBrOp(flag, then, taken, otherwise, passed))
        if runtime.INDEPENDENT in op.attributes:
            made.attributes[runtime.INDEPENDENT] = UnitAttr()

    def call(self, op: func.CallOp, operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
        name, results = op.callee.string_value(), self.all_types(op.result_types)
        if runtime.PARALLEL in op.attributes and self.b.symbols.hosted:
            inputs = [operand.type for operand in operands]
            return self.b.call(sharing(self.b, inner_name(name), inputs), operands)
        if name == runtime.TEXT:
            return [self.b.string(cast(StringAttr, op.attributes["text"]).data)]
        if name not in runtime.SIGNATURES:
            return self.b.call(inner_name(name), operands, results)
        if name in _INTRINSICS:
            made = llvm.CallIntrinsicOp(_INTRINSICS[name], operands, results)
            return self.code.insert(made).results
        if name in runtime.COMPARE_EXCHANGE.values():
            return [libc.compare_exchange(self.b, operands)]
        if name == runtime.ALLOC and self.module.uses_c_heap:
            start = libc.allocate(self.b, operands[0], operands[1], place(op))
            self.b.library("__xb_adopt", [start])
            return [start]
        if not self.b.symbols.hosted:
            return libc.call_runtime(self.b, name, operands, place(op))
        if name in runtime.MAY_FAIL:
            operands = [*operands, self.b.string(place(op))]
        return self.b.library(name, operands, *results)

    def results(self, op: Operation, x: Sequence[SSAValue]) -> Sequence[SSAValue]:
        b = self.b
        if op.dialect_name() in ("arith", "math"):
            return [lower_on_rows(b, op, x) or lower_scalar(b, op, x)]
        if op.dialect_name() == "vector":
            return lower_vector_op(b, op, x)
        match op:
            case ptr.PtrAddOp():
                at = [llvm.GEP_USE_SSA_VAL]
                return [b.value(llvm.GEPOp(x[0], at, i8, x[1:], inbounds=True))]
            case ptr.LoadOp():
                type_ = llvm_type(op, op.res.type)
                return [b.value(llvm.LoadOp(x[0], type_, memory_alignment(type_)))]
            case ptr.StoreOp():
                self.code.insert(llvm.StoreOp(x[1], x[0], memory_alignment(x[1].type)))
            case llvm.CallIntrinsicOp():
                results = self.all_types(op.result_types)
                return self.code.insert(
                    llvm.CallIntrinsicOp(op.intrin, x, results)
                ).results
            case ptr.ToPtrOp():
                return x
            case func.CallOp():
                return self.call(op, x)
            case func.ReturnOp():
                b.return_(x)
            case cf.BranchOp():
                self.code.insert(llvm.BrOp(self.blocks[op.successor], *x))
            case cf.ConditionalBranchOp():
                self.branch(op)
            case cf.AssertOp():
                self.require(op, x[0], op.msg.data)
            case ub.UnreachableOp():
                self.require(op, b.constant(0, i1), "ub.unreachable was reached")
                self.code.insert(llvm.UnreachableOp())
            case memref.AllocaOp() if (
                op.alignment and op.memref.type.element_type == i8
            ):
                count = op.memref.type.element_count()
                size = x[0] if x else b.constant(count)
                if not is_in_frame(op) or count > FRAME_BYTES:
                    # Knowing the size, LLVM would take the room before it is checked.
                    size = b.value(llvm.InlineAsmOp("", "=r,0", [size], [i64], 0, True))
                return [b.opaque(llvm.AllocaOp(size, i8, op.alignment.value.data))]
            case memref.GetGlobalOp():
                name = self.module.global_names[op.name_.string_value()]
                return [b.opaque(llvm.AddressOfOp(name, POINTER))]
            case UnrealizedConversionCastOp() if len(x) == len(op.results) == 1:
                if x[0].type == POINTER:
                    x = [b.value(llvm.PtrToIntOp(x[0]))]
                if x[0].type != llvm_type(op, op.result_types[0]):
                    raise unsupported(op)
                return x
            case _:
                raise unsupported(op)
        return ()

    def translate(self, op: Operation) -> None:
        self.b.source = op
        self.receive_all(op.results, self.results(op, self.send_all(op.operands)))

    def rebuilt(self) -> Operation:
        old, signature = self.function, self.signature()
        body = Region([self.blocks[block] for block in self.order])
        self.fill(self.order)
        name, result = inner_name(old.sym_name.data), packed(signature.outputs.data)
        made = new_function(name, signature.inputs.data, result, body, exported=False)
        made.location = old.location
        if "no_inline" in old.properties:
            made.no_inline = UnitAttr()
        if runtime.ALWAYS_INLINE in old.attributes:
            made.attributes[runtime.ALWAYS_INLINE] = UnitAttr()
        return made


class ConvertToLLVM(RewritePattern):
    def __init__(self, module: ModuleOp, hosted: bool) -> None:
        self.called = runtime.called_names(module)
        self.uses_c_heap = hosted and runtime.C_HEAP in module.attributes
        exported: dict[str, Operation] = {}
        self.global_names: dict[str, str] = {}
        for op in symbols_of(module):
            name, shared = op.sym_name.data, is_public(op) and not hosted
            if isinstance(op, memref.GlobalOp):
                own = is_defined(op) and not shared
                self.global_names[name] = data_name(name) if own else name
            elif is_defined(op) and shared:
                exported[name] = op
        self.symbols, self.exported = Symbols(exported, hosted), exported

    def function(self, op: func.FuncOp) -> list[Operation]:
        name = op.sym_name.data
        if not op.body.blocks:
            if name in runtime.SIGNATURES or name not in self.called:
                return []
            return [Interface(op, inner_name(name), self.symbols).outward()]
        made = [_Function(op, self).rebuilt()]
        if name in self.exported:
            interface = Interface(op, inner_name(name), self.symbols)
            made += [interface.expanded(), interface.by_pointer()]
        return made

    def global_(self, op: memref.GlobalOp) -> llvm.GlobalOp:
        type_ = op.type
        element, count = llvm_type(op, type_.element_type), type_.element_count()
        name, value = self.global_names[op.sym_name.data], literal_of(op)
        if runtime.IMPORTED in op.attributes:
            value = None
        elif isinstance(value, UnitAttr):
            value = dense_of(element, (count,), bytes(item_bytes(op, type_, 64)))
        _refuse_huge_splat(op, value)
        # A stray store to read-only memory would end the host. LLVM still finds
        # which of its own globals nothing stores to.
        is_fixed = op.constant is not None and not (
            self.symbols.hosted and value is not None
        )
        made = llvm.GlobalOp(
            llvm.LLVMArrayType(count, element),
            name,
            "external" if name == op.sym_name.data or value is None else "internal",
            constant=is_fixed,
            value=value,
            alignment=op.alignment.value.data if op.alignment else None,
        )
        made.location = op.location
        return made

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Symbol, rewriter: PatternRewriter, /):
        is_function = isinstance(op, func.FuncOp)
        rewriter.replace(op, self.function(op) if is_function else self.global_(op))


@dataclass(frozen=True, kw_only=True)
class ConvertBranchesToLlvmPass(CheckedPass):
    """
    Converts the output of `lower-to-loops,lower-loops-to-branches` to the part of the
    llvm dialect that xDSL emits. A public `@f` gives `f` and `_mlir_ciface_f`, with
    MLIR's calling conventions, and needs only the C library.

    With `hosted`, nothing is exported, and whoever loads the code gives it a runtime.

        %r = arith.addf %x, %y : f32
        cf.br ^next(%r : f32)

    becomes

        %r = llvm.fadd %x, %y : f32
        llvm.br ^next(%r : f32)
    """

    name = "convert-branches-to-llvm"

    hosted: bool = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        pattern = ConvertToLLVM(module, self.hosted)
        rewrite_once(module, pattern)
        symbols = pattern.symbols
        module.body.block.add_ops(
            [*symbols.functions.values(), *symbols.strings.values()]
        )
