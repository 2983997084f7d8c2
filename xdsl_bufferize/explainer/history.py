"""A pipeline run one step at a time, with all that the page draws of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xdsl_bufferize.driver.passes import guarded
from xdsl_bufferize.driver.pipeline import single_steps
from xdsl_bufferize.explainer.changes import changed_rows
from xdsl_bufferize.explainer.colours import Colours, choose_shades
from xdsl_bufferize.explainer.listing import list_module
from xdsl_bufferize.explainer.sites import Sites
from xdsl_bufferize.explainer.stages import Stage, make_stage, settings_for
from xdsl_bufferize.explainer.timeline import MemoryTimeline, make_timelines


@dataclass(frozen=True)
class History:
    stages: list[Stage]
    before: int
    """
    This is the index of the stage that `one-shot-bufferize` decides on, or else of the
    input.
    """
    idle: list[str]
    """These passes changed nothing, and so have no stage."""
    timelines: list[MemoryTimeline]
    """The timelines show the memory of the last stage."""
    shades: dict[int, int]
    """This maps each buffer's number to an entry of the palette."""


def record_history(
    module: ModuleOp, passes: Sequence[ModulePass], ctx: Context, site: Sites
) -> History:
    """Apply the passes to the module, and record it after each step."""
    steps = [step for step, _ in single_steps(passes)]
    colours, listing = Colours(), list_module(module)
    stages = [make_stage("input", module, listing, settings_for(steps), colours)]
    idle: list[str] = []
    before: int | None = None
    for number, step in enumerate(steps, 1):
        with guarded(module):
            step.apply(ctx, module)
        previous, listing = listing, list_module(module)
        if listing.lines == previous.lines:
            idle.append(step.name)
            continue
        if step.name == "one-shot-bufferize" and before is None:
            before = len(stages) - 1
        title, settings = f"after {step.name}", settings_for(steps[number:])
        stages.append(make_stage(title, module, listing, settings, colours))
        stages[-2].removed, stages[-1].added = changed_rows(previous, listing)
    timelines = make_timelines(module, listing, colours.of(module, []), site)
    neighbours = (
        [colour.buffer for _, colour in line.pieces if colour]
        for stage in reversed(stages)
        for line in stage.lines
    )
    return History(stages, before or 0, idle, timelines, choose_shades(neighbours))
