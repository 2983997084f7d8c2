"""Wrappers that hand a call to the runtime, to be split among threads."""

from collections.abc import Sequence

from xdsl.dialects import llvm
from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Attribute, Block, Region

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.llvm.builder import POINTER, LLVMBuilder, new_function


def sharing(caller: LLVMBuilder, callee: str, inputs: Sequence[Attribute]) -> str:
    """
    Define a function that runs `callee` on several threads, and return its name.

    It takes the callee's own arguments, as `runtime.PARALLEL` describes them:

        xb.share.f(0, count, cycles, a, b):
            __xb_parallel(xb.range.f, &{a, b}, count, cycles)
        xb.range.f(&{a, b}, start, end):
            f(start, end, 0, a, b)
    """
    name, on_range = f"xb.share.{callee}", f"xb.range.{callee}"
    symbols, source = caller.symbols, caller.source
    if name in symbols.functions:
        return name
    struct = llvm.LLVMStructType.from_type_list(inputs[3:])

    def define(name: str, inputs: Sequence[Attribute]) -> LLVMBuilder:
        """Add an empty function to the module, and return a builder for its body."""
        body = Region(entry := Block(arg_types=inputs))
        made = symbols.functions[name] = new_function(
            name, inputs, None, body, exported=False
        )
        made.no_inline = UnitAttr()
        return LLVMBuilder(ScalarBuilder.at_end(entry, source), entry, symbols, source)

    builder = define(on_range, [POINTER, i64, i64])
    packed_at, *ends = builder.entry.args
    others = builder.fields(builder.value(llvm.LoadOp(packed_at, struct)))
    builder.return_(builder.call(callee, [*ends, builder.constant(0), *others]))

    builder = define(name, inputs)
    _, count, cycles, *others = builder.entry.args
    packed_at = builder.opaque(llvm.AllocaOp(builder.constant(1), struct))
    builder.insert(llvm.StoreOp(builder.aggregate(struct, others), packed_at))
    function = builder.opaque(llvm.AddressOfOp(on_range, POINTER))
    builder.return_(
        builder.library("__xb_parallel", [function, packed_at, count, cycles])
    )
    return name
