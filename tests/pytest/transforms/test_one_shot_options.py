"""Each option of `one-shot-bufferize`, and the pipelines that projects use today."""

from pathlib import Path

import pytest
from decide.test_loops import CONFLICT, NESTED, PARALLEL
from outcomes import BOUNDARIES, executed, function, parse, spell, transform

from xdsl_bufferize import BufferizationError, new_context
from xdsl_bufferize.driver.pipeline import load_pipeline

PROGRAMS = Path(__file__).parents[3] / "examples" / "programs"
INSERT = function(
    "%t: $T", "$T", "%a = tensor.insert %k into %t[%c0] : $T\n return %a : $T"
)
UNKNOWN = function("%t: $T", "$T, $T", """
    %a = tensor.insert %k into %t[%c0] : $T
    %u = "acme.mix"(%a) ({
    ^bb0(%inner: $T):
      %w = tensor.insert %k into %a[%c1] : $T
      "acme.show"(%w) : ($T) -> ()
      "acme.yield"(%inner) : ($T) -> ()
    }) : ($T) -> $T
    %b = tensor.insert %k into %a[%c2] : $T
    %v = tensor.insert %k into %u[%c3] : $T
    return %b, %v : $T, $T""")  # fmt: skip


def one_shot(options):
    return f"one-shot-bufferize{{{options}}}"


def with_boundaries(options):
    return one_shot(f"bufferize-function-boundaries {options}")


@pytest.mark.parametrize(
    "pipeline",
    [
        "one-shot-bufferize{allow-unknown-ops analysis-heuristic=top-down}",
        "empty-tensor-to-alloc-tensor,one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops allow-unknown-ops function-boundary-type-conversion=identity-layout-map}",
        "one-shot-bufferize{bufferize-function-boundaries=1},buffer-results-to-out-params,drop-equivalent-buffer-results",
        "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops function-boundary-type-conversion=identity-layout-map unknown-type-conversion=identity-layout-map copy-before-write},buffer-hoisting,buffer-loop-hoisting",
    ],
)
@pytest.mark.parametrize("name", ["heat-jacobi", "tiled-forall"])
def test_pipelines_in_use(name, pipeline):
    assert "tensor." not in executed(
        (PROGRAMS / "real" / f"{name}.mlir").read_text(), pipeline
    )


def test_functions_keep_their_tensors_by_default():
    outcome = executed(INSERT, "one-shot-bufferize")
    assert "@f(%t: $T, %n: index) -> $T" in outcome
    assert (
        "to_buffer %t read_only : $T to memref<4xi32, strided<[?], offset: ?>>"
        in outcome
    )
    assert outcome.cost() == (1, 1)


@pytest.mark.parametrize(
    ("choice", "argument", "result"),
    [
        ("infer-layout-map", "strided<[?], offset: ?>>", "memref<4xi32> {"),
        ("identity-layout-map", "memref<4xi32>", "memref<4xi32> {"),
        (
            "fully-dynamic-layout-map",
            "strided<[?], offset: ?>>",
            "memref<4xi32, strided<[?], offset: ?>> {",
        ),
    ],
)
def test_function_boundary_type_conversion(choice, argument, result):
    text = INSERT.replace(">, %n", spell("> $RO, %n"))
    outcome = executed(
        text, with_boundaries(f"function-boundary-type-conversion={choice}")
    )
    assert f"{argument}, %n: index) -> {result}" in outcome


def test_unknown_type_conversion():
    assert "strided" not in executed(
        INSERT, one_shot("unknown-type-conversion=identity-layout-map")
    )


@pytest.mark.parametrize(
    ("alignment", "text"), [(16, "alloc() {alignment = 16 : i64} :"), (0, "alloc() :")]
)
def test_buffer_alignment(alignment, text):
    assert text in executed(INSERT, one_shot(f"buffer-alignment={alignment}"))


def test_copy_before_write_copies_always_and_accepts_every_loop():
    assert executed(INSERT, with_boundaries("copy-before-write")).cost() == (1, 1)
    assert executed(CONFLICT, with_boundaries("copy-before-write")).cost_in_loops() == (
        1,
        1,
    )


def test_no_analysis_func_filter():
    text = INSERT + INSERT.replace("@f", "@g") + INSERT.replace("@f", "@h")
    outcome = executed(text, with_boundaries("no-analysis-func-filter=f,h"))
    assert [outcome.cost(name) for name in "fgh"] == [(1, 1), (0, 0), (1, 1)]


@pytest.mark.parametrize(
    ("dialect", "left", "gone"),
    [("tensor", "-> ($D)", "tensor.insert"), ("scf", "tensor.insert", "-> ($D)")],
)
def test_dialect_filter(dialect, left, gone):
    outcome = executed(
        NESTED, one_shot(f"dialect-filter={dialect},bufferization copy-before-write")
    )
    assert left in outcome
    assert gone not in outcome


def test_check_parallel_regions():
    text = PARALLEL["scratch from above"][0]
    assert "memref.alloc" not in str(
        transform(text, with_boundaries("check-parallel-regions=false"))
    )


def test_unknown_ops_are_refused_or_treated_conservatively():
    with pytest.raises(
        BufferizationError,
        match=r"test.mlir:\d+:10: error: op was not bufferized: acme.mix",
    ):
        transform(UNKNOWN, BOUNDARIES)
    # Neither the region, nor a write after it, may touch what the op may have kept.
    assert executed(UNKNOWN, with_boundaries("allow-unknown-ops")).cost() == (3, 3)


def test_bufferize_takes_unknown_ops_once_they_are_fenced():
    with pytest.raises(BufferizationError, match=r"acme\.mix"):
        transform(UNKNOWN, "bufferize")
    for pipeline in (
        "one-shot-bufferize{allow-unknown-ops},bufferize",
        "bufferize{allow-unknown-ops}",
    ):
        assert "acme.mix" in executed(UNKNOWN, pipeline)


def test_memory_spaces():
    encoded = INSERT.replace("4xi32>", "4xi32, 2>")
    assert "alloc() {alignment = 64 : i64} : memref<4xi32, 2" in executed(
        encoded, one_shot("use-encoding-for-memory-space")
    )
    placed = function("", "i32", """
        %e = bufferization.alloc_tensor() {memory_space = 3 : i64} : $T
        %a = tensor.insert %k into %e[%c0] : $T
        %x = tensor.extract %a[%c0] : $T
        return %x : i32""")  # fmt: skip
    assert "memref<4xi32, 3" in executed(placed, one_shot("must-infer-memory-space"))
    with pytest.raises(BufferizationError, match="could not infer the memory space"):
        transform(
            placed.replace("{memory_space = 3 : i64}", ""),
            one_shot("must-infer-memory-space"),
        )


def test_analysis_annotations():
    options = "allow-return-allocs-from-loops test-analysis-only print-conflicts dump-alias-sets"
    lines = str(transform(CONFLICT, with_boundaries(options))).splitlines()
    loop, write, read = (
        next(line for line in lines if word in line)
        for word in ("C_0[DEF", "%new =", "%old =")
    )
    assert "C_0[DEF: bbArg 1]" in loop
    assert "C_0[CONFL-WRITE: 1]" in write
    assert '__opresult_alias_set_attr__ = [["%new", "%r"]]' in write
    assert "C_0[READ: 0]" in read


@pytest.mark.parametrize(
    "options",
    [
        "print-conflicts",
        "dump-alias-sets",
        "copy-before-write test-analysis-only",
        "buffer-alignment=3",
        "unknown-type-conversion=infer-layout-map",
        "must-infer-memory-space use-encoding-for-memory-space",
    ],
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(BufferizationError, match=options.split()[0].partition("=")[0]):
        transform(INSERT, one_shot(options))


PINNED = function("%t: $T, %u: $T", "$T, $T", """
    %r = bufferization.materialize_in_destination %u in %t : ($T, $T) -> $T
    return %r, %t : $T, $T""")  # fmt: skip


def test_a_pinned_write_that_cannot_be_in_place():
    module = parse(PINNED)
    before = str(module)
    with pytest.raises(
        BufferizationError, match="cannot write its destination in place"
    ):
        load_pipeline(BOUNDARIES)[0].apply(new_context(), module)
    assert str(module) == before
    assert executed(PINNED, with_boundaries("move-pinned-writes")).cost() == (1, 1)
