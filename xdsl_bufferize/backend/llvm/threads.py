"""A call that the runtime shares among threads."""

from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Block, Region, SSAValue

from xdsl_bufferize.backend.llvm.builder import POINTER, LLVMBuilder, new_function
from xdsl_bufferize.backend.lowering.scalar_builder import ScalarBuilder


def _field(b: LLVMBuilder, start: SSAValue, struct: Attribute, n: int) -> SSAValue:
    return b.opaque(llvm.GEPOp(start, [0, n], struct))


def _unpacking(b: LLVMBuilder, callee: str, struct: llvm.LLVMStructType) -> str:
    """A function that takes a struct of the callee's other arguments, and a range."""
    if (name := f"xb.range.{callee}") not in b.symbols.functions:
        body = Region(entry := Block(arg_types=[POINTER, i64, i64]))
        b = LLVMBuilder(
            ScalarBuilder.at_end(entry, b.source), entry, b.symbols, b.source
        )
        start, *ends = entry.args
        others = [
            b.value(llvm.LoadOp(_field(b, start, struct, n), type_))
            for n, type_ in enumerate(struct.types)
        ]
        b.return_(b.call(callee, [*ends, b.constant(0), *others]))
        made = new_function(name, entry.arg_types, None, body, exported=False)
        b.symbols.functions[name] = made
    return name


def call_in_parallel(b: LLVMBuilder, callee: str, operands: Sequence[SSAValue]) -> None:
    _, count, cycles, *others = operands
    struct = llvm.LLVMStructType.from_type_list([each.type for each in others])
    start = b.room_for(struct)
    for n, value in enumerate(others):
        b.code.insert(llvm.StoreOp(value, _field(b, start, struct, n)))
    function = b.opaque(llvm.AddressOfOp(_unpacking(b, callee, struct), POINTER))
    b.library("__xb_parallel", [function, start, count, cycles])
