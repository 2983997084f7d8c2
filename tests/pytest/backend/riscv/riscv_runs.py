"""Running MLIR text on the RISC-V emulator, beside the interpreter."""

import re

import numpy as np

from xdsl_bufferize import parse_module, riscv
from xdsl_bufferize.interpreter import interpret


def emulated(text, pipeline=""):
    return riscv.run(parse_module(text, name="in.mlir"), pipeline)


def words(output):
    return re.sub("[(),]", " ", output).split()


def assert_like_interpreter(text, pipeline=""):
    """Integers are equal; floats agree to the six digits that are printed."""
    wanted = words(interpret(parse_module(text)).output)
    got = words(emulated(text, pipeline))
    assert len(got) == len(wanted) > 0
    for position, (mine, theirs) in enumerate(zip(got, wanted, strict=True)):
        if re.search("[.en]", theirs):
            same = np.isclose(float(mine), float(theirs), 1e-5, 1e-44, equal_nan=True)
        else:
            same = mine == theirs
        assert same, f"number {position} is {mine}, not {theirs}"
    return got


def main_of(*lines, beside=""):
    return "func.func @main() {\n" + "\n".join(lines) + "\nreturn\n}\n" + beside
