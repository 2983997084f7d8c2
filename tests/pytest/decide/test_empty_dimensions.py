"""Tensors with a dimension of size 0. MLIR's verifier has rules of its own for them."""

import shutil
import subprocess

import pytest
from outcomes import ANY_LOOP, executed, function

E, W = "tensor<0x4xi32>", "tensor<4x0xi32>"
YIELD = "{ ^bb0(%i: index, %j: index): tensor.yield %k : i32 }"
PROGRAMS = {
    "an empty last piece": (f"%a: $M, %b: {E}", "$M", f"tensor.concat dim(0) %a, %b : ($M, {E}) -> $M"),
    "an empty last column": (f"%a: $M, %b: {W}", "$M", f"tensor.concat dim(1) %a, %b : ($M, {W}) -> $M"),
    "empty pieces": (f"%a: {W}", "tensor<8x0xi32>", f"tensor.concat dim(0) %a, %a : ({W}, {W}) -> tensor<8x0xi32>"),
    "padded before": (f"%a: {E}", "$M", f"tensor.pad %a low[4, 0] high[0, 0] {YIELD} : {E} to $M"),
    "padded and still empty": (f"%a: {W}", "tensor<6x0xi32>", f"tensor.pad %a low[1, 0] high[1, 0] {YIELD} : {W} to tensor<6x0xi32>"),
    "a slice": (f"%a: {W}", "tensor<2x0xi32>", f"tensor.extract_slice %a[1, %c0] [2, 0] [1, 1] : {W} to tensor<2x0xi32>"),
    "an insertion": (f"%a: {W}, %b: tensor<2x0xi32>", W, f"tensor.insert_slice %b into %a[1, %c0] [2, 0] [1, 1] : tensor<2x0xi32> into {W}"),
    "a static offset": (f"%a: {E}", "tensor<0x2xi32>", f"tensor.extract_slice %a[0, 1] [0, 2] [1, 1] : {E} to tensor<0x2xi32>"),
    "a reshape": (f"%a: {W}", "tensor<0xi32>", f"tensor.collapse_shape %a [[0, 1]] : {W} into tensor<0xi32>"),
}  # fmt: skip


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs MLIR 22")
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    "pipeline", ["bufferize", ANY_LOOP, "choose-destinations", "bufferize,canonicalize"]
)
def test_mlir_accepts_our_output(name, pipeline):
    arguments, result, op = PROGRAMS[name]
    if name == "a static offset" and pipeline == "choose-destinations":
        pytest.skip("MLIR refuses this op itself, and the pass keeps it")
    text = function(arguments, result, f"%r = {op}\nreturn %r : {result}")
    output = str(executed(text, pipeline).module)
    verdict = subprocess.run(
        ["mlir-opt-22"], input=output, text=True, capture_output=True, check=False
    )
    assert verdict.returncode == 0, verdict.stderr
