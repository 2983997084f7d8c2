"""Plans and rewrites a module, and the modules nested in it."""

from collections.abc import Callable
from contextvars import ContextVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.decide.layouts import LayoutInference
from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.refusals import (
    check_function_values,
    check_ops,
    check_writes,
)
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.interfaces.settings import Settings
from xdsl_bufferize.ir.calls import modules_in
from xdsl_bufferize.ir.late_snapshots import take_late_snapshots
from xdsl_bufferize.ir.queries import reverse_postorder
from xdsl_bufferize.rewrite.rewriting import BufferizeOps
from xdsl_bufferize.rewrite.shared_outs import FillTilesLast, ReadInitsInstead
from xdsl_bufferize.rewrite.shielding import shield_readers

plan_observer = ContextVar[Callable[[ModuleOp, list[LayoutInference]], None] | None](
    "plan_observer", default=None
)
"""This callback is shown the final plans, while their module still has its tensors."""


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


def _plan(module: ModuleOp, settings: Settings) -> LayoutInference:
    plan = ModulePlan(module, settings)
    check_function_values(plan)
    layouts = LayoutInference(plan)
    layouts.solve()
    return layouts


def _checked(layouts: LayoutInference) -> LayoutInference:
    """Refuses a plan that cannot be carried out, and else returns it."""
    for state in layouts.plan.states.values():
        check_ops(state)
        check_writes(state)
    return layouts


def solve(module: ModuleOp, settings: Settings) -> LayoutInference:
    """
    Returns the plan and buffer types of one module's functions, and changes no IR.
    """
    return _checked(_plan(module, settings))


def _prepare(
    module: ModuleOp, settings: Settings, rewriter: PatternRewriter
) -> LayoutInference:
    """Makes the tensor rewrites that the plan calls for, and plans again after each."""
    layouts = _plan(module, settings)
    fill_last = FillTilesLast(layouts.plan)
    if fill_last.terminators and rewrite_once(module, fill_last, within=rewriter):
        layouts = _plan(module, settings)
    while True:
        if (read_inits := ReadInitsInstead(layouts.plan)).reads_outside_own_slice:
            rewrite_once(module, read_inits, within=rewriter)
        elif not shield_readers(layouts.plan, rewriter):
            return _checked(layouts)
        layouts = _plan(module, settings)


def final_plans(
    module: ModuleOp, settings: Settings, rewriter: PatternRewriter
) -> list[LayoutInference]:
    """Returns the plans to carry out, after the tensor rewrites that they call for."""
    take_late_snapshots(module, rewriter)
    return [_prepare(each, settings, rewriter) for each in modules_in(module)]


def one_shot_bufferize(
    module: ModuleOp, settings: Settings, rewriter: PatternRewriter
) -> None:
    """Plans each module, and then turns its tensors into memrefs."""
    solutions = final_plans(module, settings, rewriter)
    if observe := plan_observer.get():
        observe(module, solutions)
    rewrite_once(module, OrderBlocks(), within=rewriter)
    for layouts in solutions:
        BufferizeOps(layouts).rewrite(rewriter)
