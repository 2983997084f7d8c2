"""The last step for LLVM: from branches and scalar ops to the llvm dialect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, cf, func, llvm, memref, ptr, ub
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    UnitAttr,
    UnrealizedConversionCastOp,
    i1,
    i8,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.core.program import (
    SymbolOp,
    is_defined,
    is_public,
    symbols_of,
)
from xdsl_bufferize.backend.core.translation import OneToOne, unsupported
from xdsl_bufferize.backend.llvm import libc
from xdsl_bufferize.backend.llvm.builder import (
    POINTER,
    LLVMBuilder,
    ModuleSymbols,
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
from xdsl_bufferize.backend.lowering.check_narrow_indices import check_index
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    FRAME_BYTES,
    is_in_frame,
    item_bytes,
)
from xdsl_bufferize.backend.lowering.memrefs.literals import literal_of
from xdsl_bufferize.dialects.dense import dense_of, repeats_of
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.failures import failure_of
from xdsl_bufferize.utils.diagnostics import BufferizationError, place

_INTRINSICS = {
    runtime.SAVE_STACK: "llvm.stacksave.p0",
    runtime.RESTORE_STACK: "llvm.stackrestore.p0",
}
_LARGEST_SPLAT = 1 << 28
"""A global that repeats one value other than zero may have this many bytes."""


def _refuse_huge_splat(op: memref.GlobalOp, value: Attribute | None) -> None:
    """Refuse a splat whose few bytes of text would become gigabytes of LLVM IR."""
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return
    pattern, count = repeats_of(value.data) or (b"", 0)
    if any(pattern) and (size := len(pattern) * count) > _LARGEST_SPLAT:
        message = f"a splat of {size} bytes is too large to spell out in an object"
        remedy = "the limit is 256 MiB: use the scalar itself, or fill a buffer with it"
        raise BufferizationError(op, message, [(op, remedy)])


def inner_name(name: str) -> str:
    """Return the symbol of a lowered function. No C function can have that name."""
    return f"xb.body.{name}"


def data_name(name: str) -> str:
    """Return the symbol of a global that the module does not export."""
    return f"xb.data.{name}"


class _Function(OneToOne):
    """Translates one function to the llvm dialect."""

    def __init__(self, function: func.FuncOp, module: "ConvertToLLVM") -> None:
        super().__init__(function)
        self.module = module
        self.order = self.new_blocks(function.body)
        self.llvm_builder = LLVMBuilder(
            self.builder, self.entry, module.symbols, function
        )

    def types(self, type_: Attribute) -> Sequence[Attribute]:
        return (llvm_type(self.op, type_, self.module.symbols.word),)

    def require(self, op: Operation, condition: SSAValue, message: str) -> None:
        """
        Stop the program, with the op's source position, unless the condition holds.
        """
        message = f"{place(op)}: error: {message}"
        libc.require(self.llvm_builder, condition, failure_of(op), message)

    def branch(self, op: cf.ConditionalBranchOp) -> None:
        then, otherwise = (self.blocks[block] for block in op.successors)
        passed = self.send_all(op.else_arguments)
        if then is otherwise:
            # LLVM cannot tell two edges between the same blocks apart, so one of them
            # goes through a block of its own.
            otherwise, passed = Block([llvm.BrOp(then, *passed)]), []
            here = self.builder.point.block
            assert here.parent is not None
            here.parent.insert_block_after(otherwise, here)
        flag, *taken = self.send_all([op.cond, *op.then_arguments])
        made = self.builder.insert(llvm.CondBrOp(flag, then, taken, otherwise, passed))
        if runtime.INDEPENDENT in op.attributes:
            made.attributes[runtime.INDEPENDENT] = UnitAttr()

    def call(self, op: func.CallOp, operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """
        Emit a call of the program's own function or of the runtime, and return its
        results.
        """
        name, results = op.callee.string_value(), self.all_types(op.result_types)
        if runtime.PARALLEL in op.attributes and self.llvm_builder.symbols.hosted:
            # The call goes to a wrapper that splits the callee's range among threads.
            inputs = [operand.type for operand in operands]
            return self.llvm_builder.call(
                sharing(self.llvm_builder, inner_name(name), inputs), operands
            )
        if name == runtime.TEXT:
            return [
                self.llvm_builder.string(cast(StringAttr, op.attributes["text"]).data)
            ]
        if name not in runtime.SIGNATURES:
            return self.llvm_builder.call(inner_name(name), operands, results)
        if name in _INTRINSICS:
            made = llvm.CallIntrinsicOp(_INTRINSICS[name], operands, results)
            return self.builder.insert(made).results
        if name in runtime.COMPARE_EXCHANGE.values():
            return [libc.compare_exchange(self.llvm_builder, operands)]
        if name == runtime.ALLOC and self.module.uses_c_heap:
            # C may free this block, so it comes from the C library. `__xb_adopt` then
            # enters it among the blocks that the runtime keeps track of.
            start = libc.allocate(
                self.llvm_builder, operands[0], operands[1], place(op)
            )
            self.llvm_builder.library("__xb_adopt", [start])
            return [start]
        if not self.llvm_builder.symbols.hosted:
            return libc.call_runtime(self.llvm_builder, name, operands, place(op))
        if name in runtime.MAY_FAIL:
            operands = [*operands, self.llvm_builder.string(place(op))]
        return self.llvm_builder.library(name, operands, *results)

    def results(
        self, op: Operation, operands: Sequence[SSAValue]
    ) -> Sequence[SSAValue]:
        """Emit one op on its translated operands, and return its results."""
        builder = self.llvm_builder
        if builder.word.bitwidth == 32 and isinstance(op, arith.ConstantOp):
            # Lowering has made constants of its own, such as those of affine maps.
            if isa(op.value, IntegerAttr[IndexType]):
                check_index(op, op.value.value.data)
        if op.dialect_name() in ("arith", "math"):
            return [
                lower_on_rows(builder, op, operands)
                or lower_scalar(builder, op, operands)
            ]
        if op.dialect_name() == "vector":
            return lower_vector_op(builder, op, operands)
        match op:
            case ptr.PtrAddOp():
                at = [llvm.GEP_USE_SSA_VAL]
                return [
                    builder.value(
                        llvm.GEPOp(operands[0], at, i8, operands[1:], inbounds=True)
                    )
                ]
            case ptr.LoadOp():
                type_ = llvm_type(op, op.res.type, builder.word)
                return [
                    builder.value(
                        llvm.LoadOp(operands[0], type_, memory_alignment(type_))
                    )
                ]
            case ptr.StoreOp():
                self.builder.insert(
                    llvm.StoreOp(
                        operands[1], operands[0], memory_alignment(operands[1].type)
                    )
                )
            case llvm.CallIntrinsicOp():
                results = self.all_types(op.result_types)
                return self.builder.insert(
                    llvm.CallIntrinsicOp(op.intrin, operands, results)
                ).results
            case ptr.ToPtrOp():
                return operands
            case func.CallOp():
                return self.call(op, operands)
            case func.ReturnOp():
                builder.return_(operands)
            case cf.BranchOp():
                self.builder.insert(llvm.BrOp(self.blocks[op.successor], *operands))
            case cf.ConditionalBranchOp():
                self.branch(op)
            case cf.AssertOp():
                self.require(op, operands[0], op.msg.data)
            case ub.UnreachableOp():
                self.require(op, builder.constant(0, i1), "ub.unreachable was reached")
                self.builder.insert(llvm.UnreachableOp())
            case memref.AllocaOp() if (
                op.alignment and op.memref.type.element_type == i8
            ):
                count = op.memref.type.element_count()
                size = operands[0] if operands else builder.constant(count)
                if not is_in_frame(op) or count > FRAME_BYTES:
                    # If LLVM knew the size, it would take the room on entry, before the
                    # stack is checked. Empty inline assembly hides it.
                    size = builder.value(
                        llvm.InlineAsmOp("", "=r,0", [size], [builder.word], 0, True)
                    )
                return [
                    builder.opaque(llvm.AllocaOp(size, i8, op.alignment.value.data))
                ]
            case memref.GetGlobalOp():
                name = self.module.global_names[op.name_.string_value()]
                return [builder.opaque(llvm.AddressOfOp(name, POINTER))]
            case UnrealizedConversionCastOp() if len(operands) == len(op.results) == 1:
                if operands[0].type == POINTER:
                    operands = [builder.as_word(operands[0])]
                if operands[0].type != llvm_type(op, op.result_types[0], builder.word):
                    raise unsupported(op)
                return operands
            case _:
                raise unsupported(op)
        return ()

    def translate(self, op: Operation) -> None:
        self.llvm_builder.source = op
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
    """Converts each function and global, and holds what they share."""

    def __init__(self, module: ModuleOp, hosted: bool, index_bits: int) -> None:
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
        word = IntegerType(index_bits)
        self.symbols = ModuleSymbols(exported, hosted, word, set(module.attributes))
        self.exported = exported

    def function(self, op: func.FuncOp) -> list[Operation]:
        """
        Return the lowered function, with the C wrappers that it needs.

        An exported `@f` gets the wrappers `f` and `_mlir_ciface_f`, but an entry on
        plain pointers, which `C_NAME` marks, gets only the first. A declaration becomes
        a function that calls C. It is dropped if it is the runtime's, or never called.
        """
        name = op.sym_name.data
        if not op.body.blocks:
            if name in runtime.SIGNATURES or name not in self.called:
                return []
            return [Interface(op, inner_name(name), self.symbols).outward()]
        made = [_Function(op, self).rebuilt()]
        if name in self.exported:
            interface = Interface(op, inner_name(name), self.symbols)
            made.append(interface.expanded())
            if runtime.C_NAME not in op.attributes:
                made.append(interface.by_pointer())
        return made

    def global_(self, op: memref.GlobalOp) -> llvm.GlobalOp:
        """Return the global as a flat LLVM array."""
        type_, word = op.type, self.symbols.word
        element, count = llvm_type(op, type_.element_type, word), type_.element_count()
        name, value = self.global_names[op.sym_name.data], literal_of(op)
        if runtime.IMPORTED in op.attributes:
            value = None
        elif isinstance(value, UnitAttr):
            value = dense_of(
                element, (count,), bytes(item_bytes(op, type_, word.bitwidth))
            )
        _refuse_huge_splat(op, value)
        # Hosted constants stay writable, since a stray store to read-only memory would
        # end the Python process. LLVM still finds which of its own globals nothing
        # stores to.
        stays_writable = self.symbols.hosted and value is not None
        is_fixed = op.constant is not None and not stays_writable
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
    def match_and_rewrite(self, op: SymbolOp, rewriter: PatternRewriter, /):
        is_function = isinstance(op, func.FuncOp)
        rewriter.replace(op, self.function(op) if is_function else self.global_(op))


@dataclass(frozen=True, kw_only=True)
class ConvertBranchesToLlvmPass(SizedPass):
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
        pattern = ConvertToLLVM(module, self.hosted, self.index_bits)
        rewrite_once(module, pattern)
        symbols = pattern.symbols
        module.body.block.add_ops(
            [*symbols.functions.values(), *symbols.strings.values()]
        )
