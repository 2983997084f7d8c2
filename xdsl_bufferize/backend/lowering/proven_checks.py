"""
Erases the run-time checks that cannot fail.

In a model with an open batch, every op compares the batch sizes of its operands, and
all of those are the same number. Such checks would be most of the code to compile.
"""

from xdsl.dialects import cf, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.memory_effects import may_trap
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.failures import Failure, failure_of
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.value_types.shaped import is_buffer, is_static


class EraseProvenChecks(ModulePattern):
    """It needs an `index` of 64 bits, at which the analysis takes sums to wrap."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for function in module.ops:
            if type(function) is FuncOp and function.body.blocks:
                types = function.function_type.inputs
                if any(is_buffer(type_) and not is_static(type_) for type_ in types):
                    _erase_in(function, rewriter)


def _erase_in(function: FuncOp, rewriter: PatternRewriter) -> None:
    sizes, proven = SymbolicSizes(Numbering(function)), set[Operation]()
    for op, position in sizes.numbering.start.items():
        if type(op) is cf.AssertOp:
            holds = sizes.bounds(position).interval(sizes.of(op.arg)).low == 1
            if not holds:
                sizes.assume(op.arg, op)
            elif failure_of(op) in (Failure.SIZE, Failure.BOUNDS, Failure.DIVISION):
                proven.add(op)
    for op in reversed(all_ops(function)):
        is_unused = all(result.first_use is None for result in op.results)
        if op in proven or (is_unused and _only_computes(op)):
            rewriter.erase(op)


def _only_computes(op: Operation) -> bool:
    is_arithmetic = op.dialect_name() == "arith" and not may_trap(op)
    return is_arithmetic or type(op) is memref.DimOp
