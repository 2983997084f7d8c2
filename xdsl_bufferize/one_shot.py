"""Deciding and rewriting, for a module and those nested in it."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from xdsl_bufferize.analysis.calls import modules_in
from xdsl_bufferize.analysis.cfg import reverse_postorder
from xdsl_bufferize.analysis.layouts import Layouts
from xdsl_bufferize.analysis.plan import ModulePlan
from xdsl_bufferize.effects import Operand
from xdsl_bufferize.refusals import check_ops, check_writes
from xdsl_bufferize.rewriting import BufferizeOps
from xdsl_bufferize.settings import Settings


class OrderBlocks(RewritePattern):
    """Puts definitions before their uses, and drops blocks that never run."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for region in op.regions:
            if region.first_block is region.last_block:
                continue
            blocks, order = list(region.blocks), reverse_postorder(region)
            if order == blocks:
                continue
            reached = set(order)
            for block in blocks:
                region.detach_block(block)
                if block not in reached:
                    for dead in block.walk():
                        rewriter.handle_operation_removal(dead)
                    block.drop_all_references()
            region.add_block(order)
            rewriter.notify_op_modified(op)


def solve(module: ModuleOp, settings: Settings) -> Layouts:
    """The plan and buffer types for one module's own functions. Changes nothing."""
    layouts = Layouts(ModulePlan(module, settings))
    layouts.solve()
    for state in layouts.plan.states.values():
        check_ops(state)
        check_writes(state)
    return layouts


def read_inits_instead(plan: ModulePlan) -> bool:
    """Keep parallel trips from reading what others write; True if that changes any."""
    strays: dict[Operand, Operand] = {}
    for state in plan.states.values():
        strays.update(state.facts.liveness.strays)
    for use, init in strays.items():
        use.op.operands[use.number] = init.value
    return bool(strays)


def one_shot_bufferize(module: ModuleOp, settings: Settings) -> None:
    modules = modules_in(module)
    solutions = [solve(each, settings) for each in modules]
    for index, each in enumerate(modules):
        while read_inits_instead(solutions[index].plan):
            solutions[index] = solve(each, settings)
    PatternRewriteWalker(OrderBlocks(), apply_recursively=False).rewrite_module(module)
    for layouts in solutions:
        BufferizeOps(layouts).rewrite()
