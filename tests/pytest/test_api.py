"""The public names of the package."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from decide.test_loops import CONFLICT, OUTER, SWAP
from outcomes import Outcome, parse
from xdsl.dialects import func, linalg, memref, tensor

import xdsl_bufferize
from xdsl_bufferize import Action, Allocator, Plan, bufferize
from xdsl_bufferize.checker import Reference


def test_every_public_name_loads():
    assert all(getattr(xdsl_bufferize, name) for name in xdsl_bufferize.__all__)


def test_plan_gives_decisions_and_their_causes():
    module = parse(CONFLICT)
    before = str(module)
    plan, outcome = Plan(module), Outcome(module)
    (write,), (read,) = outcome.ops(tensor.InsertOp), outcome.ops(tensor.ExtractOp)
    ((use, decision),) = plan.out_of_place()
    assert (use, decision.action, decision.cause.read) == (
        (write, 1),
        Action.COPY,
        read,
    )
    assert plan.decision(read, 0).action is Action.IN_PLACE
    assert plan.may_share_buffer(read.tensor, outcome.ops(func.FuncOp)[0].args[0])
    assert not plan.may_share_buffer(write.result, read.tensor)
    with pytest.raises(ValueError, match="expected a tensor"):
        plan.decision(write, 0)
    assert str(module) == before


class LinalgCopies(Allocator):
    def copy(self, op):
        return [linalg.ops.CopyOp([op.source], [op.destination], [])]


@pytest.mark.parametrize("text", [OUTER, SWAP])
def test_allocator_supplies_every_copy(text):
    module = parse(text)
    bufferize(module, allocator=LinalgCopies())
    assert Outcome(module).ops(linalg.ops.CopyOp)
    assert not Outcome(module).ops(memref.CopyOp)
    assert Reference(parse(text)).compare(module, freed=True)


def test_a_failing_allocator_leaves_the_module_as_it_was():
    class Full(Allocator):
        def allocate(self, op):
            raise MemoryError

    module = parse(SWAP)
    before = str(module)
    with pytest.raises(MemoryError):
        bufferize(module, allocator=Full())
    assert str(module) == before


def test_the_manual_lists_the_public_names():
    text = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    listed, names = {}, None
    for module, cell in re.findall(
        r"^\| (?:`(xdsl_bufferize.*?)` )?\|(.*?)\|.*\|$", text, re.M
    ):
        names = listed.setdefault(module, []) if module else names
        names += re.findall(r"`(\w+)`", cell)
    del listed["xdsl_bufferize.patterns"], listed["xdsl_bufferize.transforms.a_b"]
    assert len(listed) == 7
    if not find_spec("torch_mlir"):
        del listed["xdsl_bufferize.pytorch"]
    for module, names in listed.items():
        assert sorted(names) == sorted(import_module(module).__all__)
