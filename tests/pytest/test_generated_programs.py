"""Generated programs through every pipeline. `make fuzz` runs many more."""

import functools
import subprocess

import pytest
from generator import ALL_FEATURES, FEATURES, fusion_program, parse, program, programs
from generator.pipelines import PIPELINES
from generator.shrink import shrink
from hypothesis import find, given, settings

from xdsl_bufferize.checker import Reference, check

PROGRAMS_PER_PIPELINE = 4


@functools.cache
def reference(seed):
    module = parse(program(seed, ALL_FEATURES), name=f"seed-{seed}")
    return Reference(module, trials=1, all_functions=True)


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline_keeps_behaviour(name):
    pipeline, first = PIPELINES[name], 2 * list(PIPELINES).index(name)
    compared = 0
    for seed in range(first, first + 10 * PROGRAMS_PER_PIPELINE):
        report = reference(seed).check(pipeline.passes)
        assert pipeline.accepts(report), f"seed {seed}: {report}"
        compared += bool(report)
        if compared == PROGRAMS_PER_PIPELINE:
            break
    assert compared == PROGRAMS_PER_PIPELINE, "it refuses nearly every program"


@pytest.mark.parametrize("seed", range(6))
def test_fusion_keeps_behaviour_with_open_sizes_and_dead_code(seed):
    module = parse(fusion_program(seed, ALL_FEATURES))
    report = Reference(module, trials=1, tolerance=0).check("bufferize{fuse}")
    assert report, report


@settings(max_examples=15)
@given(programs())
def test_bufferize_keeps_behaviour(text):
    report = check(text, "bufferize", trials=1, all_functions=True)
    assert PIPELINES["bufferize"].accepts(report), report


def test_mlir_reads_the_programs(mlir_opt):
    text = "// -----\n".join(program(seed, ALL_FEATURES) for seed in range(200))
    command = [mlir_opt, "--split-input-file", "--allow-unregistered-dialect"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("feature", "sign"),
    [
        ("buffers", "to_buffer"),
        ("calls", "func.call"),
        ("cf", "cf.br"),
        ("dynamic", "?x"),
        ("float", ": f32"),
        ("forall", "scf.forall"),
        ("memrefs", "memref.dealloc"),
        ("rare-ops", "linalg.reduce"),
        ("reshape", "_shape"),
        ("spaces", "memory_space"),
        ("vector", "vector<"),
    ],
)
def test_feature_switch(feature, sign):
    assert any(sign in program(seed) for seed in range(300))
    assert not any(sign in program(seed, FEATURES - {feature}) for seed in range(80))


def test_hypothesis_shrinks_a_program():
    smallest = find(programs(features=()), lambda text: "scf.for " in text)
    assert smallest.count("\n") < 20


def test_shrink_keeps_only_what_fails():
    def has_loop(module):
        return "scf.for" in str(module)

    text = next(
        t
        for t in map(program, range(99))
        if "scf.for " in t and 40 < t.count("\n") < 60
    )
    small = shrink(text, has_loop)
    assert "scf.for" in small
    assert small.count("\n") < text.count("\n") / 2
