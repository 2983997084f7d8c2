"""Checks a transformation by running the program before and after it."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import (
    DEFAULT_PIPELINE,
    Pipeline,
    load_pipeline,
    single_steps,
)
from xdsl_bufferize.ir.read.inputs import Source, module_of
from xdsl_bufferize.prepare.sizes.bounds import mark_bounds
from xdsl_bufferize.prepare.sizes.options import read_sizes
from xdsl_bufferize.prepare.sizes.refining import fix_arguments
from xdsl_bufferize.transforms.bound_arguments import BoundArgumentsPass
from xdsl_bufferize.transforms.fix_shapes import FixShapesPass
from xdsl_bufferize.utils.progress import doing

from .reference import Reference
from .report import Failure, Report

__all__ = ["Failure", "Reference", "Report", "check"]


def _with_sizes_of(pipeline: Pipeline, module: ModuleOp) -> ModuleOp:
    """
    Put the pipeline's bounds and shapes in the signatures of a copy of the module, so
    that the made-up inputs keep to them.
    """
    for step, _ in single_steps(load_pipeline(pipeline)):
        if isinstance(step, BoundArgumentsPass) and step.bounds:
            module = module.clone()
            mark_bounds(module, read_sizes("bounds", step.bounds))
        elif isinstance(step, FixShapesPass):
            module = module.clone()
            rewriter = PatternRewriter(InsertPoint.at_start(module.body.block))
            fix_arguments(module, read_sizes("shapes", step.shapes), rewriter)
    return module


@in_passing()
@doing("check")
def check(
    source: Source,
    /,
    pipeline: Pipeline = DEFAULT_PIPELINE,
    *,
    ctx: Context | None = None,
    seed: int = 0,
    trials: int = 4,
    tolerance: float = 1e-4,
    all_functions: bool = False,
) -> Report:
    """Run a module, or its text, before and after `pipeline`, and compare.

    It runs `@main`. If there is none, or with `all_functions`, it runs each function
    on `trials` sets of seeded inputs. Floats may differ by the relative `tolerance`.
    The module is left as it was. In a test, write `assert check(...)`.
    """
    ctx = ctx or new_context(allow_unregistered=True)
    module = module_of(source, ctx)
    reference = Reference(
        _with_sizes_of(pipeline, module),
        seed=seed,
        trials=trials,
        tolerance=tolerance,
        all_functions=all_functions,
    )
    return reference.check(pipeline, ctx=ctx)
