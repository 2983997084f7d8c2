"""Checks a transformation by running the program before and after it."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import DEFAULT_PIPELINE, Pipeline
from xdsl_bufferize.ir.read.source import parse_module
from xdsl_bufferize.utils.progress import doing

from .reference import Reference
from .report import Failure, Report

__all__ = ["Failure", "Reference", "Report", "check"]


@in_passing()
@doing("check")
def check(
    source: str | ModuleOp,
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
    module = parse_module(source, ctx=ctx) if isinstance(source, str) else source
    reference = Reference(
        module,
        seed=seed,
        trials=trials,
        tolerance=tolerance,
        all_functions=all_functions,
    )
    return reference.check(pipeline, ctx=ctx)
