"""What commit 31643b7 printed, which is in `stored/`, still opens and means the same."""

import json
from pathlib import Path

import pytest

from xdsl_bufferize import apply_passes, explain, parse_module
from xdsl_bufferize.interpreter import interpret

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    "name", ["custom-form", "generic-with-reasons", "partly-bufferized"]
)
def test_printed_ir_runs_before_and_after_bufferize(name):
    module = parse_module((STORED / f"{name}.mlir").read_text())
    assert interpret(module, "main").output.split() == ["89", "144"]
    apply_passes(module, "bufferize")
    run = interpret(module, "main")
    assert (run.output.split(), run.leak) == (["89", "144"], None)


def test_printed_reasons_are_still_read():
    (arena,) = explain((STORED / "generic-with-reasons.mlir").read_text(), []).findings
    assert arena.cause.startswith("an arena: one block that holds 2 temporary buffers")
    assert [slot.bytes for slot in arena.slots] == [256, 256]


def test_the_json_of_explain_keeps_every_field():
    old = json.loads((STORED / "late.json").read_text())
    source = (STORED / old["file"]).read_text()
    new = json.loads(explain(source, old["pipeline"], name=old["file"]).json())
    assert old.keys() <= new.keys()
    for before, after in zip(old["findings"], new["findings"], strict=True):
        for field, value in before.items():
            if field in ("cause", "remedy"):
                # The wording may change between releases, and a remedy may be null.
                assert isinstance(after[field], str | None)
            else:
                assert after[field] == value, field
