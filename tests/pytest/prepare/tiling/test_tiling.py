"""Tiling and recomputation: the same bits, within the limit, at no needless cost."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from generator.budgets import try_seed
from outcomes import parse, transform
from xdsl.dialects import scf

from xdsl_bufferize import BufferizationError, explain, jit
from xdsl_bufferize.cli import main
from xdsl_bufferize.interpreter import interpret

WIDE_LAYER = Path(__file__).parents[4] / "examples" / "wide_layer.mlir"


def inputs_of(text, **open_sizes):
    random, found = np.random.default_rng(0), []
    head = re.search(r"func.func @\w+\((.*?)\) ->", text, re.S)[1]
    for sizes in re.findall(r"tensor<((?:[\d?]+x)*)f32>", head):
        shape = [open_sizes["n"] if n == "?" else int(n) for n in sizes.split("x")[:-1]]
        found.append(random.standard_normal(shape, np.float32) / 2)
    return found


def run(text, pipeline, **open_sizes):
    """The run of the transformed `@f`, once it has given the original's bits."""
    arguments = inputs_of(text, **open_sizes)
    wanted = interpret(parse(text), "f", arguments)
    got = interpret(transform(text, pipeline), "f", arguments)
    assert got.output == wanted.output
    for a, b in zip(wanted.results, got.results, strict=True):
        assert not b.holes().any()
        np.testing.assert_array_equal(a.data, b.data)
    return got.counts


def within(text, limit):
    counts = run(text, f"bufferize{{fuse memory-limit={limit}}}")
    assert counts.peak_bytes <= limit
    return counts


def zeros(name, type_):
    return f"""%{name}_empty = tensor.empty() : {type_}
      %{name} = linalg.fill ins(%zero : f32) outs(%{name}_empty : {type_}) -> {type_}\n"""


def convolutions(rows, layers, stride=1, dilation=1):
    """Windows of three rows with a pad at both ends, and a skip across the last two."""
    text = zeros("start", f"tensor<1x{rows}x8xf32>")
    type_, weights = f"tensor<1x{rows}x8xf32>", "tensor<3x8x8xf32>"
    text += f"""%x0 = linalg.conv_1d_nwc_wcf ins(%x, %first : tensor<1x{rows}x1xf32>, tensor<1x1x8xf32>)
      outs(%start : {type_}) -> {type_}\n"""
    for n in range(layers):
        step = stride if n == 0 else 1
        padded, before = f"tensor<1x{rows + 2 * dilation}x8xf32>", type_
        rows = -(-rows // step)
        type_ = f"tensor<1x{rows}x8xf32>"
        text += f"""%p{n} = tensor.pad %x{n} low[0, {dilation}, 0] high[0, {dilation}, 0] {{
          ^bb0(%i: index, %j: index, %k: index):
            tensor.yield %zero : f32
          }} : {before} to {padded}
          {zeros(f"z{n}", type_)}
          %x{n + 1} = linalg.conv_1d_nwc_wcf {{strides = dense<{step}> : tensor<1xi64>, dilations = dense<{dilation}> : tensor<1xi64>}}
            ins(%p{n}, %w : {padded}, {weights}) outs(%z{n} : {type_}) -> {type_}\n"""
    first = re.search(r"tensor<1x\d+x1xf32>", text)[0]
    return f"""func.func @f(%x: {first}, %first: tensor<1x1x8xf32>, %w: {weights}) -> tensor<1x8xf32> {{
      %zero = arith.constant 0.0 : f32
      {text}
      %skip = arith.addf %x{layers}, %x{layers - 2} : {type_}
      {zeros("sums", "tensor<1x8xf32>")}
      %r = linalg.reduce {{arith.addf}} ins(%skip : {type_}) outs(%sums : tensor<1x8xf32>) dimensions = [1]
      return %r : tensor<1x8xf32>
    }}"""


@pytest.mark.parametrize("seed", range(16))
def test_a_generated_network_keeps_its_bits_and_its_limit(seed):
    try_seed(seed, compiles=seed in (1, 6))


@pytest.mark.parametrize(
    ("rows", "stride", "dilation"), [(64, 1, 1), (61, 2, 1), (67, 3, 2)]
)
def test_a_chain_of_windows_needs_a_few_rows_of_each_layer(rows, stride, dilation):
    within(convolutions(rows, 3, stride, dilation), limit=1400)


def test_the_rows_that_a_chain_needs_do_not_grow_with_its_length():
    assert within(convolutions(300, 3), limit=1400).allocations <= 2


def test_a_window_carries_its_rows_instead_of_computing_them_again():
    """Only the copies of carried rows and the borders are written besides."""
    text = convolutions(128, 3)
    whole, tiled = run(text, "bufferize{fuse}"), within(text, limit=4000)
    assert whole.peak_bytes > 8000
    assert tiled.bytes_written - tiled.bytes_copied <= 1.01 * whole.bytes_written


def attention(length):
    head, square = f"tensor<2x{length}x4xf32>", f"tensor<2x{length}x{length}xf32>"
    sizes = "%n, %n" if length == "?" else ""
    return f"""func.func @f(%q: {head}, %k: {head}, %v: {head}) -> {head} {{
      %zero = arith.constant 0.0 : f32
      %low = arith.constant 0xFF800000 : f32
      %c1 = arith.constant 1 : index
      %n = tensor.dim %q, %c1 : {head}
      %mask = tensor.generate {sizes} {{
      ^bb0(%h: index, %i: index, %j: index):
        %seen = arith.cmpi sge, %i, %j : index
        %bias = arith.select %seen, %zero, %low : f32
        tensor.yield %bias : f32
      }} : {square}
      %e = tensor.empty({sizes[:2]}) : {head}
      %r = tm_tensor.attention ins(%q, %k, %v, %mask : {head}, {head}, {head}, {square}) outs(%e : {head}) -> {head}
      return %r : {head}
    }}"""


def test_attention_and_its_mask_fit_in_a_few_rows():
    within(attention(24), limit=2 * 24 * 24 * 4 // 2)


def scratch_bytes(text, options=""):
    printed = str(transform(text, f"bufferize{{fuse static-memory {options}}}"))
    return int(re.search(r"memref<(\d+)xi8> {bufferize.scratch", printed)[1])


def test_with_no_limit_the_tiles_of_a_long_attention_take_at_most_4_mb():
    assert scratch_bytes(attention(8192)) <= 4_000_000


def test_a_small_program_stays_as_it_is():
    module = transform(convolutions(8, 3), "bufferize{fuse}")
    assert not any(isinstance(op, scf.ForOp) for op in module.walk())


def training_step(layers):
    """Each layer subtracts a sum over the whole batch, so no loop can span two."""
    t, one = "tensor<16x8xf32>", "tensor<8xf32>"
    text = "%zero = arith.constant 0.0 : f32\n"

    def centered(name, a, b):
        return f"""{zeros(f"{name}_z", one)}
          %{name}_sum = linalg.reduce {{arith.maximumf}} ins({a} : {t}) outs(%{name}_z : {one}) dimensions = [0]
          %{name}_e = tensor.empty() : {t}
          %{name}_all = linalg.broadcast ins(%{name}_sum : {one}) outs(%{name}_e : {t}) dimensions = [0]
          %{name} = arith.subf {b}, %{name}_all : {t}\n"""

    for n in range(layers):
        text += centered(f"c{n}", f"%x{n}", f"%x{n}") + zeros(f"m{n}", t)
        text += f"%x{n + 1} = linalg.matmul ins(%c{n}, %w : {t}, tensor<8x8xf32>) outs(%m{n} : {t}) -> {t}\n"
    gradient = f"%x{layers}"
    for n in reversed(range(layers)):
        text += centered(f"g{n}", gradient, f"%c{n}")
        gradient = f"%g{n}"
    return f"func.func @f(%x0: {t} {{bufferization.writable = false}}, %w: tensor<8x8xf32>) -> {t} {{\n{text}return {gradient} : {t}\n}}"


def products_in(text, options):
    return str(transform(text, f"bufferize{{fuse {options}}}")).count("linalg.matmul")


def test_held_tensors_are_made_again_from_checkpoints():
    text = training_step(16)
    assert run(text, "bufferize{fuse}").peak_bytes > 16 * 512
    within(text, limit=10 * 512)
    assert products_in(text, "") == 16
    assert (
        products_in(text, "memory-limit=7680")
        < products_in(text, "memory-limit=5120")
        <= 32
    )


def test_an_op_with_an_effect_is_neither_split_nor_repeated():
    text = training_step(8).replace(
        "%c0 = arith.subf %x0, %c0_all : tensor<16x8xf32>",
        """%c0 = linalg.map ins(%c0_all : tensor<16x8xf32>) outs(%c0_e : tensor<16x8xf32>) (%a: f32, %out: f32) {
          vector.print %a : f32
          linalg.yield %a : f32
        }""",
    )
    assert "vector.print" in text
    within(text, limit=7 * 512)


@pytest.mark.parametrize("options", ["", "static-memory"])
def test_the_size_in_the_error_fits(options):
    text = convolutions(40, 3)
    with pytest.raises(BufferizationError, match="memory-limit is 64") as refusal:
        transform(text, f"bufferize{{fuse {options} memory-limit=64}}")
    needed = int(re.search(r"needs (\d+) bytes", str(refusal.value))[1])
    assert needed < 1400
    pipeline = f"bufferize{{fuse {options} memory-limit={needed}}}"
    assert run(text, pipeline).peak_bytes <= needed


def test_without_fuse_the_error_suggests_it():
    with pytest.raises(BufferizationError, match=r"note: `bufferize{fuse}` would"):
        transform(convolutions(64, 3), "bufferize{memory-limit=1400}")


def test_the_pass_alone_tiles_as_bufferize_does():
    text = convolutions(64, 3)
    steps = "convert-elementwise-to-linalg,fuse-tensor-ops,schedule-for-memory"
    pipeline = (
        f"{steps},tile-for-memory{{memory-limit=1400}},bufferize{{memory-limit=1400}}"
    )
    assert run(text, pipeline).peak_bytes <= 1400


@pytest.mark.parametrize("threads", [1, 2])
def test_jit_gives_the_same_bits_under_a_limit(threads):
    text = WIDE_LAYER.read_text()
    arguments = inputs_of(text)
    tiled = jit(text, memory_limit="64KiB", threads=threads).layers(*arguments)
    np.testing.assert_array_equal(tiled, jit(text, fuse=False).layers(*arguments))


def test_explain_says_what_was_saved_and_what_stays():
    found = explain(training_step(16), "bufferize{fuse memory-limit=5120}")
    remarks = {remark.kind: remark.text for remark in found.remarks}
    assert re.search(
        r"from about [\d,]+ bytes to [\d,]+, and adds", remarks["recomputed"]
    )
    assert "within the limit" in remarks["peak"]
    assert remarks["recomputed"] in found.text()
    assert remarks["recomputed"] in found.html()


def test_the_commands_take_a_limit(capsys, tmp_path):
    assert main(["explain", "--json", "--memory-limit", "64KiB", str(WIDE_LAYER)]) == 0
    kinds = [
        remark["kind"] for remark in json.loads(capsys.readouterr().out)["remarks"]
    ]
    assert kinds == ["tiled", "peak"]
    (path := tmp_path / "chain.mlir").write_text(convolutions(64, 3))
    assert main(["check", "--trials", "1", "--memory-limit", "1400", str(path)]) == 0
    for command in "run", "compile", "check", "explain":
        assert main([command, "--memory-limit", "64", str(path)]) == 1
        assert "memory-limit is 64" in capsys.readouterr().err
    assert main(["run", "-p", "cse", "--memory-limit", "64", str(path)]) == 1
    assert "needs `bufferize`" in capsys.readouterr().err


@pytest.mark.parametrize("length", [0, 1, 7])
def test_attention_of_open_length_is_right(length):
    run(attention("?"), "bufferize{fuse}", n=length)


def test_operands_of_other_lengths_stop_a_tiled_loop():
    function = jit(attention("?")).f
    q, k, v = inputs_of(attention("?"), n=9)
    with pytest.raises(ValueError, match="sizes"):
        function(q, k[:, :8], v)


def gradients(layers):
    """A training step that returns a gradient for each layer, as it goes back."""
    head, _ = training_step(layers).rsplit("return", 1)
    t, square = "tensor<16x8xf32>", "tensor<8x8xf32>"
    for n in range(layers):
        line = re.search(rf"%g{n} = arith.subf.*\n", head)[0]
        product = f"""{zeros(f"dz{n}", square)}
          %d{n} = linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (k, i)>,
            affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]
            ins(%c{n}, %g{n} : {t}, {t}) outs(%dz{n} : {square}) -> {square}\n"""
        head = head.replace(line, line + product)
    names, types = (f"%d{n}" for n in range(layers)), ", ".join([square] * layers)
    head = head.replace(f") -> {t} {{", f") -> ({types}) {{", 1)
    return f"{head}return {', '.join(names)} : {types}\n}}"


def test_a_limit_leaves_room_for_an_arena_beside_the_results():
    """Many blocks would fit too, but a real heap would have holes between them."""
    assert within(gradients(16), limit=10_000).allocations <= 16 + 2


def test_the_guess_for_a_difference_of_open_sizes_may_be_zero():
    image, sums = "tensor<2x?x?xf32>", "tensor<2x3x?xf32>"
    text = f"""func.func @f(%x: {image}, %given: tensor<?x3x?xf32>) -> tensor<2x3x1xf32> {{
      %zero = arith.constant 0.0 : f32
      %c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %padded = tensor.pad %x low[0, 0, 1] high[0, 0, 1] {{
      ^bb0(%i: index, %j: index, %k: index):
        tensor.yield %zero : f32
      }} : {image} to {image}
      %length = tensor.dim %x, %c2 : {image}
      %c0 = arith.constant 0 : index
      %batch = tensor.dim %given, %c0 : tensor<?x3x?xf32>
      %taps = tensor.dim %given, %c2 : tensor<?x3x?xf32>
      %blank = tensor.empty(%batch, %taps) : tensor<3x?x?xf32>
      %w = linalg.transpose ins(%given : tensor<?x3x?xf32>) outs(%blank : tensor<3x?x?xf32>) permutation = [1, 0, 2]
      %reach = arith.muli %taps, %c2 : index
      %room = arith.addi %length, %c4 : index
      %places = arith.subi %room, %reach : index
      %empty = tensor.empty(%places) : {sums}
      %start = linalg.fill ins(%zero : f32) outs(%empty : {sums}) -> {sums}
      %y = linalg.conv_1d_ncw_fcw {{dilations = dense<2> : vector<1xi64>, strides = dense<1> : vector<1xi64>}}
        ins(%padded, %w : {image}, tensor<3x?x?xf32>) outs(%start : {sums}) -> {sums}
      %first = tensor.extract_slice %y[0, 0, 0] [2, 3, 1] [1, 1, 1] : {sums} to tensor<2x3x1xf32>
      return %first : tensor<2x3x1xf32>
    }}"""
    run(text, "bufferize{fuse}", n=3)
