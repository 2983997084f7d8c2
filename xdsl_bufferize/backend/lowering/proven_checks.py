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

from xdsl_bufferize.analysis.intervals import WORD
from xdsl_bufferize.analysis.memory_effects import may_trap
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.arenas import is_arena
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


def planned_views(module: ModuleOp) -> set[Operation]:
    """
    Finds the views of open size for which an arena is known to have room.

    The planner computes an arena's size from those of its views, and asserts that it
    does not overflow. So a view fits unless one of its sizes wraps around.
    """
    found: set[Operation] = set()
    for function in module.ops:
        views = list(filter(_is_open_view_of_arena, function.walk()))
        if type(function) is FuncOp and views:
            sizes = SymbolicSizes(Numbering(function)).with_assertions()
            for view in views:
                bounds = sizes.bounds(sizes.numbering.start[view])
                forms = sizes.shape(view.results[0])
                if all(bounds.without_wrapping(form).is_within(WORD) for form in forms):
                    found.add(view)
    return found


def _is_open_view_of_arena(op: Operation) -> bool:
    if type(op) is not memref.ViewOp or not op.sizes:
        return False
    return type(source := op.source.owner) is memref.AllocOp and is_arena(source)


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
