"""Run generated programs through pipelines; save and shrink those that fail.

PYTHONPATH=tests/pytest python -m generator --count 20000
"""

import argparse
import re
from collections import Counter
from functools import partial
from pathlib import Path

from xdsl_bufferize.checker import Reference
from xdsl_bufferize.driver.pipeline import load_pipeline

from . import ALL_FEATURES, fusion_program, parse, program
from .pipelines import PIPELINES, Pipeline
from .shrink import shrink
from .workers import map_seeds


def reference(module, **limits):
    return Reference(module, trials=1, all_functions=True, **limits)


def symptom(report):
    """What is left of a failure without its places, types and numbers."""
    failure = report.failure
    if failure is None:
        return "not run"
    cause = failure.message.partition("error: ")[2].splitlines() or [""]
    cause = re.sub(r"\w+<.*|[-\d.]*\d|\[.*?\]|nan|inf", "", cause[0])
    return f"{failure.blame} {failure.step}: {' '.join(cause.split())[:90]}"


def run_one(args, pipelines, seed):
    """For each pipeline tried on this seed's program: its name, verdict and symptom."""
    names = list(pipelines)
    if args.each:
        first = seed * args.each
        names = [names[(first + n) % len(names)] for n in range(args.each)]
    names = dict.fromkeys([*args.always, *names])
    original = reference(parse(args.write(seed, args.features)))
    outcomes = []
    for name in names:
        report = original.check(pipelines[name].passes)
        if not pipelines[name].accepts(report):
            outcomes.append((name, "failed", symptom(report)))
        else:
            outcomes.append((name, "refused" if report.failure else "passed", None))
    return outcomes


def save(args, seed, pipeline, found):
    args.out.mkdir(parents=True, exist_ok=True)
    text, path = args.write(seed, args.features), args.out / f"seed-{seed}.mlir"
    header = f"// xdsl-bufferize check --all-functions -p '{pipeline.passes}'\n"

    def still_fails(module):
        # An edit can take away a loop's way out.
        report = reference(module, max_steps=20_000).check(pipeline.passes)
        return "@main" not in report.skipped and symptom(report) == found

    path.write_text(header + text)
    if args.shrink:
        path = path.with_suffix(".small.mlir")
        path.write_text(header + shrink(text, still_fails, args.shrink))
    module = parse(path.read_text(), name=str(path))
    report = reference(module).check(pipeline.passes)
    print(f"\n{path}, with {pipeline.passes}\n{report.failure or report}", flush=True)


def arguments(argv):
    parser = argparse.ArgumentParser(prog="generator", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=1000, help="programs to run")
    add("--seed", type=int, default=0, help="the first program's seed")
    add("-p", "--pipeline", action="append", help="a name from pipelines.py, or passes")
    add("--each", type=int, default=0, help="pipelines a program, in turn (0: all)")
    add("--always", action="append", default=[], help="a pipeline for every program")
    add("--without", nargs="+", default=[], choices=sorted(ALL_FEATURES))
    add("--shrink", type=float, default=30, help="seconds to spend on each failure")
    add(
        "--fusion", action="store_true", help="only graphs of the ops that fusion joins"
    )
    add("--jobs", type=int, default=1)
    add("--out", type=Path, default=Path("build/fuzz"), help="for failing programs")
    args = parser.parse_args(argv)
    args.features = ALL_FEATURES - set(args.without)
    args.write = fusion_program if args.fusion else program
    return args


def main(argv=None):
    args = arguments(argv)
    names = [*(args.pipeline or PIPELINES), *args.always]
    pipelines = {name: PIPELINES.get(name) or Pipeline(name) for name in names}
    for pipeline in pipelines.values():
        load_pipeline(pipeline.passes)
    seeds = range(args.seed, args.seed + args.count)
    verdicts, symptoms = {name: Counter() for name in pipelines}, Counter()
    results = map_seeds(partial(run_one, args, pipelines), seeds, args.jobs)
    for done, (seed, outcomes) in enumerate(zip(seeds, results, strict=True), 1):
        for name, verdict, found in outcomes:
            verdicts[name][verdict] += 1
            if found:
                symptoms[found] += 1
                if symptoms[found] == 1:
                    save(args, seed, pipelines[name], found)
        if done % 1000 == 0:
            print(f"{done} programs, {symptoms.total()} failures", flush=True)
    print()
    for name, counts in verdicts.items():
        print(f"{name}:", ", ".join(f"{n} {verdict}" for verdict, n in counts.items()))
    for found, count in symptoms.most_common():
        print(f"{count} x {found}")
    checks = sum(counts.total() for counts in verdicts.values())
    print(f"{len(seeds)} programs, {checks} checks, {symptoms.total()} failures")
    idle = [name for name, counts in verdicts.items() if set(counts) == {"refused"}]
    for name in idle:
        print(f"{name} refused every program")
    return int(bool(symptoms or idle))
