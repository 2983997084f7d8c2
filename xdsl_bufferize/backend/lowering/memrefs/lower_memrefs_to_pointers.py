"""Replaces memrefs by pointers and numbers, and their ops by address arithmetic."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects import arith, func, llvm, memref, ptr, ub
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnrealizedConversionCastOp, i8
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.core.program import symbols_of
from xdsl_bufferize.backend.core.translation import RebuildFunctions, unsupported
from xdsl_bufferize.backend.lowering.memrefs.descriptors import Descriptor
from xdsl_bufferize.backend.lowering.memrefs.literals import FlattenGlobals
from xdsl_bufferize.backend.lowering.memrefs.memref_makers import (
    MIN_ALIGNMENT,
    descriptor_of,
)
from xdsl_bufferize.backend.lowering.memrefs.plain_entries import plain_entry
from xdsl_bufferize.backend.lowering.memrefs.pointers import Pointers
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.value_types.shaped import is_buffer
from xdsl_bufferize.value_types.slices import Index

_KEPT_DIALECTS = ("arith", "cf", "complex", "func", "math", "scf", "ub")
_KEPT_UNLESS_ON_BUFFERS = ("ptr_xdsl", "vector")


class _Pointers(Pointers):
    """Translates one function's memref ops."""

    def results(self, op: Operation) -> Sequence[Index | Descriptor]:
        """Emit a memref op, and return a descriptor or a scalar for each result."""
        builder = self.builder
        match op:
            case memref.LoadOp():
                return [self.load(op.memref, op.indices)]
            case memref.StoreOp():
                self.store(op)
                return ()
            case ptr.ToPtrOp():
                return [
                    self.address(op.source, [0] * len(self.buffer(op.source).sizes))
                ]
            case memref.DeallocOp():
                builder.call(runtime.FREE, self.buffer(op.memref).allocated)
                return ()
            case memref.DimOp():
                sizes, dim = self.buffer(op.source).sizes, self.number(op.index)
                if isinstance(dim, int):
                    return [sizes[dim] if 0 <= dim < len(sizes) else 0]
                found = builder.index(0)
                for number, size in enumerate(sizes):
                    found = builder.select(
                        builder.compare("eq", dim, number), size, found
                    )
                return [found]
            case memref.RankOp():
                return [len(self.buffer(op.source).sizes)]
            case memref.ExtractStridedMetaDataOp():
                parts = self.buffer(op.source)
                base = replace(parts, offset=0, sizes=(), strides=())
                return [base, parts.offset, *parts.sizes, *parts.strides]
            case memref.ExtractAlignedPointerAsIndexOp():
                start = self.buffer(op.source).aligned
                return [builder.value(UnrealizedConversionCastOp.get([start], [INDEX]))]
            case ub.PoisonOp():
                # A poison memref points at one byte of stack, and its open numbers are
                # 0.
                with builder.at(InsertPoint.at_start(self.entry)):
                    space = builder.value(memref.AllocaOp.get(i8, MIN_ALIGNMENT, [1]))
                start = builder.value(ptr.ToPtrOp(space))
                parts = itertools.chain(
                    [start, start], itertools.repeat(builder.index(0))
                )
                return [self.receive(op.result_types[0], parts)]
            case arith.SelectOp():
                (flag,), type_ = self.send(op.cond), op.result.type
                pairs = zip(self.send(op.lhs), self.send(op.rhs), strict=True)
                return [self.receive(type_, (builder.select(flag, *p) for p in pairs))]
            case _:
                if (buffer := descriptor_of(self, op)) is None:
                    raise unsupported(op)
                return [self.fitted(buffer, op.result_types[0])]

    def translate(self, op: Operation) -> None:
        on_buffers = any(map(is_buffer, (*op.operand_types, *op.result_types)))
        if op.dialect_name() in _KEPT_DIALECTS:
            if not on_buffers or op.dialect_name() not in ("arith", "ub"):
                return self.copy(op)
        elif not on_buffers and (
            isinstance(op, UnrealizedConversionCastOp | llvm.CallIntrinsicOp)
            or op.dialect_name() in _KEPT_UNLESS_ON_BUFFERS
        ):
            return self.copy(op)
        for old, new in zip(op.results, self.results(op), strict=True):
            self.values[old] = self.builder.index(new) if isinstance(new, int) else new


@dataclass(frozen=True, kw_only=True)
class LowerMemrefsToPointersPass(SizedPass):
    """
    Takes each memref apart into two pointers and its dynamic offset, sizes and
    strides, and turns loads, stores and views into arithmetic on addresses, in the
    `ptr_xdsl` dialect. The heap is reached through calls of the runtime. A function
    keeps its former type in the attribute `memref_signature`.

        %x = memref.load %m[%i] : memref<?xf32>

    becomes

        %bytes = arith.muli %i, %c4 : index
        %at = ptr_xdsl.ptradd %aligned, %bytes
        %x = ptr_xdsl.load %at
    """

    name = "lower-memrefs-to-pointers"

    def rebuild(self, function: func.FuncOp) -> list[Operation]:
        made = _Pointers(function, self.index_bits).rebuilt()
        made.attributes.setdefault(runtime.MEMREF_SIGNATURE, function.function_type)
        if not isinstance(name := made.attributes.get(runtime.C_NAME), StringAttr):
            return [made]
        assert isinstance(made, func.FuncOp)
        del made.attributes[runtime.C_NAME]
        made.sym_visibility = StringAttr("private")
        return [made, plain_entry(made, function.function_type, name.data)]

    def run(self, ctx: Context, module: ModuleOp) -> None:
        if any(isinstance(op, memref.GlobalOp) for op in symbols_of(module)):
            rewrite_once(module, FlattenGlobals(self.index_bits))
        rewrite_once(module, RebuildFunctions(self.rebuild))
        runtime.declare_runtime(module)
