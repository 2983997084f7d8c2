"""Random memref programs through the memory passes, on the checked heap."""

import random

import pytest

from manage.memref_programs import memref_program
from xdsl_bufferize import parse_module
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.manage.planning.packing import pack
from xdsl_bufferize.utils.spans import Span, peak

FREE = "buffer-deallocation-pipeline"
RELAXED = FREE + "{private-function-dynamic-ownership}"
PIPELINES = (
    FREE,
    f"plan-memory,{RELAXED}",
    f"plan-memory{{arena=false}},{FREE}",
    f"drop-equivalent-buffer-results,plan-memory,{RELAXED},plan-memory,{RELAXED},{FREE}",
    f"{FREE},plan-memory,{RELAXED},optimize-allocation-liveness",
    f"buffer-hoisting,buffer-loop-hoisting,{FREE}",
    f"promote-buffers-to-stack,{RELAXED}",
)
SEEDS = [seed for seed in range(90) if 60 < memref_program(seed).count("\n") < 330]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    reference = Reference(parse_module(memref_program(seed)))
    for pipeline in PIPELINES[seed % 2 :: 2]:
        report = reference.check(pipeline)
        assert report, f"{pipeline}: {report.failure}"
        assert "@main" in report.compared


@pytest.mark.parametrize(
    ("count", "longest"), [(8, 6), (60, 15), (400, 20), (500, 500)]
)
def test_packed_spans_never_overlap_and_waste_little(count, longest):
    draw = random.Random(count).randrange
    starts = [draw(count) for _ in range(count)]
    spans = [
        Span(at, at + draw(longest), 64 * draw(40), 16 << 2 * draw(2)) for at in starts
    ]
    offsets, size = pack(spans)
    placed = list(zip(spans, offsets, strict=True))
    for i, (a, at) in enumerate(placed):
        assert at % a.alignment == 0
        assert at + a.size <= size
        for b, other in placed[:i]:
            if a.first <= b.last and b.first <= a.last and a.size and b.size:
                assert at + a.size <= other or other + b.size <= at
    assert size <= 1.12 * peak(spans)
