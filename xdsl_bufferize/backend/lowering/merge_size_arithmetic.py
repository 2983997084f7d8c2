from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, cf, memref, ptr, scf
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_bufferize.analysis.memory_effects import may_trap
from xdsl_bufferize.analysis.symbolic_sizes import is_integer
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.ir.queries import block_of
from xdsl_bufferize.value_types.shaped import is_buffer, is_number, is_static

_QUERIES = (memref.DimOp, memref.ExtractStridedMetaDataOp, ptr.ToPtrOp)


@dataclass(frozen=True, kw_only=True)
class MergeSizeArithmeticPass(CheckedPass):
    """
    Computes and checks each number once, in the functions that take memrefs of open
    size. Each call of a kernel works out its own sizes and strides, and most of those
    repeat, so they also move out of the branches around the calls. LLVM would merge
    them too, but only after all later passes have paid.

        %a = arith.muli %n, %c4
        %b = arith.muli %n, %c4

    becomes

        %a = arith.muli %n, %c4
    """

    name = "merge-size-arithmetic"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        MergeSizeArithmetic().apply(module)


class MergeSizeArithmetic(ModulePattern):
    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for function in module.ops:
            if type(function) is FuncOp:
                types = function.function_type.inputs
                if any(is_buffer(type_) and not is_static(type_) for type_ in types):
                    for block in function.body.blocks:
                        _merge_in(block, ChainMap(), rewriter)


def _merge_in(
    block: Block, earlier: ChainMap[Hashable, Operation], rewriter: PatternRewriter
) -> None:
    """`earlier` has the ops that run before the block, by what they compute."""
    for op in list(block.ops):
        if type(op) in (scf.ForOp, scf.IfOp):
            for inner in (each for region in op.regions for each in region.blocks):
                _merge_in(inner, earlier.new_child(), rewriter)
        elif (key := _what_it_computes(op)) is not None:
            if (first := earlier.get(key)) is not None:
                rewriter.replace(op, (), first.results)
            else:
                earlier.maps[_leave_branches(op)][key] = op


def _leave_branches(op: Operation) -> int:
    """
    Moves a cheap op ahead of each `scf.if` that has none of its operands, so that other
    branches can share it. Returns how many it has left.
    """
    left = 0
    is_size = all(type_ in (INDEX, i1) for type_ in op.result_types)
    is_arithmetic = op.dialect_name() == "arith" and is_size and not may_trap(op)
    if is_arithmetic or type(op) is ptr.ToPtrOp:
        while type(branch := op.parent_op()) is scf.IfOp:
            if any(block_of(each) is op.parent for each in op.operands):
                break
            op.detach()
            Rewriter.insert_op(op, InsertPoint.before(branch))
            left += 1
    return left


def _what_it_computes(op: Operation) -> Hashable | None:
    """A key that is equal for ops that can replace each other, or None."""
    if type(op) is cf.AssertOp:
        return op.arg
    if type(op) is arith.ConstantOp and not is_integer(op.result.type):
        # The text tells 0.0 from -0.0, and one NaN from another.
        return str(op.value) if is_number(op.result.type) else None
    if op.dialect_name() != "arith" and type(op) not in _QUERIES:
        return None
    settings = *op.properties.items(), *op.attributes.items()
    return type(op), tuple(op.operands), op.result_types, settings
