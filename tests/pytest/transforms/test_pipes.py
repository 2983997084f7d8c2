"""Printed IR holds all that a later pass needs: no pass depends on a location."""

import pytest
from generator import RUNNABLE, program
from outcomes import parse

from xdsl_bufferize import BufferizationError, new_context
from xdsl_bufferize.driver.pipeline import load_pipeline, single_steps


def outcome(text, pipeline, through_text):
    module = parse(text)
    for step, _ in single_steps(load_pipeline(pipeline)):
        try:
            step.apply(new_context(), module)
        except BufferizationError:
            return step.name
        if through_text:
            module = parse(str(module))
    for op in module.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        arguments = [argument for block in blocks for argument in block.args]
        for named in (*op.results, *arguments, *blocks):
            named.name_hint = None
    return str(parse(str(module)))


@pytest.mark.parametrize(
    ("seed", "options"),
    list(enumerate(["", "{fuse}", "{static-memory}", "{inline=false}"] * 2)),
)
def test_a_pipe_between_passes_changes_nothing(seed, options):
    text = program(seed, RUNNABLE)
    pipeline = f"bufferize{options},canonicalize,lower-for-xdsl{{riscv=false}}"
    for passes in (f"bufferize{options}", pipeline):
        assert outcome(text, passes, True) == outcome(text, passes, False)
