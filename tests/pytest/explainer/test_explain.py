"""`explain`: its findings, its three forms, and its command."""

import json
import re
import shlex
from io import BytesIO, TextIOWrapper
from pathlib import Path

import pytest
from generator import RUNNABLE, program
from outcomes import ANY_LOOP
from xdsl.dialects.builtin import UNKNOWN_LOC

from xdsl_bufferize import parse_module
from xdsl_bufferize.cli import main
from xdsl_bufferize.explainer import explain
from xdsl_bufferize.interpreter import interpret
from xdsl_bufferize.ir.reasons import reason_of

PROGRAMS = Path(__file__).parents[3] / "examples" / "programs"
ONE_SHOT = "one-shot-bufferize{bufferize-function-boundaries}"
COPY_BACK = f"scf-loop-bufferization-preprocessing,{ONE_SHOT}"
LOOP = """\
func.func @f(%start: tensor<6xi32>, %v: i32, %from: index, %to: index, %by: index) -> tensor<6xi32> {
  %end = scf.for %i = %from to %to step %by iter_args(%now = %start) -> tensor<6xi32> {
    %next = tensor.insert %v into %now[%i] : tensor<6xi32>
    %was = tensor.extract %now[%from] : tensor<6xi32>
    vector.print %was : i32
    scf.yield %next : tensor<6xi32>
  }
  return %end : tensor<6xi32>
}
"""


def test_conflict_names_its_write_and_its_read():
    allocation, copy, back = explain(LOOP, COPY_BACK, name="a.mlir").findings
    assert [each.kind for each in (allocation, copy, back)] == [
        "allocation",
        "copy",
        "copy",
    ]
    assert (copy.bytes, copy.in_loop, str(copy.loop)) == (24, True, "a.mlir:2:10")
    assert (str(copy.write), str(copy.read)) == ("a.mlir:3:13", "a.mlir:4:12")
    assert copy.read.source == LOOP.splitlines()[3].strip()
    assert "would overwrite %now" in copy.cause
    assert "before the write" in copy.remedy
    assert back.at.line == 6
    assert "copies it back" in back.cause


def test_following_the_advice_removes_the_copies():
    lines = LOOP.splitlines()
    lines[2], lines[3] = lines[3], lines[2]
    found = explain("\n".join(lines), COPY_BACK)
    assert str(found) == "<input>: no allocations and no copies"


def test_module_is_not_changed_and_is_quoted_as_it_prints():
    module = parse_module(LOOP)
    for op in module.walk():
        op.location = UNKNOWN_LOC
    before = str(module)
    copy = explain(module, COPY_BACK).findings[1]
    assert str(module) == before
    assert before.splitlines()[copy.write.line - 1].strip() == copy.write.source
    assert copy.write.source.startswith("%next = tensor.insert")


def test_loops_of_calls_and_of_branches_count():
    text = """
    func.func private @inner(%n: index) {
      %m = memref.alloc(%n) : memref<?xf32>
      return
    }
    func.func @outer(%n: index, %again: i1) {
      %once = memref.alloca() : memref<2xf64>
      cf.br ^loop
    ^loop:
      func.call @inner(%n) : (index) -> ()
      cf.cond_br %again, ^loop, ^end
    ^end:
      return
    }
    """
    found = [(f.kind, f.bytes, f.in_loop) for f in explain(text, ONE_SHOT).findings]
    assert found == [("allocation", None, True), ("stack allocation", 16, False)]


@pytest.mark.parametrize("pipeline", ["bufferize", ONE_SHOT])
def test_copies_speak_of_the_op_that_was_written(pipeline):
    text = """
    func.func @f(%a: tensor<2xf32>, %zero: f32) -> (tensor<4xf32>, tensor<4xf32>) {
      %joined = tensor.concat dim(0) %a, %a : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
      %padded = tensor.pad %a low[1] high[1] {
      ^bb0(%i: index):
        tensor.yield %zero : f32
      } : tensor<2xf32> to tensor<4xf32>
      return %joined, %padded : tensor<4xf32>, tensor<4xf32>
    }
    """
    found = [
        (f.kind, f.cause.split()[0], f.at.line)
        for f in explain(text, pipeline).findings
    ]
    assert sorted(found) == [
        ("allocation", "tensor.concat", 3),
        ("allocation", "tensor.pad", 4),
        ("copy", "tensor.concat", 3),
        ("copy", "tensor.concat", 3),
        ("copy", "tensor.pad", 4),
    ]


def test_stencil_has_a_spare_in_an_arena_and_one_copy_of_its_border():
    found = explain((PROGRAMS / "real" / "heat-jacobi-fused.mlir").read_text())
    in_main = [f for f in found.findings if f.function == "main"]
    (arena,) = [f for f in in_main if f.kind == "allocation"]
    assert any("spare buffer" in slot.cause for slot in arena.slots)
    copies = [f for f in in_main if f.kind == "copy"]
    assert all("border" in copy.cause and not copy.in_loop for copy in copies)
    ran = interpret(found.module, "main", ())
    assert sum(copy.bytes for copy in copies) == ran.counts.bytes_copied


@pytest.mark.parametrize("seed", range(8))
def test_everything_has_a_reason_and_a_place(seed):
    text = program(seed, RUNNABLE)
    found = explain(text, "bufferize")
    rows = text.splitlines()
    for op in found.module.walk():
        if op.name in ("memref.alloc", "memref.alloca", "memref.copy"):
            assert reason_of(op) or op.name in rows[op.location.line.data - 1]
    assert all(f.cause and f.at.source for f in found.findings)
    assert "xb-stage" in found.html()


def peaks(found):
    marks = re.findall(
        r'data-function="(\w+)"(?: data-peak-bytes="(\d+)")?', found.html()
    )
    return {name: int(size) if size else None for name, size in marks}


@pytest.mark.parametrize(
    "pipeline", ["bufferize{inline=0}", f"{ANY_LOOP},buffer-deallocation-pipeline"]
)
@pytest.mark.parametrize(
    "name",
    [
        "real/heat-jacobi",
        "reported/branch-loop-carries-tensor",
        "reported/for-yields-swapped-buffers",
        "reported/layer-results-freed-late",
        "reported/same-tensor-returned-twice",
        "reported/while-scratch-leaves-through-condition",
    ],
)
def test_the_peak_is_the_interpreters(name, pipeline):
    found = explain((PROGRAMS / f"{name}.mlir").read_text(), pipeline)
    ran = interpret(found.module, "main", ())
    assert peaks(found).get("main", 0) == ran.counts.peak_bytes


def test_the_peak_counts_results():
    for name, function, size in (
        ("real/heat-jacobi", "kernel", 4096),
        ("reported/same-tensor-returned-twice", "twins", 32),
    ):
        assert peaks(explain((PROGRAMS / f"{name}.mlir").read_text()))[function] == size


def test_a_peak_that_only_a_run_can_tell_has_no_number():
    dynamic = explain(LOOP.replace("6xi32", "?xi32"))
    leaking = explain(LOOP, COPY_BACK)
    assert peaks(dynamic) == peaks(leaking) == {"f": None}
    assert "all sizes are dynamic" in dynamic.html()
    assert "0 bytes" not in dynamic.html()
    assert "nothing frees that" in leaking.html()


def test_what_a_loop_of_known_length_leaks_adds_up():
    bounds = "".join(f"\n%c{n} = arith.constant {n} : index" for n in (0, 1, 101))
    text = LOOP.replace("{", "{" + bounds, 1).replace(
        "%from to %to step %by", "%c0 to %c101 step %c1"
    )
    assert peaks(explain(text, COPY_BACK)) == {"f": 101 * 24}


def test_a_remedy_gives_its_pipeline_and_helps():
    two_passes = "scf-loop-bufferization-preprocessing,one-shot-bufferize"
    before = explain(LOOP, two_passes).findings
    for remedy in (before[0].remedy, before[-1].remedy):
        (pipeline,) = shlex.split(remedy.partition("run with -p ")[2])
        assert len(explain(LOOP, pipeline).findings) < len(before)
    assert "one-shot-bufferize{bufferize-function-boundaries}" in before[0].remedy


def test_a_remedy_that_only_moves_the_copy_is_not_offered():
    call = "func.call @f(%t, %v, %i, %i, %i) : (tensor<6xi32>, i32, index, index, index) -> tensor<6xi32>"
    text = f"""{LOOP}
    func.func @main(%v: i32, %i: index) -> (tensor<6xi32>, tensor<6xi32>) {{
      %t = arith.constant dense<1> : tensor<6xi32>
      %a = {call}
      %b = {call}
      return %a, %b : tensor<6xi32>, tensor<6xi32>
    }}"""
    first = explain(
        text, "scf-loop-bufferization-preprocessing,one-shot-bufferize"
    ).findings[0]
    assert first.remedy is None
    assert "bufferize-function-boundaries saves nothing" in first.cause


def test_command(tmp_path, capsys):
    file, page = tmp_path / "a.mlir", tmp_path / "a.html"
    file.write_bytes(b"\xef\xbb\xbf" + LOOP.replace("\n", "\r\n").encode())
    command = ["explain", str(file), "-p", COPY_BACK]
    assert main(command) == 0
    assert f"read:  {file}:4:12: %was = tensor.extract" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    read = json.loads(capsys.readouterr().out)["findings"][1]["read"]
    assert read == {
        "file": str(file),
        "line": 4,
        "column": 12,
        "source": LOOP.splitlines()[3].strip(),
    }
    assert main([*command, "--html", str(page)]) == main([*command, "--html"]) == 0
    assert capsys.readouterr().out == page.read_text()
    assert not re.search(r"src=|href=|url\(|@import| id=", page.read_text())


def test_refusals_lose_nothing(tmp_path, capsys):
    file, page = tmp_path / "a.mlir", tmp_path / "a.html"
    file.write_text(LOOP)
    page.write_text("old")
    for options, message in (
        (["-p", ONE_SHOT, "--html", str(page)], "a.mlir:6:5: error: Yield operand #0"),
        (["-p", "buferize"], "did you mean"),
        (["--html", str(file)], "would overwrite the input"),
        (["--html", str(tmp_path / "no" / "a.html")], "No such file"),
    ):
        assert main(["explain", str(file), *options]) == 1
        assert message in capsys.readouterr().err
    assert (file.read_text(), page.read_text()) == (LOOP, "old")


def test_an_allocation_and_its_copy_share_their_reason():
    allocation, copy, why, *_ = explain(LOOP, COPY_BACK).text().splitlines()
    assert allocation.startswith("<input>:3:13: allocation of 24 bytes")
    assert copy.startswith("<input>:3:13: copy of 24 bytes")
    assert why.startswith("  why:   tensor.insert would overwrite %now")


@pytest.mark.parametrize(
    ("pipeline", "note"),
    [("cse", "does not bufferize"), ("bufferize,lower-to-llvm", "hides allocations")],
)
def test_an_empty_list_that_means_nothing_says_so(pipeline, note):
    found = explain(LOOP, pipeline)
    assert note in found.text()
    assert note in found.html()


@pytest.mark.parametrize("form", [[], ["--html"]])
def test_a_name_that_the_locale_cannot_encode(form, tmp_path, monkeypatch):
    (file := tmp_path / "大.mlir").write_text(LOOP)
    output = TextIOWrapper(BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", output)
    assert main(["explain", str(file), *form]) == 0
    assert "大.mlir" in output.buffer.getvalue().decode()
