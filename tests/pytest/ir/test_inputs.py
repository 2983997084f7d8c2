"""The entry points take the module objects of the front ends."""

import subprocess
import sys
from pathlib import Path

import pytest

from xdsl_bufferize import check, explain, jit

# Each copy of MLIR's bindings gets a process of its own, as it would for a user.
SCRIPT = '''
import numpy as np
from xdsl_bufferize import check, explain, jit

module = ir.Module.parse("""
func.func @f(%x: tensor<2xi32>) -> tensor<2xi32> {
  %w = arith.constant dense_resource<w> : tensor<2xi32>
  %y = arith.addi %x, %w : tensor<2xi32> loc("model.py":22:0)
  return %y : tensor<2xi32>
}
{-# dialect_resources: {builtin: {w: "0x040000000A00000014000000"}} #-}
""", context)
before = str(module)
assert jit(module).f(np.int32([1, 2])).tolist() == [11, 22]
assert check(module.operation)
assert "model.py:22" in str(explain(module))
assert str(module) == before
'''
BINDINGS = {
    "torch_mlir": "from torch_mlir import ir; context = ir.Context()",
    "iree": "from iree.compiler import ir; context = ir.Context()",
    "jaxlib": "from jax.extend.mlir import ir; from jax.interpreters import mlir; context = mlir.make_ir_context()",
}


@pytest.mark.parametrize("entry", [jit, check, explain])
@pytest.mark.parametrize("source", [None, Path("model.mlir"), len])
def test_anything_else_is_refused(entry, source):
    with pytest.raises(TypeError, match=f"MLIR module, not {type(source).__name__}"):
        entry(source)


@pytest.mark.slow
@pytest.mark.parametrize("package", BINDINGS)
def test_a_module_keeps_its_weights_and_locations(package):
    pytest.importorskip("llvmlite")
    pytest.importorskip(package)
    subprocess.run([sys.executable, "-c", BINDINGS[package] + SCRIPT], check=True)
