"""`xdsl-bufferize-opt`, which takes `mlir-opt`'s flags."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from generator import program

from xdsl_bufferize import parse_module
from xdsl_bufferize.cli import opt_main
from xdsl_bufferize.interpreter import interpret

FIBONACCI = (Path(__file__).parents[3] / "examples/fibonacci.mlir").read_text()
TWICE = """func.func @f(%x: i32) -> (i32, i32) {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  return %a, %b : i32, i32
}"""
OPTIONS = "bufferize-function-boundaries allow-return-allocs-from-loops function-boundary-type-conversion=identity-layout-map"


@pytest.fixture
def opt(tmp_path, capsys):
    def opt(text, *flags, status=0):
        (path := tmp_path / "in.mlir").write_text(text)
        assert opt_main([*flags, str(path)]) == status
        return capsys.readouterr()

    return opt


@pytest.mark.parametrize(
    "flags",
    [
        [f"--one-shot-bufferize={OPTIONS}", "-canonicalize", "--mlir-print-op-generic"],
        [
            f"--pass-pipeline=builtin.module(one-shot-bufferize{{{OPTIONS}}}, func.func(cse))"
        ],
        ["-p", f"builtin.module(one-shot-bufferize{{{OPTIONS}}})"],
        [
            "-p=builtin.module(bufferize{memory-limit={9999, 'L1:8'}},canonicalize{top-down=true region-simplify=normal})"
        ],
        [
            "--one-shot-bufferize=allow-return-allocs-from-loops dialect-filter={tensor,arith} dialect-filter='scf,linalg' dialect-filter=bufferization",
            "--canonicalize=max-iterations=3",
        ],
        ["--pass-pipeline", "any( bufferize {arena=0} )", "--mlir-print-local-scope"],
    ],
)
def test_the_output_runs(opt, flags):
    printed = opt(FIBONACCI, "--empty-tensor-to-alloc-tensor", *flags).out
    assert "tensor." not in printed
    assert ('"func.func"' in printed) == ("--mlir-print-op-generic" in flags)
    before, after = (interpret(parse_module(t), "main") for t in (FIBONACCI, printed))
    assert after.output == before.output != ""


def test_a_nested_pipeline_runs_on_inner_modules_only(opt):
    text = f"{TWICE}\nmodule {{ {TWICE} }}"
    printed = opt(text, "--pass-pipeline=builtin.module(builtin.module(cse))").out
    assert [part.count("muli") for part in printed.split("builtin.module")] == [0, 2, 1]


def test_the_dialects_of_another_xdsl_pass_through(opt):
    op = '"stencil.of_old"() {a = #csl<gone>} : () -> !stencil.field<of old>'
    assert op in opt(op, "--allow-unregistered-dialect", "--cse").out


@pytest.mark.parametrize("limits", ['1 memory-limit="L1:8"', "L1:8 memory_limit=1"])
def test_a_list_that_is_given_twice_keeps_both_values(opt, limits):
    assert "needs" in opt(FIBONACCI, f"--bufferize=memory-limit={limits}", status=1).err


OLD_TEXT = """"func.func"() <{sym_name = "f", function_type = (tensor<3xf32>) -> memref<3xf32>}> ({
^0(%t: tensor<3xf32>):
  "cf.br"()[^1] : () -> ()
^1:
  %u = "dev.op"(%t) {note = "bufferization.to_buffer"} : (tensor<3xf32>) -> tensor<3xf32>
  %m = "bufferization.NAME"(%u) : (tensor<3xf32>) -> memref<3xf32>
  "func.return"(%m) : (memref<3xf32>) -> ()
}) : () -> ()"""


@pytest.mark.parametrize("name", ["to_memref", "to_buffer"])
def test_an_op_comes_back_under_the_name_that_the_caller_knows(opt, name):
    flags = "--allow-unregistered-dialect", "--mlir-print-op-generic"
    text = OLD_TEXT.replace("NAME", name)
    printed = opt(text, "--one-shot-bufferize=allow-unknown-ops", *flags).out
    assert set(re.findall(r'"bufferization.(to_[bm]\w+)"\(', printed)) == {name}
    assert 'note = "bufferization.to_buffer"' in printed


@pytest.mark.parametrize("seed", range(3))
def test_the_generic_form_has_mlirs_names(opt, mlir_opt, seed):
    ours = opt(program(seed), "--mlir-print-op-generic").out
    command = [mlir_opt, "--mlir-print-op-generic"]
    done = subprocess.run(command, input=ours, capture_output=True, text=True)
    names = re.compile(r"%\w+(?:#\d+|:\d+)?")
    assert names.findall(ours) == names.findall(done.stdout) != []


def test_a_bad_part_has_its_line_and_spoils_no_file(opt, tmp_path):
    text = f"{TWICE}\n// -----\nwhat\n// -----\n{TWICE}"
    out, err = opt(text, "--split-input-file", status=1)
    assert out.count("func.func") == out.count("// -----") == 2
    assert "in.mlir:7:1: error: unknown op what" in err
    (old := tmp_path / "out.mlir").write_text("old")
    opt(text, "--split-input-file", "-o", str(old), status=1)
    assert old.read_text() == "old"
    opt(TWICE, f"-o={old}")
    assert "muli" in old.read_text()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--convert-linalg-to-std", "unknown flag '--convert-linalg-to-std'"),
        ("--mlir-timing=1", "unknown flag '--mlir-timing'"),
        ("--one-shot-bufferise", "did you mean '--one-shot-bufferize'?"),
        ("--bufferize=fast", "bufferize has no option 'fast'"),
        ("--canonicalize=max-trips=1", "no option 'max-trips'"),
        ("--pass-pipeline=cse", "expected builtin.module(...)"),
        ("--pass-pipeline=builtin.module(cse", "lacks the ')' of builtin.module"),
        ("--pass-pipeline=builtin.module(licm)", "there is no pass 'licm'"),
        ("--pass-pipeline=builtin.module(gpu.module(cse))", "cannot run on gpu.module"),
        ("--pass-pipeline=builtin.module(cse{)", "cannot read the pipeline from '{)'"),
        ("--split-input-file=maybe", "takes true or false"),
        ("other.mlir", "is a second input file"),
    ],
)
def test_what_we_lack_is_refused_by_name(opt, flag, message):
    assert message in opt(TWICE, flag, status=1).err


FROM_OLD_XDSL = """
import sys
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser
from xdsl.transforms.mlir_opt import MLIROptPass

ctx = Context()
for name, factory in get_all_dialects().items():
    ctx.register_dialect(name, factory)
module = Parser(ctx, sys.stdin.read()).parse_module()
MLIROptPass(executable=sys.argv[1], arguments=tuple(sys.argv[2:])).apply(ctx, module)
module.verify()
print(module)
"""
LAYER = """
func.func @main(%a: $T, %n: index) -> $T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %w = arith.constant dense<[[1, 2], [3, 4]]> : $T
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> ($T) {
    %e = tensor.empty() : $T
    %f = linalg.fill ins(%zero : i32) outs(%e : $T) -> $T
    %p = linalg.matmul ins(%x, %w : $T, $T) outs(%f : $T) -> $T
    %row = "tensor.extract_slice"(%x) <{static_offsets = array<i64: 1, 0>, static_sizes = array<i64: 1, 2>, static_strides = array<i64: 1, 1>, operandSegmentSizes = array<i32: 1, 0, 0, 0>}> : ($T) -> tensor<1x2xi32>
    %y = "tensor.insert_slice"(%row, %p) <{static_offsets = array<i64: 1, 0>, static_sizes = array<i64: 1, 2>, static_strides = array<i64: 1, 1>, operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>}> : (tensor<1x2xi32>, $T) -> $T
    scf.yield %y : $T
  }
  func.return %r : $T
}""".replace("$T", "tensor<2x2xi32>")


@pytest.mark.skipif("OLD_XDSL_PYTHON" not in os.environ, reason="needs xDSL 0.57")
def test_it_stands_in_for_mlir_opt_in_an_old_xdsl():
    flags = [
        "--empty-tensor-to-alloc-tensor",
        f"--one-shot-bufferize={OPTIONS} allow-unknown-ops",
        *("--canonicalize", "--cse", "--allow-unregistered-dialect"),
        *("--mlir-print-op-generic", "--mlir-print-local-scope"),
    ]
    command = Path(sys.executable).with_name("xdsl-bufferize-opt")
    done = subprocess.run(
        [os.environ["OLD_XDSL_PYTHON"], "-c", FROM_OLD_XDSL, command, *flags],
        input=LAYER,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "tensor." not in done.stdout
    arguments = [np.array([[1, 1], [5, 6]], np.int32), np.int64(2)]
    (result,) = interpret(parse_module(done.stdout), "main", arguments).results
    assert result.data.tolist() == [[22, 32], [5, 6]]
