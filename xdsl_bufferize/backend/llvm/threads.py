"""A call that the runtime shares among threads."""

from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Attribute, Block, Region

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.llvm.builder import POINTER, LLVMBuilder, new_function


def sharing(caller: LLVMBuilder, callee: str, inputs: Sequence[Attribute]) -> str:
    """
    A function that stands in for the callee. It gives the runtime a struct of the
    arguments after the first three, and a function that takes it and a range.
    """
    name, on_range = f"xb.share.{callee}", f"xb.range.{callee}"
    symbols, source = caller.symbols, caller.source
    if name in symbols.functions:
        return name
    struct = llvm.LLVMStructType.from_type_list(inputs[3:])

    def define(name: str, inputs: Sequence[Attribute]) -> LLVMBuilder:
        body = Region(entry := Block(arg_types=inputs))
        made = symbols.functions[name] = new_function(
            name, inputs, None, body, exported=False
        )
        made.no_inline = UnitAttr()
        return LLVMBuilder(ScalarBuilder.at_end(entry, source), entry, symbols, source)

    b = define(on_range, [POINTER, i64, i64])
    start, *ends = b.entry.args
    others = b.fields(b.value(llvm.LoadOp(start, struct)))
    b.return_(b.call(callee, [*ends, b.constant(0), *others]))

    b = define(name, inputs)
    _, count, cycles, *others = b.entry.args
    start = b.opaque(llvm.AllocaOp(b.constant(1), struct))
    b.code.insert(llvm.StoreOp(b.aggregate(struct, others), start))
    function = b.opaque(llvm.AddressOfOp(on_range, POINTER))
    b.return_(b.library("__xb_parallel", [function, start, count, cycles]))
    return name
