"""Run generated networks under random memory limits, and confirm results and peaks.

PYTHONPATH=tests/pytest python -m generator.budgets --count 5000
"""

import argparse
import random
import sys
import traceback
from collections import Counter
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np

from . import parse
from .networks import network
from .workers import map_seeds


def arguments_for(net, size, seed):
    numbers = np.random.default_rng(seed)
    shapes = ([size if n == "%n" else n for n in shape] for shape in net.shapes)
    if net.element == "f32":
        return [numbers.standard_normal(shape, np.float32) / 2 for shape in shapes]
    return [numbers.integers(-9, 9, shape, np.int32) for shape in shapes]


def bufferized(original, **options):
    from xdsl_bufferize import bufferize

    bufferize(module := original.clone(), **options)
    module.verify()
    return module


def under_a_limit(original, choice, static_memory):
    """The module and its limit. If a random limit is refused, the size named must fit."""
    from xdsl_bufferize.manage.planning.limits import MemoryLimitError

    attempt = partial(bufferized, original, fuse=True, static_memory=static_memory)
    limit = int(2 ** choice.uniform(7, 12.5))
    try:
        return attempt(memory_limit=limit), limit
    except MemoryLimitError as error:
        return attempt(memory_limit=error.needed), error.needed


def eagerly_tiled(original, choice):
    """With no limit, only tensors far larger than these would be tiled."""
    from xdsl_bufferize.prepare.tiling import lowering_peaks

    settings = {
        "_MOST_IN_TILES": choice.choice([200, 800, 3000]),
        "_LEAST_SAVING": 16,
        "_FREE": 1000,
        "_SHORT": 12,
        "_LONG": choice.choice([12, 48]),
    }
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(patch.object(lowering_peaks, name, value))
        return bufferized(original, fuse=True)


def try_seed(seed, compiles=False):
    """Asserts that all is well, and gives words for what the compiler did."""
    from xdsl_bufferize import jit
    from xdsl_bufferize.interpreter import interpret
    from xdsl_bufferize.ir.reasons import reason_of

    choice = random.Random(seed)
    kind = ("static", "static", "bounded", "open")[seed % 4]
    net = network(seed, open_size=kind != "static", bounded=kind == "bounded")
    original = parse(net.text)
    if kind == "open":
        module, limit = eagerly_tiled(original, choice), None
    else:
        static_memory = choice.random() < 0.5
        module, limit = under_a_limit(original, choice, static_memory)
    most = net.bound or 14
    sizes = [0] if kind == "static" else [0, 1, 2, choice.randrange(3, most), most]
    for size in sizes:
        arguments = arguments_for(net, size, seed)
        wanted, got = (interpret(each, "f", arguments) for each in (original, module))
        assert got.leak is None, got.leak
        assert got.output == wanted.output, f"it prints something else at size {size}"
        for a, b in zip(wanted.results, got.results, strict=True):
            assert not b.holes().any(), f"a result is partly undefined at size {size}"
            np.testing.assert_array_equal(
                b.data, a.data, f"at size {size}", strict=True
            )
        if limit is not None:
            peak = got.counts.peak_bytes - on_stack(module)
            assert peak <= limit, (
                f"{peak} bytes at size {size}, but the limit is {limit}"
            )
    if compiles and "vector.print" not in net.text:
        plain, tiled = jit(net.text, fuse=False).f, jit(module).f
        for size in sizes:
            results = (f(*arguments_for(net, size, seed)) for f in (plain, tiled))
            as_tuples = (r if isinstance(r, tuple) else (r,) for r in results)
            for a, b in zip(*as_tuples, strict=True):
                np.testing.assert_array_equal(b, a, f"compiled, at size {size}")
    keys = {reason.key for op in module.walk() if (reason := reason_of(op))}
    return [kind, *(f"{kind} {key}" for key in keys & {"tiled", "recomputed"})]


def on_stack(module):
    """A limit is for the heap or the scratch, and a few scalars may be on the stack."""
    return 8 * sum(op.name == "memref.alloca" for op in module.walk())


def failure_of(compile_every, seed):
    try:
        return try_seed(seed, compiles=seed % compile_every == 0), None
    except Exception:
        return [], traceback.format_exc(limit=-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=1000, help="programs to run")
    add("--seed", type=int, default=0, help="the first program's seed")
    add("--compile-every", type=int, default=19, help="also run every nth on LLVM")
    add("--jobs", type=int, default=1)
    args = parser.parse_args()
    seeds, seen, failures = range(args.seed, args.seed + args.count), Counter(), 0
    outcomes = map_seeds(partial(failure_of, args.compile_every), seeds, args.jobs)
    for seed, (words, failure) in zip(seeds, outcomes, strict=True):
        seen.update(words)
        if failure:
            failures += 1
            print(f"seed {seed}: {failure[-1500:]}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in sorted(seen.items())))
    print(f"{len(seeds)} programs, {failures} failures")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
