"""examples/acme, installed as a user would, under the stock commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ACME = Path(__file__).parents[2] / "examples" / "acme"
PROGRAM = ACME / "program.mlir"
ONE_SHOT = (
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops}"
)

JUDGE = """
import sys
from xdsl_bufferize import parse_module
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.interpreter import interpret

before, after = parse_module(open(sys.argv[1]).read()), parse_module(sys.stdin.read())
print(Reference(before).compare(after, freed=sys.argv[2] == "bufferize"))
print(interpret(after, "fibonacci", [9, [0, 1, 2, 0], [1, 1, 1, 0]]).results[0])
"""
SAME = "@sum_rows: same behaviour in 4 runs\n@fibonacci: same behaviour in 4 runs\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command of this environment, with the package installed beside it."""
    work = tmp_path_factory.mktemp("acme")
    environment = os.environ | {"PYTHONPATH": str(work / "site")}

    def run(command, *arguments, text=None):
        done = subprocess.run(
            [Path(sys.executable).with_name(command), *arguments],
            input=text, env=environment, cwd=work, capture_output=True, text=True,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shutil.copytree(ACME, work / "source")
    run("python", "-m", "pip", "install", "--no-deps", "--target", "site", "./source")
    return run


@pytest.mark.slow
def test_the_installed_dialect_is_bufferized_and_checked(run):
    for pipeline in (ONE_SHOT, "bufferize"):
        output = run("xdsl-opt", "-p", pipeline, PROGRAM)
        assert "tensor<" not in output
        assert output.count("acme.axpy") == 2
        verdict = run("python", "-c", JUDGE, PROGRAM, pipeline, text=output)
        assert verdict == SAME + "[55.0 89.0 123.0 0.0]\n"
    assert run("xdsl-bufferize", "check", PROGRAM) == SAME
