"""Pipelines: reading and running them, and taking them apart into single steps."""

import functools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.utils.options import OptionError, PassFactories, checked_pipeline

Pipeline: TypeAlias = str | Sequence[ModulePass]
"""A pipeline is either text, as for `xdsl-opt -p`, or the passes themselves."""

DEFAULT_PIPELINE = "bufferize{allow-unknown-ops}"
COMPILING_PIPELINE = "bufferize{fuse}"
FREEING_PASSES = (
    "bufferize",
    "buffer-deallocation",
    "buffer-deallocation-pipeline",
    "ownership-based-buffer-deallocation",
)
"""After one of these nothing may leak, and the caller owns each result."""


@functools.cache
def _known_passes() -> PassFactories:
    return dict(Universe.get_multiverse().all_passes)


def load_pipeline(
    pipeline: Pipeline, known: PassFactories | None = None
) -> tuple[ModulePass, ...]:
    if not isinstance(pipeline, str):
        return tuple(pipeline)
    known = known or _known_passes()
    try:
        specs = parse_pipeline(checked_pipeline(pipeline, known))
        return tuple(known[spec.name]().from_pass_spec(spec) for spec in specs)
    except (ValueError, ArgSpecParseError) as error:
        raise OptionError(f"error: in the pipeline '{pipeline}': {error}") from None


@in_passing()
def apply_passes(
    module: ModuleOp, pipeline: Pipeline, *, ctx: Context | None = None
) -> None:
    """Run a pipeline on a module in place."""
    ctx = ctx or new_context()
    for step in load_pipeline(pipeline):
        step.apply(ctx, module)
        module.verify()


def single_steps(passes: Sequence[ModulePass]) -> Iterator[tuple[ModulePass, bool]]:
    """
    Yield each pass that is not made of others, and whether it is the last step of one
    of `FREEING_PASSES`.
    """
    for whole in passes:
        parts = whole.steps() if isinstance(whole, CheckedPass) else (whole,)
        steps = [(whole, False)] if parts == (whole,) else list(single_steps(parts))
        for number, (step, frees) in enumerate(steps, 1):
            yield step, frees or (number == len(steps) and whole.name in FREEING_PASSES)
