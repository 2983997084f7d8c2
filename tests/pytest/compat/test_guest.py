"""Installed but not asked for, the package leaves xDSL's output alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

STOCK = Path(__file__).with_name("stock_xdsl.py")

BYSTANDER = """
func.func @f(%m: memref<4xf32>, %n: index, %v: f32, %b: i8) -> memref<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %scratch = memref.alloc() : memref<4xf32>
  memref.store %v, %scratch[%c0] : memref<4xf32>
  memref.dealloc %scratch : memref<4xf32>
  "memref.copy"(%m, %m) : (memref<4xf32>, memref<4xf32>) -> ()
  %wide = arith.extsi %b : i8 to i32
  %least = "affine.min"(%n) <{map = affine_map<(i) -> (i, 4)>}> : (index) -> index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %m) -> (memref<4xf32>) {
    memref.store %v, %a[%i] : memref<4xf32>
    scf.yield %a : memref<4xf32>
  }
  func.return %r : memref<4xf32>
}"""
UNREGISTERED = """
func.func @f(%x: f32) {
  %y = "arith.remf"(%x, %x) : (f32, f32) -> f32
  %z = "math.isnan"(%x) : (f32) -> i1
  func.return
}"""
ROUND_TRIP = """
func.func @f(%t: tensor<4xf32>) -> tensor<4xf32> {
  %m = bufferization.to_buffer %t : tensor<4xf32> to memref<4xf32>
  %u = bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
  func.return %u : tensor<4xf32>
}"""


def outcomes(cases, *flags):
    done = subprocess.run(
        [sys.executable, STOCK, *flags],
        input=json.dumps(cases),
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def test_only_tensors_are_folded():
    cases = [
        ("canonicalize cse", BYSTANDER),
        ("generic", BYSTANDER),
        ("unregistered canonicalize", UNREGISTERED),
        ("canonicalize", ROUND_TRIP),
    ]
    *guest, folded = outcomes(cases)
    *alone, kept = outcomes(cases, "--alone")
    assert guest == alone
    assert not any(each.startswith("refused") for each in alone)
    assert "to_tensor" in kept
    assert "to_tensor" not in folded


SESSION = f"""
import xdsl_bufferize as xb
from xdsl.context import Context
from xdsl.dialects import builtin, func
from xdsl.parser import Parser
from stock_xdsl import outcome

def module():
    ctx = Context()
    ctx.load_dialect(builtin.Builtin)
    ctx.load_dialect(func.Func)
    return Parser(ctx, "func.func @f(%t: tensor<f32>) {{ func.return }}").parse_module()

def is_alone():
    return outcome("canonicalize", {BYSTANDER!r}) == before

before = outcome("canonicalize", {BYSTANDER!r})
"""


@pytest.mark.parametrize(
    "asking", ["xb.new_context()", "xb.register_dialects(Context())"]
)
def test_only_a_context_turns_the_rest_on(asking):
    cells = [
        "xb.bufferize(module())",
        "xb.apply_passes(module(), 'one-shot-bufferize')",
        "xb.check(module())",
        "xb.explain(module())",
        "outcome('bufferize', '')",
    ]
    checks = [f"{cell}\nassert is_alone(), {cell!r}" for cell in cells]
    script = "\n".join([SESSION, *checks, asking, "assert not is_alone()"])
    subprocess.run([sys.executable, "-c", script], cwd=STOCK.parent, check=True)


def test_an_unsupported_xdsl_keeps_working(tmp_path):
    (info := tmp_path / "xdsl-0.57.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: xdsl\nVersion: 0.57.0\n")
    (info / "entry_points.txt").write_text(
        "[xdsl.universe]\nxdsl = xdsl.universe:XDSL_UNIVERSE\n"
    )

    def run(module, function, *words):
        script = f"from {module} import {function}; {function}()"
        command = [sys.executable, "-c", script, *words]
        return subprocess.run(
            command, cwd=tmp_path, input=BYSTANDER, capture_output=True, text=True
        )

    assert "memref.alloc" in run("xdsl.tools.xdsl_opt", "main", "-p", "cse").stdout
    for done in (
        run("xdsl.tools.xdsl_opt", "main", "-p", "bufferize"),
        run("xdsl_bufferize.cli", "main", "check", "-"),
    ):
        assert done.returncode == 1
        assert "error: xdsl-bufferize needs xDSL 0.73 to 0.75" in done.stderr
        assert "Traceback" not in done.stderr
