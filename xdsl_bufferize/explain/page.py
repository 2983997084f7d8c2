"""An explanation as HTML. The templates escape all that they are given."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xdsl_bufferize.explain import text
from xdsl_bufferize.explain.colours import Colours
from xdsl_bufferize.explain.findings import Finding
from xdsl_bufferize.explain.listing import list_module
from xdsl_bufferize.explain.stages import make_stage, settings_for
from xdsl_bufferize.explain.timeline import Timeline, make_timelines
from xdsl_bufferize.passes import guarded
from xdsl_bufferize.pipeline import single_steps

_MANAGE_MEMORY = ("plan-memory", "buffer-deallocation-pipeline")


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("xdsl_bufferize.explain"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_fragment(
    name: str,
    pipeline: str,
    findings: Sequence[Finding],
    module: ModuleOp,
    passes: Sequence[ModulePass],
    ctx: Context,
) -> str:
    """Runs the passes on the module, one step at a time."""
    steps = [step for step, _ in single_steps(passes)]
    colours, listing = Colours(), list_module(module)
    stages = [make_stage("input", module, listing, None, settings_for(steps), colours)]
    idle: list[str] = []
    timelines: list[Timeline] | None = None
    decided = 0
    for number, step in enumerate(steps, 1):
        if step.name in _MANAGE_MEMORY and timelines is None:
            timelines = make_timelines(module, colours)
        with guarded(module):
            step.apply(ctx, module)
        previous, listing = listing, list_module(module)
        if listing.lines == previous.lines:
            idle.append(step.name)
            continue
        if step.name == "one-shot-bufferize":
            decided = decided or len(stages)
        title, settings = f"after {step.name}", settings_for(steps[number:])
        stages.append(make_stage(title, module, listing, previous, settings, colours))
    return (
        _templates()
        .get_template("fragment.html")
        .render(
            name=name,
            pipeline=pipeline,
            findings=findings,
            stages=stages,
            before=max(decided - 1, 0),
            idle=idle,
            timelines=make_timelines(module, colours)
            if timelines is None
            else timelines,
            text=text,
        )
    )


def render_page(name: str, fragment: str) -> str:
    return _templates().get_template("page.html").render(name=name, fragment=fragment)
