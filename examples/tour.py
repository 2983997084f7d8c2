"""What `make example` shows: one small loop, bufferized in two ways."""

import subprocess
import sys
from pathlib import Path

from xdsl.dialects import scf

from xdsl_bufferize import parse_module
from xdsl_bufferize.interpreter import interpret

PROGRAM = Path("examples/fibonacci.mlir")
TWO_PASSES = "scf-loop-bufferization-preprocessing,one-shot-bufferize"
TOOLS = Path(sys.executable).parent
SHORT = {
    "tensor<64xi32>": "TENSOR",
    "memref<64xi32, strided<[?], offset: ?>>": "BUFFER",
    "memref<64xi32>": "BUFFER",
}


def xdsl_opt(pipeline):
    command = [TOOLS / "xdsl-opt", "-p", pipeline, PROGRAM]
    return parse_module(subprocess.check_output(command, text=True))


def show_loop(module):
    text = str(next(op for op in module.walk() if isinstance(op, scf.ForOp)))
    for long, short in SHORT.items():
        text = text.replace(long, short)
    print("", *(f"    {line}" for line in text.splitlines()), "", sep="\n")


print(f"This loop of {PROGRAM} computes Fibonacci numbers in tensors, which")
print("are values with no place in memory. (The types are shortened here.)")
show_loop(parse_module(PROGRAM.read_text()))

print(f"$ xdsl-opt -p {TWO_PASSES} {PROGRAM}")
print("gives each tensor a buffer. Look for the copies, which put what the loop")
print("yields back into the buffers that it started with:")
show_loop(as_mlir := xdsl_opt(TWO_PASSES))

print(f"$ xdsl-opt -p bufferize {PROGRAM}")
print("lets the two buffers change places instead, and adds in place:")
show_loop(frugal := xdsl_opt("bufferize"))

print("Both, run for 10 iterations:\n")
print(f"    {'':16}{'prints':>8}{'allocations':>14}{'bytes copied':>15}")
for name, module in (("the two passes", as_mlir), ("bufferize", frugal)):
    run = interpret(module)
    printed, counts = " ".join(run.output.split()), run.counts
    print(f"    {name:16}{printed:>8}{counts.allocations:14}{counts.bytes_copied:15}")

tool = TOOLS / "xdsl-bufferize"
tool = tool.relative_to(Path.cwd()) if tool.is_relative_to(Path.cwd()) else tool
print("\nNext, ask why each of those copies is there:\n")
print(f"    {tool} explain -p {TWO_PASSES} {PROGRAM}")
