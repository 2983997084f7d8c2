"""`explain` names buffers by the model's lines and layers, and sums the peak by them."""

import json
import shutil
import subprocess

import pytest
from generator import RUNNABLE, program

from xdsl_bufferize import BufferizationError, parse_module
from xdsl_bufferize.explainer import explain
from xdsl_bufferize.utils.diagnostics import place

PACKAGES = "/env/lib/python3.11/site-packages"


def perceptron(rows="4096"):
    """
    Three products, as torch-mlir prints them: the first two share their `tensor.empty`
    and its fill, and the locations follow the module.
    """
    narrow, wide = f"tensor<{rows}x8xf32>", f"tensor<{rows}x256xf32>"
    up, across, down = (f"tensor<{n}xf32>" for n in ("8x256", "256x256", "256x8"))
    size = "%rows" if rows == "?" else ""
    return f"""\
func.func @main(%x: {narrow}, %up: {up}, %across: {across}, %down: {down}) -> {narrow} {{
  %zero = arith.constant 0.0 : f32 loc(#none)
  %c0 = arith.constant 0 : index loc(#none)
  %rows = tensor.dim %x, %c0 : {narrow} loc(#first)
  %wide = tensor.empty({size}) : {wide} loc(#first)
  %zeros = linalg.fill ins(%zero : f32) outs(%wide : {wide}) -> {wide} loc(#first)
  %a = linalg.matmul ins(%x, %up : {narrow}, {up}) outs(%zeros : {wide}) -> {wide} loc(#first)
  %b = linalg.matmul ins(%a, %across : {wide}, {across}) outs(%zeros : {wide}) -> {wide} loc(#second)
  %c = linalg.tanh ins(%b : {wide}) outs(%wide : {wide}) -> {wide} loc(#act)
  %narrow = tensor.empty({size}) : {narrow} loc(#head)
  %start = linalg.fill ins(%zero : f32) outs(%narrow : {narrow}) -> {narrow} loc(#head)
  %y = linalg.matmul ins(%c, %down : {wide}, {down}) outs(%start : {narrow}) -> {narrow} loc(#head)
  return %y : {narrow} loc(#head)
}} loc(#none)
#none = loc(unknown)
#linear = loc("{PACKAGES}/torch/nn/modules/linear.py":134:0)
#mlp = loc(callsite("/home/model.py":22:0 at "/home/train.py":5:0))
#first = loc("mlp[0]/addmm"(callsite(#linear at #mlp)))
#second = loc("mlp[1]/addmm_1"(callsite(#linear at #mlp)))
#act = loc("mlp[2]/tanh"(#mlp))
#head = loc("head/addmm_2"(callsite(#linear at "/home/model.py":23:0)))
"""


WIDE = 4096 * 256 * 4


def shares(peak):
    assert sum(each.bytes for each in peak.layers) + peak.gaps == peak.bytes
    return {each.name: each.bytes for each in peak.layers}


def buffers(found):
    return [slot for each in found.findings for slot in each.slots or [each]]


def test_each_buffer_has_its_own_layer_and_quotes_its_own_op():
    found = explain(perceptron())
    assert [(str(each.at), each.at.source[:18]) for each in buffers(found)] == [
        ("model.py:22, mlp[0]", "%a = linalg.matmul"),
        ("model.py:22, mlp[1]", "%b = linalg.matmul"),
        ("model.py:23, head", "%y = linalg.matmul"),
    ]
    assert "  4,194,304  model.py:22, mlp[1]\n" in found.text()
    assert f'data-layer="mlp[1]" data-bytes="{WIDE}"' in found.html()


@pytest.mark.parametrize(
    "pipeline", ["bufferize", "bufferize{arena=0}", "bufferize{static-memory}"]
)
def test_the_peak_is_summed_by_layer(pipeline):
    (peak,) = explain(perceptron(), pipeline).peaks
    assert shares(peak).items() >= {("mlp[0]", WIDE), ("mlp[1]", WIDE)}
    assert str(peak.at) == "model.py:22, mlp[1]"
    assert peak.gaps == 0


def test_tiles_keep_their_layers():
    found = explain(perceptron(), "bufferize{fuse memory-limit=500000}")
    (peak,) = found.peaks
    assert peak.bytes <= 500_000
    assert shares(peak)["mlp[0]"] == shares(peak)["mlp[1]"] < WIDE / 16
    assert shares(peak)["head"] == 4096 * 8 * 4
    assert all(remark.at.layer for remark in found.remarks)


@pytest.mark.parametrize("option", ["", "static-memory", "arena=0"])
def test_open_sizes_count_at_their_bounds(option):
    (peak,) = explain(perceptron("?"), f'bufferize{{{option} bounds="0:4096"}}').peaks
    assert shares(peak).items() >= {("mlp[0]", WIDE), ("mlp[1]", WIDE)}
    assert "sizes that vary count at their bounds" in peak.caveats


def test_sizes_without_bounds_have_no_sum():
    (unbounded,) = explain(perceptron("?")).peaks
    assert (unbounded.bytes, unbounded.layers) == (None, ())


def test_json_gives_the_whole_path_the_layer_and_the_sum():
    (peak,) = json.loads(explain(perceptron()).json())["peaks"]
    largest = peak["layers"][0]
    assert (largest["name"], largest["bytes"]) == ("mlp[0]", WIDE)
    assert largest["at"].items() >= {
        ("file", "/home/model.py"),
        ("line", 22),
        ("layer", "mlp[0]"),
        ("name", "model.py:22, mlp[0]"),
    }


def located(location, aliases=""):
    return f"""func.func @f(%x: f32) -> tensor<4xf32> {{
      %t = tensor.splat %x : tensor<4xf32> loc({location})
      return %t : tensor<4xf32>
    }}\n{aliases}"""


TORCH = f'"{PACKAGES}/torch/nn/modules/conv.py":5:0'
LIBRARY = f'"{PACKAGES}/transformers/modeling_resnet.py":6:0'
FRAME = '"f"("/home/net.py":7:3 to :9)'


@pytest.mark.parametrize(
    ("location", "name"),
    [
        (f'callsite({TORCH} at callsite({LIBRARY} at "a.py":1:0))', "modeling_resnet.py:6"),
        (f'callsite(callsite({TORCH} at "in.py":2:0) at "out.py":1:0)', "in.py:2"),
        (f'"model[0]/conv"({TORCH})', "conv.py:5, model[0]"),
        ('"model[0]/conv"', "<input>:2:12, model[0]"),
        (r'"C:\\torch\\net.py":3:0', "net.py:3"),
        ('"kernels/a.mlir":3:4', "kernels/a.mlir:3:4"),
        (f'"jit(f)/mul"({FRAME})', "net.py:7"),
        (f'"jit(f)/block/while/body/closed_call/mlp/mul"({FRAME})', "net.py:7, block/mlp"),
        (f'"jit(f)/transpose(jvp(mlp))/jvp()/mul"({FRAME})', "net.py:7, transpose(jvp(mlp))"),
        (f'callsite("gate/sort" at "jit(f)/top/jit(sort)"({FRAME}))', "net.py:7, top/gate"),
        ("#undefined", "<input>:2:12"),
    ],
)  # fmt: skip
def test_how_a_location_is_named(location, name):
    (finding,) = explain(located(location)).findings
    assert str(finding.at) == name
    assert finding.at.source.startswith("%t = tensor.splat")


def test_errors_name_the_models_line_too():
    module = parse_module(perceptron())
    products = [op for op in module.walk() if op.name == "linalg.matmul"]
    assert place(products[-1]) == "/home/model.py:23:0"


@pytest.mark.parametrize("alias", ['#a = loc("f.py":)', "#a = loc(callsite(#a at #b"])
def test_a_broken_alias_is_reported_where_it_is(alias):
    with pytest.raises(BufferizationError, match=r"<input>:5:\d+: error"):
        explain(located("#a", alias))


def test_the_read_of_a_buffer_that_fusion_keeps_is_its_reader():
    found = explain(perceptron("16"), "bufferize{fuse}")
    kept = [each for each in buffers(found) if "fusion keeps" in each.cause]
    pairs = [(each.write.source[:4], each.read.source[:4]) for each in kept]
    assert pairs == [("%a =", "%b ="), ("%b =", "%c ="), ("%y =", "func")]


def test_without_locations_the_peak_blames_the_op_that_fills_a_buffer():
    found = explain(perceptron().split("#none =")[0], "bufferize{static-memory}")
    (peak,) = found.peaks
    (scratch,) = peak.buffers
    assert (scratch.name, scratch.bytes, peak.layers) == ("%scratch", 2 * WIDE, ())
    assert [slot.at.line for slot in scratch.slots] == [7, 8]
    assert "  4,194,304  <input>:8:8: %b = linalg.matmul" in found.text()


def test_scratch_holds_the_programs_own_allocations_and_a_callees_scratch_once():
    text = """
    func.func private @inner(%x: i8) -> i8 {
      %m = memref.alloc() : memref<128xi8>
      %c0 = arith.constant 0 : index
      memref.store %x, %m[%c0] : memref<128xi8>
      %y = memref.load %m[%c0] : memref<128xi8>
      return %y : i8
    }
    func.func @outer(%x: i8) -> i8 {
      %y = func.call @inner(%x) : (i8) -> i8
      return %y : i8
    }"""
    peaks = explain(text, "bufferize{static-memory}").peaks
    found = [(p.bytes, [slot.at.line for slot in p.buffers[0].slots]) for p in peaks]
    assert found == [(128, [5]), (128, [10])]


@pytest.mark.parametrize("seed", range(4))
def test_the_buffers_of_a_peak_fit_in_it(seed):
    peaks = explain(program(seed, RUNNABLE), "bufferize{fuse}").peaks
    assert peaks
    assert all(0 <= peak.gaps < (peak.bytes or 1) for peak in peaks)


@pytest.mark.slow
def test_jax_names_its_scopes():
    jax = pytest.importorskip("jax")
    tool = shutil.which("iree-opt") or pytest.skip("needs iree-opt")

    def model(x, up, down):
        with jax.named_scope("hidden"):
            wide = jax.nn.relu(x @ up)
        return wide @ down

    shapes = (64, 8), (8, 256), (256, 8)
    lowered = jax.jit(model).lower(*(jax.ShapeDtypeStruct(s, "f4") for s in shapes))
    text = subprocess.check_output(
        [tool, "--iree-stablehlo-input-transformation-pipeline", "--mlir-print-debuginfo"],
        input=lowered.as_text(debug_info=True),
        text=True,
    )  # fmt: skip
    largest = explain(text).peaks[0].layers[0]
    line = model.__code__.co_firstlineno + 2
    assert str(largest.at) == f"test_layers.py:{line}, hidden"
    assert largest.bytes == 64 * 256 * 4
