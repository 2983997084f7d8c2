"""What every pass does around its own work, and how pipelines are taken apart."""

from dataclasses import dataclass

import pytest
from outcomes import function, parse

from xdsl_bufferize import BufferizationError, OptionError, new_context
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pipeline import load_pipeline, single_steps


@dataclass(frozen=True)
class EraseAndRefuse(CheckedPass):
    name = "erase-and-refuse"

    def run(self, ctx, module):
        module.body.block.erase_op(module.body.block.first_op)
        raise BufferizationError(module, "too late")


def test_a_refusal_restores_the_module():
    module = parse(function("", "i32", "return %k : i32"))
    before = str(module)
    with pytest.raises(BufferizationError, match="too late"):
        EraseAndRefuse().apply(new_context(), module)
    assert str(module) == before


def test_memory_counts_as_freed_only_at_the_end_of_bufferize():
    steps = list(single_steps(load_pipeline("bufferize,cse")))
    assert "one-shot-bufferize" in [step.name for step, _ in steps]
    assert [i for i, (_, frees) in enumerate(steps) if frees] == [len(steps) - 2]


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(OptionError, match="did you mean 'fuse'"):
        load_pipeline("bufferize{fuze}")
