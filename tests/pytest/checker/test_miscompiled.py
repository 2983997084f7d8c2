"""Each file holds a program, and after `// -----` a wrong output that passes once made."""

from pathlib import Path

import pytest

from xdsl_bufferize import parse_module
from xdsl_bufferize.checker import Reference

FILES = sorted((Path(__file__).parent / "miscompiled").glob("*.mlir"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_finds_the_wrong_result(path):
    before, after = path.read_text().split("// -----")
    reference = Reference(parse_module(before))
    assert reference.compare(parse_module(before))
    failure = reference.compare(parse_module(after), freed=True).failure
    assert failure.blame == "pipeline"
    assert before.splitlines()[0].removeprefix("// FINDS: ") in failure.message
